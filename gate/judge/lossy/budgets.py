"""What a file's nodes and weights say about how lossy it is."""

from collections import Counter

import onnx

from gate.judge.execute.trace import Trace
from gate.judge.graph import files, op_kinds
from gate.judge.graph.load import Graph, attribute
from gate.judge.graph.refs import dtype_of, shape_of, size_of
from gate.judge.lossy import nodes
from gate.model.plan import Budget


def lossy_parts(graph: Graph) -> Counter[Budget]:
    every_node = list(files.all_nodes(graph.model))
    quantized = sum(op_kinds.is_quantized(node.op_type) for node in every_node)
    half_weights = sum(dtype_of(ref) == "float16" for ref in graph.weights.values())
    half_casts = sum(attribute(node, "to", 0) == onnx.TensorProto.FLOAT16 for node in every_node)
    return +Counter[Budget]({"int8": quantized, "fp16": half_weights + half_casts})


def added(before: Graph, after: Graph) -> Budget | None:
    return next(iter(lossy_parts(after) - lossy_parts(before)), None)


def computes_on_rounded(graph: Graph) -> bool:
    """Whether it rounds values as it runs, and goes on with them: two right kernels may then differ by a step."""
    every_node = list(files.all_nodes(graph.model))
    rounds = any(node.op_type in (nodes.QUANTIZE, nodes.DYNAMIC) for node in every_node)
    return any(map(nodes.rounds_its_input, every_node)) or (rounds and any(map(nodes.rounded_inputs, every_node)))


def quantizes_more(before: Graph, after: Graph) -> bool:
    return _integer_weights(after) > _integer_weights(before)


def _integer_weights(graph: Graph) -> int:
    matrices = (ref for ref in graph.weights.values() if len(shape_of(ref) or ()) > 1)
    return sum(size_of(ref) for ref in matrices if dtype_of(ref) in nodes.LEVELS)


def is_quantized(trace: Trace) -> bool:
    return any("quantize" in op.source.op.lower() for op in trace.ops)
