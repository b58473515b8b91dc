"""Name the plain causes of an input that differs: a scale, an offset, channel order, layout."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gate.judge.decide import thresholds

FEWEST_TO_FIT = 4  # values; a line fits fewer by chance
LARGEST_MISCOUNT = 8
COLOUR_CHANNELS = 3
MOST_CHANNELS, MOST_AXES, MOST_VALUES = 4, 5, 4096
FIT = 1e-3  # of the values' spread: what a cause may leave unexplained


class Cause(NamedTuple):
    text: str  # follows the input's name
    is_a_mistake: bool = False  # it is plain, and too large for two libraries that merely round or resample otherwise


def of(got: np.ndarray, want: np.ndarray) -> Cause:
    """`got` is the app's."""
    if got.size != want.size:
        return Cause(f"has the shape {list(got.shape)}, where the original's has {list(want.shape)}")
    if object not in (got.dtype, want.dtype) and "c" not in (got.dtype.kind, want.dtype.kind):
        is_whole = "f" not in (got.dtype.kind, want.dtype.kind)
        ours, theirs = np.squeeze(got).astype(np.float64), np.squeeze(want).astype(np.float64)
        with np.errstate(all="ignore"):
            if text := _plain_cause(ours, theirs, is_whole):
                error = np.linalg.norm(ours.reshape(-1) - theirs.reshape(-1)) / np.linalg.norm(theirs)
                return Cause(text, is_whole or bool(error > thresholds.MISTAKEN_INPUT))
    return Cause("has other values than the original's")


def _plain_cause(got: np.ndarray, want: np.ndarray, is_whole: bool) -> str | None:
    if not (np.isfinite(got).all() and np.isfinite(want).all()):
        return None
    if is_whole and len(steps := np.unique(got.reshape(-1) - want.reshape(-1))) == 1 and steps[0]:
        return _shifted(float(steps[0]), got.size) or None
    for arrangement, arranged in _arrangements(got, want):
        change = _change(got.reshape(arranged.shape), arranged)
        if change is not None and (arrangement or change):
            return ", and ".join(filter(None, (arrangement, change)))
    if got.size > 1 and _is_close(np.sort(got, None), np.sort(want, None)):
        return "has the original's values in another order"
    return None


def _shifted(step: float, size: int) -> str:
    """Two single ids always differ by some number. Only a small one is a count that is off."""
    if size == 1 and abs(step) > LARGEST_MISCOUNT:
        return ""
    return f"is {abs(step):.4g} {'more' if step > 0 else 'less'} than the original's"


def _arrangements(got: np.ndarray, want: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The original's values, in each order that the app may have them in."""
    orders = itertools.permutations(range(want.ndim)) if want.ndim <= MOST_AXES else [tuple(range(want.ndim))]
    for order in orders:
        moved, layout = want.transpose(order), ""
        if list(order) != sorted(order):
            layout = f"has another layout: its values lie as in {list(moved.shape)}, not {list(want.shape)}"
        yield layout, moved
        for axis in (axis for axis, size in enumerate(moved.shape) if size == COLOUR_CHANNELS and moved.ndim > 1):
            swapped = "has its channels in reverse order, as BGR for RGB"
            yield ", and ".join(filter(None, (layout, swapped))), np.flip(moved, axis)


def _change(got: np.ndarray, want: np.ndarray) -> str | None:
    """Empty where they are equal, and None where no scale and offset make them so."""
    ours, theirs = _thinned(got), _thinned(want)
    if _is_close(ours, theirs):
        return ""
    if line := _line(ours, theirs):
        factor, offset = line
        if _is_close(ours, theirs * factor):
            return (
                f"is {factor:.4g} times the original's"
                if abs(factor) >= 1
                else f"is the original's divided by {1 / factor:.4g}"
            )
        if _is_close(ours, theirs + offset):
            return _shifted(offset, ours.size)
        return f"is the original's times {factor:.4g}, {'plus' if offset > 0 else 'minus'} {abs(offset):.4g}"
    for axis in (axis for axis, size in enumerate(want.shape) if size <= MOST_CHANNELS):
        channels = zip(np.moveaxis(got, axis, 0), np.moveaxis(want, axis, 0), strict=True)
        lines = [_line(_thinned(one), _thinned(other)) for one, other in channels]
        if all(lines):
            factors, offsets = (", ".join(f"{line[at]:.3g}" for line in lines if line) for at in (0, 1))
            return f"is normalized otherwise: by channel, it is the original's times [{factors}] plus [{offsets}]"
    return None


def _line(got: np.ndarray, want: np.ndarray) -> tuple[float, float] | None:
    """The factor and the offset that lead from `want` to `got`."""
    if want.size < FEWEST_TO_FIT or not (want.std() and got.std()):
        return None
    factor = float(np.mean((got - got.mean()) * (want - want.mean())) / want.var())
    offset = float(got.mean() - factor * want.mean())
    if not _is_close(got, want * factor + offset):
        return None
    return factor, offset if abs(offset) > FIT * got.std() else 0.0


def _thinned(array: np.ndarray) -> np.ndarray:
    positions = np.random.default_rng(0).integers(array.size, size=MOST_VALUES)
    return np.asarray(array.flat[positions]) if array.size > MOST_VALUES else array.reshape(-1)


def _is_close(got: np.ndarray, want: np.ndarray) -> bool:
    return bool(np.abs(got - want).max() <= FIT * got.std())
