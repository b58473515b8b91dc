"""Watch an eager run for the search: bound its length, and learn what it compares its sizes and inputs with."""

from __future__ import annotations

import math
from typing import Any, Callable

import torch

from ...protocol import Numbers
from .recorder import tensors_in

COMPARISONS = {"eq", "ne", "gt", "ge", "lt", "le"}
HANDS_ON = {"getitem", "max", "min", "abs", "to", "float", "long", "view", "reshape", "unsqueeze", "squeeze", "flatten"}
TAKE_A_SIZE = {"split", "unfold", "narrow"}
TAKE_A_NUMBER = {"item", "int", "index"}


class TooLong(Exception):
    pass


class Bounded(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, most_ops: int) -> None:
        super().__init__()
        self.left = most_ops

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.left -= 1
        if self.left < 0:
            raise TooLong
        return func(*args, **(kwargs or {}))


class Watched(int):
    """A number that tells what it is compared with, or divided by."""

    tell: Callable[[float], None]

    @classmethod
    def of(cls, number: int, tell: Callable[[float], None]) -> Watched:
        watched = cls(number)
        watched.tell = tell
        return watched

    __hash__ = int.__hash__


def _telling(name: str) -> Callable[[Watched, Any], Any]:
    def method(self: Watched, other: Any) -> Any:
        if type(other) in (int, float) and math.isfinite(other):
            self.tell(other)
        return getattr(int, name)(self, other)

    return method


for _name in (*COMPARISONS, "mod", "floordiv", "truediv"):
    setattr(Watched, f"__{_name}__", _telling(f"__{_name}__"))


class NumberWatcher(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, inputs: dict[str, Any]) -> None:
        super().__init__()
        self.found: Numbers = {"limits": [], "compared": {}}
        self._holding = {id(tensor): name for name, tensor in inputs.items()}  # tensors with an input's values
        self._alive = list(inputs.values())  # so that no id is reused

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "").strip("_")
        if isinstance(result, torch.Size):
            return torch.Size([self._watched_size(size) for size in result])
        if name == "size" and type(result) is int:
            return self._watched_size(result)
        if name in TAKE_A_SIZE or name == "getitem":
            self._note_pieces(name, args)
        held = self._holding.get(id(args[0])) if args else None
        if held is None:
            return result
        if name in COMPARISONS and len(args) > 1 and type(args[1]) in (int, float):
            self._note_compared(held, args[1])
        if name in TAKE_A_NUMBER and type(result) is int:
            return Watched.of(result, lambda number: self._note_compared(held, number))
        if name in HANDS_ON:
            self._alive += tensors_in(result)
            self._holding.update((id(tensor), held) for tensor in tensors_in(result))
        return result

    def _watched_size(self, size: int) -> Watched:
        return Watched.of(size, lambda limit: self._note_limit(size, limit))

    def _note_pieces(self, name: str, args: Any) -> None:
        """A piece, or the end of a slice, that is longer than the tensor does nothing until the tensor grows."""
        if not args or not isinstance(args[0], torch.Tensor):
            return
        numbers = args[1:]
        if name == "getitem":
            parts = args[1] if isinstance(args[1], tuple) else args[1:]
            numbers = [end for part in parts if isinstance(part, slice) for end in (part.start, part.stop)]
        for number in (abs(each) for each in numbers if type(each) is int):
            for size in args[0].shape:
                if number > size:
                    self._note_limit(size, number)

    def _note_limit(self, size: int, limit: float) -> None:
        entry = [int(size), int(limit)]
        if entry not in self.found["limits"]:
            self.found["limits"].append(entry)

    def _note_compared(self, name: str, number: float) -> None:
        if math.isfinite(number):
            self.found["compared"].setdefault(name, []).append(number)


def weights_in(arguments: Any) -> list[Any]:
    """Those of one call that are plain float32 tensors on the CPU, as arrays."""
    plain = [tensor for tensor in tensors_in(arguments) if type(tensor) in (torch.Tensor, torch.nn.Parameter)]
    dense = [tensor for tensor in plain if tensor.layout == torch.strided and tensor.device.type == "cpu"]
    return [tensor.detach().numpy() for tensor in dense if tensor.dtype == torch.float32 and tensor.dim()]
