"""Find the op and the line that an exception of either exporter is about. Its message often has neither."""

from __future__ import annotations

import contextlib
import importlib
import re
import sys
from typing import Any, Iterator

import torch

from ... import frames
from ...failures import ExportError, chain, frames_of
from ...frames import Json
from ...protocol import OpSource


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
    for link in chain(error):  # dynamo quotes the user's frames
        if place := frames.innermost(frames.in_text(str(link))):
            return ExportError([{"op": "python", **place}], "capture")
    return ExportError([])


def refined(source: OpSource, recorded: list[OpSource]) -> OpSource:
    """Exporters keep only the frames of `forward` methods, or none. The recording has the innermost line."""
    alike = [
        each
        for each in recorded
        if _without_overload(each) == _without_overload(source) and source.get("name") in (None, each["name"])
    ]
    places = {(each.get("file"), each.get("line")) for each in alike}
    if len(places) != 1 or not alike[0].get("file"):
        return source
    return {**alike[0], "op": source["op"]}


def _without_overload(source: OpSource) -> list[str]:
    return source["op"].split(".")[:2]


def _down_to(stack: list[tuple[Any, int]], inside: list[tuple[Any, int]]) -> list[tuple[Any, int]]:
    """The frames from the innermost to the outermost method of a module."""
    return stack[: stack.index(inside[-1]) + 1] if inside else []


@contextlib.contextmanager
def naming_specialized_sizes() -> Iterator[None]:
    """torch.export reports a dynamic size that became a constant only at its end, when the line is long gone."""
    tracker = importlib.import_module("torch.fx.experimental.symbolic_shapes").ShapeEnv
    replace, places = getattr(tracker, "_set_replacement", None), []

    def watched(self: Any, symbol: Any, value: Any, *args: Any, **kwargs: Any) -> Any:
        if getattr(value, "is_number", False):
            places.append(frames.innermost(frames.calling(sys._getframe())))
        return replace(self, symbol, value, *args, **kwargs) if replace else None

    tracker._set_replacement = watched
    try:
        yield
    except Exception as error:
        if any(places) and re.search("static|specialized|Constraints violated", str(error)):
            raise ExportError([{"op": "python", **next(filter(None, places))}], "capture") from error
        raise
    finally:
        tracker._set_replacement = replace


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
