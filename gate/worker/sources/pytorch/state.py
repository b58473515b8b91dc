"""What a model keeps from one call to the next. An ONNX file keeps nothing."""

from __future__ import annotations

import collections
import contextlib
from dataclasses import dataclass
from typing import Any, Callable, Iterable, Iterator, NamedTuple

import torch

from ... import frames
from ...protocol import OpSource, Place, StateWrite
from . import lines
from .recorder import Recorder

LARGEST_COPY = 1 << 22  # elements of a tensor; a write to a larger one is seen only by the recorder
LONGEST_COPY = 1000  # items of a list or a dict
DEEPEST_COPY = 3  # lists and dicts within each other
MOST_TRIED = 16  # attributes that are put back one at a time, at a run each
ROUNDING = 1e-5
# A model may install hooks on its first call and set a flag, and the two must be put back together.
TORCHS_OWN = frozenset(name for name in vars(torch.nn.Module()) if not name.startswith("_forward_"))
SEQUENCES = (list, tuple, collections.deque)
SCALARS = (bool, int, float, str)

Run = Callable[[], "list[Any]"]


class Saved:
    """A value, with a copy of what can change inside it."""

    def __init__(self, value: Any, depth: int = 0) -> None:
        self.value = value
        self.copy = value.detach().clone() if _is_worth_copying(value) else None
        self.items: dict[Any, Saved] | None = None
        if isinstance(value, (dict, *SEQUENCES)) and len(value) <= LONGEST_COPY and depth < DEEPEST_COPY:
            self.items = {key: Saved(item, depth + 1) for key, item in _items(value)}

    def equals(self, value: Any) -> bool:
        if self.copy is not None:
            return _is_worth_copying(value) and _is_close(value, self.copy, 0)
        if self.items is not None:
            if type(value) is not type(self.value) or len(value) != len(self.items):
                return False
            return all(key in self.items and self.items[key].equals(item) for key, item in _items(value))
        if isinstance(value, SCALARS) and isinstance(self.value, SCALARS):
            return value is self.value or value == self.value
        return value is self.value

    def restored(self) -> Any:
        """The very same object, as others may hold it too."""
        value = self.value
        if self.equals(value):
            return value
        if self.copy is not None:
            if value.shape == self.copy.shape:
                value.data.copy_(self.copy)
            else:
                value.data = self.copy.clone()
            return value
        items = {key: item.restored() for key, item in (self.items or {}).items()}
        if isinstance(value, dict):
            value.clear()
            value.update(items)
        elif not isinstance(value, tuple):
            value.clear()
            value.extend(items.values())
        return value


@dataclass(frozen=True)
class Attribute:
    holder: Any  # a module's own dict, or that of its buffers
    name: str

    def read(self) -> Any:
        if self.name not in self.holder:
            return ABSENT.value
        return self.holder[self.name]

    def put(self, saved: Saved) -> None:
        if saved is not ABSENT:
            self.holder[self.name] = saved.restored()
        elif self.name in self.holder:
            del self.holder[self.name]


class Snapshot:
    """The buffers and plain attributes of every module. Parameters are too large to copy."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._saved = {path: Saved(attribute.read()) for path, attribute in _attributes(model).items()}

    def changes(self) -> dict[str, Change]:
        found = {}
        for path, attribute in _attributes(self.model).items():
            then = self._saved.get(path, ABSENT)
            if not then.equals(attribute.read()):
                found[path] = Change(attribute, then, Saved(attribute.read()))
        return found


class Change(NamedTuple):
    attribute: Attribute
    then: Saved
    now: Saved


@contextlib.contextmanager
def kept(model: Any) -> Iterator[None]:
    """Put the model and torch's generators back afterwards. Inference mode is left, for the recorder."""
    modes = {module: module.training for module in model.modules()}
    before = Snapshot(model)
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    try:
        with torch.random.fork_rng(devices), torch.inference_mode(False):
            yield
    finally:
        for change in before.changes().values():
            change.attribute.put(change.then)
        for module, mode in modes.items():
            module.training = mode


