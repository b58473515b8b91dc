"""Compare a value with the original's. Pure, and in chunks, so that memory does not grow with a tensor."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gate.model.result import Applied

CHUNK = 1 << 16
MASK_FILL = 1e4  # values this large, and far above all the others, are fill values of a mask
NOISE_FACTOR = 4
EXACT = Applied("exact")


@dataclass(frozen=True)
class Rule:
    """|got - want| <= atol + rtol * |want|. Unless configured, rtol * the tensor's own scale is added to atol."""

    kind: str
    rtol: float
    atol: float = 0.0
    any_float: bool = False  # float types need not be the same
    typical: bool = False  # bound the root mean square of the error instead: a lossy conversion has outliers
    any_rank: bool = False  # [N] equals [N, 1], and integer types need not be the same


@dataclass(frozen=True)
class Difference:
    ok: bool
    reason: str | None = None
    max_abs_error: float | None = None
    ratio: float | None = None
    applied: Applied | None = None
    would_pass: Applied | None = None  # set when only magnitudes differ
    vacuous: bool = False  # all NaN on both sides: this comparison could not have failed on a number

    @property
    def severity(self) -> tuple[bool, float]:
        return not self.ok, (0.0 if self.ok else math.inf) if self.ratio is None else self.ratio


def is_float(dtype: str) -> bool:
    return "float" in dtype


def scale(want: np.ndarray) -> float:
    """The root mean square, without NaN, infinities and mask fill values."""
    total, count, large_total, large_count = 0.0, 0, 0.0, 0
    top, least_large, largest = 0.0, math.inf, 1.0
    with np.errstate(all="ignore"):
        for (chunk,) in _chunks(want):
            peak = max(float(chunk.max()), -float(chunk.min()))
            if not 1e-15 < peak < MASK_FILL:  # the squares need float64, or there is something to leave out
                chunk = np.abs(chunk[np.isfinite(chunk)].astype(np.float64))
                large, chunk = chunk[chunk >= MASK_FILL], chunk[chunk < MASK_FILL]
                peak = float(chunk.max(initial=0))
                if large.size:  # kept relative to the largest, as the squares of float64 may overflow
                    new_largest = max(largest, float(large.max()))
                    large_total = large_total * (largest / new_largest) ** 2 + float(np.sum((large / new_largest) ** 2))
                    large_count, largest = large_count + large.size, new_largest
                    least_large = min(least_large, float(large.min()))
            total, count, top = total + float(np.dot(chunk, chunk)), count + chunk.size, max(top, peak)
    if not large_count or (count and least_large > 10 * top):
        return math.sqrt(total / max(count, 1))
    return largest * math.sqrt((large_total + total / largest / largest) / (count + large_count))


def compare(got: Any, want: Any, rule: Rule) -> Difference:
    if isinstance(got, list) and isinstance(want, list) and len(got) == len(want):
        parts = [compare(one, other, rule) for one, other in zip(got, want, strict=True)]
        return max(parts, key=lambda part: part.severity, default=Difference(True, applied=EXACT))
    if not (isinstance(got, np.ndarray) and isinstance(want, np.ndarray)):
        same = got is None and want is None
        return Difference(same, None if same else f"is {_form(got)}, where the original has {_form(want)}")
    if rule.any_rank and {got.shape, want.shape} == {(want.size,), (want.size, 1)}:
        got = got.reshape(want.shape)
    if got.shape != want.shape:
        return Difference(False, f"has shape {list(got.shape)}, where the original has {list(want.shape)}")
    if not same_type(_name(got), _name(want), rule):
        return Difference(False, f"has dtype {_name(got)}, where the original has {_name(want)}")
    if want.dtype.kind == "c":
        got, want = (np.stack([array.real, array.imag], -1) for array in (got, want))
    with np.errstate(all="ignore"):
        if is_float(want.dtype.name):
            return _floats(got, want, rule)
        if rule.kind == "configured" and want.dtype.kind in "iu" and (rule.rtol or rule.atol):
            return _floats(got, want, rule)
        return _exact(got, want)


def same_type(got: str, want: str, rule: Rule) -> bool:
    both_floats, both_integers = is_float(got) and is_float(want), "int" in got and "int" in want
    return got == want or (rule.any_float and both_floats) or (rule.any_rank and both_integers)


