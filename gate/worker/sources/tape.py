"""A recording made of whole calls, each of which can be made again on other values."""

from __future__ import annotations

from typing import Any, Callable, Collection, List, Sequence

import numpy as np

from .. import values
from ..protocol import Feed, OpSource, Ref, Replay
from ..recording import Recording

Again = Callable[[List[Any]], List[Any]]  # from the arrays of an op's inputs to those of its outputs


class Tape:
    """ONNX convolves with channels first, and exporters keep that layout from one convolution to the next.

    So a tensor of one of the `channels_last` ranks is written down in both layouts, as views of each other. The op that
    reads it does so through the one with channels first, and so depends on it in whichever layout the file has it.
    """

    def __init__(self, recording: Recording, store: values.Store, channels_last: Collection[int] = ()) -> None:
        self.recording = recording
        self._store = store
        self._ranks = channels_last
        self._again: dict[int, Again] = {}
        self._channels_first: dict[int, int] = {}

    def given(self, feed: Feed) -> dict[str, int]:
        self.recording.inputs = {name: self.recording.tensor(ref) for name, ref in feed.items()}
        return self.recording.inputs

    def constant(self, array: Any) -> int:
        return self.recording.tensor(self._store.save(array))

    def op(
        self, source: OpSource, inputs: Sequence[int], results: Sequence[Any], again: Again | None, **flags: bool
    ) -> list[int]:
        """Returns the recorded tensors of `results`, which are arrays, or None for what is no array."""
        read = [self._read(source, tensor) for tensor in inputs]
        made = [self.constant(array) for array in results]
        self._add(source, read, made, again, **flags)
        for tensor, array in zip(made, results):
            if array is not None and array.ndim in self._ranks and array.dtype.kind not in "OUS":
                self._channels_first[tensor] = self.constant(np.moveaxis(array, -1, 1))
                self._add(source, [tensor], [self._channels_first[tensor]], _to_channels_first, view=True)
        return made

    def replay(self, request: Replay) -> list[Ref] | None:
        if any(op not in self._again for op in request["ops"]):
            return None
        known = {tensor: values.load(ref) for tensor, ref in zip(request["given"], request["values"])}
        for number in request["ops"]:
            op = self.recording.ops[number]
            arrays = [self._value(tensor, known) for tensor in op["inputs"]]
            known.update(zip(op["outputs"], self._again[number](arrays)))
        return [self._store.save(self._value(tensor, known)) for tensor in request["wanted"]]

    def _value(self, tensor: int, known: dict[int, Any]) -> Any:
        if tensor in known:
            return np.array(known[tensor])
        return np.array(values.load(self.recording.tensors[tensor]["value"]))

    def _read(self, source: OpSource, tensor: int) -> int:
        if tensor not in self._channels_first:
            return tensor
        back = self.recording.tensor(self.recording.tensors[tensor]["value"])
        self._add(source, [self._channels_first[tensor]], [back], _to_channels_last, view=True)
        return back

    def _add(self, source: OpSource, inputs: list[int], outputs: list[int], again: Again | None, **flags: bool) -> None:
        number = self.recording.op(source, inputs, outputs, **flags)
        if again is not None:
            self._again[number] = again


class Tapes:
    """Those of one source. A source that has it as a base meets `Replays`."""

    def __init__(self, store: values.Store) -> None:
        self.store = store
        self._tapes: dict[int, Tape] = {}

    def new_tape(self, recording: Recording, channels_last: Collection[int] = ()) -> Tape:
        self._tapes[recording.key] = Tape(recording, self.store, channels_last)
        return self._tapes[recording.key]

    def replay(self, request: Replay) -> list[Ref] | None:
        tape = self._tapes.get(request["recording"])
        return tape.replay(request) if tape else None


class Identities:
    """Which recorded tensor an object of the framework is. It keeps each alive, so that no id is used twice."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Any, int]] = {}

    def add(self, tensors: Sequence[Any], recorded: Sequence[int]) -> None:
        self._known.update({id(tensor): (tensor, number) for tensor, number in zip(tensors, recorded)})

    def __contains__(self, tensor: Any) -> bool:
        return id(tensor) in self._known

    def __getitem__(self, tensor: Any) -> int:
        return self._known[id(tensor)][1]


def _to_channels_first(arrays: list[Any]) -> list[Any]:
    return [np.moveaxis(arrays[0], -1, 1)]


def _to_channels_last(arrays: list[Any]) -> list[Any]:
    return [np.moveaxis(arrays[0], 1, -1)]
