"""Spare the command the collections that find nothing, which pays for much of the judging.

Imports and exports make millions of objects and little garbage. At any other time, as in training, cycles may hold
large tensors, so Python's collector runs as usual.
"""

from __future__ import annotations

import contextlib
import gc
import sys
from typing import Any, Iterator

ALLOCATIONS_WHILE_EXPORTING = 1_000_000
ALLOCATIONS_WHILE_IMPORTING = 100_000  # so many may follow the last import before the usual pace is back


@contextlib.contextmanager
def seldom() -> Iterator[None]:
    thresholds = gc.get_threshold()
    gc.set_threshold(ALLOCATIONS_WHILE_EXPORTING)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


class SeldomWhileImporting:
    """For `gc.callbacks`. It leaves alone a threshold that anyone else has set."""

    def __init__(self) -> None:
        self._usual = gc.get_threshold()[0]
        self._modules = sys.modules  # the name is gone when the last collections run, at exit
        self._count = len(self._modules)

    def __call__(self, phase: str, details: dict[str, Any]) -> None:
        if phase != "stop" or gc.get_threshold()[0] not in (self._usual, ALLOCATIONS_WHILE_IMPORTING):
            return
        has_imported = len(self._modules) > self._count
        self._count = len(self._modules)
        gc.set_threshold(ALLOCATIONS_WHILE_IMPORTING if has_imported else self._usual)
