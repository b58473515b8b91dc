"""What the catchers share whose exporters are given the types of the inputs, and no example."""

from __future__ import annotations

import functools
import inspect
import os
from typing import Any, Callable, Dict, Protocol

from .. import protos, sources, values
from ..failures import ExportError
from . import visit
from .messages import Caught, Settings

Arguments = Dict[str, Any]  # by the exporter's parameters


class ExporterCall(Protocol):
    def show(self, made: Any) -> None:
        """Receive the judge. `made` is what the exporter returned."""

    def blame(self, error: Exception) -> ExportError:
        """Which ops an exception of the exporter is about."""


def caught(exporter: Any, settings: Settings, follow: Callable[[Settings, Arguments], ExporterCall | None]) -> Any:
    """`follow` gives None for a call that is not to be judged."""

    @functools.wraps(exporter)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = None
        given = _arguments(exporter, args, kwargs)
        if given is not None:
            with visit.contained(settings):
                call = follow(settings, given)
        if call is None:
            return exporter(*args, **kwargs)
        with visit.exporting() as is_outermost:
            if not is_outermost:
                return exporter(*args, **kwargs)
            try:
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
