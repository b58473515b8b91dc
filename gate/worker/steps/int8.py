"""Dynamic quantization, by onnxruntime's quantizer."""

from __future__ import annotations

from onnxruntime.quantization import quantize_dynamic

from ..protocol import Json
from . import quantizing


def convert(source: str, target: str, options: Json) -> None:
    model, settings = quantizing.prepare(source, options)
    if excluded := settings.get("nodes_to_exclude"):  # the quantizer renames each Gemm before it looks at this list
        settings["nodes_to_exclude"] = [*excluded, *(f"{name}_MatMul" for name in excluded)]
    quantize_dynamic(model, target, **settings)
