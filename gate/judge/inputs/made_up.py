"""Values made for one op, where those of the samples show nothing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gate.judge.graph.refs import is_float
from gate.judge.graph.subgraph import LONGEST_SHAPE
from gate.judge.inputs import generated

FOR_AN_EMPTY_AXIS = 3
# Both signs, from 0.001 to just under the bounds that only guard against an overflow.
RAMP = np.concatenate([-np.geomspace(9000, 1e-3, 64), np.geomspace(1e-3, 9000, 64)])


class Style(NamedTuple):
    scale: float
    keeps_sign: bool = False  # of values that are all positive, as a logarithm or a root may need
    has_marks: bool = False  # some values lie at or around the op's own constants


STYLES = (
    Style(1, keeps_sign=True),
    Style(1, has_marks=True),
    Style(30),
    Style(0.03, has_marks=True),
    Style(1),
    Style(1000, has_marks=True),
)


def like(recorded: np.ndarray, style: Style, marks: Sequence[float], generator: np.random.Generator) -> np.ndarray:
    """Of the same dtype and shape, but never empty. Integers stay in the range seen, as they may be indices."""
    shape = tuple(size or FOR_AN_EMPTY_AXIS for size in recorded.shape)
    if recorded.dtype == object:
        return generator.choice(np.append(recorded.reshape(-1), ["", "word"]).astype(object), shape)
    if recorded.dtype == bool:
        return np.asarray(generator.random(shape) < 0.5)
    made: np.ndarray
    if is_float(recorded.dtype.name):
        made = generated.floats("normal", style.scale, shape, generator)
        if style.keeps_sign and recorded.any() and not (recorded < 0).any():
            made = np.abs(made)
    else:
        numbers = recorded.astype(np.int64)
        most = numbers.max(initial=1)
        if numbers.ndim == 1 and 0 < numbers.size <= LONGEST_SHAPE:  # its largest size on every axis may be gigabytes
            most = np.minimum(np.maximum(numbers, FOR_AN_EMPTY_AXIS), most)
        made = generator.integers(numbers.min(initial=0), most, shape, endpoint=True)
    if style.has_marks and marks:
        made = _with_marks(np.asarray(made), marks, generator)
    with np.errstate(all="ignore"):
        return np.asarray(made).astype(recorded.dtype)


def ramp(recorded: np.ndarray) -> np.ndarray:
    """Of the same dtype and rank, for an op that treats each element alike."""
    return RAMP.reshape([1] * (recorded.ndim - 1) + [-1]).astype(recorded.dtype)


def _with_marks(made: np.ndarray, marks: Sequence[float], generator: np.random.Generator) -> np.ndarray:
    chosen = generator.choice(marks, made.shape)
    if made.dtype.kind == "f":
        offsets = generator.standard_normal(made.shape) * np.maximum(np.abs(np.nan_to_num(chosen, posinf=0)), 1) / 2
    else:
        offsets = generator.integers(-1, 1, made.shape, endpoint=True)
    return np.where(generator.random(made.shape) < 0.5, chosen + offsets, made)
