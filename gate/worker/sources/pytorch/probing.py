"""What the search needs of a torch model: a bound on a run's length, other thresholds, and the weights of each call."""

from __future__ import annotations

import math
import sys
from typing import Any

import torch

from ... import frames
from ...protocol import ORDERINGS, Threshold
from .recorder import tensors_in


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


class MovedThresholds(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, thresholds: list[Threshold]) -> None:
        super().__init__()
        self._thresholds = thresholds

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "").strip("_") in ORDERINGS:
            place = frames.innermost_anywhere(frames.calling(sys._getframe()))
            line = place.get("file"), place.get("line")
            for each in self._thresholds:
                if (each["source"].get("file"), each["source"].get("line")) == line:
                    args = tuple(each["new"] if _is_number(value, each["old"]) else value for value in args)
        return func(*args, **(kwargs or {}))


def _is_number(value: Any, number: float) -> bool:
    """The file has it in float32."""
    with torch._C.DisableTorchFunction():
        is_scalar = isinstance(value, (int, float)) or (isinstance(value, torch.Tensor) and value.dim() == 0)
        return is_scalar and math.isclose(float(value), number, rel_tol=1e-6)


def weights_in(arguments: Any) -> list[Any]:
    """Those of one call that are plain float32 tensors on the CPU, as arrays."""
    plain = [tensor for tensor in tensors_in(arguments) if type(tensor) in (torch.Tensor, torch.nn.Parameter)]
    dense = [tensor for tensor in plain if tensor.layout == torch.strided and tensor.device.type == "cpu"]
    return [tensor.detach().numpy() for tensor in dense if tensor.dtype == torch.float32 and tensor.dim()]
