"""Leave padding out of a comparison."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np


class Hiding(NamedTuple):
    """The padding of one sample."""

    kept: np.ndarray  # for each sequence and position
    is_on_the_left: bool  # a causal model then attends to nothing there, which has no defined result


def visible(hidings: Iterable[Hiding], shape: tuple[int, ...]) -> np.ndarray | None:
    """Where a tensor of this shape counts. None unless it has features at positions that are hidden."""
    found = None
    for kept, is_on_the_left in hidings:
        rows, length = kept.shape
        batch = int(shape[:2] == (length, rows) and rows != length)
        if len(shape) < (2 if is_on_the_left else 3) or shape[batch] != rows:
            continue
        # The last axis holds features, or the keys of an attention, where the mask does the very work to be checked.
        axes = [axis for axis, size in enumerate(shape[: max(len(shape) - 1, 2)]) if size == length and axis != batch]
        for axis in axes:
            sizes = [size if place in (batch, axis) else 1 for place, size in enumerate(shape)]
            spread_out = (kept if batch < axis else kept.T).reshape(sizes)
            found = spread_out if found is None else found & spread_out
    return found


def spread(mask: Any, shape: tuple[int, ...]) -> np.ndarray | None:
    """Where a tensor of this shape counts, with axes of 1 where the mask has none. None if it does not fit."""
    if not isinstance(mask, np.ndarray) or mask.dtype.kind == "O" or not 0 < mask.ndim <= len(shape):
        return None
    if not all(ours in (1, theirs) for ours, theirs in zip(mask.shape, shape, strict=False)):
        return None
    return np.asarray(mask != 0).reshape(mask.shape + (1,) * (len(shape) - mask.ndim))


def select(array: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """One row for each position that counts. The axes that the mask does not have stay, after the first."""
    whole = [axis for axis in range(1, array.ndim) if kept.shape[axis] == 1 < array.shape[axis]]
    ends = list(range(array.ndim - len(whole), array.ndim))
    array, kept = np.moveaxis(array, whole, ends), np.moveaxis(kept, whole, ends)
    positions = kept.reshape(kept.shape[: array.ndim - len(whole)])
    return np.asarray(array[np.broadcast_to(positions, array.shape[: positions.ndim])])
