"""Whether two sets of random draws come from one distribution."""

import math

import numpy as np

QUANTILES = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98)
ELEMENTS_APART = 64  # tested one by one as well, as their differences may cancel in the mean
# Standard errors. Each of about 500 tests goes past it by chance once in 10^10 times.
SIGNIFICANT = 6.5


def differ(ours: np.ndarray, theirs: np.ndarray, rtol: float, *, one_by_one: bool) -> bool:
    """A row is one draw. Its elements may depend on each other, so each draw counts as one observation.

    For each quantile of an element's pooled draws, both sides must fall below it equally often.
    """
    pooled = np.nan_to_num(np.concatenate([ours, theirs]).astype(np.float64), posinf=1e30, neginf=-1e30)
    marks = np.quantile(pooled, QUANTILES, axis=0, method="lower")
    slack = rtol * (np.abs(marks) + np.median(np.abs(pooled)))  # values that are not random differ by rounding
    for mark in marks + slack:
        below = pooled <= mark
        features = np.column_stack([below.mean(axis=1), below[:, : ELEMENTS_APART if one_by_one else 0]])
        gap = np.abs(features[: len(ours)].mean(axis=0) - features[len(ours) :].mean(axis=0))
        standard_error = features.std(axis=0) * math.sqrt(1 / len(ours) + 1 / len(theirs))
        if (gap > SIGNIFICANT * standard_error + 1e-12).any():
            return True
    return False
