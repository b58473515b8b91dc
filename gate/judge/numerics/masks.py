"""Leave padding out of a comparison."""

from typing import Any

import numpy as np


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
