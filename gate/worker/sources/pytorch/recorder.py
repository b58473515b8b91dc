"""Write down every torch call of an eager run, with its tensors, its module and its line."""

from __future__ import annotations

import contextlib
import itertools
import sys
import weakref
from dataclasses import dataclass
from typing import Any, Callable, Iterator

import numpy as np
import torch

from ... import frames, values
from ...protocol import Feed, OpSource, ReadKind
from ...recording import Recording
from . import calls
from .scripts import IN_PYTHON, Site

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
OPERATORS = {  # Python's name, and aten's
    "truediv": "div",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "invert": "bitwise_not",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
}
TOPK_SORTED_POSITION = 4  # topk(input, k, dim, largest, sorted)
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
        self.is_busy = False  # within one op, whose own calls are not written down
        self.is_held = False  # within control flow of which the export holds every path
        self.held_ops: set[int] = set()
        self.assignments: dict[str, OpSource] = {}  # where scripted code last set an attribute, by its path

    def begin(self, tensors: dict[str, Any], feed: Feed) -> None:
        for name, tensor in tensors.items():
            self.recording.inputs[name] = self.track(tensor, self.recording.tensor(feed[name])).index
        self.variable.update(self.recording.inputs.values())

    def end(self, outputs: list[Any]) -> None:
        found = [self.find(output) or self.add(output, variable=True) for output in outputs]
        self.recording.outputs = [live.index for live in found]

    def track(self, tensor: Any, index: int) -> Live:
        key, live = id(tensor), self.live
        reference = weakref.ref(tensor, lambda _: live.pop(key, None))  # Python reuses the id of a freed tensor
        live[key] = Live(reference, index, self.writes.get(_storage(tensor)))
        return live[key]

    def add(self, tensor: Any, variable: bool) -> Live:
        ref = None
        if self.store and (variable or tensor.numel() <= LARGEST_CONSTANT):
            with contextlib.suppress(TypeError, RuntimeError, NotImplementedError):  # sparse, meta
                ref = calls.save(tensor, self.store)
        live = self.track(tensor, self.recording.tensor(ref))
        if variable:
            self.variable.add(live.index)
        return live

    def find(self, tensor: Any) -> Live | None:
        live = self.live.get(id(tensor))
        if live is None:
            return None
        write = self.writes.get(_storage(tensor))
        if write is None or write == live.write:
            return live
        # An op has since written to its storage through another view, so its new value is an output of that op.
        op = self.recording.ops[write]
        if live.index < min(op["outputs"]):
            op["inputs"].append(live.index)
        live = self.add(tensor, variable=True)
        op["outputs"].append(live.index)
        return live

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self.is_busy:
            return func(*args, **kwargs)
        if type(func).__module__.startswith("torch._higher_order_ops"):
            return self._higher_order(func, args, kwargs)
        return self.call(func, args, kwargs, lambda: self.source(_op_name(func, args, kwargs)))

    @contextlib.contextmanager
    def holding(self) -> Iterator[None]:
        was_held, self.is_held = self.is_held, True
        try:
            yield
        finally:
            self.is_held = was_held

    def _higher_order(self, func: Any, args: Any, kwargs: Any) -> Any:
        """An op that takes functions. torch has left this mode to call us, so we enter it again to run them."""
        name = func.__name__
        if name in CONTROL_FLOW and len(args) == 4 and not kwargs:
            with self, self.holding():
                return CONTROL_FLOW[name](*args)
        self.note(f"torch's {name} is judged as one op, with all that it runs")
        return self.call(func, args, kwargs, lambda: self.source(f"torch.{name}"), opaque=True)

    def note(self, text: str) -> None:
        if text not in self.recording.notes:
            self.recording.notes.append(text)

    def call(self, func: Any, args: Any, kwargs: Any, source: Callable[[], OpSource], opaque: bool = False) -> Any:
        """Make the call, and write it down as one op if it makes or changes a tensor."""
        was_busy, self.is_busy = self.is_busy, True
        try:
            return self._call(func, args, kwargs, source, opaque)
        finally:
            self.is_busy = was_busy

    def _call(self, func: Any, args: Any, kwargs: Any, source: Callable[[], OpSource], opaque: bool) -> Any:
        given = tensors_in((args, kwargs))
        inputs = [live.index for live in map(self.find, given) if live]
        versions = {id(tensor): _version(tensor) for tensor in given}
        generator = torch.get_rng_state().numpy()
        prepared = self.before(func, args, kwargs)
        result = func(*args, **kwargs)

        variable = not self.variable.isdisjoint(inputs)
        if variable and not self.is_held and (name := getattr(func, "__name__", "")) in READS:
            self.recording.reads.append({"source": source(), "kind": READS[name], "ops": len(self.recording.ops)})
        written = [tensor for tensor in given if _version(tensor) != versions[id(tensor)]]
        returned = tensors_in(result)
        # An argument that is handed back unchanged is no result.
        made = {id(tensor): tensor for tensor in returned if versions.get(id(tensor)) is None}
        made.update((id(tensor), tensor) for tensor in written)
        if made:
            random = not np.array_equal(generator, torch.get_rng_state().numpy())
            self.writes.update((_storage(tensor), len(self.recording.ops)) for tensor in written)
            outputs = [self.add(tensor, variable or random).index for tensor in made.values()]
            storages = set(map(_storage, given))
            if self.is_held:
                self.held_ops.add(len(self.recording.ops))
            self.recording.op(
                source(),
                inputs,
                outputs,
                random=random,
                unordered=_is_unordered(func, args, kwargs),
                picks_first=_picks_first(func, kwargs),
                view=not written and all(_storage(tensor) in storages for tensor in made.values()),
                opaque=opaque,
            )
            self.after(prepared, returned)
        return result

    def before(self, func: Any, args: Any, kwargs: Any) -> Any:
        """For subclasses: called before each call, whose arguments it may overwrite."""

    def after(self, prepared: Any, returned: list[Any]) -> None:
        """For subclasses: called with the result of `before`, once the call is recorded as an op."""

    def source(self, op: str, site: Site = IN_PYTHON) -> OpSource:
        """Of the call that is being made; `site` is where that is within scripted code."""
        caller = sys._getframe()
        place = frames.innermost_anywhere(itertools.chain(site.lines, frames.calling(caller)))
        path = filter(None, (self._running_module(caller), *site.module))
        return {"op": op, "name": ".".join(path) or None, **place}

    def writer(self, tensor: Any) -> OpSource | None:
        """The last op that wrote to this tensor in place."""
        op = self.writes.get(_storage(tensor))
        if op is None:
            return None
        return self.recording.ops[op]["source"]

    def _running_module(self, frame: Any) -> str | None:
        """The path of the innermost submodule that is being called; None for the model itself."""
        while frame is not None:
            if frame.f_code.co_name == "_call_impl":
                module = id(frame.f_locals.get("self"))
                if module in self.modules:
                    return self.modules[module] or None
            frame = frame.f_back
        return None


