"""Bounds on the values that a tensor of a file can have, given bounds on its inputs.

The bounds hold for every input. They are often too wide, and `is_filled` says where they are not known to be.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx

from gate.judge.graph import op_kinds
from gate.judge.graph.load import Graph, attribute
from gate.judge.graph.refs import dtype_of, is_float
from gate.worker import values
from gate.worker.protocol import Ref


class Interval(NamedTuple):
    low: float = -math.inf
    high: float = math.inf
    is_filled: bool = False  # nothing on its way is known to keep it from any of these values


ANYTHING = Interval()
FIRST_INPUT = {*op_kinds.VIEWS, *op_kinds.SELECTIONS, "Expand", "Tile", "Split", "DepthToSpace", "SpaceToDepth"}
FIRST_INPUT |= {"MaxPool", "GlobalMaxPool", "GlobalAveragePool", "ReduceMax", "ReduceMin", "ReduceMean"}
RISING: dict[str, Callable[[float], float]] = {
    "Relu": lambda x: max(x, 0.0),
    "Tanh": math.tanh,
    "Erf": math.erf,
    "Atan": math.atan,
    "Sigmoid": lambda x: (math.tanh(x / 2) + 1) / 2,
    "Exp": lambda x: float(np.exp(x)),
    "Softplus": lambda x: float(np.logaddexp(x, 0)),
    "Sqrt": lambda x: math.sqrt(max(x, 0.0)),
    "Log": lambda x: float(np.log(max(x, 0.0))),
}
FIXED = {  # whatever they are given
    **op_kinds.SATURATING,
    **dict.fromkeys(("Sin", "Cos", "LpNormalization"), (-1.0, 1.0)),
    **dict.fromkeys(("ReduceL1", "ReduceL2", "ReduceSumSquare"), (0.0, math.inf)),
    "LogSoftmax": (-math.inf, 0.0),
}
BELOW_RELU = {"Gelu": 0.171, "HardSwish": 0.375, "Mish": 0.309}  # by how much their least value lies below zero
MIXING = {"Conv", "ConvTranspose", "Gemm", "MatMul", "InstanceNormalization", "GroupNormalization"}


def of(graph: Graph, name: str, known: Mapping[str, Ref], inputs: Mapping[str, Interval]) -> Interval:
    """`known` has every tensor's value on some sample, for the constants and the types."""
    variable = graph.made_from(graph.inputs)
    found = dict(inputs)

    def constant(tensor: str) -> np.ndarray | None:
        array = None if tensor in variable else values.load(known.get(tensor))
        return array.astype(np.float64) if isinstance(array, np.ndarray) and array.dtype.kind not in "Oc" else None

    def interval(tensor: str) -> Interval:
        array = constant(tensor)
        return found.get(tensor, ANYTHING) if array is None else around(array)

    for index in graph.cone([name]):
        if op_kinds.may_draw(graph, index):
            variable |= graph.made_from(graph.writes[index])
        node = graph.nodes[index]
        if not graph.writes[index] or graph.writes[index][0] not in variable or node.domain:
            continue
        with np.errstate(all="ignore"):
            result = _after(node, list(map(interval, node.input)), list(map(constant, node.input)))
        for written in graph.writes[index] if node.op_type == "Split" else node.output[:1]:
            found[written] = _as_type(result, dtype_of(known.get(written)), node.op_type)
    return interval(name)


def around(array: np.ndarray) -> Interval:
    """The least that holds all its numbers."""
    numbers = array.astype(np.float64)
    numbers = numbers[~np.isnan(numbers)]
    return Interval(float(numbers.min()), float(numbers.max()), True) if numbers.size else ANYTHING


def hull(parts: Sequence[Interval]) -> Interval:
    is_filled = all(part.is_filled for part in parts)
    return Interval(min(part.low for part in parts), max(part.high for part in parts), is_filled)


def _as_type(result: Interval, dtype: str, op_type: str) -> Interval:
    if dtype == "bool":
        return Interval(0.0, 1.0)
    if math.isnan(result.low) or math.isnan(result.high):
        return ANYTHING
    if is_float(dtype):
        return result
    if op_type == "Cast":
        return Interval(float(np.floor(result.low)), float(np.ceil(result.high)))
    return ANYTHING if op_type in ("Div", "ReduceMean") else result._replace(is_filled=False)


def _after(node: onnx.NodeProto, given: list[Interval], constants: list[np.ndarray | None]) -> Interval:
    """For the node's first output. `constants` has an array for each input that never changes."""
    op_type = node.op_type
    first = given[0] if given else ANYTHING
    if op_type in FIRST_INPUT or op_type in ("Cast", "CastLike"):
        return first
    if op_type in RISING:
        return Interval(RISING[op_type](first.low), RISING[op_type](first.high), first.is_filled)
    if op_type in FIXED:
        return Interval(*FIXED[op_type], first.is_filled)
    if op_type in BELOW_RELU:
        return Interval(-BELOW_RELU[op_type], max(first.high, 0.0), first.is_filled)
    if op_type == "AveragePool":  # which may count padding
        return hull([first, Interval(0.0, 0.0, True)])
    if op_type in ("Concat", "Where"):
        return hull(given[op_type == "Where" :])
    if op_type == "Neg":
        return _negated(first)
    if op_type == "Abs":
        return _magnitude(first)
    if op_type == "Clip":
        return _clipped(node, given)
    if op_type in MIXING:
        return _mixed(node, first, constants)
    if op_type in ("BatchNormalization", "LayerNormalization"):
        return _normalized(node, first, constants)
    if len(given) == 2:
        return _of_two(node, given[0], given[1], constants)
    return ANYTHING


