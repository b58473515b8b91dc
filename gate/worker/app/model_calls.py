"""Record the outermost calls of a framework's models, without changing any class or object."""

from __future__ import annotations

import contextlib
import inspect
import operator
import sys
import threading
from types import FrameType
from typing import Any, Callable, Iterator

from .. import registry

# torch's `_call_impl` is seen also for a scripted module, and within it the hooks have their say.
METHODS = {"forward", "_call_impl", "__call__", "predict", "predict_proba", "decision_function", "transform"}
Begin = Callable[[Any, "dict[str, Any]"], Callable[[Any], None]]  # given a model and its arguments; then its result


@contextlib.contextmanager
def watched(begin: Begin) -> Iterator[None]:
    inside = threading.local()

    def on_call(frame: FrameType, event: str, _: Any) -> Any:
        if frame.f_code.co_name not in METHODS or getattr(inside, "model", False):
            return None
        model = frame.f_locals.get("self")
        if not isinstance(model, _model_classes()):
            return None
        inside.model, frame.f_trace_lines = True, False
        end = begin(model, _arguments(frame, model))

        def on_return(frame: FrameType, event: str, result: Any) -> Any:
            if event == "return":
                end(result)
                inside.model = False
            return on_return

        return on_return

    before = sys.gettrace()
    sys.settrace(on_call)
    threading.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(before)
        threading.settrace(before)


def _model_classes() -> tuple[type, ...]:
    found = []
    for framework in registry.FRAMEWORKS:
        if framework.model_class and framework.module in sys.modules:
            with contextlib.suppress(AttributeError):  # it is still being imported
                found.append(operator.attrgetter(framework.model_class)(sys.modules[framework.module]))
    return tuple(found)


def _arguments(frame: FrameType, model: Any) -> dict[str, Any]:
    """By the names of `forward`'s parameters, where the frame has only `*args`."""
    names, by_order, by_name, given = inspect.getargvalues(frame)
    named = {name: given[name] for name in names[1:]}
    if by_order:
        parameters = _parameters(model) if not named else []
        for position, value in enumerate(given[by_order]):
            named[parameters[position] if position < len(parameters) else f"{by_order}.{position}"] = value
    return {**named, **(given[by_name] if by_name else {})}


def _parameters(model: Any) -> list[str]:
    try:
        parameters = inspect.signature(model.forward).parameters.values()
    except (AttributeError, TypeError, ValueError):
        return []
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
