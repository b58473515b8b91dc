"""Write down every torch call of an eager run, with its tensors, its module and its line."""

from __future__ import annotations

import contextlib
import sys
import weakref
from dataclasses import dataclass
from typing import Any, Iterator

import numpy as np
import torch

from ... import frames, values
from ...frames import Json
from ...protocol import ReadKind
from ...recording import Recording
from .. import Feed
from . import calls

READS: dict[str, ReadKind] = {
    "__bool__": "branch",
    "__int__": "number",
    "__float__": "number",
    "__index__": "number",
    "item": "number",
    "tolist": "number",
    "numpy": "array",
    "__array__": "array",
    "__len__": "length",
}
OPERATORS = {"truediv": "div", "floordiv": "floor_divide", "mod": "remainder", "invert": "bitwise_not"}
OPERATORS.update({name: f"bitwise_{name}" for name in ("and", "or", "xor")})
LARGEST_CONSTANT = 1 << 22  # elements; a larger tensor made from weights alone is not worth a copy


@dataclass
class Live:
    """A tensor of the run, and the recorded one that holds its present value."""

    tensor: Any  # a weak reference
    index: int
    write: int | None  # the last op that had written to its storage
    shadows: list[Any] | None = None


class Recorder(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, model: Any, recording: Recording, store: values.Store | None) -> None:
        """Without a `store` no values are kept, but ops and tensors get the same numbers."""
        super().__init__()
        self.recording, self.store = recording, store
        self.modules = {id(module): name for name, module in model.named_modules()}
        self.live: dict[int, Live] = {}
        self.writes: dict[int, int] = {}  # storage to op
        self.variable: set[int] = set()  # recorded tensors that depend on the inputs

    def begin(self, tensors: dict[str, Any], feed: Feed) -> None:
        for name, tensor in tensors.items():
            self.recording.inputs[name] = self.track(tensor, self.recording.tensor(feed[name])).index
        self.variable.update(self.recording.inputs.values())

    def end(self, outputs: list[Any]) -> None:
        self.recording.outputs = [(self.find(output) or self.add(output, True)).index for output in outputs]

    def track(self, tensor: Any, index: int) -> Live:
        key, live = id(tensor), self.live
        live[key] = Live(weakref.ref(tensor, lambda _: live.pop(key, None)), index, self.writes.get(_storage(tensor)))
        return live[key]

    def add(self, tensor: Any, variable: bool) -> Live:
        ref = None
        if self.store and (variable or tensor.numel() <= LARGEST_CONSTANT):
            with contextlib.suppress(TypeError, RuntimeError, NotImplementedError):  # sparse, quantized, meta
                ref = calls.save(tensor, self.store)
        live = self.track(tensor, self.recording.tensor(ref))
        if variable:
            self.variable.add(live.index)
        return live

    def find(self, tensor: Any) -> Live | None:
        live = self.live.get(id(tensor))
        if live is None or (write := self.writes.get(_storage(tensor))) is None or write == live.write:
            return live
        # Written through another view: that op made this value too.
        op = self.recording.ops[write]
        if live.index < min(op["outputs"]):
            op["inputs"].append(live.index)
        live = self.add(tensor, True)
        op["outputs"].append(live.index)
        return live

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        given = tensors_in((args, kwargs))
        inputs = [live.index for live in map(self.find, given) if live]
        versions = {id(tensor): _version(tensor) for tensor in given}
        generator = torch.get_rng_state().numpy()
        prepared = self.before(func, args, kwargs)
        result = func(*args, **kwargs)

        variable = not self.variable.isdisjoint(inputs)
        if variable and (name := getattr(func, "__name__", "")) in READS:
            source = self.source(func, args, kwargs)
            self.recording.reads.append({"source": source, "kind": READS[name], "ops": len(self.recording.ops)})
        written = [tensor for tensor in given if _version(tensor) != versions[id(tensor)]]
        returned = tensors_in(result)
        made = {id(t): t for t in returned if versions.get(id(t)) is None}  # not an argument handed back as it was
        made.update((id(tensor), tensor) for tensor in written)
        if made:
            random = not np.array_equal(generator, torch.get_rng_state().numpy())
            self.writes.update((_storage(tensor), len(self.recording.ops)) for tensor in written)
            outputs = [self.add(tensor, variable or random).index for tensor in made.values()]
            storages = set(map(_storage, given))
            self.recording.op(
                self.source(func, args, kwargs),
                inputs,
                outputs,
                random=random,
                unordered=_is_unordered(func, args, kwargs),
                view=not written and all(_storage(tensor) in storages for tensor in made.values()),
            )
            self.after(prepared, returned)
        return result

    def before(self, func: Any, args: Any, kwargs: Any) -> Any:
        """For subclasses: called before each call, whose arguments it may overwrite."""

    def after(self, prepared: Any, returned: list[Any]) -> None:
        """For subclasses: called with the result of `before`, once the call is recorded as an op."""

    def source(self, func: Any, args: Any, kwargs: Any) -> Json:
        frame: Any = sys._getframe(2)
        place = frames.innermost(frames.calling(frame))
        while frame and not (frame.f_code.co_name == "_call_impl" and id(frame.f_locals.get("self")) in self.modules):
            frame = frame.f_back
        module = self.modules[id(frame.f_locals["self"])] if frame else ""
        return {"op": _op_name(func, args, kwargs), "name": module or None, **place}


