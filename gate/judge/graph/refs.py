"""What a reference to a stored value tells without loading it, and casts of one."""

import math

import numpy as np

from gate.worker import values
from gate.worker.protocol import Ref

Shape = tuple[int, ...]
FLOAT16_MAX = 65504.0
MASK_FILL_FROM = -1e8  # converters to float16 turn anything below this into their least value


def shape_of(ref: Ref) -> Shape | None:
    """None for what is no tensor."""
    if ref is None or "shape" not in ref:
        return None
    return tuple(ref["shape"])


def dtype_of(ref: Ref) -> str:
    """Empty for what is no tensor."""
    if ref is None:
        return ""
    return ref.get("dtype", "")


def size_of(ref: Ref) -> int:
    return math.prod(shape_of(ref) or ())


def is_scalar(ref: Ref) -> bool:
    """A tensor of one number, whatever its rank."""
    return size_of(ref) == 1 and dtype_of(ref) not in ("", "string")


def reshaped(ref: Ref, shape: Shape) -> Ref:
    assert ref is not None
    return {**ref, "shape": list(shape)}


def is_float(dtype: str) -> bool:
    return "float" in dtype


def is_integer(dtype: str) -> bool:
    return "int" in dtype


def is_same_kind(one: str, other: str) -> bool:
    """Whether both are floats or both are integers, so that only the width may differ."""
    return (is_float(one) and is_float(other)) or (is_integer(one) and is_integer(other))


def numpy_dtype(dtype: str) -> np.dtype[np.generic]:
    if dtype == "string":
        return np.dtype(object)
    return values.numpy_dtype(dtype)


def cast(ref: Ref, dtype: str, store: values.Store) -> Ref:
    array = values.load(ref)
    if dtype == "float16" and not array.min(initial=0) > MASK_FILL_FROM:
        is_mask_fill = np.isfinite(array) & (array <= MASK_FILL_FROM)
        array = np.where(is_mask_fill, -FLOAT16_MAX, array)
    with np.errstate(over="ignore"):
        return store.save(array.astype(numpy_dtype(dtype)))
