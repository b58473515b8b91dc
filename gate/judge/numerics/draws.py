"""Collect the results of many random runs, and compare them with the original's."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gate.judge.decide import thresholds
from gate.judge.decide.difference import Difference, worst
from gate.judge.numerics import distribution
from gate.judge.numerics.compare import Rule, compare

KEPT_ELEMENTS = 1 << 20  # of one result, over all draws
FEWEST_DRAWS = 48  # with fewer, not even draws that never overlap are significant


class Draws:
    """Of the results of one side. Large ones are thinned along each axis, which keeps what an axis shares."""

    def __init__(self, count: int) -> None:
        self._most = max(KEPT_ELEMENTS // count, 1)
        self.arrays: list[list[np.ndarray]] = []  # by result, then by draw
        self.shapes: list[list[tuple[int, ...]]] = []

    def add(self, results: Sequence[Any]) -> None:
        numbers = [
            each if isinstance(each, np.ndarray) and each.dtype.kind not in "Oc" else np.zeros(()) for each in results
        ]
        if not self.arrays:
            self.arrays, self.shapes = [[] for _ in numbers], [[] for _ in numbers]
        for position, array in enumerate(numbers):
            self.shapes[position].append(array.shape)
            self.arrays[position].append(_thinned(array, self._most))

    def of(self, position: int) -> np.ndarray | None:
        """A row for each draw. None where the shape is random too."""
        if len(set(self.shapes[position])) > 1:
            return None
        return np.stack(self.arrays[position])


def _thinned(array: np.ndarray, most: int) -> np.ndarray:
    steps = [1] * array.ndim
    while True:
        kept = array[tuple(slice(None, None, step) for step in steps)]
        if kept.size <= most:
            return np.array(kept)
        steps[int(np.argmax(kept.shape))] *= 2


def compare_draws(ours: Draws, theirs: Draws, rule: Rule) -> Difference:
    """The ratio is the distance between the distributions, as a multiple of what chance can explain."""
    return worst(_differences(ours, theirs, rule))


def _differences(ours: Draws, theirs: Draws, rule: Rule) -> Iterator[Difference]:
    by_shape: dict[tuple[int, ...], list[tuple[np.ndarray, np.ndarray]]] = {}
    for position in range(len(ours.arrays)):
        got, want = ours.of(position), theirs.of(position)
        if got is None or want is None:
            yield _of_shapes(ours.shapes[position], theirs.shapes[position])
            continue
        form = compare(_empty(got, ours.shapes[position][0]), _empty(want, theirs.shapes[position][0]), rule)
        if not form.ok:
            yield form
            continue
        got = got.reshape(want.shape).astype(np.float64)
        want = want.astype(np.float64)
        yield _of_values(got, want, rule)
        by_shape.setdefault(want.shape, []).append((got, want))
    for alike in by_shape.values():
        if len(alike) > 1:  # side by side, they show one draw that is used twice
            got, want = (np.stack(side, axis=1) for side in zip(*alike, strict=True))
            yield _of_values(got, want, rule)


def _empty(draws: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.broadcast_to(np.zeros((), draws.dtype), shape)


def _of_shapes(ours: list[tuple[int, ...]], theirs: list[tuple[int, ...]]) -> Difference:
    sizes = [np.array([[len(shape), math.prod(shape)] for shape in side], np.float64) for side in (ours, theirs)]
    if len(ours) < FEWEST_DRAWS:
        return Difference(True)
    ratio = distribution.distance(sizes[0], sizes[1], 0.0) / thresholds.SIGNIFICANT
    means = f"{sizes[0][:, 1].mean():.3g} elements on average, where the original has {sizes[1][:, 1].mean():.3g}"
    return Difference(ratio <= 1, None if ratio <= 1 else f"draws other sizes: {means}", ratio=ratio)


def _of_values(got: np.ndarray, want: np.ndarray, rule: Rule) -> Difference:
    slack = thresholds.DRAW_SLACK * rule.rtol
    if len(got) < FEWEST_DRAWS:  # enough only to see that the file draws at all
        changes = np.count_nonzero(~np.isclose(want[1:], want[:1], slack, 0, equal_nan=True))
        is_frozen = changes >= FEWEST_DRAWS and np.array_equal(got[1:], got[:-1], equal_nan=True)
        return Difference(not is_frozen, "gives the same result on every run, where the original's is random")
    ratio = distribution.distance(got, want, slack) / thresholds.SIGNIFICANT
    if ratio <= 1:
        return Difference(True, ratio=ratio)
    ours, theirs = _summary(got), _summary(want)
    return Difference(False, f"draws from another distribution: {ours}, where the original has {theirs}", ratio=ratio)


def _summary(draws: np.ndarray) -> str:
    """The spread between elements tells a draw that they share from one for each."""
    with np.errstate(all="ignore"):
        noise = draws - draws.mean(axis=0)
        within = noise.reshape(len(noise), -1).mean(axis=1).std()
        return f"mean {draws.mean():.3g}, spread {noise.std():.3g} and a spread of {within:.2g} in a draw's mean"
