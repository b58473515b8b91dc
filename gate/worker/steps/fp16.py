"""float32 to float16, by onnxruntime's converter. Inputs and outputs stay float32 unless `keep_io_types` is false."""

from __future__ import annotations

from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from .. import protos
from ..frames import Json


def convert(source: str, target: str, options: Json) -> None:
    model = convert_float_to_float16(protos.load(source), **{"keep_io_types": True, **options})
    OnnxModel.graph_topological_sort(model.graph, is_deterministic=True)  # it appends its casts at the end
    protos.save(model, target)
