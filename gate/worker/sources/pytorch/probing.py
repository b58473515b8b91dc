"""What the search needs of a torch model: a bound on the length of a run, and the weights of each call."""

from __future__ import annotations

from typing import Any

import torch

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


def weights_in(arguments: Any) -> list[Any]:
    """Those of one call that are plain float32 tensors on the CPU, as arrays."""
    plain = [tensor for tensor in tensors_in(arguments) if type(tensor) in (torch.Tensor, torch.nn.Parameter)]
    dense = [tensor for tensor in plain if tensor.layout == torch.strided and tensor.device.type == "cpu"]
    return [tensor.detach().numpy() for tensor in dense if tensor.dtype == torch.float32 and tensor.dim()]
