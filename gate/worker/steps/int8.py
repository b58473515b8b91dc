"""Dynamic quantization, by onnxruntime's quantizer."""

from __future__ import annotations

from onnxruntime.quantization import QuantType, quantize_dynamic

from .. import protos
from ..protocol import Json


def convert(source: str, target: str, options: Json) -> None:
    settings = dict(options)
    if isinstance(settings.get("weight_type"), str):
        settings["weight_type"] = QuantType[settings["weight_type"]]
    model = protos.load(source)  # given a path, the quantizer writes beside the user's file
    del model.graph.value_info[:]  # the quantizer transposes Gemm weights, and their recorded shapes then conflict
    settings.setdefault("use_external_data_format", protos.is_large(model))
    quantize_dynamic(model, target, **settings)
