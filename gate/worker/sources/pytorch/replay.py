"""Call a few of a recording's ops again, on other values, without running the model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_map

from ... import values
from ...protocol import Ref, Replay
from ...recording import Recording
from . import calls
from .recorder import Recorder, tensors_in


@dataclass(frozen=True)
class Slot:
    """Stands in a call's arguments for a recorded tensor."""

    index: int
    dtype: Any
    device: Any


@dataclass(frozen=True)
class KeptCall:
    function: Any
    arguments: Any  # args and kwargs, with the weights themselves and a Slot for every other tensor
    writes_a_weight: bool


class CallKeeper(Recorder):
    """A recorder that keeps each op's call. It holds on to no tensor of the run."""

    def __init__(self, model: Any, recording: Recording, store: values.Store) -> None:
        super().__init__(model, recording, store)
        self.calls: dict[int, KeptCall] = {}

    def before(self, func: Any, args: Any, kwargs: Any) -> Any:
        weights = [tensor for tensor in tensors_in((args, kwargs)) if id(tensor) not in self.live]
        return func, _with_slots((args, kwargs), self), weights, _versions(weights)

    def after(self, prepared: Any, returned: list[Any]) -> None:
        function, arguments, weights, versions = prepared
        self.calls[len(self.recording.ops) - 1] = KeptCall(function, arguments, _versions(weights) != versions)


@dataclass(frozen=True)
class Kept:
    recording: Recording
    calls: dict[int, KeptCall]

    def replay(self, request: Replay, store: values.Store) -> list[Ref] | None:
        """None where one of the ops cannot be called apart from the model."""
        if any(op not in self.calls or self.calls[op].writes_a_weight for op in request["ops"]):
            return None
        given = dict(zip(request["given"], request["values"]))
        known: dict[int, Any] = {}
        for op in request["ops"]:
            if not self._call(op, given, known):
                return None
        if request["draw"] and not all(map(self._has_recorded_shape, known.items())):
            return None  # the calls hold sizes that Python took from the recorded draw
        return [calls.save(known[tensor], store) for tensor in request["wanted"]]

    def _has_recorded_shape(self, entry: tuple[int, Any]) -> bool:
        index, tensor = entry
        recorded = self.recording.tensors[index]["value"]
        return recorded is None or tensor.is_complex() or recorded["shape"] == list(tensor.shape)

    def _call(self, op: int, given: dict[int, Ref], known: dict[int, Any]) -> bool:
        def fill(value: Any) -> Any:
            if not isinstance(value, Slot):
                return value
            if value.index not in known:
                recorded = self.recording.tensors[value.index]["value"]
                known[value.index] = _tensor(given.get(value.index, recorded), value)
            return known[value.index]

        call = self.calls[op]
        args, kwargs = tree_map(fill, call.arguments)
        arguments = tensors_in((args, kwargs))
        versions = _versions(arguments)
        returned = tensors_in(call.function(*args, **kwargs))
        written = [tensor for tensor, old in zip(arguments, versions) if _versions([tensor]) != [old]]
        fresh = [tensor for tensor in returned if not any(tensor is argument for argument in arguments)]
        results = list({id(tensor): tensor for tensor in [*fresh, *written]}.values())
        outputs = self.recording.ops[op]["outputs"]
        known.update(zip(outputs, results))
        return len(results) == len(outputs)  # more were recorded where it wrote through a view


def _with_slots(value: Any, recorder: Recorder) -> Any:
    if isinstance(value, torch.Tensor) and id(value) in recorder.live:
        return Slot(recorder.live[id(value)].index, value.dtype, value.device)
    if type(value) in (list, tuple):
        return type(value)(_with_slots(item, recorder) for item in value)
    if type(value) is dict:
        return {key: _with_slots(item, recorder) for key, item in value.items()}
    return value


def _versions(tensors: list[Any]) -> list[int]:
    return [tensor._version for tensor in tensors if not tensor.is_inference()]


def _tensor(ref: Ref, slot: Slot) -> Any:
    tensor = calls.tensor(ref).to(slot.device)
    if slot.dtype.is_complex:
        return torch.view_as_complex(tensor)
    return tensor
