"""Compare a value with the original's."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gate.judge.decide import thresholds
from gate.judge.decide.difference import Difference, worst
from gate.judge.graph.refs import MASK_FILL_FROM, is_float, is_integer
from gate.judge.numerics import channels
from gate.judge.numerics.scale import chunks, scale
from gate.model.result import Applied, Mismatch, ToleranceKind

EXACT = Applied("exact")


@dataclass(frozen=True)
class Rule:
    """|got - want| <= atol + rtol * |want|. Unless configured, rtol * the tensor's own scale is added to atol."""

    kind: ToleranceKind
    rtol: float
    atol: float = 0.0
    any_float: bool = False  # float types need not be the same
    typical: bool = False  # bound the root mean square of the error instead: a lossy conversion has outliers
    any_rank: bool = False  # [N] equals [N, 1], and integer types need not be the same
    least_scale: float = 0.0  # that of other samples, where this one's few values may be small by chance


def compare(got: Any, want: Any, rule: Rule) -> Difference:
    if isinstance(got, list) and isinstance(want, list) and len(got) == len(want):
        parts = [compare(one, other, rule) for one, other in zip(got, want, strict=True)]
        return worst(parts, Difference(True, applied=EXACT))
    if got is None and want is None:
        return Difference(True)
    if not (isinstance(got, np.ndarray) and isinstance(want, np.ndarray)):
        return Difference(False, f"is {_form(got)}, where the original has {_form(want)}")
    if rule.any_rank and is_column_of(got.shape, want.shape):
        got = got.reshape(want.shape)
    if got.shape != want.shape:
        return Difference(False, f"has shape {list(got.shape)}, where the original has {list(want.shape)}")
    if not same_type(_dtype_name(got), _dtype_name(want), rule):
        return Difference(False, f"has dtype {_dtype_name(got)}, where the original has {_dtype_name(want)}")
    if want.dtype.kind == "c":
        got = np.stack([got.real, got.imag], -1)
        want = np.stack([want.real, want.imag], -1)
    if rule.kind == "metrics":
        return _only_finite(got, want)
    has_slack = rule.kind == "configured" and want.dtype.kind in "iu" and bool(rule.rtol or rule.atol)
    with np.errstate(all="ignore"):
        if is_float(want.dtype.name) or has_slack:
            return _floats(got, want, rule)
        return _exact(got, want)


