"""Keep some of the batches on which the user's code calibrates a quantizer: the file is made for data like them."""

from __future__ import annotations

import functools
import itertools
import sys
from typing import Any, Callable

MODULE = "onnxruntime.quantization.calibrate"
FIRST_BATCHES = 8  # after these, ever fewer are kept: half as many for each doubling of the count
Keep = Callable[[Any], None]  # is given one batch


def watch(begin: Callable[[], Keep]) -> None:
    """Once MODULE is imported. `begin` is called for each calibration."""
    for kind in vars(sys.modules[MODULE]).values():
        if isinstance(kind, type) and "collect_data" in vars(kind):
            kind.collect_data = _keeping(kind.collect_data, begin)  # type: ignore[attr-defined]


def _keeping(collect_data: Any, begin: Callable[[], Keep]) -> Any:
    @functools.wraps(collect_data)
    def wrapper(self: Any, data_reader: Any, *args: Any, **kwargs: Any) -> Any:
        if "_onnx_gate_keep" not in vars(self):  # one calibration may take several calls
            self._onnx_gate_keep = _thinned(begin())
        return collect_data(self, _Reader(data_reader, self._onnx_gate_keep), *args, **kwargs)

    return wrapper


def _thinned(keep: Keep) -> Keep:
    numbers = itertools.count()

    def keep_some(batch: Any) -> None:
        number = next(numbers)
        if not number % (1 << (number // FIRST_BATCHES).bit_length()):
            keep(batch)

    return keep_some


class _Reader:
    """The user's own reader, whose batches are also kept."""

    def __init__(self, reader: Any, keep: Keep) -> None:
        self._reader, self._keep = reader, keep

    def get_next(self) -> Any:
        batch = self._reader.get_next()
        if batch:
            self._keep(batch)
        return batch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._reader, name)
