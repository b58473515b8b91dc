"""Whether a value that matches shows anything, or would have matched whatever made it."""

from collections import Counter
from typing import Any

import numpy as np

from gate.judge.decide import thresholds
from gate.judge.decide.observation import Blank, Tally
from gate.judge.graph.refs import is_float
from gate.judge.numerics.probes import CLAMP, PROBES, probe

MOST_TALLIED = 4096  # elements of one tensor, besides the rare ones


def blank(value: Any, atol: float = 0.0) -> Blank | None:
    """What the value is, if it is one that many wrong ops would give too. Floats within `atol` count as equal."""
    if isinstance(value, list):
        reasons = [blank(item, atol) for item in value] or ["empty"]
        return reasons[0] if all(reasons) else None
    if value is None or not value.size:
        return "empty"
    if value.dtype.kind in "Oc":
        return "constant" if value.size > 1 and (value == value.flat[0]).all() else None
    probed = probe(value)
    ordinary = probed[np.abs(probed) < CLAMP]
    if ordinary.size and np.ptp(ordinary) > 2 * atol:
        return None
    return _blank_numbers(value.astype(np.float64).reshape(-1), atol)


def _blank_numbers(numbers: np.ndarray, atol: float) -> Blank | None:
    finite = numbers[np.isfinite(numbers)]
    if not finite.size:
        return "not finite"
    if numbers.size == 1:
        return "zero" if abs(finite[0]) <= 2 * atol else None
    if finite.size < numbers.size:  # where the others lie is a pattern too, as in a mask
        return None
    return "constant" if finite.max() - finite.min() <= 2 * atol else None


def is_zero(value: Any) -> bool:
    """Or empty."""
    return isinstance(value, np.ndarray) and not probe(value).any() and not value.any()


def is_saturated(value: Any, limits: tuple[float, ...]) -> bool:
    def is_at_limits(numbers: np.ndarray) -> bool:
        at_one = [np.abs(numbers - limit) <= thresholds.SATURATED_WITHIN for limit in limits]
        return bool(np.logical_or.reduce(at_one).all())

    return is_at_limits(probe(value)) and is_at_limits(value.astype(np.float32))


def tally(value: Any) -> Tally | None:
    """None for a value that is not discrete. A few whole numbers are, whatever their type."""
    if not isinstance(value, np.ndarray) or value.dtype.kind == "c":
        return None
    flat = value.reshape(-1)
    if value.dtype.kind == "O":
        return Counter(flat[:MOST_TALLIED].tolist())
    if is_float(value.dtype.name):
        flat = flat[: PROBES + 1].astype(np.float64)
        if flat.size > PROBES or not (flat == np.floor(flat)).all():
            return None
        flat = flat[np.isfinite(flat)]
    head, rest = flat[:MOST_TALLIED], flat[MOST_TALLIED:]
    rare = rest[rest != flat[:1]][:MOST_TALLIED] if rest.size else rest
    return Counter(np.concatenate([head, rare]).astype(np.float64).tolist())
