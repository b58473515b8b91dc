"""Measure rounding by its effect: move values by a few steps of their type, compute again, and see what moves."""

from collections.abc import Callable, Sequence

import numpy as np

from gate.judge.decide import thresholds
from gate.judge.execute.trace import Trace
from gate.judge.graph.refs import dtype_of, shape_of, size_of
from gate.judge.numerics.scale import scale
from gate.worker import values
from gate.worker.exactness import is_exact
from gate.worker.protocol import Ref

Noise = list[np.ndarray | None]  # for each tensor asked about, how far each element moves; None where it is not known
Nudge = Callable[[Ref], Ref]
Recompute = Callable[[Nudge], Sequence[Ref]]  # computes the tensors again, passing values through the function
NUDGED_TYPES = ("float16", "float32", "float64")
FEW_ELEMENTS = 1024  # on fewer, one measurement is unstable
ROUNDS_WHEN_FEW = 4


def rounds(trace: Trace, tensors: Sequence[int]) -> int:
    if any(size_of(trace.values[tensor]) < FEW_ELEMENTS for tensor in tensors):
        return ROUNDS_WHEN_FEW
    return 1


def smooth_noise(trace: Trace, tensors: Sequence[int], store: values.Store, recompute: Recompute) -> Noise:
    """How far one step moves these recorded tensors, without jumps. For an original that cannot run in float64."""
    recorded = [trace.values[tensor] for tensor in tensors]
    noise: Noise = [None] * len(tensors)
    for seed in range(rounds(trace, tensors)):
        moved = responses(recorded, recompute(nudge(store, seed, 1)))
        noise = largest(noise, [_without_jumps(each, ref) for each, ref in zip(moved, recorded, strict=True)])
    return noise


def nudge(store: values.Store, seed: int, steps: float, *, spares_exact: bool = True) -> Nudge:
    """A function that moves each float by one to two times `steps`, up or down at random.

    With the same seed, negative `steps` move each the other way. A step of float64 is one of float32, in which an
    export may compute.
    """
    generator = np.random.default_rng(seed)

    def nudged(ref: Ref) -> Ref:
        if dtype_of(ref) not in NUDGED_TYPES:
            return ref
        array = values.load(ref)
        step = max(float(np.finfo(array.dtype).eps), float(np.finfo(np.float32).eps))
        shares = generator.random(array.shape, np.float32) * 2 - 1
        with np.errstate(all="ignore"):
            moved = (array * (1 + steps * step * (np.sign(shares) + shares).astype(np.float64))).astype(array.dtype)
            stays = ~np.isfinite(moved) | (is_exact(array) & spares_exact)
        return store.save(np.where(stays, array, moved))

    return nudged


def responses(before: Sequence[Ref], after: Sequence[Ref]) -> Noise:
    """How far each element has moved. `after` is empty where nothing could be computed."""
    if len(after) != len(before):
        return [None] * len(before)
    return [_response(one, other) for one, other in zip(before, after, strict=True)]


def largest(one: Noise, other: Noise) -> Noise:
    """Element by element."""
    found: Noise = []
    for first, second in zip(one, other, strict=True):
        if first is None or second is None:
            found.append(second if first is None else first)
        else:
            found.append(np.maximum(first, second))
    return found


def _response(before: Ref, after: Ref) -> np.ndarray | None:
    is_numeric = dtype_of(before) not in ("", "string") and "complex" not in dtype_of(before)
    if not is_numeric or shape_of(after) != shape_of(before):
        return None
    with np.errstate(all="ignore"):
        moved = np.abs(values.load(after).astype(np.float64) - values.load(before).astype(np.float64))
    return np.asarray(np.nan_to_num(moved, posinf=0))


def _without_jumps(moved: np.ndarray | None, recorded: Ref) -> np.ndarray | None:
    if moved is None:
        return None
    return np.where(moved <= thresholds.LARGEST_SMOOTH_RESPONSE * scale(values.load(recorded)), moved, 0)
