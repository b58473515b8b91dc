"""The outcome of one test of a quantized op."""

import math
from typing import NamedTuple

import numpy as np

from gate.judge.decide.observation import Fault


class Excess(NamedTuple):
    ratio: float  # what was measured, as a multiple of what is allowed; past 1 it fails
    fault: Fault
    reason: str  # for when it does


def rms(array: np.ndarray) -> float:
    flat = array.reshape(-1).astype(np.float64, copy=False)
    return math.sqrt(float(flat @ flat) / max(flat.size, 1))


def share(part: float, whole: float) -> float:
    if not part:
        return 0.0
    return part / whole if whole else math.inf


def percent(fraction: float) -> str:
    if fraction < 0.1:
        return f"{100 * fraction:.2g}%"
    return f"{min(fraction, 100):.0%}"
