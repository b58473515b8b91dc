"""Whether an op differs only in which of several equal values it prefers, where the original does not say which."""

import math

import numpy as np

from gate.judge.align.regions import Region
from gate.judge.decide import thresholds
from gate.judge.decide.observation import Retry
from gate.judge.execute.trace import SourceOp, Trace
from gate.judge.graph.refs import dtype_of, is_float, is_integer
from gate.judge.observe import replay
from gate.judge.observe.aligned import Aligned

ORDERED_BITS = {"float16": np.int16, "float32": np.int32, "float64": np.int64}


def retry(aligned: Aligned, region: Region) -> Retry | None:
    """The op on the same inputs with their ties broken, if it agrees there and nowhere nearer."""
    trace, store = aligned.alignment.trace, aligned.alignment.graph.store
    choosing = [trace.ops[op] for op in region.ops if _chooses(trace, trace.ops[op])]
    if not choosing or any(op.picks_first for op in choosing):
        return None
    again = replay.prepare(aligned, region, most_elements=math.inf)
    if again is None:
        return None
    tensors = [tensor for tensor in again.given.values() if dtype_of(trace.values[tensor]) in ORDERED_BITS]
    tied = {tensor: array for tensor in tensors if np.unique(array := trace.load(tensor)).size < array.size}
    if not tied:
        return None
    untied = again.on({tensor: store.save(_without_ties(array)) for tensor, array in tied.items()})
    if untied is None or not untied.difference.ok:
        return None
    # Values that lie on a threshold are moved off it too. So move them all alike, which keeps the ties.
    for direction in (1, -1):
        steps = direction * thresholds.INNER_STEPS
        shifted = again.on({tensor: store.save(_shifted(array, steps)) for tensor, array in tied.items()})
        if shifted is not None and shifted.difference.ok:
            return None
    return Retry("tie", untied.difference)


def _chooses(trace: Trace, op: SourceOp) -> bool:
    """Whether it gives positions, or other whole numbers, for floats."""
    takes_floats = any(is_float(dtype_of(trace.values[tensor])) for tensor in op.inputs)
    return takes_floats and any(is_integer(dtype_of(trace.values[tensor])) for tensor in op.outputs)


def _without_ties(array: np.ndarray) -> np.ndarray:
    """Each value is raised by the fewest steps that make all of them distinct, in the same order."""
    steps = _in_steps(array).reshape(-1)
    order = np.argsort(steps, kind="stable")
    ranks = np.arange(steps.size)
    steps[order] = np.maximum.accumulate(steps[order] - ranks) + ranks
    return _from_steps(steps.reshape(array.shape), array)


def _shifted(array: np.ndarray, steps: int) -> np.ndarray:
    return _from_steps(_in_steps(array) + steps, array)


def _in_steps(array: np.ndarray) -> np.ndarray:
    """Each float as its distance from zero, in steps of its type."""
    magnitudes = np.abs(array).view(ORDERED_BITS[array.dtype.name]).astype(np.int64)
    return np.asarray(np.where(array < 0, -magnitudes, magnitudes))


def _from_steps(steps: np.ndarray, like: np.ndarray) -> np.ndarray:
    magnitudes = np.asarray(np.abs(steps)).astype(ORDERED_BITS[like.dtype.name]).view(like.dtype)
    return np.asarray(np.where(np.isfinite(like), np.where(steps < 0, -magnitudes, magnitudes), like))
