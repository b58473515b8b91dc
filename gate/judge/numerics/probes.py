"""Cheap ways to tell tensors apart, and to tell whether a match between two means anything."""

import functools
import math
from typing import Any

import numpy as np

from gate.judge.graph.refs import is_float

PROBES = 64  # elements
CLAMP = 1e4  # so that a mask's fill value or an infinity does not drown the other elements
# Shorter tensors match by chance: integers are mostly sizes and axes, and a boolean holds one bit.
FEWEST_FLOATS, FEWEST_INTEGERS, FEWEST_BOOLEANS = 2, 5, 16


@functools.lru_cache(maxsize=1024)
def _positions(size: int) -> np.ndarray:
    if size <= PROBES:
        return np.arange(size)
    return np.sort(np.random.default_rng(size).integers(0, size, PROBES))


def probe(value: Any) -> np.ndarray:
    """A few elements at fixed places, all finite: enough to tell most tensors apart without reading them."""
    if not isinstance(value, np.ndarray) or value.dtype.kind in "Oc":
        return np.zeros(0)
    picked = value.reshape(-1)[_positions(value.size)].astype(np.float64)
    picked[np.isnan(picked)] = CLAMP
    return np.asarray(np.clip(picked, -CLAMP, CLAMP))


def correlation(one: np.ndarray, other: np.ndarray) -> float:
    """Of two probes."""
    norms = float(np.linalg.norm(one) * np.linalg.norm(other))
    if not norms or one.size != other.size:
        return 0.0
    return float(one @ other) / norms


def is_informative(value: Any) -> bool:
    """Whether a match would mean anything. Zeros, ones and a few sizes match by chance."""
    if not isinstance(value, np.ndarray):
        return False
    if value.dtype.kind in "Oc":
        return value.size > 1
    flat = value.reshape(-1)
    if is_float(value.dtype.name) and value.size == 1:
        return math.isfinite(flat[0]) and abs(float(flat[0])) not in (0, 1)
    if value.size < _fewest(value):
        return False
    probed = probe(value)
    if probed.min() < probed.max():
        return True
    return bool(((flat != flat[0]) & (flat == flat)).any())


def _fewest(value: np.ndarray) -> int:
    if is_float(value.dtype.name):
        return FEWEST_FLOATS
    if value.dtype == bool:
        return FEWEST_BOOLEANS
    return FEWEST_INTEGERS
