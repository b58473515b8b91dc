"""Catch skl2onnx's `convert_sklearn` and `to_onnx`. They return a model in memory, which the command saves itself."""

from __future__ import annotations

import copy
import functools
import inspect
from types import ModuleType
from typing import Any

import numpy as np

from .. import protos, sources, values
from ..sources import converted
from . import visit
from .messages import Caught, Leaf, Settings

MOST_ROWS = 256  # people hand over the whole training set


def catch(module: ModuleType, settings: Settings) -> None:
    for name in ("convert_sklearn", "to_onnx"):
        setattr(module, name, _caught(getattr(module, name), settings))


def _caught(convert: Any, settings: Settings) -> Any:
    @functools.wraps(convert)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with visit.exporting() as is_outermost:
            made = convert(*args, **kwargs)
            if is_outermost and protos.is_model(made):
                with visit.contained(settings):
                    given = inspect.signature(convert).bind(*args, **kwargs).arguments
                    _show(settings, given["model"], given.get("X"), made)
            return made

    return wrapper


def _show(settings: Settings, estimator: Any, rows: Any, made: Any) -> None:
    store = values.Store(settings["scratch"])
    caught: Caught = {"path": store.new_path(".model"), "is_in_memory": True}
    protos.save(made, caught["path"])
    comparable = copy.deepcopy(made)
    answers = 2 if hasattr(estimator, "predict_proba") else 1
    converted.keep_outputs(comparable, [output.name for output in made.graph.output][:answers], "skl2onnx")
    if len(comparable.graph.output) < len(made.graph.output):
        caught["comparable"] = store.new_path(".model")
        protos.save(comparable, caught["comparable"])
    caught["leaves"] = _leaves(rows, len(made.graph.input), store)
    visit.receive_judge(settings, caught, lambda names, context: sources.adopt(estimator, context), None)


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
            "is_number": False,
            "may_be_dropped": False,
            "axes": {},
        }
        for name, array in arrays.items()
    ]
