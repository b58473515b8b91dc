"""Static quantization, by onnxruntime's calibration and quantizer."""

from __future__ import annotations

import os
import tempfile
from typing import Any

from onnxruntime.quantization import CalibrationDataReader, quantize_static

from .. import protos, values
from ..protocol import Feed, Json
from . import quantizing


class _Reader(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, samples: list[Feed]) -> None:
        self._samples = samples
        self._waiting = iter(samples)

    def get_next(self) -> dict[str, Any] | None:
        feed = next(self._waiting, None)
        if feed is None:
            return None
        return {name: values.load(ref) for name, ref in feed.items()}

    def __len__(self) -> int:
        return len(self._samples)

    def set_range(self, start_index: int, end_index: int) -> None:
        self._waiting = iter(self._samples[start_index:end_index])


def convert(source: str, target: str, options: Json, samples: list[Feed]) -> None:
    model, settings = quantizing.prepare(source, options)
    if "calibrate_method" in settings:  # histograms stack each batch of samples, which needs them all of one shape
        settings["extra_options"] = {"CalibStridedMinMax": 1, **(settings.get("extra_options") or {})}
    with tempfile.TemporaryDirectory() as folder:  # onnxruntime 1.20 takes only a path, and writes beside it
        path = os.path.join(folder, "model.onnx")
        protos.save(model, path)
        del model
        quantize_static(path, target, _Reader(samples), **settings)
