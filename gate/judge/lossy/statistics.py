"""Whether an error looks like rounding: no larger, without a bias or a slope, and spread over the channels."""

from typing import NamedTuple

import numpy as np

from gate.judge.decide import thresholds
from gate.judge.lossy.excess import Excess, percent, rms, share


class _Figures(NamedTuple):
    size: float
    bias: float
    along: float  # the part that is proportional to the original's values


class Noise:
    """Draws of an op's rounding noise, to hold its error against."""

    def __init__(self, want: np.ndarray, floor: float) -> None:
        """`floor` is the error that float arithmetic may add."""
        self._scale = rms(want)
        self._direction = want.reshape(-1) / (self._scale or 1.0)
        self._floor = floor
        self._draws: list[_Figures] = []
        self._squares = {axis: np.zeros(want.shape[axis]) for axis in channel_axes(want)}

    def __len__(self) -> int:
        return len(self._draws)

    def add(self, draw: np.ndarray) -> None:
        self._draws.append(self._figures(draw))
        for axis in self._squares:
            self._squares[axis] += _mean_squares(draw, axis)

    @property
    def typical(self) -> float:
        return rms(np.array([draw.size for draw in self._draws]))

    @property
    def allowed(self) -> float:
        """The root mean square of the error."""
        return (
            thresholds.NOISE_SIZE * self.typical
            + thresholds.NOISE_CHANCE * float(np.std([draw.size for draw in self._draws]))
            + self._floor
        )

    def test(self, error: np.ndarray) -> Excess:
        """A failure is named by what says most about its cause."""
        found = self._figures(error)
        tests = [self._slope(found), self._bias(found), *self._channels(error), self._size(found)]
        worst = max(tests)
        return next((each for each in tests if each.ratio > max(1, worst.ratio / 2)), worst)

    def _figures(self, error: np.ndarray) -> _Figures:
        return _Figures(rms(error), float(error.mean()), float(error.reshape(-1) @ self._direction) / error.size)

    def _drift_allowed(self, drawn: list[float]) -> float:
        by_chance = thresholds.NOISE_CHANCE * rms(np.array(drawn)) if len(drawn) > 1 else 0.0
        return thresholds.NOISE_DRIFT * self.typical + by_chance + self._floor

    def _size(self, found: _Figures) -> Excess:
        lost, expected = (percent(share(each, self._scale)) for each in (found.size, self.typical))
        reason = f"errs by {lost} of its own scale, where rounding explains {expected}"
        return Excess(share(found.size, self.allowed), "arithmetic", reason)

    def _bias(self, found: _Figures) -> Excess:
        allowed = self._drift_allowed([draw.bias for draw in self._draws])
        reason = f"is off by {found.bias:+.3g} on average, and rounding has no bias"
        return Excess(share(abs(found.bias), allowed), "arithmetic", reason)

    def _slope(self, found: _Figures) -> Excess:
        allowed = self._drift_allowed([draw.along for draw in self._draws])
        reason = f"is {1 + found.along / (self._scale or 1.0):.3g} times the original's, and rounding changes no scale"
        return Excess(share(abs(found.along), allowed), "arithmetic", reason)

    def _channels(self, error: np.ndarray) -> list[Excess]:
        found = []
        for axis, squares in self._squares.items():
            expected = (
                np.maximum(np.sqrt(squares / len(self)), self.typical) + self._floor / thresholds.NOISE_IN_A_CHANNEL
            )
            times = np.sqrt(_mean_squares(error, axis)) / np.maximum(expected, np.finfo(np.float32).tiny)
            at = int(times.argmax())
            reason = f"position {at} of axis {axis} errs {times[at]:,.0f} times as much as rounding explains"
            found.append(Excess(float(times[at]) / thresholds.NOISE_IN_A_CHANNEL, "arithmetic", reason))
        return found


def channel_axes(array: np.ndarray) -> list[int]:
    """The second and the last, as layouts differ."""
    return [axis for axis in sorted({1, array.ndim - 1}) if 0 <= axis < array.ndim and array.shape[axis] > 1]


def _mean_squares(array: np.ndarray, axis: int) -> np.ndarray:
    others = tuple(each for each in range(array.ndim) if each != axis)
    return np.asarray(np.square(array).mean(axis=others))
