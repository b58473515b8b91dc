"""Runs the built-in ONNX-to-ONNX conversions, for the judge."""

from __future__ import annotations

import importlib

from . import protocol, steps


class StepService:
    def convert(self, request: protocol.BuiltInStep) -> None:
        module = importlib.import_module(f".{steps.CONVERTERS[request['name']]}", steps.__name__)
        arguments: list[object] = [request["source"], request["target"], request["options"]]
        if request["name"] in steps.CALIBRATED:
            arguments.append(request["samples"])
        module.convert(*arguments)
