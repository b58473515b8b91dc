"""How far rounding alone moves the original's tensors, where there is no float64 run: nudge inputs by one ulp."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from gate.judge.align.trace import Trace, shape_of
from gate.judge.compare import is_float, scale
from gate.worker import values
from gate.worker.values import Ref

Noise = list[np.ndarray | None]  # for each tensor asked about; None where it is not known
Nudge = Callable[[Ref], Ref]
Rerun = Callable[[Nudge], Sequence[Ref]]  # computes the tensors again, passing values through the function
FEW_ELEMENTS = 1024  # on fewer, one measurement is unstable
MOST_RESPONSE = 0.02  # of a tensor's scale; more is a jump, not rounding


def rounds(trace: Trace, tensors: Sequence[int]) -> int:
    return 4 if min(math.prod(shape_of(trace.values[tensor]) or ()) for tensor in tensors) < FEW_ELEMENTS else 1


def by_nudging(trace: Trace, tensors: Sequence[int], store: values.Store, run: Rerun) -> Noise:
    noise: Noise = [None] * len(tensors)
    generator = np.random.default_rng(0)
    for _ in range(rounds(trace, tensors)):
        for place, ref in enumerate(run(lambda ref: _nudge(ref, generator, store))):
            before, after = trace.load(tensors[place]), values.load(ref)
            if isinstance(before, np.ndarray) and is_float(before.dtype.name) and shape_of(ref) == before.shape:
                with np.errstate(all="ignore"):
                    moved = np.abs(after.astype(np.float64) - before.astype(np.float64))
                moved = np.where(moved <= MOST_RESPONSE * scale(before), moved, 0)
                noise[place] = moved if (earlier := noise[place]) is None else np.maximum(earlier, moved)
    return noise


def by_quantizing(trace: Trace, tensors: Sequence[int], store: values.Store, run: Rerun) -> Noise:
    """The same, with inputs rounded to 256 levels, as dynamic quantization does."""

    def quantize(ref: Ref) -> Ref:
        if not ref or ref.get("dtype") != "float32":
            return ref
        array = values.load(ref)
        step = (array.max(initial=0) - array.min(initial=0)) / np.float32(255)
        return store.save(np.round(array / step) * step) if 0 < step < np.inf else ref

    pairs = zip(run(quantize), tensors, strict=True)
    return [np.abs(values.load(ref) - trace.load(tensor)) if ref else None for ref, tensor in pairs]


def _nudge(ref: Ref, generator: np.random.Generator, store: values.Store) -> Ref:
    """Whole numbers stay, as they may be labels or sizes."""
    if not ref or ref.get("dtype") not in ("float16", "float32", "float64"):
        return ref
    array = values.load(ref)
    towards = np.where(generator.random(array.shape) < 0.5, -np.inf, np.inf).astype(array.dtype)
    return store.save(np.where(array == np.floor(array), array, np.nextafter(array, towards)))
