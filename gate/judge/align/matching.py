"""Whether a tensor of the export has the value of a recorded one, and how to feed the recorded one in its place."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from gate.judge.decide.difference import Difference
from gate.judge.execute.trace import Trace
from gate.judge.graph import binding
from gate.judge.graph.load import attribute
from gate.judge.graph.refs import cast, dtype_of, is_float, reshaped, shape_of
from gate.judge.numerics.compare import Rule, compare, is_column_of, same_type
from gate.judge.numerics.probes import probe
from gate.judge.numerics.scale import scale
from gate.judge.numerics.tolerance import Rules
from gate.worker import values
from gate.worker.protocol import Ref

# Half of what an op is allowed. A tensor that is paired one node early, before a tiny bias, then still passes.
STRICTNESS = 0.5
# Probes further apart than this share of the largest, plus the floor, are not worth reading the tensors for.
PROBE_REACH, PROBE_FLOOR = 0.1, 1e-6
LOSSY_LIKENESS = 0.3  # of its scale: a little over the int8 ceiling, so that an op just past it is still paired by name
Dtypes = tuple[str, str]  # the export's and the original's


@dataclass(frozen=True)
class Match:
    tensor: int
    rule: Rule
    difference: Difference


@dataclass(frozen=True)
class Matcher:
    trace: Trace
    rules: Rules
    store: values.Store
    retyped: frozenset[Dtypes] = frozenset()  # wrong dtypes that are blamed already

    def differing_dtypes(self, ref: Ref, tensor: int) -> Dtypes | None:
        """The two dtypes, where they differ and the shapes do not."""
        other = self.trace.values[tensor]
        if shape_of(ref) is None or shape_of(ref) != shape_of(other) or dtype_of(ref) == dtype_of(other):
            return None
        return dtype_of(ref), dtype_of(other)

    def comparable(self, ref: Ref, tensor: int) -> Any:
        """The value, in the original's dtype if the wrong one is blamed already."""
        dtypes = self.differing_dtypes(ref, tensor)
        if dtypes and dtypes in self.retyped:
            ref = cast(ref, dtypes[1], self.store)
        return values.load(ref)

    def fits(self, ref: Ref, tensor: int) -> bool:
        """Whether shape and type allow the two to be compared."""
        other = self.trace.values[tensor]
        if ref is None or other is None:
            return False
        shape, other_shape = shape_of(ref), shape_of(other)
        if shape is None or other_shape is None:  # sequences
            return shape == other_shape
        if shape != other_shape and not (self.rules.lenient and is_column_of(shape, other_shape)):
            return False
        return ref["dtype"] == other["dtype"] or self._may_differ(ref["dtype"], other["dtype"])

    def _may_differ(self, ours: str, theirs: str) -> bool:
        return (ours, theirs) in self.retyped or same_type(ours, theirs, self.rules.automatic(()))

    def first_match(self, ref: Ref, candidates: Iterable[int], node_inputs: Sequence[Ref]) -> Match | None:
        """The precision of the node's inputs counts too. An exact match goes before a close one."""
        fitting = [tensor for tensor in dict.fromkeys(candidates) if self.fits(ref, tensor)]
        if not fitting:
            return None
        probed = probe(values.load(ref))
        reach = PROBE_REACH * np.abs(probed).max(initial=0) + PROBE_FLOOR
        gaps = {tensor: np.abs(probed - self.trace.probe(tensor)).max(initial=0) for tensor in fitting}
        exact = [tensor for tensor in fitting if gaps[tensor] == 0]
        close = [tensor for tensor in fitting if 0 < gaps[tensor] <= reach]
        for tensor in exact + close:
            rule = self.rules.automatic([ref, self.trace.values[tensor], *node_inputs])
            difference = compare(self.comparable(ref, tensor), self.trace.load(tensor), rule)
            if difference.ok and (difference.ratio or 0) <= STRICTNESS:
                return Match(tensor, rule, difference)
        return None

    def within_budget(self, ref: Ref, tensor: int) -> bool:
        """Whether a lossy conversion may have turned the recorded tensor into this one."""
        if not self.rules.budget or not self.fits(ref, tensor):
            return False
        rule = replace(self.rules.automatic(()), kind=self.rules.budget, rtol=LOSSY_LIKENESS, typical=True)
        return compare(values.load(ref), self.trace.load(tensor), rule).ok

    def substitute(self, tensor: int, made: Ref, declared: onnx.TypeProto | None) -> Ref:
        """The recorded tensor in the form that the export's next nodes expect."""
        ref = self.trace.values[tensor]
        if shape_of(ref) is None:
            return ref
        dtype: str | None = dtype_of(made)
        if not dtype and declared is not None:
            dtype = binding.declared_dtype(declared)
        if dtype and dtype != dtype_of(ref) and self._may_differ(dtype, dtype_of(ref)):
            ref = cast(ref, dtype, self.store)
        shape = shape_of(made)
        if shape is not None and self.fits(made, tensor):
            return reshaped(ref, shape)
        return ref

    def is_tie(self, node: onnx.NodeProto, name: str, known: Mapping[str, Ref], ref: Ref, tensor: int) -> bool:
        """Whether the two differ only in an undefined choice or order, or among scores that rounding has tied."""
        other = self.trace.values[tensor]
        if not _same_but_for_rank(ref, other):
            return False
        got = values.load(ref)
        want = values.load(other).reshape(got.shape)
        if np.array_equal(got, want):  # no tie, only another rank
            return False
        scores = values.load(known[node.input[0]])
        maker = self.trace.maker(tensor)
        has_same_scores = maker is not None and any(self._holds(each, scores) for each in maker.inputs)
        is_defined = has_same_scores and maker is not None and maker.picks_first
        axis = attribute(node, "axis", -1 if node.op_type == "TopK" else 0)
        if got.ndim < scores.ndim:
            got, want = np.expand_dims(got, axis), np.expand_dims(want, axis)
        holds_indices = node.op_type != "TopK" or name != node.output[0]
        if holds_indices and not is_defined:
            if not all(_are_indices(indices, scores.shape[axis], axis) for indices in (got, want)):
                return False
            got, want = np.take_along_axis(scores, got, axis), np.take_along_axis(scores, want, axis)
        if maker and maker.unordered:
            got, want = np.sort(got, axis), np.sort(want, axis)
        if has_same_scores:  # no rounding has come between
            return bool(np.array_equal(got, want))
        rule = self.rules.automatic([known[node.input[0]]])
        if not is_float(scores.dtype.name):
            return compare(got, want, rule).ok
        return compare(got, want, replace(rule, kind="configured", atol=rule.rtol * scale(scores))).ok

    def _holds(self, tensor: int, array: np.ndarray) -> bool:
        recorded = self.trace.load(tensor)
        if not isinstance(recorded, np.ndarray) or recorded.dtype != array.dtype:
            return False
        return bool(np.array_equal(recorded.reshape(-1), array.reshape(-1)))


def _same_but_for_rank(one: Ref, other: Ref) -> bool:
    shape, other_shape = shape_of(one), shape_of(other)
    if shape is None or other_shape is None or dtype_of(one) != dtype_of(other):
        return False
    return [size for size in shape if size != 1] == [size for size in other_shape if size != 1]


def _are_indices(indices: np.ndarray, length: int, axis: int) -> bool:
    are_in_range = ((indices >= 0) & (indices < length)).all()
    are_distinct = np.diff(np.sort(indices, axis), axis=axis).all()
    return bool(are_in_range and are_distinct)