def is_column_of(one: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """Whether the two shapes are [N] and [N, 1], in either order."""
    size = math.prod(other)
    return {one, other} == {(size,), (size, 1)}


def same_type(got: str, want: str, rule: Rule) -> bool:
    if rule.any_float and is_float(got) and is_float(want):
        return True
    if rule.any_rank and is_integer(got) and is_integer(want):
        return True
    return got == want


def by_channel(got: Any, want: Any, rule: Rule, passed: Difference, noise: np.ndarray | None = None) -> Difference:
    """Compare again what has `passed` by an automatic rule, with each small channel at its own scale."""
    if not (passed.ok and passed.kind == "automatic" and passed.max_abs_error and isinstance(want, np.ndarray)):
        return passed
    with np.errstate(all="ignore"):
        stray = channels.worst(
            got.reshape(want.shape), want, rule.rtol, rule.atol + _underflow(got, want, rule), scale(want), noise
        )
    if stray is None:
        return passed
    reason = f"position {stray.position} of axis {stray.axis} differs: it is judged at its own, far smaller scale"
    applied = Applied("automatic", stray.rtol, stray.atol)
    would_pass = allowing(rule.rtol, passed.max_abs_error)
    return Difference(False, reason, stray.error, stray.ratio, applied, would_pass, share=stray.ratio * stray.rtol)


class _Errors:
    """Figures about the errors of one tensor, gathered chunk by chunk."""

    def __init__(self, rule: Rule, atol: float) -> None:
        self.rule = rule
        self.atol = atol
        self.largest = 0.0
        self.ratio = 0.0
        self.squares = 0.0
        self.needed_atol = 0.0
        self.differing = 0
        self.misplaced = 0  # NaN or infinite on one side only
        self.nans = 0
        self.example = ""
        self.worst = 0  # the flat position of the value with that ratio
        self._seen = 0

    def add(self, got: np.ndarray, want: np.ndarray) -> None:
        start, self._seen = self._seen, self._seen + got.size
        error = np.abs(got - want)
        peak = float(error.max())
        if not peak < thresholds.MASK_FILL:  # something is not finite, or float32 may have overflowed
            got, want = self._finite_and_unequal(got.astype(np.float64), want.astype(np.float64))
            error = np.abs(got - want)
            peak = float(error.max(initial=0))
        if peak == 0:
            return
        self.largest = max(self.largest, peak)
        if self.rule.typical:
            self.squares += float(np.sum(np.square(error, dtype=np.float64)))
            return
        relative = np.abs(want) * self.rule.rtol
        ratios = error / (relative + self.atol)
        ratio = float(np.fmax.reduce(ratios))  # fmax skips the NaN of 0 / 0
        if ratio > max(self.ratio, 1):
            self.worst = start + int(np.nanargmax(ratios))
        self.ratio = max(self.ratio, ratio)
        if ratio > 1:
            self.differing += int((error > relative + self.atol).sum())
            self.needed_atol = max(self.needed_atol, float((error - relative).max()))

    def _finite_and_unequal(self, got: np.ndarray, want: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        alike = (got == want) | (np.isnan(got) & np.isnan(want))
        if self.rule.kind == "fp16":  # float16 cannot hold a mask's fill value, and need not
            alike |= (want <= MASK_FILL_FROM) & (got <= -thresholds.MASK_FILL)
        misplaced = ~alike & ~(np.isfinite(got) & np.isfinite(want))
        if misplaced.any() and not self.example:
            self.example = f"{got[misplaced][0]:.4g} where the original has {want[misplaced][0]:.4g}"
        self.misplaced += int(misplaced.sum())
        self.nans += int(np.isnan(want).sum())
        rest = ~alike & ~misplaced
        return np.where(rest, got, 0), np.where(rest, want, 0)


def _floats(got: np.ndarray, want: np.ndarray, rule: Rule) -> Difference:
    size = 0.0 if rule.kind == "configured" else max(scale(want), rule.least_scale)
    errors = _Errors(rule, max(rule.atol + rule.rtol * size, _underflow(got, want, rule)))
    for ours, theirs in chunks(got, want):
        errors.add(ours, theirs)
    applied = Applied(rule.kind, rule.rtol, errors.atol)
    if errors.misplaced:
        reason = f"{errors.misplaced:,} of {want.size:,} values differ in being NaN or infinite: {errors.example}"
        return Difference(False, reason, applied=applied, non_finite=True)
    ratio, needed = errors.ratio, errors.needed_atol
    reason = f"{errors.differing:,} of {want.size:,} values differ"
    if rule.typical:
        typical_error = math.sqrt(errors.squares / max(want.size, 1))
        ratio, needed = _multiple(typical_error, errors.atol), errors.largest
        applied = replace(applied, rtol=0.0)
        reason = f"errs by {typical_error / (size or 1):.0%} of its own scale, past the budget of {rule.rtol:.0%}"
    if ratio <= 1:
        return Difference(True, None, errors.largest, ratio, applied, vacuous=0 < errors.nans == want.size)
    would_pass = allowing(applied.rtol or 0.0, needed)
    failed = Difference(False, reason, errors.largest, ratio, applied, would_pass)
    if rule.typical:
        return failed
    position = tuple(map(int, np.unravel_index(errors.worst, want.shape)))
    mismatch = Mismatch(position, float(want[position]), float(got[position]))
    return replace(failed, mismatch=mismatch, share=_multiple(needed, size or scale(want)))


def _underflow(got: np.ndarray, want: np.ndarray, rule: Rule) -> float:
    """The error that the floats themselves force on tiny values. A tolerance that the user sets is taken as it is."""
    names = {got.dtype.name, want.dtype.name}
    if rule.kind == "configured" or names == {"float64"}:
        return 0.0
    if "float16" in names:
        return float(np.finfo(np.float16).smallest_subnormal)
    return thresholds.UNDERFLOW


def _only_finite(got: np.ndarray, want: np.ndarray) -> Difference:
    """A metric judges the values, and may not notice a NaN."""
    applied = Applied("metrics", None, None)
    if not is_float(want.dtype.name):
        return Difference(True, applied=applied)
    with np.errstate(all="ignore"):
        found = _floats(got, want, Rule("fp16", 0.0, math.inf, typical=True))
    return replace(found, ratio=None, applied=applied)


def _multiple(error: float, allowed: float) -> float:
    if not error:
        return 0.0
    return error / allowed if allowed else math.inf


def _exact(got: np.ndarray, want: np.ndarray) -> Difference:
    if want.dtype.kind == "V":  # 4-bit integers
        got, want = got.astype(np.int8), want.astype(np.int8)
    unequal = got != want
    count = int(np.count_nonzero(unequal))
    if not count:
        return Difference(True, None, 0.0, 0.0, EXACT)
    got, want = got[unequal], want[unequal]
    largest = None
    if want.dtype != object:
        largest = float(np.abs(got.astype(np.float64) - want).max())
    example = f"{got[:1].tolist()[0]!r:.40} where the original has {want[:1].tolist()[0]!r:.40}"
    return Difference(False, f"{count:,} of {unequal.size:,} values differ: {example}", largest, None, EXACT)


def allowing(rtol: float, atol: float) -> Applied:
    """A tolerance for the user to set."""
    return Applied("configured", rtol, _round_up(atol))


def _round_up(number: float) -> float:
    """To two digits, with room for the rounding of the comparison itself."""
    if not 1e-300 < number < 1e300:
        return number
    unit = 10.0 ** (math.floor(math.log10(number)) - 1)
    return float(f"{math.ceil(number * 1.001 / unit) * unit:.3g}")


def _dtype_name(array: np.ndarray) -> str:
    return "string" if array.dtype == object else array.dtype.name


def _form(value: Any) -> str:
    if value is None:
        return "no value"
    if isinstance(value, list):
        return f"a sequence of {len(value)}"
    return "a tensor"
