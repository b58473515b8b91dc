"""Whether two sets of random draws come from one distribution."""

import math

import numpy as np

QUANTILES = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98)
ELEMENTS_APART = 64  # tested one by one as well, as one that differs is lost among many that do not
# Standard errors. Each of about 500 tests goes past it by chance once in 10^10 times.
SIGNIFICANT = 6.5


def differ(ours: np.ndarray, theirs: np.ndarray, rtol: float, *, stuck_share: float = 0) -> bool:
    """A row is one draw. Its elements may depend on each other, so each draw counts as one observation.

    For each quantile of an element's pooled draws, both sides must fall below it equally often.
    Up to `stuck_share` of the elements may get the same draw every time, which is no difference.
    """
    pooled = np.nan_to_num(np.concatenate([ours, theirs]).astype(np.float64), posinf=1e30, neginf=-1e30)
    marks = np.quantile(pooled, QUANTILES, axis=0, method="lower")
    slack = rtol * (np.abs(marks) + np.median(np.abs(pooled)))  # values that are not random differ by rounding
    for mark in marks + slack:
        ours_below, theirs_below = np.split(pooled <= mark, [len(ours)])
        if _means_differ(ours_below.mean(axis=1), theirs_below.mean(axis=1), stuck_share):
            return True
        if _differ_in_both_directions(ours_below, theirs_below, stuck_share):
            return True
        if not stuck_share and _means_differ(ours_below[:, :ELEMENTS_APART], theirs_below[:, :ELEMENTS_APART], 0):
            return True
    return False


def _differ_in_both_directions(ours: np.ndarray, theirs: np.ndarray, least_gap: float) -> bool:
    """Small gaps of either sign cancel in a mean. Half of the draws tell each element's sign, and the rest test it."""
    signs = np.sign(ours[0::2].mean(axis=0) - theirs[0::2].mean(axis=0))
    return _means_differ((ours[1::2] * signs).mean(axis=1), (theirs[1::2] * signs).mean(axis=1), least_gap)


def _means_differ(ours: np.ndarray, theirs: np.ndarray, least_gap: float) -> bool:
    """In any column."""
    gap = np.abs(ours.mean(axis=0) - theirs.mean(axis=0))
    spread = np.concatenate([ours, theirs]).std(axis=0)
    standard_error = spread * math.sqrt(1 / len(ours) + 1 / len(theirs))
    return bool(np.any(gap > least_gap + SIGNIFICANT * standard_error + 1e-12))
