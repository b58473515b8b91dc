"""How a graph uses its inputs, and what it compares their sizes with."""

import re
from collections.abc import Iterator, Mapping

import onnx
from onnx import numpy_helper

from gate.judge.graph import files, op_kinds
from gate.judge.graph.load import Graph, attribute
from gate.judge.graph.refs import dtype_of, is_integer, is_scalar, shape_of
from gate.worker import values
from gate.worker.protocol import InputUse, Ref, Uses

HAND_ON = {"Cast", "CastLike", "Expand", "Tile", "ReduceMax", "ReduceMin", "Abs", "Gather", "Slice", *op_kinds.VIEWS}
COMPARING = {*op_kinds.COMPARISONS, "Min", "Max", "Mod", "Clip"}
FOR_NAN = {"IsNaN"}
RANGE = re.compile(r"VR\[(\d+), (\d+|int_oo|oo)\]")


def of(graph: Graph, names: Mapping[str, str]) -> Uses:
    """`names` has the sample's name for each of the graph's inputs."""
    reader = _Reader(graph, names)
    for node in graph.nodes:
        for inner in files.with_nested(node):
            reader.visit(inner)
    return reader.found


def scalars(graph: Graph) -> set[float]:
    """The magnitude of each single number that a node takes, as an input or as a bound."""
    constants = _Constants(graph)
    found = set()
    for node in files.all_nodes(graph.model):
        found |= {abs(held.f) for held in node.attribute if node.op_type == "Clip"}
        refs = map(constants.get, node.input)
        found |= {
            abs(float(values.load(ref).item())) for ref in refs if is_scalar(ref) and "complex" not in dtype_of(ref)
        }
    return found


class _Reader:
    def __init__(self, graph: Graph, names: Mapping[str, str]) -> None:
        limits = [[0, limit] for limit in _in_metadata(graph.model)]
        self.found: Uses = {"inputs": {name: {} for name in names.values()}, "limits": limits, "bounds": []}
        self._constants = _Constants(graph)
        # For a tensor that holds an input's values, the use of that input.
        self._holding: dict[str, InputUse] = {ours: self.found["inputs"][theirs] for ours, theirs in names.items()}
        self._sizes: set[str] = set()  # tensors that hold sizes, or positions up to one

    def visit(self, node: onnx.NodeProto) -> None:
        if not node.input or not node.output:
            return
        first = node.input[0]
        is_handed_on = node.op_type in HAND_ON
        has_sizes = node.op_type == "Range" and not self._sizes.isdisjoint(node.input)
        has_sizes |= node.op_type == "Sub" and self._sizes.issuperset(node.input)
        if node.op_type in op_kinds.SHAPE_ONLY or has_sizes or (is_handed_on and first in self._sizes):
            self._sizes.add(node.output[0])
        elif is_handed_on and first in self._holding:
            self._holding[node.output[0]] = self._holding[first]
        if node.op_type in COMPARING:
            for name in node.input:
                self._note_comparisons(name, [other for other in node.input if other != name])
        if node.op_type in FOR_NAN and first in self._holding:
            self._holding[first]["takes_nan"] = True
        if node.op_type == "Gather" and len(node.input) == 2 and node.input[1] in self._holding:
            self._note_table(node)

    def _note_comparisons(self, name: str, others: list[str]) -> None:
        for constant in filter(is_scalar, map(self._constants.get, others)):
            number = values.load(constant).item()
            if name in self._holding:
                self._holding[name].setdefault("compared", []).append(number)
            elif name in self._sizes and is_integer(dtype_of(constant)):
                self.found["limits"].append([0, number])

    def _note_table(self, node: onnx.NodeProto) -> None:
        shape = shape_of(self._constants.get(node.input[0])) or ()
        axis = attribute(node, "axis", 0)
        if -len(shape) <= axis < len(shape):
            use = self._holding[node.input[1]]
            use["rows"], use["is_of_weights"] = min(shape[axis], use.get("rows", shape[axis])), True


class _Constants:
    """Small ones at any depth, and the weights."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._tensors: dict[str, onnx.TensorProto] = {}
        for node in files.all_nodes(graph.model):
            if node.op_type == "Constant" and node.output:
                self._tensors.update((node.output[0], held.t) for held in node.attribute if held.name == "value")
            for body in files.subgraphs(node):
                self._tensors |= {tensor.name: tensor for tensor in body.initializer}

    def get(self, name: str) -> Ref:
        graph = self._graph
        if name in graph.weights:
            return graph.weights[name]
        if name in graph.producer:
            return graph.constant(graph.producer[name])
        if name in self._tensors:
            return graph.store.save(numpy_helper.to_array(self._tensors[name]))
        return None


def _in_metadata(model: onnx.ModelProto) -> Iterator[int]:
    """torch's exporter writes down the range of sizes for which its graph holds."""
    for entry in (*model.metadata_props, *model.graph.metadata_props):
        if entry.key.endswith("range_constraints"):
            yield from (int(bound) for bounds in RANGE.findall(entry.value) for bound in bounds if bound.isdecimal())
