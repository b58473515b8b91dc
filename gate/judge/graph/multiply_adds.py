"""Count the multiply-adds of convolutions, matrix products, attention and recurrent layers."""

import math
from collections.abc import Mapping

import onnx

from gate.judge.graph.load import Graph
from gate.judge.graph.refs import Shape, shape_of
from gate.worker.protocol import Ref

WEIGHTS_AT = {"Conv": 1, "FusedConv": 1, "ConvInteger": 1, "DeformConv": 1, "QLinearConv": 3}
RECURRENT = ("LSTM", "GRU", "RNN", "DynamicQuantizeLSTM")


def count(graph: Graph, known: Mapping[str, Ref]) -> int | None:
    """`known` has the tensors of one run. None where that run stopped short."""
    if not all(name in known for name in graph.outputs):
        return None
    total = 0
    for node in graph.nodes:
        inputs = [shape_of(known.get(name)) or () for name in node.input]
        result = shape_of(known.get(node.output[0])) if node.output else None
        if inputs and inputs[0]:
            total += _of_node(node, inputs, result or ())
    return total


def _of_node(node: onnx.NodeProto, inputs: list[Shape], result: Shape) -> int:
    op_type, first = node.op_type, inputs[0]
    if op_type in WEIGHTS_AT:
        return math.prod(result) * math.prod(inputs[WEIGHTS_AT[op_type]][1:])
    if op_type == "ConvTranspose":
        return math.prod(first) * math.prod(inputs[1][1:])
    if op_type.endswith("Gemm") and result:
        return math.prod(first) * result[-1]
    if "MatMul" in op_type:
        is_transposed = any(each.name == "transA" and each.i for each in node.attribute)
        return math.prod(result) * first[-2 if is_transposed and len(first) > 1 else -1]
    if op_type in RECURRENT:
        return math.prod(first[:2]) * (math.prod(inputs[1]) + math.prod(inputs[2]))
    if op_type.endswith("Attention") and len(first) > 2:
        return _of_attention(inputs, result)
    if op_type == "Einsum":
        return _of_einsum(next(each.s.decode() for each in node.attribute if each.name == "equation"), inputs)
    return 0


def _of_attention(inputs: list[Shape], result: Shape) -> int:
    """Its scores and its weighted sum. The second input is the keys, or the weights that project to all three."""
    first, second = inputs[0], inputs[1] if len(inputs) > 1 else ()
    projection = math.prod(first[:-1]) * math.prod(second) if len(second) == 2 else 0
    length = second[-2] if len(second) > 2 else first[1]
    return projection + 2 * math.prod(result) * length


def _of_einsum(equation: str, inputs: list[Shape]) -> int:
    sizes: dict[str, int] = {}
    batch = 1
    for term, shape in zip(equation.replace(" ", "").partition("->")[0].split(","), inputs, strict=False):
        head, _, tail = term.partition("...")
        sizes |= dict(zip(head, shape, strict=False)) | dict(zip(tail[::-1], shape[::-1], strict=False))
        batch = max(batch, math.prod(shape[len(head) : len(shape) - len(tail)]))
    return batch * math.prod(sizes.values()) if len(inputs) > 1 else 0
