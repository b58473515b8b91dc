"""What the file and the original give away: limits on sizes, values that are compared, and tables."""

import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import onnx
from onnx import numpy_helper

from gate.judge.graph import files, op_kinds
from gate.judge.graph.load import Graph, attribute
from gate.judge.graph.refs import dtype_of, is_float, is_integer, is_scalar, shape_of
from gate.judge.inputs.recipes import Recipe, is_free
from gate.judge.inputs.sizes import Sizes
from gate.model.plan import Input
from gate.worker import values
from gate.worker.protocol import Ref

HAND_ON = {"Cast", "CastLike", "Expand", "Tile", "ReduceMax", "ReduceMin", "Abs", *op_kinds.VIEWS}
PICK = {"Gather", "Slice"}  # a part of their first input
LEAST_LIMIT, MOST_LIMIT = 3, 1 << 20  # smaller numbers are ranks and axes, and larger ones mean "no end"
RANGE = re.compile(r"VR\[(\d+), (\d+|int_oo|oo)\]")
MOST_IDS = 4096


class Leads:
    def __init__(self, graph: Graph, names: Mapping[str, str]) -> None:
        """`names` has the sample's name for each of the graph's inputs."""
        self.compared: dict[str, list[float]] = {}  # by input
        self.table_rows: dict[str, int] = {}
        self.limits: list[int] = list(_in_metadata(graph.model))
        self._constants = _Constants(graph)
        self._inputs = dict(names)  # for a tensor that holds an input's values, which one's
        self._sizes: set[str] = set()  # tensors that hold sizes
        for node in graph.nodes:
            for inner in files.with_nested(node):
                self._visit(inner)

    def _visit(self, node: onnx.NodeProto) -> None:
        if not node.input or not node.output:
            return
        if node.op_type in op_kinds.SHAPE_ONLY or (node.op_type in HAND_ON | PICK and node.input[0] in self._sizes):
            self._sizes.add(node.output[0])
        elif node.op_type in HAND_ON | PICK and node.input[0] in self._inputs:
            self._inputs[node.output[0]] = self._inputs[node.input[0]]
        if node.op_type in {*op_kinds.COMPARISONS, "Min", "Max", "Mod"} and len(node.input) == 2:
            self._note_comparison(*node.input)
            self._note_comparison(*reversed(node.input))
        if node.op_type == "Gather" and len(node.input) == 2 and node.input[1] in self._inputs:
            self._note_table(node)

    def _note_comparison(self, name: str, other: str) -> None:
        constant = self._constants.get(other)
        if not is_scalar(constant):
            return
        number = values.load(constant).item()
        if name in self._inputs:
            self.compared.setdefault(self._inputs[name], []).append(number)
        elif name in self._sizes and is_integer(dtype_of(constant)):
            self.limits.append(number)

    def _note_table(self, node: onnx.NodeProto) -> None:
        shape = shape_of(self._constants.get(node.input[0])) or ()
        axis = attribute(node, "axis", 0)
        if -len(shape) <= axis < len(shape):
            name = self._inputs[node.input[1]]
            self.table_rows[name] = min(shape[axis], self.table_rows.get(name, shape[axis]))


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


def sizes_around(limits: Iterable[int]) -> dict[int, int]:
    """Each size to try, to its limit: past it first, as the export was made below it."""
    usable = [limit for limit in dict.fromkeys(limits) if LEAST_LIMIT <= limit <= MOST_LIMIT]
    return {limit + step: limit for step in (1, 0, -1) for limit in sorted(usable)}


def spanning(inputs: Mapping[str, Input], rows: Mapping[str, int], sizes: Sizes, seed: int) -> Iterator[Recipe]:
    """For integers that the config leaves open: all of the table that they index, or of their 8 bits."""
    arrays = {}
    for name, spec in inputs.items():
        if not is_free(name, spec) or spec.range or is_float(spec.dtype):
            continue
        if name in rows:
            arrays[name] = _spread(0, rows[name] - 1, seed)
        elif spec.dtype in ("uint8", "int8"):
            arrays[name] = _spread(int(np.iinfo(spec.dtype).min), int(np.iinfo(spec.dtype).max), seed)
    if arrays:
        yield Recipe(sizes, arrays=arrays, about=f"the whole span of {', '.join(arrays)}")


def _spread(low: int, high: int, seed: int) -> np.ndarray:
    """Both ends come first, so that the smallest sample has them too."""
    return np.concatenate([[high, low], np.random.default_rng(seed).integers(low, high, MOST_IDS, endpoint=True)])


def at_constants(inputs: Mapping[str, Input], compared: Mapping[str, list[float]], sizes: Sizes) -> Iterator[Recipe]:
    for name, numbers in compared.items():
        spec = inputs.get(name)
        if spec is None or not is_free(name, spec):
            continue
        for number in dict.fromkeys(numbers):
            step = 1 if is_integer(spec.dtype) else max(abs(number) / 2, 1)
            near = [each for each in (number, number + step, number - step) if _is_allowed(each, spec)]
            for each in near:
                yield Recipe(sizes, arrays={name: each}, about=f"{name} at {each:g}")
            if len(near) > 1 and spec.shape:
                yield Recipe(sizes, arrays={name: np.array(near)}, about=f"{name} around {number:g}")


def _is_allowed(number: float, spec: Input) -> bool:
    if spec.range:
        return bool(spec.range[0] <= number <= spec.range[1])
    if is_float(spec.dtype):
        return abs(number) <= MOST_LIMIT
    return number == int(number) and np.iinfo(spec.dtype).min <= number <= min(np.iinfo(spec.dtype).max, MOST_LIMIT)
