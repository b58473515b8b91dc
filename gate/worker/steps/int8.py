"""Dynamic quantization, by onnxruntime's quantizer."""

from __future__ import annotations

from typing import Any

import onnx.parser
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel
from onnxruntime.quantization import QuantType, quantize_dynamic

from ..protocol import Json
from . import quantizing

SIGNED_CONVOLUTION = """<ir_version: 7, opset_import: ["" : 13]>
probe (uint8[1, 1, 1, 1] x, int8[1, 1, 1, 1] w) => (int32[1, 1, 1, 1] y) { y = ConvInteger(x, w) }"""


def convert(source: str, target: str, options: Json) -> None:
    model, settings = quantizing.prepare(source, options)
    if excluded := settings.get("nodes_to_exclude"):  # the quantizer renames each Gemm before it looks at this list
        settings["nodes_to_exclude"] = [*excluded, *(f"{name}_MatMul" for name in excluded)]
    if _quantizes_a_convolution(model, settings) and not _runs_signed_convolutions():
        settings.setdefault("weight_type", QuantType.QUInt8)
    quantize_dynamic(model, target, **settings)


def _quantizes_a_convolution(model: Any, settings: Json) -> bool:
    if "Conv" not in (settings.get("op_types_to_quantize") or ["Conv"]):
        return False
    return any(node.op_type == "Conv" for node in model.graph.node)


def _runs_signed_convolutions() -> bool:
    """The quantizer writes them by default, but older releases of onnxruntime have no kernel for them."""
    probe = onnx.parser.parse_model(SIGNED_CONVOLUTION).SerializeToString()
    try:
        onnxruntime.InferenceSession(probe, providers=["CPUExecutionProvider"])
    except NoKernel:
        return False
    return True
