"""Remember the module that a trace or an ExportedProgram was made from. It is the truth: they may already be wrong."""

from __future__ import annotations

import functools
import weakref
from types import ModuleType
from typing import Any

from .messages import Settings

CAPTURES = {"torch.jit": ("trace", "trace_module", "freeze"), "torch.export": ("export",)}
_origins: dict[int, Any] = {}
_shapes: dict[int, Any] = {}  # the `dynamic_shapes` that a program was captured with


def catch(module: ModuleType, settings: Settings) -> None:
    for name in CAPTURES[module.__name__]:
        if hasattr(module, name):
            setattr(module, name, _remembering(getattr(module, name)))
    program = getattr(module, "ExportedProgram", None)
    if program and hasattr(program, "run_decompositions"):  # not in torch 2.1
        program.run_decompositions = _remembering(program.run_decompositions)


def origin_of(model: Any) -> Any:
    return _origins.get(id(model), model)


def dynamic_shapes_of(model: Any) -> Any:
    return _shapes.get(id(model))


def _remembering(capture: Any) -> Any:
    @functools.wraps(capture)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        made = capture(*args, **kwargs)
        given = args[0] if args else kwargs.get("func", kwargs.get("mod"))
        if given is not None and made is not given:
            _origins[id(made)] = origin_of(given)
            _shapes[id(made)] = kwargs.get("dynamic_shapes") or dynamic_shapes_of(given)
            for remembered in (_origins, _shapes):
                weakref.finalize(made, remembered.pop, id(made), None)
        return made

    return wrapper
