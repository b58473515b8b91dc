"""Whether a calibrated range suits the original's values: it neither clips them, nor is too coarse for them.

`tensors` holds one tensor's values on several samples, as one sample may be unusually loud or faint.
"""

from collections.abc import Sequence

import numpy as np

from gate.judge.decide import thresholds
from gate.judge.lossy.excess import Excess, percent, rms, share
from gate.judge.lossy.nodes import Grid
from gate.judge.lossy.statistics import channel_axes


def _pooled(tensors: Sequence[np.ndarray]) -> np.ndarray:
    pooled = np.concatenate([tensor.reshape(-1) for tensor in tensors])
    return np.asarray(pooled[np.isfinite(pooled)])


def clipped_loss(grid: Grid, tensors: Sequence[np.ndarray]) -> float:
    pooled = _pooled(tensors)
    return share(rms(pooled - grid.clipped(pooled)), rms(pooled))


def clipping(grid: Grid, tensors: Sequence[np.ndarray]) -> Excess:
    pooled = _pooled(tensors)
    cut = pooled - grid.clipped(pooled)
    count = int(np.count_nonzero(np.abs(cut) > grid.step))
    loss = share(rms(cut), rms(pooled))
    ratio = min(
        loss / thresholds.CLIPPED_LOSS,
        share(count, pooled.size) / thresholds.CLIPPED_SHARE,
        count / thresholds.FEWEST_CLIPPED,
    )
    if pooled.size >= thresholds.MANY_VALUES:
        ratio = max(ratio, loss / thresholds.OUTLIERS_LOSS)
    reason = (
        f"its range, {_span(grid.low, grid.high)}, clips {percent(share(count, pooled.size))} of the values, which "
        f"reach {_span(pooled.min(initial=0), pooled.max(initial=0))}: that costs {percent(loss)} of its scale"
    )
    return Excess(ratio, "clipping", reason)


def use(grid: Grid, tensors: Sequence[np.ndarray]) -> Excess:
    pooled = _pooled(tensors)
    low, high = pooled.min(initial=0), pooled.max(initial=0)
    used = share(float(high - low), float(grid.step) * min(grid.most - grid.least, 255))
    if pooled.size < thresholds.FEWEST_FOR_USE or not used or _are_probabilities(grid, pooled):
        return Excess(0.0, "coarse", "")
    reason = f"its range, {_span(grid.low, grid.high)}, is far wider than its values, {_span(low, high)}"
    return Excess(thresholds.RANGE_USED / used, "coarse", reason)


def _are_probabilities(grid: Grid, pooled: np.ndarray) -> bool:
    """Those of rare classes are below a step in any 8-bit file."""
    return bool(pooled.min() >= 0 and 0.5 <= grid.high <= 1 + grid.step)


def part(grid: Grid, tensors: Sequence[np.ndarray], label: str) -> Excess:
    """For a part of the tensor that has a meaning of its own, such as class scores that are joined to boxes."""
    pooled = grid.clipped(_pooled(tensors))
    is_mostly_zero = 2 * np.count_nonzero(pooled) < pooled.size
    if (
        pooled.size < thresholds.FEWEST_IN_A_PART
        or is_mostly_zero
        or not np.ptp(pooled)
        or _are_probabilities(grid, pooled)
    ):
        return Excess(0.0, "coarse", "")
    error, spread = rms(grid.rounded(pooled) - pooled), float(pooled.std())
    ratio = min(
        share(error, spread) / thresholds.LOST_OF_SPREAD,
        share(error, rms(pooled)) / thresholds.LOST_OF_SCALE,
        share(float(grid.step), spread),
    )
    span = _span(pooled.min(), pooled.max())
    return Excess(ratio, "coarse", f"{label} is lost: its values, {span}, are rounded in steps of {grid.step:.3g}")


def channels(grid: Grid, tensors: Sequence[np.ndarray]) -> Excess:
    """For an input or an output of the model, where each channel has a meaning of its own."""
    found = [Excess(0.0, "coarse", "")]
    first = tensors[0]
    for axis in channel_axes(first):
        length = first.shape[axis]
        alike = [each for each in tensors if each.ndim == first.ndim and each.shape[axis] == length]
        rows = np.concatenate(
            [np.moveaxis(each, axis, 0).reshape(length, each.size // length) for each in alike], axis=1
        )
        if not rows.size:
            continue
        spans = np.ptp(rows, axis=1)
        narrow = np.flatnonzero((spans > 0) & (spans < grid.step))
        is_telling = length <= thresholds.FEW_CHANNELS or narrow.size >= thresholds.CHANNELS_LOST * length
        if is_telling and spans.max() > thresholds.LIVELY_STEPS * grid.step:
            found += [
                part(grid, [rows[at]], f"position {at} of axis {axis}") for at in narrow[: thresholds.FEW_CHANNELS]
            ]
    return max(found)


def _span(low: np.ndarray | float, high: np.ndarray | float) -> str:
    return f"{float(low):.3g} to {float(high):.3g}"
