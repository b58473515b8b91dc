"""The search tries values and sizes at which rounding alone can exceed a tolerance. That must never be a failure."""

import math

import numpy as np

from gate.judge.graph import op_kinds
from gate.judge.graph.refs import dtype_of, is_float, shape_of
from gate.judge.numerics.tolerance import APPROXIMATION
from gate.judge.verdict import replay
from gate.judge.verdict.aligned import Aligned
from gate.judge.verdict.op_verdict import Verdict
from gate.judge.verdict.variation import Variation
from gate.worker import values

CLEARLY = 4  # times the tolerance
# On tiny values these go through a number near 1, and keep only its absolute accuracy: expm1 is Exp and Sub.
NEAR_ONE = {
    "Exp",
    "Log",
    "Cos",
    "Cosh",
    "Acos",
    "Acosh",
    "Asinh",
    "Atanh",
    "Sinh",
    "LogSoftmax",
    *op_kinds.APPROXIMATED,
    *("LSTM", "GRU", "RNN"),  # their gates are Sigmoid and Tanh
}
NUDGE_ULPS, NUDGES = 8, 3  # as much as a few steps inside an op may round
UNSTABLE = 0.2  # of the op's error: if nudged inputs move the original's result that far, it has no right answer


def is_fault(aligned: Aligned, variation: Variation, verdict: Verdict) -> bool:
    """For a failed op."""
    found = verdict.difference
    if verdict.cause == "magnified":
        return False
    if found.would_pass is None:
        return verdict.cause != "values" or not _is_unstable(aligned, variation, verdict)
    if found.kind == "configured":  # an absolute tolerance that was chosen for ordinary values
        return False
    types = {aligned.alignment.graph.nodes[index].op_type for index in verdict.region.nodes}
    is_cancellation = not types.isdisjoint(NEAR_ONE) and (found.max_abs_error or 0) <= APPROXIMATION
    is_small = is_cancellation or (found.ratio or 0) <= CLEARLY
    return not is_small and not _is_unstable(aligned, variation, verdict)


def _is_unstable(aligned: Aligned, variation: Variation, verdict: Verdict) -> bool:
    alignment, error = aligned.alignment, verdict.difference.max_abs_error
    if error is None or aligned.candidate.has_trees or not set(verdict.region.results) <= alignment.pairs.keys():
        return False
    again = replay.prepare(aligned, variation, verdict.region, most_elements=math.inf)
    if again is None:
        return False
    floats = [tensor for tensor in again.given.values() if dtype_of(alignment.trace.values[tensor]) != "bfloat16"]
    floats = [tensor for tensor in floats if is_float(dtype_of(alignment.trace.values[tensor]))]
    generator = np.random.default_rng(0)
    for _ in range(NUDGES if floats else 0):
        given = {each: alignment.graph.store.save(_nudged(alignment.trace.load(each), generator)) for each in floats}
        for answer in again.in_original(given) or ():
            for ref, tensor in zip(answer, again.wanted, strict=True):
                is_comparable = shape_of(ref) is not None and shape_of(ref) == shape_of(alignment.trace.values[tensor])
                if is_comparable and _moved(values.load(ref), alignment.trace.load(tensor)) >= UNSTABLE * error:
                    return True
    return False


def _nudged(array: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Small whole numbers are exact, and lie on purpose where an op steps."""
    ulp = max(float(np.finfo(array.dtype).eps), float(np.finfo(np.float32).eps))
    nudged = array * (1 + NUDGE_ULPS * ulp * generator.uniform(-1, 1, array.shape))
    return np.where(array * 2 == np.round(array * 2), array, nudged).astype(array.dtype)


def _moved(nudged: np.ndarray, recorded: np.ndarray) -> float:
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(np.abs(nudged.astype(float) - recorded.astype(float)), posinf=0).max(initial=0))
