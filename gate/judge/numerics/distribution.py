"""How far two sets of random draws are from having one distribution.

The elements of a draw may depend on each other, so each draw is reduced to scores and counts as one observation.
Every test is then a comparison of two means of bounded numbers, whose errors are close to normal.
"""

import math
from collections.abc import Iterator

import numpy as np

MOST_BINS = 64
DRAWS_IN_A_BIN = 16  # of both sides together


def distance(ours: np.ndarray, theirs: np.ndarray, rtol: float) -> float:
    """The largest gap, in standard errors. The first axis counts the draws, and both sides have as many.

    Values within `rtol` of each other are the same value.
    """
    pooled = np.nan_to_num(np.concatenate([ours, theirs]).astype(np.float64), posinf=1e30, neginf=-1e30)
    if not pooled.size:
        return 0.0
    count = min(MOST_BINS, len(pooled) // DRAWS_IN_A_BIN + 2)
    bins = _bins(pooled, count, rtol)
    gaps = [_in_standard_errors(scores) for scores in _scores(bins, count)]
    return max(gaps)


def _bins(pooled: np.ndarray, count: int, rtol: float) -> np.ndarray:
    """For each value, how many quantiles of its element's draws lie below it."""
    marks = np.quantile(pooled, np.linspace(0.01, 0.99, count - 1), axis=0, method="lower")
    slack = rtol * (np.abs(marks) + np.median(np.abs(pooled)))
    bins = np.zeros(pooled.shape, np.uint8)
    for mark in marks + slack:
        bins += pooled > mark
    return bins


def _scores(bins: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """Each has a row for each draw, ours first, and a column for each test."""
    rows = bins.reshape(len(bins), -1)
    yield np.stack([(rows <= level).mean(axis=1) for level in range(count)], axis=1)
    yield from _by_bin_weights(rows, count)
    centred = (bins - bins.mean(axis=0)).astype(np.float32)
    features = [centred, np.abs(centred)]
    # Products of neighbours tell one draw that is shared along an axis from a draw for each element.
    features += [centred * np.roll(centred, 1, axis) for axis in range(1, bins.ndim) if bins.shape[axis] > 1]
    for feature in features:
        columns = feature.reshape(len(feature), -1)
        yield columns
        yield columns.mean(axis=1, keepdims=True)
        yield from _by_column_weights(columns)


def _halves(draws: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Both ways round: half of our draws and half of theirs to learn from, and the other halves to test on."""
    ours, theirs = np.split(draws, 2)
    for first in (0, 1):
        yield ours[first::2], theirs[first::2], np.concatenate([ours[1 - first :: 2], theirs[1 - first :: 2]])


def _by_column_weights(columns: np.ndarray) -> Iterator[np.ndarray]:
    """Small gaps of either sign cancel in a mean, so each column is weighted by its gap."""
    for ours, theirs, tested in _halves(columns):
        yield (tested @ (ours.mean(axis=0) - theirs.mean(axis=0)))[:, None]


def _by_bin_weights(rows: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """The same for each bin of each element, which tells two distributions over unordered classes apart."""
    cells = rows + count * np.arange(rows.shape[1])
    for ours, theirs, tested in _halves(cells):
        one, other = (np.bincount(each.reshape(-1), minlength=count * rows.shape[1]) for each in (ours, theirs))
        weights = (one - other) / (one + other + 1)
        yield weights[tested].mean(axis=1, keepdims=True)


def _in_standard_errors(scores: np.ndarray) -> float:
    scores = scores.astype(np.float64)
    ours, theirs = np.split(scores, 2)
    gap = np.abs(ours.mean(axis=0) - theirs.mean(axis=0))
    standard_error = scores.std(axis=0) * math.sqrt(2 / len(ours))
    return float(np.max(gap / (standard_error + 1e-12)))
