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
from ...protocol import OpSource, Place
from . import scripts


def locate(error: Exception) -> ExportError:
    stack = frames_of(error)
    # The model's own forward on the stack means that capturing it failed.
    if place := _place_in_model(stack):
        return ExportError([frames.op_at(_called_function(stack), place)], "capture")
    for frame, _ in stack:
        for value in list(frame.f_locals.values()):
            if source := _of_node(value):
                return ExportError([source], "translation")
    for link in chain(error):  # dynamo quotes the user's frames
        if place := frames.innermost_anywhere(frames.in_text(str(link))):
            return ExportError([frames.op_at("python", place)], "capture")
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


def _place_in_model(stack: list[tuple[Any, int]]) -> Place:
    """The innermost line of the model that ran below a method of a module. `stack` is innermost first."""
    methods = [at for at, (frame, _) in enumerate(stack) if isinstance(frame.f_locals.get("self"), torch.nn.Module)]
    if not methods:
        return {}
    outermost = stack.index(stack[methods[-1]])  # a chained exception lists a frame again
    return frames.innermost_anywhere((frame.f_code.co_filename, line) for frame, line in stack[: outermost + 1])


def _called_function(stack: list[tuple[Any, int]]) -> str:
    """The torch function that the model called, if the error came from one."""
    for frame, _ in reversed(stack):
        if frame.f_code.co_name == "__torch_function__":
            return getattr(frame.f_locals["func"], "__name__", "python")
    return "python"


@contextlib.contextmanager
def naming_specialized_sizes() -> Iterator[None]:
    """torch.export reports a dynamic size that became a constant only at its end, when the line is long gone."""
    tracker = importlib.import_module("torch.fx.experimental.symbolic_shapes").ShapeEnv
    replace = getattr(tracker, "_set_replacement", None)
    places: list[Place] = []

    def watched(self: Any, symbol: Any, value: Any, *args: Any, **kwargs: Any) -> Any:
        if getattr(value, "is_number", False):
            places.append(frames.innermost_anywhere(frames.calling(sys._getframe())))
        if replace is None:
            return None
        return replace(self, symbol, value, *args, **kwargs)

    tracker._set_replacement = watched
    try:
        yield
    except Exception as error:
        known = [place for place in places if place]
        if known and re.search("static|specialized|Constraints violated", str(error)):
            raise ExportError([frames.op_at("python", known[0])], "capture") from error
        raise
    finally:
        tracker._set_replacement = replace


def _of_node(value: Any) -> OpSource | None:
    if isinstance(value, torch.fx.Node) and value.op == "call_function":
        return _of_fx_node(value)
    if isinstance(value, torch._C.Node):
        return _of_jit_node(value)
    return None


def _of_fx_node(node: Any) -> OpSource:
    if "OpOverload" in type(node.target).__name__:
        op = str(node.target)
    else:
        op = getattr(node.target, "__name__", "python")
    modules = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    innermost_module = modules[-1] if modules else ""
    place = frames.innermost_anywhere(frames.in_text(node.meta.get("stack_trace") or ""))
    return {"op": op, "name": innermost_module or None, **place}


def _of_jit_node(node: Any) -> OpSource:
    place = frames.innermost_anywhere(scripts.lines_of(node))
    return frames.op_at(node.kind().replace("::", "."), place)
