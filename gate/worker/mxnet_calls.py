"""Running a symbol, for MXNet as a source and as a runtime."""

from __future__ import annotations

import os
from typing import Any

import mxnet as mx
import numpy as np

BACKEND = "MXNET_SUBGRAPH_BACKEND"


def to_mxnet(value: Any) -> Any:
    if isinstance(value, mx.nd.NDArray):
        return value.as_in_context(mx.cpu())
    array = np.array(value)
    return mx.nd.array(array, dtype=array.dtype)  # left to itself, it makes everything float32


def forward(symbol: Any, known: dict[str, Any], *, fuse: bool) -> list[Any]:
    """Fused, a Convolution that is also an output gives the value of the activation after it."""
    args = [known[name] for name in symbol.list_arguments()]  # lists, as two variables may have one name
    states = [known[name] for name in symbol.list_auxiliary_states()]
    before = os.environ.get(BACKEND)
    if not fuse:
        os.environ[BACKEND] = "NONE"
    try:
        executor = symbol.bind(mx.cpu(), args, grad_req="null", aux_states=states)
    finally:
        os.environ.pop(BACKEND, None)
        if before is not None:
            os.environ[BACKEND] = before
    return [output.asnumpy() for output in executor.forward(is_train=False)]
