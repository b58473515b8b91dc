"""Wrap an exporter: run it as it is, report its refusal, or receive the judge with what it made."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
from typing import Any, Callable, ContextManager, Dict, Protocol, TypeVar

from .. import protos, sources, values
from ..failures import ExportError
from . import collector, visit
from .messages import Caught, Settings

Arguments = Dict[str, Any]  # by the exporter's parameters
TARGETS = ("f", "filepath", "output_path")  # what exporters call the path to write


class ExporterCall(Protocol):
    model: Any

    def show(self, made: Any) -> None:
        """Receive the judge. `made` is what the exporter returned."""

    def blame(self, error: Exception) -> ExportError:
        """Which ops an exception of the exporter is about."""


Call = TypeVar("Call", bound=ExporterCall)


def caught(
    exporter: Any,
    settings: Settings,
    follow: Callable[[Settings, Arguments], Call | None],
    around: Callable[[Call], ContextManager[None]] = lambda call: contextlib.nullcontext(),
) -> Any:
    """`follow` gives None for a call that is not to be judged. The exporter runs within the context `around`."""

    @functools.wraps(exporter)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = None
        given = _arguments(exporter, args, kwargs)
        if given is not None and not visit.is_exporting():
            with visit.contained(settings):
                call = follow(settings, given)
        if call is None or given is None:
            return exporter(*args, **kwargs)
        with visit.exporting(call.model, _target(given), getattr(call, "exporter_name", None)), collector.seldom():
            try:
                with around(call):
                    made = exporter(*args, **kwargs)
            except Exception as error:
                visit.report_failure(settings, error, call.blame)
                raise
            with visit.contained(settings):
                call.show(made)
            return made

    return wrapper


def _arguments(exporter: Any, args: Any, kwargs: Any) -> Arguments | None:
    """None for a call that the exporter is about to refuse."""
    try:
        return dict(inspect.signature(exporter).bind(*args, **kwargs).arguments)
    except TypeError:
        return None


def _target(given: Arguments) -> str | None:
    for name in TARGETS:
        if isinstance(given.get(name), (str, os.PathLike)):
            return str(os.path.realpath(given[name]))
    return None


def context(settings: Settings) -> sources.Context:
    return sources.Context(os.getcwd(), values.Store(settings["scratch"]), settings["seed"])


def on_disk(path: Any) -> Caught:
    return {"path": os.path.realpath(path), "is_in_memory": False, "leaves": []}


def in_memory(model: Any, settings: Settings) -> Caught:
    path = values.Store(settings["scratch"]).new_path(".model")
    if protos.is_large(model):  # saving it takes the weights out, and it is the command's
        original, model = model, type(model)()
        model.CopyFrom(original)
    protos.save(model, path)
    return {"path": path, "is_in_memory": True, "leaves": []}
