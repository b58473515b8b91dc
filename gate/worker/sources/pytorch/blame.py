"""Find the op and the line that an exception of either exporter is about. Its message often has neither."""

from __future__ import annotations

import re
from typing import Any

import torch

from ... import frames
from ...failures import ExportError, chain, frames_of
from ...frames import Json


def locate(error: Exception) -> ExportError:
    stack = frames_of(error)
    # The model's own forward on the stack means that capturing it failed.
    inside = [(f, line) for f, line in stack if isinstance(f.f_locals.get("self"), torch.nn.Module)]
    if place := frames.innermost((frame.f_code.co_filename, line) for frame, line in _down_to(stack, inside)):
        called = next((f.f_locals["func"] for f, _ in stack[::-1] if f.f_code.co_name == "__torch_function__"), None)
        return ExportError([{"op": getattr(called, "__name__", "python"), **place}], "capture")
    for frame, _ in stack:
        for value in list(frame.f_locals.values()):
            if source := _of_node(value):
                return ExportError([source], "translation")
            if place := _where_specialized(value, str(error)):
                return ExportError([{"op": "python", **place}], "capture")
    for link in chain(error):  # dynamo quotes the user's frames
        if place := frames.innermost(frames.in_text(str(link))):
            return ExportError([{"op": "python", **place}], "capture")
    return ExportError([])


def _down_to(stack: list[tuple[Any, int]], inside: list[tuple[Any, int]]) -> list[tuple[Any, int]]:
    """The frames from the innermost to the outermost method of a module."""
    return stack[: stack.index(inside[-1]) + 1] if inside else []


def _where_specialized(value: Any, message: str) -> Json | None:
    """The line that turned a dynamic size into a constant. Only the tracer's own records have it."""
    value = value.shape_env if type(value).__name__ == "FakeTensorMode" else value
    if type(value).__name__ != "ShapeEnv" or not re.search("static|specialized|Constraints violated", message):
        return None
    fixed = [
        loc for name, loc in getattr(value, "replacements_slocs", {}).items() if value.replacements[name].is_number
    ]
    places = [getattr(loc, "framework_loc", None) for loc in fixed + [guard.sloc for guard in value.guards]]
    return frames.innermost((place.filename, place.lineno) for place in places if place and hasattr(place, "lineno"))


def _of_node(value: Any) -> Json | None:
    if isinstance(value, torch.fx.Node) and value.op == "call_function":
        modules = [path for path, _ in (value.meta.get("nn_module_stack") or {}).values()]
        place = frames.innermost(frames.in_text(value.meta.get("stack_trace") or ""))
        op = (
            str(value.target)
            if "OpOverload" in type(value.target).__name__
            else getattr(value.target, "__name__", "python")
        )
        return {"op": op, "name": (modules[-1] or None) if modules else None, **place}
    if isinstance(value, torch._C.Node):
        text = value.sourceRange()
        stack = [(path, int(line)) for path, line in re.findall(r"^(.+?)\((\d+)\): ", text, re.MULTILINE)]
        return {"op": value.kind().replace("::", "."), **frames.innermost(stack or frames.in_text(text))}
    return None
