"""Keep some of the batches on which the command calibrates a quantizer: the file is made for data like them."""

from __future__ import annotations

import functools
import itertools
import json
import sys
from typing import Any

from .. import values
from . import written
from .messages import Settings

MODULE = "onnxruntime.quantization.calibrate"
FIRST_BATCHES = 8  # after these, ever fewer are kept: half as many for each doubling of the count


def catch(settings: Settings) -> None:
    for kind in vars(sys.modules[MODULE]).values():
        if isinstance(kind, type) and "collect_data" in vars(kind):
            kind.collect_data = _keeping(kind.collect_data, settings)  # type: ignore[attr-defined]


def _keeping(collect_data: Any, settings: Settings) -> Any:
    @functools.wraps(collect_data)
    def wrapper(self: Any, data_reader: Any, *args: Any, **kwargs: Any) -> Any:
        if "_onnx_gate_keeper" not in vars(self):  # one calibration may take several calls
            self._onnx_gate_keeper = _Keeper(settings)
        return collect_data(self, _Reader(data_reader, self._onnx_gate_keeper), *args, **kwargs)

    return wrapper


class _Keeper:
    def __init__(self, settings: Settings) -> None:
        self._store = values.Store(settings["scratch"])
        self._numbers = itertools.count()

    def see(self, batch: Any) -> None:
        number = next(self._numbers)
        if number % (1 << (number // FIRST_BATCHES).bit_length()):
            return
        path = self._store.new_path(".json")
        with open(path, "w", encoding="utf-8") as file:
            json.dump({name: self._store.save(array) for name, array in batch.items()}, file)
        written.note("calibrated", path)


class _Reader:
    """The command's own reader, which shows each batch to the keeper."""

    def __init__(self, reader: Any, keeper: _Keeper) -> None:
        self._reader, self._keeper = reader, keeper

    def get_next(self) -> Any:
        batch = self._reader.get_next()
        if batch:
            self._keeper.see(batch)
        return batch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._reader, name)