def within_noise(got: np.ndarray, want: np.ndarray, noise: np.ndarray, failed: Difference) -> Difference:
    """A second chance for `failed`, where `noise` is how far rounding alone moves each element of the original.

    Both the worst and the typical error must fit, so that one unstable element does not excuse all the others.
    """
    if not (failed.would_pass and failed.applied) or noise.size != want.size:
        return failed
    rtol, atol = failed.applied.rtol or 0.0, failed.applied.atol or 0.0
    worst_noise, noise_squares, error_squares = 0.0, 0.0, 0.0
    with np.errstate(all="ignore"):
        for g, w, n in _chunks(got, want, noise):
            ordinary = np.abs(w) <= max(atol / (rtol or 1.0) * 1e3, MASK_FILL / 10)  # a mask's rounding is huge
            n, error = n[ordinary].astype(np.float64), (g - w)[ordinary].astype(np.float64)
            worst_noise = max(worst_noise, float(n.max(initial=0)))
            noise_squares, error_squares = noise_squares + float(n @ n), error_squares + float(error @ error)
        typical = math.sqrt(error_squares) <= NOISE_FACTOR * math.sqrt(noise_squares) + atol * math.sqrt(want.size)
        again = _floats(got.reshape(want.shape), want, Rule("configured", rtol, atol + NOISE_FACTOR * worst_noise))
    if not (typical and again.ok and again.applied):
        return failed
    return replace(again, applied=replace(again.applied, kind="rounding"))


def _floats(got: np.ndarray, want: np.ndarray, rule: Rule) -> Difference:
    size = 0.0 if rule.kind == "configured" else scale(want)
    rtol, atol = rule.rtol, rule.atol + rule.rtol * size
    worst = ratio = needed = squares = 0.0
    differing = misplaced = nans = 0
    example = ""
    for g, w in _chunks(got, want):
        error = np.abs(g - w)
        peak = float(error.max())
        if not peak < MASK_FILL:  # something is not finite, or float32 may have overflowed
            g, w = g.astype(np.float64), w.astype(np.float64)
            alike = (g == w) | (np.isnan(g) & np.isnan(w))
            if rule.kind == "fp16":  # float16 cannot hold a mask's fill value, and need not
                alike |= (w <= -1e8) & (g <= -MASK_FILL)
            special = ~alike & ~(np.isfinite(g) & np.isfinite(w))
            if special.any() and not example:
                example = f"{g[special][0]:.4g} where the original has {w[special][0]:.4g}"
            misplaced, nans = misplaced + int(special.sum()), nans + int(np.isnan(w).sum())
            g, w = g[~alike & ~special], w[~alike & ~special]
            error = np.abs(g - w)
            peak = float(error.max(initial=0))
        if peak == 0:
            continue
        worst = max(worst, peak)
        if rule.typical:
            squares += float(np.sum(np.square(error, dtype=np.float64)))
            continue
        relative = np.abs(w) * rtol
        here = float(np.fmax.reduce(error / (relative + atol)))  # fmax skips the NaN of 0 / 0
        ratio = max(ratio, here)
        if here > 1:
            differing += int((error > relative + atol).sum())
            needed = max(needed, float((error - relative).max()))
    applied = Applied(rule.kind, rtol, atol)
    if misplaced:
        reason = f"{misplaced:,} of {want.size:,} values differ in being NaN or infinite: {example}"
        return Difference(False, reason, None, None, applied)
    reason = f"{differing:,} of {want.size:,} values differ"
    if rule.typical:
        share = math.sqrt(squares / max(want.size, 1))
        ratio = share / atol if atol else math.inf if share else 0.0
        needed, applied = worst, Applied(rule.kind, 0.0, atol)
        reason = f"errs by {share / (size or 1):.0%} of its own scale, past the budget of {rtol:.0%}"
    if ratio <= 1:
        return Difference(True, None, worst, ratio, applied, vacuous=0 < nans == want.size)
    would_pass = Applied("configured", applied.rtol, _round_up(needed))
    return Difference(False, reason, worst, ratio, applied, would_pass)


def _exact(got: np.ndarray, want: np.ndarray) -> Difference:
    if want.dtype.kind == "V":  # 4-bit integers
        got, want = got.astype(np.int8), want.astype(np.int8)
    unequal = got != want
    if not (count := int(np.count_nonzero(unequal))):
        return Difference(True, None, 0.0, 0.0, EXACT)
    got, want = got[unequal], want[unequal]
    worst = None if want.dtype == object else float(np.abs(got.astype(np.float64) - want).max())
    example = f"{got[:1].tolist()[0]!r:.40} where the original has {want[:1].tolist()[0]!r:.40}"
    return Difference(False, f"{count:,} of {unequal.size:,} values differ: {example}", worst, None, EXACT)


def _chunks(*arrays: np.ndarray) -> Iterator[list[np.ndarray]]:
    wide = any(array.dtype == np.float64 or array.dtype.kind in "iu" for array in arrays)
    flat = [array.reshape(-1) for array in arrays]
    for start in range(0, flat[0].size, CHUNK):
        yield [each[start : start + CHUNK].astype(np.float64 if wide else np.float32, copy=False) for each in flat]


def _round_up(number: float) -> float:
    """To two digits, with room for the rounding of the comparison itself."""
    if not 1e-300 < number < 1e300:
        return number
    unit = 10.0 ** (math.floor(math.log10(number)) - 1)
    return float(f"{math.ceil(number * 1.001 / unit) * unit:.3g}")


def _name(array: np.ndarray) -> str:
    return "string" if array.dtype == object else array.dtype.name


def _form(value: Any) -> str:
    return "no value" if value is None else f"a sequence of {len(value)}" if isinstance(value, list) else "a tensor"
