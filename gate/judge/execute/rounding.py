"""How far rounding alone moves the original's tensors, where there is no float64 run: nudge inputs by one ulp."""

from collections.abc import Callable, Sequence

import numpy as np

from gate.judge.execute.trace import Trace
from gate.judge.graph.refs import dtype_of, is_float, shape_of, size_of
from gate.judge.numerics.scale import scale
from gate.worker import values
from gate.worker.protocol import Ref

Noise = list[np.ndarray | None]  # for each tensor asked about, how far each element moves; None where it is not known
Change = Callable[[Ref], Ref]
Rerun = Callable[[Change], Sequence[Ref]]  # computes the tensors again, passing values through the function
FEW_ELEMENTS = 1024  # on fewer, one measurement is unstable
ROUNDS_WHEN_FEW = 4
MOST_RESPONSE = 0.02  # of a tensor's scale; more is a jump, not rounding


def rounds(trace: Trace, tensors: Sequence[int]) -> int:
    if any(size_of(trace.values[tensor]) < FEW_ELEMENTS for tensor in tensors):
        return ROUNDS_WHEN_FEW
    return 1


def by_nudging(trace: Trace, tensors: Sequence[int], store: values.Store, rerun: Rerun) -> Noise:
    noise: Noise = [None] * len(tensors)
    generator = np.random.default_rng(0)
    for _ in range(rounds(trace, tensors)):
        for position, ref in enumerate(rerun(lambda ref: _nudge(ref, generator, store))):
            moved = _response(trace.values[tensors[position]], ref)
            earlier = noise[position]
            if moved is not None:
                noise[position] = moved if earlier is None else np.maximum(earlier, moved)
    return noise


def _response(before: Ref, after: Ref) -> np.ndarray | None:
    if not is_float(dtype_of(before)) or shape_of(after) != shape_of(before):
        return None
    original = values.load(before)
    with np.errstate(all="ignore"):
        moved = np.abs(values.load(after).astype(np.float64) - original.astype(np.float64))
    return np.where(moved <= MOST_RESPONSE * scale(original), moved, 0)


def _nudge(ref: Ref, generator: np.random.Generator, store: values.Store) -> Ref:
    """Whole numbers stay, as they may be labels or sizes."""
    if dtype_of(ref) not in ("float16", "float32", "float64"):
        return ref
    array = values.load(ref)
    towards = np.where(generator.random(array.shape) < 0.5, -np.inf, np.inf).astype(array.dtype)
    return store.save(np.where(array == np.floor(array), array, np.nextafter(array, towards)))
