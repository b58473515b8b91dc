"""Small beside large: a channel far below its tensor's scale is held to its own, as class scores beside boxes."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gate.judge.decide import thresholds

MOST_RANK = 5


class Stray(NamedTuple):
    """A small channel that is past its own tolerance."""

    ratio: float
    axis: int
    position: int
    error: float
    rtol: float
    atol: float


def worst(
    got: np.ndarray, want: np.ndarray, rtol: float, atol: float, scale: float, noise: np.ndarray | None = None
) -> Stray | None:
    """`atol` is what every value may err by, whatever its channel, and `noise` what each may on top of that."""
    if want.dtype not in (np.float32, np.float64) or not 1 <= want.ndim <= MOST_RANK:
        return None
    floor = atol + thresholds.CHANNEL_FLOOR * rtol * scale
    loose = thresholds.CHANNEL_LOOSENESS * rtol
    found = []
    for axis, positions, own_scales in _small_channels(want, scale):
        ours, theirs = _rows(got, axis, positions), _rows(want, axis, positions)
        allowed = floor + loose * own_scales
        if noise is not None:
            moved = _rows(noise.reshape(want.shape), axis, positions).max(axis=1)
            allowed = np.where(moved > thresholds.CHANNEL_ALL_ROUNDING * own_scales, np.inf, allowed + moved)
        errors = np.abs(ours - theirs)
        ratios = (errors / (allowed[:, None] + loose * np.abs(theirs))).max(axis=1)
        row = int(ratios.argmax())
        if ratios[row] > 1:
            error = float(errors[row].max())
            found.append(Stray(float(ratios[row]), axis, int(positions[row]), error, loose, float(allowed[row])))
    return max(found, default=None)


def _small_channels(want: np.ndarray, scale: float) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For each axis that has any: their positions, and the scales of their values that are not zero."""
    for axis, length in enumerate(want.shape):
        if length < 2:
            continue
        folded = want.reshape(math.prod(want.shape[:axis]), length, -1)
        squares = np.einsum("ijk,ijk->j", folded, folded)
        is_small = np.sqrt(squares / (want.size // length)) < scale / (2 * thresholds.CHANNEL_LOOSENESS)
        positions = np.flatnonzero(is_small & (squares > 0))
        if not positions.size:
            continue
        counts = np.count_nonzero(folded[:, positions], axis=(0, 2))
        own_scales = np.sqrt(squares[positions].astype(np.float64) / counts)
        is_by_design = length * (own_scales / scale) ** counts < thresholds.CHANNEL_CHANCE
        if is_by_design.any():
            yield axis, positions[is_by_design], own_scales[is_by_design]


def _rows(array: np.ndarray, axis: int, positions: np.ndarray) -> np.ndarray:
    picked = np.moveaxis(np.take(array, positions, axis), axis, 0)
    return picked.reshape(len(positions), -1).astype(np.float64)
