"""onnxruntime's offline graph optimization. `level` is basic, extended (the default) or all (this CPU only)."""

from __future__ import annotations

import os

import onnxruntime

from ..failures import Misconfigured
from ..protocol import Json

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