@contextlib.contextmanager
def line_events(recorder: Recorder) -> Iterator[list[Json]]:
    """Collects each line run in the repository and each op, with the number of ops before it."""
    events: list[Json] = []
    ops = recorder.recording.ops

    def catch_up() -> None:
        done = events[-1]["ops"] + ("op" in events[-1]) if events else 0
        events.extend({**ops[index]["source"], "ops": index} for index in range(done, len(ops)))

    def trace(frame: Any, event: str, argument: Any) -> Any:
        place = frames.place(frame.f_code.co_filename, frame.f_lineno)
        if place and event == "line":
            catch_up()
            events.append({**place, "ops": len(ops)})
        return trace if place else None

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        yield events
    finally:
        sys.settrace(earlier)
    catch_up()


def tensors_in(value: Any) -> list[Any]:
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, (list, tuple, dict)):
        return [
            tensor for item in (value.values() if isinstance(value, dict) else value) for tensor in tensors_in(item)
        ]
    return []


def _version(tensor: Any) -> int | None:
    return None if tensor.is_inference() else int(tensor._version)


def _storage(tensor: Any) -> int:
    try:
        return int(tensor.untyped_storage().data_ptr()) or id(tensor)
    except (RuntimeError, NotImplementedError):
        return id(tensor)


def _is_unordered(func: Any, args: Any, kwargs: Any) -> bool:
    return getattr(func, "__name__", "") == "topk" and not kwargs.get("sorted", args[4] if len(args) > 4 else True)


def _op_name(func: Any, args: Any, kwargs: Any) -> str:
    """The name that torch's exporters and bug reports use, where the call has one."""
    name = getattr(func, "__name__", type(func).__name__)
    if name == "__get__":  # a property, such as .T
        name = getattr(func.__self__, "__name__", name)
    elif name.startswith("__"):
        name = name.strip("_")
        if f"__{name}__" in READS:
            return f"Tensor.{name}"
        name = OPERATORS.get(name, name)
    if name in READS:
        return f"Tensor.{name}"
    if "OpOverload" in type(func).__name__:
        return str(func)
    overloads = getattr(getattr(torch.ops.aten, name, None), "overloads", None)
    if overloads is None:
        return (
            f"Tensor.{name}" if hasattr(torch.Tensor, name) or hasattr(torch.Tensor, f"__{name}__") else f"torch.{name}"
        )
    known = overloads()
    overload = next((each for each in ("Tensor", "default") if each in known), None)
    if len(known) > 2:
        with contextlib.suppress(Exception):
            overload = torch._C._jit_resolve_packet(f"aten::{name}", *args, **kwargs)
    return f"aten.{name}.{overload}" if overload else f"aten.{name}"
