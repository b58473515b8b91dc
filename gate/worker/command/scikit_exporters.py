"""Catch skl2onnx's `convert_sklearn` and `to_onnx`. They return a model in memory, which the command saves itself."""

from __future__ import annotations

import copy
from types import ModuleType
from typing import Any

import numpy as np

from .. import protos, sources, values
from ..failures import ExportError, Misconfigured
from ..sources import converted, scikit_answers
from . import calls, visit
from .messages import Leaf, Settings

MOST_ROWS = 256  # people hand over the whole training set


def catch(module: ModuleType, settings: Settings) -> None:
    for name in ("convert_sklearn", "to_onnx"):
        setattr(module, name, calls.caught(getattr(module, name), settings, _Call))


class _Call:
    def __init__(self, settings: Settings, given: calls.Arguments) -> None:
        self.settings, self.model, self.rows = settings, given["model"], given.get("X")
        self.options = given.get("options") or {}

    def show(self, made: Any) -> None:
        if not protos.is_model(made):
            return
        store = values.Store(self.settings["scratch"])
        caught = calls.in_memory(made, self.settings)
        options = caught["options"] = scikit_answers.options_of(self.model, self.options)
        comparable = copy.deepcopy(made)
        answered = [output.name for output in made.graph.output][: scikit_answers.count(self.model, options)]
        converted.keep_outputs(comparable, answered, "skl2onnx")
        if len(comparable.graph.output) < len(made.graph.output):
            caught["comparable"] = store.new_path(".model")
            protos.save(comparable, caught["comparable"])
        caught["leaves"] = _leaves(self.rows, len(made.graph.input), store)

        def adopt(names: list[str | None], context: sources.Context) -> sources.SourceAdapter:
            source = sources.adopt(self.model, context)
            if isinstance(source, sources.FollowsOptions):
                source.follow_options(options)
            return source

        visit.receive_judge(self.settings, caught, adopt, None)

    def blame(self, error: Exception) -> ExportError:
        try:
            return sources.adopt(self.model, calls.context(self.settings)).blame(error)
        except Misconfigured:  # it is no estimator
            return ExportError([], "translation")


def _leaves(rows: Any, inputs: int, store: values.Store) -> list[Leaf]:
    """None where the call has only the types of the inputs."""
    if hasattr(rows, "columns") and len(rows.columns) == inputs:
        arrays = {str(name): np.asarray(rows[name]).reshape(-1, 1) for name in rows.columns}
    elif isinstance(rows, np.ndarray) and inputs == 1:
        arrays = {"X": rows}
    else:
        return []
    return [
        {
            "place": name,
            "name": None,
            "value": store.save(array[:MOST_ROWS]),
            "tensor": id(array),
            "is_number": False,
            "may_be_dropped": False,
            "axes": {},
        }
        for name, array in arrays.items()
    ]