def _cond(condition: Any, if_true: Any, if_false: Any, operands: Any) -> Any:
    if condition:
        return if_true(*operands)
    return if_false(*operands)


def _while_loop(goes_on: Any, body: Any, carried: Any, others: Any) -> Any:
    while goes_on(*carried, *others):
        carried = body(*carried, *others)
    return tuple(carried)


CONTROL_FLOW: dict[str, Callable[..., Any]] = {"cond": _cond, "while_loop": _while_loop}


def tensors_in(value: Any) -> list[Any]:
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, dict):
        return tensors_in(list(value.values()))
    if isinstance(value, (list, tuple)):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []


def _version(tensor: Any) -> int | None:
    """torch's count of writes to the tensor. One made in inference mode has none."""
    if tensor.is_inference():
        return None
    return int(tensor._version)


def _storage(tensor: Any) -> int:
    try:
        return int(tensor.untyped_storage().data_ptr()) or id(tensor)
    except (RuntimeError, NotImplementedError):
        return id(tensor)


def _base_name(func: Any) -> str:
    """Without the overload, which scripted code names."""
    return str(getattr(func, "__name__", "")).partition(".")[0]


def _is_unordered(func: Any, args: Any, kwargs: Any) -> bool:
    if _base_name(func) != "topk":
        return False
    if len(args) > TOPK_SORTED_POSITION:
        return not args[TOPK_SORTED_POSITION]
    return not kwargs.get("sorted", True)


def _picks_first(func: Any, kwargs: Any) -> bool:
    """torch documents which of several tied scores these choose."""
    name = _base_name(func)
    if name in ("sort", "argsort"):
        return bool(kwargs.get("stable"))
    return name in ("argmax", "argmin", "max", "min")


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
    if overloads is not None:
        return _aten_name(name, overloads(), args, kwargs)
    if hasattr(torch.Tensor, name) or hasattr(torch.Tensor, f"__{name}__"):
        return f"Tensor.{name}"
    return f"torch.{name}"


def _aten_name(name: str, overloads: list[str], args: Any, kwargs: Any) -> str:
    overload = next((usual for usual in ("Tensor", "default") if usual in overloads), None)
    if len(overloads) > 2:  # more than the usual one and its `out` variant
        with contextlib.suppress(Exception):
            overload = torch._C._jit_resolve_packet(f"aten::{name}", *args, **kwargs)
    if not overload:
        return f"aten.{name}"
    return f"aten.{name}.{overload}"
