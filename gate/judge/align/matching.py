"""Whether a tensor of the export has the value of a recorded one, and how to feed the recorded one in its place."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from gate.judge.align.trace import Trace, probe, shape_of
from gate.judge.compare import Difference, Rule, compare, is_float, same_type, scale
from gate.judge.graph import attribute
from gate.judge.tolerance import Rules
from gate.worker import values
from gate.worker.values import Ref, Store

# Half of what an op is allowed. A tensor that is paired one node early, before a tiny bias, then still passes.
STRICTNESS = 0.5
FLOAT16_MAX = 65504.0


def is_informative(value: Any) -> bool:
    """Whether a match would mean anything. Zeros, ones and a few sizes match by chance."""
    if not isinstance(value, np.ndarray):
        return False
    if value.dtype.kind in "Oc":
        return value.size > 1
    flat = value.reshape(-1)
    if is_float(value.dtype.name) and value.size == 1:
        return math.isfinite(flat[0]) and abs(float(flat[0])) not in (0, 1)
    if value.size < (2 if is_float(value.dtype.name) else 16 if value.dtype == bool else 5):
        return False
    probed = probe(value)
    if probed.min() < probed.max():
        return True
    return bool(((flat != flat[0]) & (flat == flat)).any())


def correlation(one: np.ndarray, other: np.ndarray) -> float:
    """Of two probes."""
    norms = float(np.linalg.norm(one) * np.linalg.norm(other))
    return float(one @ other) / norms if norms and one.size == other.size else 0.0


class Matcher:
    def __init__(self, trace: Trace, rules: Rules, store: Store) -> None:
        self.trace, self.rules, self.store = trace, rules, store
        self.retyped: set[tuple[str, str]] = (
            set()
        )  # the export's dtype and the original's, where that is blamed already

    def types(self, ref: Ref, tensor: int) -> tuple[str, str] | None:
        """The two dtypes, where they differ and the shapes do not."""
        other = self.trace.values[tensor]
        if ref and other and shape_of(ref) == shape_of(other) is not None and ref["dtype"] != other["dtype"]:
            return ref["dtype"], other["dtype"]
        return None

    def comparable(self, ref: Ref, tensor: int) -> Any:
        types = self.types(ref, tensor)
        return values.load(cast(ref, types[1], self.store) if types and types in self.retyped else ref)

    def fits(self, ref: Ref, tensor: int) -> bool:
        """Whether shape and type allow the two to be compared."""
        other = self.trace.values[tensor]
        shape, other_shape = shape_of(ref), shape_of(other)
        if not ref or not other or shape is None or other_shape is None:
            return bool(ref and other) and shape == other_shape
        size = math.prod(shape)
        if shape != other_shape and not (self.rules.lenient and {shape, other_shape} == {(size,), (size, 1)}):
            return False
        return ref["dtype"] == other["dtype"] or self._may_differ(ref["dtype"], other["dtype"])

    def _may_differ(self, ours: str, theirs: str) -> bool:
        return (ours, theirs) in self.retyped or same_type(ours, theirs, self.rules.automatic(()))

    def first_match(
        self, ref: Ref, candidates: Iterable[int], beside: Iterable[Ref]
    ) -> tuple[int, Rule, Difference] | None:
        """`beside` are the node's inputs, whose precision counts too. An exact match goes before a close one."""
        fitting = [tensor for tensor in dict.fromkeys(candidates) if self.fits(ref, tensor)]
        if not fitting:
            return None
        value = values.load(ref)
        probed = probe(value)
        reach = 0.1 * np.abs(probed).max(initial=0) + 1e-6
        gaps = {tensor: np.abs(probed - self.trace.probe(tensor)).max(initial=0) for tensor in fitting}
        beside = list(beside)
        for tensor in sorted((each for each in fitting if gaps[each] <= reach), key=lambda each: bool(gaps[each])):
            rule = self.rules.automatic([ref, self.trace.values[tensor], *beside])
            difference = compare(self.comparable(ref, tensor) if self.retyped else value, self.trace.load(tensor), rule)
            if difference.ok and (difference.ratio or 0) <= STRICTNESS:
                return tensor, rule, difference
        return None

    def within_budget(self, ref: Ref, tensor: int) -> bool:
        """Whether a lossy conversion may have turned the recorded tensor into this one."""
        if not self.rules.budget or not self.fits(ref, tensor):
            return False
        rule = replace(self.rules.automatic(()), kind=self.rules.budget, rtol=0.3, typical=True)
        return compare(values.load(ref), self.trace.load(tensor), rule).ok

    def substitute(self, tensor: int, own: Ref, declared: onnx.TypeProto | None = None) -> Ref:
        """The recorded tensor in the form that the export's next nodes expect."""
        ref = self.trace.values[tensor]
        if not ref or "dtype" not in ref:
            return ref
        dtype = (own or {}).get("dtype")
        if dtype is None and declared is not None and declared.tensor_type.elem_type:
            dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.tensor_type.elem_type).name
        if dtype and dtype != ref["dtype"] and self._may_differ(dtype, ref["dtype"]):
            ref = cast(ref, dtype, self.store)
        return {**ref, "shape": own["shape"]} if ref and own and "shape" in own and self.fits(own, tensor) else ref

    def tie(self, node: onnx.NodeProto, name: str, known: Mapping[str, Ref], ref: Ref, tensor: int) -> bool:
        """Whether the two differ only in the choice among tied scores, or in an order that is left undefined."""
        other = self.trace.values[tensor]
        if not (ref and other and "shape" in ref and "shape" in other) or ref["dtype"] != other["dtype"]:
            return False
        if [size for size in ref["shape"] if size != 1] != [size for size in other["shape"] if size != 1]:
            return False
        scores = values.load(known[node.input[0]])
        axis = attribute(node, "axis", -1 if node.op_type == "TopK" else 0)
        got, want = values.load(ref), values.load(other).reshape(ref["shape"])
        if np.array_equal(got, want):  # no tie, only another rank
            return False
        if got.ndim < scores.ndim:
            got, want = np.expand_dims(got, axis), np.expand_dims(want, axis)
        if node.op_type != "TopK" or name != node.output[0]:
            if not all(_are_indices(indices, scores.shape[axis], axis) for indices in (got, want)):
                return False
            got, want = np.take_along_axis(scores, got, axis), np.take_along_axis(scores, want, axis)
        if tensor in self.trace.producer and self.trace.ops[self.trace.producer[tensor]].unordered:
            got, want = np.sort(got, axis), np.sort(want, axis)
        rule = self.rules.automatic([known[node.input[0]]])
        atol = rule.rtol * scale(scores) if is_float(scores.dtype.name) else 0.0
        return compare(got, want, replace(rule, kind="configured", atol=atol, rtol=rule.rtol if atol else 0.0)).ok


def cast(ref: Ref, dtype: str, store: Store) -> Ref:
    array = values.load(ref)
    if dtype == "float16":  # as converters do with a mask's fill value
        array = np.where(np.isfinite(array) & (array <= -1e8), -FLOAT16_MAX, array)
    with np.errstate(over="ignore"):
        return store.save(array.astype(object if dtype == "string" else values.numpy_dtype(dtype)))


def _are_indices(indices: np.ndarray, length: int, axis: int) -> bool:
    in_range = bool(((indices >= 0) & (indices < length)).all())
    return in_range and bool(np.diff(np.sort(indices, axis), axis=axis).all())