def writes_that_matter(as_built: Snapshot, run: Run, recorder: Recorder) -> list[StateWrite]:
    """The state that a later run's result depends on. This changes the model, so give it a copy.

    `recorder` has just watched a run. A cache, or a count of calls that no result depends on, is left out.
    """
    writes: list[StateWrite] = []
    if recorder.writes:
        for path, parameter in as_built.model.named_parameters():
            if source := recorder.writer(parameter):
                writes.append({"source": source, "state": path})
    changes = as_built.changes()
    if writes or not changes:
        return writes
    return [{"source": _writer(path, changes, run, recorder), "state": path} for path in _mattering(changes, run)]


def same_outputs(one: list[Any] | None, other: list[Any] | None) -> bool:
    """None is a run that raised."""
    if one is None or other is None or len(one) != len(other):
        return False
    return all(_is_close(ours, theirs, ROUNDING) for ours, theirs in zip(one, other))


def _mattering(changes: dict[str, Change], run: Run) -> list[str]:
    def outputs(undone: Iterable[str]) -> list[Any] | None:
        _put_back(changes, undone)
        try:
            return [output.clone() for output in run()]  # an output may be the state itself
        except Exception:
            return None

    fresh = outputs(changes)
    used = outputs(())
    if same_outputs(fresh, used):
        return []
    if not same_outputs(fresh, outputs(changes)):  # something else changes, such as a draw that no seed repeats
        return []
    alone = [path for path in list(changes)[:MOST_TRIED] if not same_outputs(used, outputs([path]))]
    return alone or list(changes)[:MOST_TRIED]


def _put_back(changes: dict[str, Change], undone: Iterable[str]) -> None:
    """These attributes as the model was built, and the others as the last real run left them."""
    undone = set(undone)
    for path, change in changes.items():
        change.attribute.put(change.then if path in undone else change.now)


def _writer(path: str, changes: dict[str, Change], run: Run, recorder: Recorder) -> OpSource:
    """The op that writes it in place, or else the last line at which it changes in a fresh model."""
    if path in recorder.assignments:
        return recorder.assignments[path]
    attribute = changes[path].attribute
    value = changes[path].now.value
    if isinstance(value, torch.Tensor) and value is changes[path].then.value and (source := recorder.writer(value)):
        return source
    _put_back(changes, changes)
    seen = Saved(attribute.read())
    running: Place = {}
    writer: Place = {}

    def on_event(frame: Any, event: str) -> None:
        nonlocal seen, running, writer
        if not seen.equals(attribute.read()):
            seen, writer = Saved(attribute.read()), running
        if event == "return":  # the rest of the calling line is still to come
            frame = frame.f_back
        running = frames.innermost_anywhere(frames.calling(frame))

    with contextlib.suppress(Exception), lines.following(on_event):
        run()
    return {"op": "python", "name": path.rpartition(".")[0] or None, **writer}


def _attributes(model: Any) -> dict[str, Attribute]:
    found = {}
    for prefix, module in model.named_modules():
        own = [Attribute(vars(module), name) for name in vars(module) if name not in TORCHS_OWN]
        buffers = [Attribute(module._buffers, name) for name, _ in module._buffers.items()]
        for attribute in own + buffers:
            found[f"{prefix}.{attribute.name}".lstrip(".")] = attribute
    return found


def _items(container: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(container, dict):
        return container.items()
    return enumerate(container)


def _is_worth_copying(value: Any) -> bool:
    if type(value) is not torch.Tensor:  # a parameter, a lazy buffer, or no tensor at all
        return False
    is_dense = value.layout == torch.strided and not (value.is_meta or value.is_quantized or value.is_nested)
    return bool(is_dense and value.numel() <= LARGEST_COPY)


def _is_close(one: Any, other: Any, tolerance: float) -> bool:
    """`tolerance` is relative to the largest value."""
    if (one.shape, one.dtype, one.device) != (other.shape, other.dtype, other.device):
        return False
    if torch.equal(one, other):
        return True
    if not (one.is_floating_point() or one.is_complex()):
        return False
    largest = float(other.abs().nan_to_num(0, 0, 0).max())
    return bool(torch.allclose(one, other, rtol=0, atol=tolerance * largest, equal_nan=True))


ABSENT = Saved(object())  # an attribute that the model does not have yet
