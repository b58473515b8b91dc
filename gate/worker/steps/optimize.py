"""onnxruntime's offline graph optimization. `level` is basic, extended (the default) or all (this CPU only)."""

from __future__ import annotations

import os

import onnx
import onnxruntime

from ..failures import Misconfigured
from ..protocol import Json

LAST_IR_THAT_LISTS_WEIGHTS = 3
LEVELS = {"basic": "ORT_ENABLE_BASIC", "extended": "ORT_ENABLE_EXTENDED", "all": "ORT_ENABLE_ALL"}


def convert(source: str, target: str, options: Json) -> None:
    rest = dict(options)
    level = rest.pop("level", "extended")
    if level not in LEVELS:
        raise Misconfigured(f"the optimize step's level is one of {', '.join(LEVELS)}, not {level!r}")
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, LEVELS[level])
    settings.optimized_model_filepath = target
    # Otherwise the new file points at the old one's external data, which is not beside it.
    data = os.path.basename(target) + ".data"
    settings.add_session_config_entry("session.optimized_model_external_initializers_file_name", data)
    settings.add_session_config_entry("session.optimized_model_external_initializers_min_size_in_bytes", "1024")
    onnxruntime.InferenceSession(source, settings, providers=["CPUExecutionProvider"], **rest)
    _drop_inputs_of_folded_weights(source, target)


def _drop_inputs_of_folded_weights(source: str, target: str) -> None:
    """Up to IR version 3, weights are listed as inputs. onnxruntime keeps the input of one that it has folded away."""
    original = onnx.load(source, load_external_data=False)
    if original.ir_version > LAST_IR_THAT_LISTS_WEIGHTS:
        return
    model = onnx.load(target, load_external_data=False)
    weights = {tensor.name for tensor in (*original.graph.initializer, *model.graph.initializer)}
    for position in reversed(range(len(model.graph.input))):
        if model.graph.input[position].name in weights:
            del model.graph.input[position]
    model.ir_version = max(model.ir_version, LAST_IR_THAT_LISTS_WEIGHTS + 1)
    onnx.save(model, target)
