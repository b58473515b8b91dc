"""float32 to float16, by onnxruntime's converter. Inputs and outputs stay float32 unless `keep_io_types` is false."""

from __future__ import annotations

from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from .. import protos
from ..protocol import Json


def convert(source: str, target: str, options: Json) -> None:
    settings = {"keep_io_types": True, **options}
    model = convert_float_to_float16(protos.load(source), **settings)
    OnnxModel.graph_topological_sort(model.graph, is_deterministic=True)  # the converter puts its casts last
    protos.save(model, target)
