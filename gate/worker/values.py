"""Values between processes: a small JSON reference, and raw bytes in a file that the reader maps.

A value is an array, a list of values (a sequence) or None (an empty optional). A reference to a file has the same
form as ONNX external data, so weights are read in place.
"""

from __future__ import annotations

import base64
import contextlib
import importlib
import itertools
import math
import os
import tempfile
from typing import Any

import numpy as np

from .protocol import Ref, Stored

INLINE_BYTES = 2048
MAPPED_BYTES = 1 << 20


class Store:
    """A private folder of tensors."""

    def __init__(self, parent: str) -> None:
        os.makedirs(parent, exist_ok=True)
        self.folder = tempfile.mkdtemp(dir=parent)
        self._numbers = itertools.count(1)  # safe for two threads

    def split_off(self) -> None:
        """In a forked child, which must not take its parent's next names."""
        self.folder = tempfile.mkdtemp(dir=self.folder)

    def new_path(self, ending: str = "") -> str:
        return os.path.join(self.folder, f"{next(self._numbers)}{ending}")

    def save(self, value: Any, dtype: str | None = None) -> Ref:
        """`dtype` names a type that numpy lacks, whose bits `value` holds as unsigned integers."""
        if value is None:
            return None
        if isinstance(value, list):
            return {"sequence": [self.save(item) for item in value]}
        array = np.asarray(value)
        if array.dtype.kind in "OUS":
            items = [_text(item) for item in array.flat]
            return {"dtype": "string", "shape": list(array.shape), "items": items}
        ref: Stored = {"dtype": dtype or array.dtype.name, "shape": list(array.shape)}
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        if array.nbytes <= INLINE_BYTES:
            return {**ref, "data": base64.b64encode(array.tobytes()).decode()}
        path = self.new_path()
        with open(path, "wb") as file:
            file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        return {**ref, "path": path, "offset": 0}


def _text(item: object) -> str:
    if isinstance(item, bytes):
        return item.decode()  # ONNX strings are UTF-8
    return str(item)


def numpy_dtype(name: str) -> np.dtype[Any]:
    try:
        return np.dtype(name)
    except TypeError:
        dtype: np.dtype[Any] = np.dtype(getattr(importlib.import_module("ml_dtypes"), name))
        return dtype


def load(ref: Ref, *, bits: bool = False) -> Any:
    """Read-only. With `bits`, a bfloat16 comes as uint16, for readers that lack ml_dtypes."""
    if ref is None:
        return None
    if "sequence" in ref:
        return [load(item) for item in ref["sequence"]]
    shape = tuple(ref["shape"])
    if "items" in ref:
        return np.array(ref["items"], dtype=object).reshape(shape)
    dtype_name = ref["dtype"]
    if bits and dtype_name == "bfloat16":
        dtype_name = "uint16"
    dtype = numpy_dtype(dtype_name)
    if "data" in ref:
        return np.frombuffer(base64.b64decode(ref["data"]), dtype).reshape(shape)
    size = math.prod(shape) * dtype.itemsize
    if size >= MAPPED_BYTES:
        raw = np.asarray(np.memmap(ref["path"], np.uint8, "r", ref["offset"], (size,)))
    else:
        with open(ref["path"], "rb") as file:
            file.seek(ref["offset"])
            raw = np.frombuffer(file.read(size), np.uint8)
    return raw.view(dtype).reshape(shape)


def bytes_in_file(ref: Ref) -> int:
    if ref is None or "path" not in ref:
        return 0
    return math.prod(ref["shape"]) * numpy_dtype(ref["dtype"]).itemsize


def discard(ref: Ref) -> None:
    """Free the file of a value that a Store saved."""
    if ref and "path" in ref:
        with contextlib.suppress(OSError):  # Windows keeps a mapped file; the scratch folder goes in the end
            os.unlink(ref["path"])
