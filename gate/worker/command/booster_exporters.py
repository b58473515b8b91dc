"""Catch onnxmltools' `convert_xgboost` and `convert_lightgbm`, each of which ends in a `convert` of its own."""

from __future__ import annotations

from typing import Any

from .. import sources
from ..failures import ExportError
from ..protocol import DeclaredInput
from . import calls, interface, visit
from .messages import Settings


def catch(module: Any, settings: Settings) -> None:
    module.convert = calls.caught(module.convert, settings, _Call)


class _Call:
    def __init__(self, settings: Settings, given: calls.Arguments) -> None:
        self.settings, self.model = settings, given["model"]

    def show(self, made: Any) -> None:
        caught = calls.in_memory(made, self.settings)
        source = sources.adopt(self.model, calls.context(self.settings))
        (table,) = source.describe()["inputs"].values()
        file = interface.read(caught["path"])
        if len(file.inputs) == 1:
            caught["inputs"] = {name: _declared(file, name, table) for name in file.inputs}
        visit.receive_judge(self.settings, caught, lambda names, context: sources.adopt(self.model, context), None)

    def blame(self, error: Exception) -> ExportError:
        return ExportError([{"op": type(self.model).__name__}], "translation")


def _declared(file: interface.Interface, name: str, table: DeclaredInput) -> DeclaredInput:
    """`initial_types` may fix the number of rows, and need not give that of the features."""
    rows, features = table["shape"]
    dims = file.inputs[name].shape.dim
    if dims:
        rows = dims[0].dim_value or dims[0].dim_param or rows
    return {"shape": [rows, features], "dtype": file.dtype(name) or "float32"}
