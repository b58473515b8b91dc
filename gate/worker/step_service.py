"""Runs the built-in ONNX-to-ONNX conversions, for the judge."""

from __future__ import annotations

import importlib

from . import steps
from .frames import Json


class StepService:
    def convert(self, name: str, source: str, target: str, options: Json) -> None:
        importlib.import_module(f".{steps.CONVERTERS[name]}", steps.__name__).convert(source, target, options)
