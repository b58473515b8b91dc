"""The size of a tensor's ordinary values, to which errors are held. In chunks, so that memory stays small."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from gate.judge.decide import thresholds
from gate.judge.graph.refs import MASK_FILL_FROM, dtype_of, is_float
from gate.worker import values
from gate.worker.protocol import Ref

CHUNK = 1 << 16
TINY = 1e-15  # the squares of smaller values underflow in float32


def chunks(*arrays: np.ndarray) -> Iterator[list[np.ndarray]]:
    """Flat pieces of each, as floats that hold their values."""
    is_wide = any(array.dtype == np.float64 or array.dtype.kind in "iu" for array in arrays)
    dtype = np.float64 if is_wide else np.float32
    flat = [array.reshape(-1) for array in arrays]
    for start in range(0, flat[0].size, CHUNK):
        yield [each[start : start + CHUNK].astype(dtype, copy=False) for each in flat]


class _Large:
    """The sum of squares of large values, relative to the largest, as plain squares may overflow float64."""

    def __init__(self) -> None:
        self.count = 0
        self.least = math.inf
        self.largest = 1.0
        self.relative_squares = 0.0

    def add(self, magnitudes: np.ndarray) -> None:
        if not magnitudes.size:
            return
        largest = max(self.largest, float(magnitudes.max()))
        self.relative_squares *= (self.largest / largest) ** 2
        self.relative_squares += float(np.sum((magnitudes / largest) ** 2))
        self.count += magnitudes.size
        self.largest = largest
        self.least = min(self.least, float(magnitudes.min()))


def scale(array: np.ndarray) -> float:
    """The root mean square, without NaN, infinities and mask fill values."""
    squares, count, top = 0.0, 0, 0.0
    large = _Large()
    with np.errstate(all="ignore"):
        for (chunk,) in chunks(array):
            peak = max(float(chunk.max()), -float(chunk.min()))
            if not TINY < peak < thresholds.MASK_FILL:
                magnitudes = np.abs(chunk[np.isfinite(chunk)].astype(np.float64))
                large.add(magnitudes[magnitudes >= thresholds.MASK_FILL])
                chunk = magnitudes[magnitudes < thresholds.MASK_FILL]
                peak = float(chunk.max(initial=0))
            squares += float(np.dot(chunk, chunk))
            count += chunk.size
            top = max(top, peak)
    is_masked = count > 0 and large.least > thresholds.MASK_GAP * top
    if not large.count or is_masked:
        return math.sqrt(squares / max(count, 1))
    relative_squares = large.relative_squares + squares / large.largest / large.largest
    return large.largest * math.sqrt(relative_squares / (count + large.count))


def largest_scale(refs: Iterable[Ref]) -> float:
    """Of the floats among them, without tensors that hold nothing but the fill value of a mask."""
    scales = [scale(values.load(ref)) for ref in refs if is_float(dtype_of(ref))]
    return max((each for each in scales if each < -MASK_FILL_FROM), default=0.0)
