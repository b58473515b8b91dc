"""Compare a value with the original's again, with room for the rounding that was measured."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gate.judge.decide import thresholds
from gate.judge.decide.difference import Difference
from gate.judge.graph.refs import is_float
from gate.judge.numerics.compare import Rule, by_channel, compare
from gate.judge.numerics.scale import chunks, scale
from gate.model.result import Applied

FAR_ABOVE_SCALE = 1e3  # such a value fills a mask, and its rounding is huge


@dataclass(frozen=True)
class Rounding:
    """How far rounding alone moves one tensor."""

    in_original: np.ndarray | None = None  # for each element
    cancelled: float = 0.0  # the tolerance of what it was made from, of which cancellation may leave only rounding
    unstable: np.ndarray | None = None  # for each element, by a few steps of the op's inputs, with jumps
    in_file: float = 0.0  # the error that the file's own nodes may add anywhere


def recompare(got: np.ndarray, want: np.ndarray, rule: Rule, rounding: Rounding) -> Difference | None:
    """The passing comparison, or None where rounding does not explain the difference. The shapes must fit."""
    got = got.reshape(want.shape)
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(np.abs(got.astype(np.float64) - want), posinf=0)
        room = np.zeros(want.shape) + rounding.in_file
        if rounding.unstable is not None and rounding.unstable.size == want.size:  # a filter may keep another number
            room += rounding.unstable.reshape(want.shape) / thresholds.UNSTABLE_SHARE
        is_excused = (errors > 0) & (errors <= room)
        rest = np.where(is_excused, want.astype(got.dtype), got)
        found = _within_noise(rest, want, rule, rounding)
    if not found.ok:
        return None
    applied = found.applied or Applied("exact")
    atol = max(applied.atol or 0.0, float(errors[is_excused].max(initial=0)))
    ratio = 1.0 if is_excused.any() else found.ratio
    return replace(
        found, max_abs_error=float(errors.max(initial=0)), ratio=ratio, applied=Applied("rounding", applied.rtol, atol)
    )


def _within_noise(got: np.ndarray, want: np.ndarray, rule: Rule, rounding: Rounding) -> Difference:
    """Both the worst and the typical error must fit, so that one unstable element does not cover all the others."""
    plain = compare(got, want, rule)
    noise = rounding.in_original
    if noise is None or noise.size != want.size or not is_float(want.dtype.name):
        return by_channel(got, want, rule, plain)
    if plain.ok:
        return by_channel(got, want, rule, plain, thresholds.ROUNDING_FACTOR * noise)
    if not (plain.would_pass and plain.applied):
        return plain
    size = scale(want)
    worst_noise, noise_norm, error_norm = _norms(got, want, noise, max(size * FAR_ABOVE_SCALE, FAR_ABOVE_SCALE))
    atol = plain.applied.atol or 0.0
    typical_tolerance = max(atol, rule.rtol * size)
    if not error_norm <= thresholds.ROUNDING_FACTOR * noise_norm + typical_tolerance * math.sqrt(want.size):
        return plain
    ceiling = max(thresholds.ROUNDING_CEILING * size, rounding.cancelled)
    room = min(thresholds.ROUNDING_FACTOR * worst_noise, ceiling)
    return compare(got, want, replace(rule, kind="configured", atol=atol + room))


def _norms(got: np.ndarray, want: np.ndarray, noise: np.ndarray, largest: float) -> tuple[float, float, float]:
    """The worst noise, the norm of the noise and the norm of the error, over the values of up to `largest`."""
    worst_noise = noise_squares = error_squares = 0.0
    for ours, theirs, moved in chunks(got, want, noise):
        is_ordinary = np.abs(theirs) <= largest
        moved = moved[is_ordinary].astype(np.float64)
        error = (ours - theirs)[is_ordinary].astype(np.float64)
        worst_noise = max(worst_noise, float(moved.max(initial=0)))
        noise_squares += float(moved @ moved)
        error_squares += float(error @ error)
    return worst_noise, math.sqrt(noise_squares), math.sqrt(error_squares)