def _of_two(node: onnx.NodeProto, one: Interval, other: Interval, constants: list[np.ndarray | None]) -> Interval:
    """Two tensors that vary may depend on each other, as x and its maximum do, which leaves much of the result out."""
    op_type = node.op_type
    has_constant = any(array is not None for array in constants)
    is_filled = one.is_filled and other.is_filled and (has_constant or op_type == "Add")
    is_square = constants[1] is not None and (constants[1] == 2).all()
    if (op_type == "Mul" and node.input[0] == node.input[1]) or (op_type == "Pow" and is_square):
        return _product(_magnitude(one), _magnitude(one), one.is_filled)
    if op_type in ("Add", "Sub"):
        other = other if op_type == "Add" else _negated(other)
        return Interval(one.low + other.low, one.high + other.high, is_filled)
    if op_type in ("Min", "Max"):
        pick = min if op_type == "Min" else max
        return Interval(pick(one.low, other.low), pick(one.high, other.high), is_filled)
    if op_type == "Mul":
        return _product(one, other, is_filled)
    if op_type == "Div" and (other.low > 0 or other.high < 0):
        return _product(one, Interval(1 / other.high, 1 / other.low), is_filled)
    return ANYTHING


def _negated(interval: Interval) -> Interval:
    return Interval(-interval.high, -interval.low, interval.is_filled)


def _magnitude(interval: Interval) -> Interval:
    return Interval(max(interval.low, -interval.high, 0.0), max(interval.high, -interval.low), interval.is_filled)


def _product(one: Interval, other: Interval, is_filled: bool) -> Interval:
    corners = [left * right if left and right else 0.0 for left in one[:2] for right in other[:2]]
    return Interval(min(corners), max(corners), is_filled)


def _clipped(node: onnx.NodeProto, given: list[Interval]) -> Interval:
    bounds = {"min": Interval(-math.inf, -math.inf), "max": Interval(math.inf, math.inf)}
    bounds |= {held.name: Interval(held.f, held.f) for held in node.attribute}
    bounds |= {key: bound for key, name, bound in zip(("min", "max"), node.input[1:], given[1:], strict=False) if name}
    low = min(max(given[0].low, bounds["min"].low), bounds["max"].low)
    high = min(max(given[0].high, bounds["min"].high), bounds["max"].high)
    return Interval(low, high, given[0].is_filled)


def _mixed(node: onnx.NodeProto, first: Interval, constants: list[np.ndarray | None]) -> Interval:
    """A layer with weights mixes its inputs, which frees it from whatever tied them to each other."""
    weights, bias = [*constants, None, None][1:3]
    if weights is None:
        return ANYTHING
    has_factors = any(held.name in ("alpha", "beta") and held.f != 1 for held in node.attribute)
    has_variable_bias = len(node.input) > 2 and bool(node.input[2]) and bias is None
    if node.op_type == "Conv":
        rows, first = weights.reshape(len(weights), -1), hull([first, Interval(0.0, 0.0)])
    elif node.op_type in ("Gemm", "MatMul") and weights.ndim == 2 and not (has_factors or has_variable_bias):
        rows = weights if attribute(node, "transB", 0) else weights.T
    else:
        return Interval(is_filled=True)
    positive, negative = rows.clip(min=0).sum(axis=1), rows.clip(max=0).sum(axis=1)
    return _affine(positive, negative, np.zeros(()) if bias is None else bias, first)


def _normalized(node: onnx.NodeProto, first: Interval, constants: list[np.ndarray | None]) -> Interval:
    gain, bias, mean, variance = [*constants, None, None, None, None][1:5]
    if gain is None or (bias is None and len(node.input) > 2):
        return ANYTHING
    bias = np.zeros(()) if bias is None else bias
    if node.op_type == "LayerNormalization":
        largest = math.sqrt(gain.size) if gain.size > 1 else math.inf
        return _affine(gain.clip(min=0), gain.clip(max=0), bias, Interval(-largest, largest))
    if mean is None or variance is None or attribute(node, "training_mode", 0):
        return ANYTHING
    gain = gain / np.sqrt(variance + next((held.f for held in node.attribute if held.name == "epsilon"), 1e-5))
    return _affine(gain.clip(min=0), gain.clip(max=0), bias - gain * mean, first)._replace(is_filled=first.is_filled)


def _affine(positive: np.ndarray, negative: np.ndarray, bias: np.ndarray, given: Interval) -> Interval:
    """For each channel, `positive` and `negative` hold the sums of its weights of either sign."""

    def times(weights: np.ndarray, bound: float) -> np.ndarray:
        return np.where(weights == 0, 0, weights * bound)

    low = times(positive, given.low) + times(negative, given.high) + bias
    high = times(positive, given.high) + times(negative, given.low) + bias
    return Interval(float(low.min()), float(high.max()), True) if low.size else ANYTHING
