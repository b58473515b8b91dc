"""What the judge must know about particular ONNX operators."""

from collections.abc import Mapping

import onnx

from gate.judge.compare import is_float
from gate.judge.graph import Graph, attribute
from gate.worker import values
from gate.worker.values import Ref

RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial"}
VIEWS = {"Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten", "Identity"}
SHAPE_ONLY = {"Shape", "Size"}
# One ulp in a float input can change these by a whole step.
JUMPS = {"Round", "Floor", "Ceil", "Sign", "Mod", "ArgMax", "ArgMin", "TopK", "Hardmax", "NonZero", "QuantizeLinear"}
JUMPS |= {"Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Equal", "NonMaxSuppression", "ThresholdedRelu", "Shrink"}


def may_be_random(node: onnx.NodeProto) -> bool:
    """A Dropout is random only in training mode, which is its third input."""
    return node.op_type in RANDOM or (node.op_type == "Dropout" and len(node.input) > 2 and bool(node.input[2]))


def is_random(graph: Graph, index: int, known: Mapping[str, Ref]) -> bool:
    node = graph.nodes[index]
    if node.op_type == "Dropout" and may_be_random(node):
        training, ratio = (values.load(known.get(name)) for name in (node.input[2], node.input[1]))
        return bool(training) and (ratio is None or bool(ratio))
    return any(map(may_be_random, graph.inside(node)))


def is_unordered(node: onnx.NodeProto) -> bool:
    return node.op_type == "TopK" and not attribute(node, "sorted", 1)


def is_tree(node: onnx.NodeProto) -> bool:
    return node.op_type.startswith("TreeEnsemble")


def jumps(node: onnx.NodeProto, first_input: Ref, first_output: Ref) -> bool:
    if not is_float((first_input or {}).get("dtype", "")):
        return False
    return node.op_type in JUMPS or (node.op_type == "Cast" and not is_float((first_output or {}).get("dtype", "")))
