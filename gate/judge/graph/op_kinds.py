"""What the judge must know about particular ONNX operators."""

import re
from collections.abc import Mapping

import onnx

from gate.judge.graph.load import Graph, attribute
from gate.judge.graph.refs import dtype_of, is_float, is_scalar
from gate.worker import values
from gate.worker.protocol import Ref

RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial"}
VIEWS = {"Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Identity"}
SELECTIONS = {"Gather", "GatherND", "GatherElements", "Slice", "Compress"}
MOVING = {"Cast", "CastLike", "Expand", "Tile", "Split", "Concat", "Where", *VIEWS, *SELECTIONS}  # they compute nothing
FILTERS = {"NonZero", "Compress", "NonMaxSuppression"}  # how much they give depends on values
SHAPE_ONLY = {"Shape", "Size"}
IGNORE_VALUES = {*SHAPE_ONLY, "RandomNormalLike", "RandomUniformLike", "EyeLike"}
CONTROL = {"If", "Loop", "Scan"}
COMPARISONS = {"Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Equal"}
CHOOSERS = {"TopK", "ArgMax", "ArgMin"}  # they pick among scores, which may be tied
# One ulp in a float input can change these by a whole step.
STEPWISE = {"Round", "Floor", "Ceil", "Sign", "Hardmax", "NonZero", "NonMaxSuppression", *COMPARISONS, *CHOOSERS}
JUMPS = {"Mod", "QuantizeLinear", "ThresholdedRelu", "Shrink", *STEPWISE}
COARSE = {"Multinomial", "Bernoulli", *STEPWISE}  # their result says little about their input
SATURATING = {  # with the limits of their range
    "Sigmoid": (0.0, 1.0),
    "HardSigmoid": (0.0, 1.0),
    "Softmax": (0.0, 1.0),
    "Tanh": (-1.0, 1.0),
    "Erf": (-1.0, 1.0),
    "Softsign": (-1.0, 1.0),
}
# Runtimes compute these to an absolute accuracy, which shows where all results are tiny.
APPROXIMATED = {"Sigmoid", "Tanh", "Erf", "Gelu", "Softplus", "Elu", "Selu", "Celu", "Mish", "Swish"}
APPROXIMATED |= {"LSTM", "GRU", "RNN"}  # their gates are Sigmoid and Tanh
BOUNDING = {"Relu", "Clip", "Min", "Max", "HardSigmoid"}
# Each element of their result depends on the elements at its own place alone.
ELEMENTWISE = {"Add", "Sub", "Mul", "Div", "Pow", "Neg", "Abs", "Exp", "Log", "Sqrt", "Reciprocal", "Where", "Not"}
ELEMENTWISE |= {"Cast", "CastLike", "LeakyRelu", "PRelu", "ThresholdedRelu", "HardSwish", "Softsign", "Shrink"}
ELEMENTWISE |= {*BOUNDING, *COMPARISONS, *APPROXIMATED} - {"LSTM", "GRU", "RNN"}
LARGEST_BOUND = 1e4  # a bound beyond it only guards against an overflow
QUANTIZED = re.compile(r"[Qq]uantize|Integer|^QLinear|NBits|Bnb4|^QEmbed|^QGemm|^QAttention|DynamicQuant")


def is_quantized(op_type: str) -> bool:
    return QUANTIZED.search(op_type) is not None


def may_draw(graph: Graph, index: int) -> bool:
    """Whether the node, or one inside it, may draw random numbers."""
    return any(map(_may_be_random, graph.inside(graph.nodes[index])))


def draws(graph: Graph, index: int, known: Mapping[str, Ref]) -> bool:
    """The same, given its inputs: a Dropout draws only in training mode, and at a ratio above 0."""
    node = graph.nodes[index]
    if node.op_type == "Dropout" and _may_be_random(node):
        ratio = values.load(known.get(node.input[1]))
        training = values.load(known.get(node.input[2]))
        return bool(training) and (ratio is None or bool(ratio))
    return may_draw(graph, index)


def _may_be_random(node: onnx.NodeProto) -> bool:
    if node.op_type == "Dropout":
        return len(node.input) > 2 and bool(node.input[2])  # the third input is training_mode
    return node.op_type in RANDOM


def needed_only_for_shape(graph: Graph) -> frozenset[str]:
    """The tensors whose values nothing uses. The tracer adds two up only to learn their broadcast shape."""
    found: set[str] = set()

    def ignores_values(index: int) -> bool:
        return graph.nodes[index].op_type in IGNORE_VALUES or found.issuperset(graph.writes[index])

    for written in reversed(graph.writes):
        for name in written:
            if (
                name in graph.consumers
                and name not in graph.outputs
                and all(map(ignores_values, graph.consumers[name]))
            ):
                found.add(name)
    return frozenset(found)


def is_chooser(node: onnx.NodeProto) -> bool:
    return node.op_type in CHOOSERS and not node.domain


def ranks(node: onnx.NodeProto) -> bool:
    """Whether its result depends on the order of scores, so that rounding among equal ones can change all of it."""
    return is_chooser(node) or node.op_type == "NonMaxSuppression"


def is_unordered(node: onnx.NodeProto) -> bool:
    return node.op_type == "TopK" and not attribute(node, "sorted", 1)


def clip_bounds(node: onnx.NodeProto, known: Mapping[str, Ref]) -> tuple[float, ...]:
    """Nothing for another node."""
    if node.op_type != "Clip":
        return ()
    bounds = [held.f for held in node.attribute]
    bounds += [float(values.load(known[name]).item()) for name in node.input[1:] if is_scalar(known.get(name))]
    return tuple(bound for bound in bounds if abs(bound) < LARGEST_BOUND)


def is_tree(node: onnx.NodeProto) -> bool:
    return node.op_type.startswith("TreeEnsemble")


def jumps(node: onnx.NodeProto, given: Ref, first_output: Ref) -> bool:
    """Whether rounding in the input `given` can change the node's result by a whole step."""
    if not is_float(dtype_of(given)):
        return False
    if node.op_type == "Cast":
        return not is_float(dtype_of(first_output))
    return node.op_type in JUMPS
