"""An ONNX model as the judge walks it: nodes in order, who reads what, and weights as references to files."""

import functools
import heapq
import math
import os
from collections.abc import Container, Iterable, Mapping

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gate.judge.graph import files
from gate.judge.graph.files import BadFile
from gate.judge.graph.refs import dtype_of, numpy_dtype
from gate.model.result import Node
from gate.worker import values
from gate.worker.protocol import Feed, Ref

LIST_CONSTANTS = {"float": np.float32, "floats": np.float32, "int": np.int64, "ints": np.int64}
UNREADABLE = (ValueError, TypeError, KeyError, IndexError, onnx.checker.ValidationError)


class Graph:
    """Nodes go by their index in `nodes`, and tensors by their name."""

    def __init__(self, path: str, model: onnx.ModelProto, weights: Feed, store: values.Store) -> None:
        """`model` has no initializers: those are `weights`."""
        self.path = path
        self.model = model
        self.weights = weights
        self.store = store
        self.data_files: list[str] = []
        graph = model.graph
        self.inputs = {value.name: value.type for value in graph.input if value.name not in weights}
        self.listed_weights = {value.name for value in graph.input} & weights.keys()
        self.outputs = [value.name for value in graph.output]
        self.types = {value.name: value.type for value in (*graph.value_info, *graph.input, *graph.output)}
        if any(node.op_type.startswith(("Sequence", "Optional")) for node in graph.node):
            self.types = _container_types(model, weights) | self.types
        self.nodes: list[onnx.NodeProto] = []
        self.reads: list[list[str]] = []
        self.writes: list[list[str]] = []
        self.producer: dict[str, int] = {}
        self.consumers: dict[str, list[int]] = {}
        for node in in_order(list(graph.node)):
            self.append(node)
        self._functions = {(function.domain, function.name): function for function in model.functions}

    def append(self, node: onnx.NodeProto) -> int:
        """Only while the graph is being built."""
        index = len(self.nodes)
        self.nodes.append(node)
        self.reads.append(reads_of(node))
        self.writes.append([name for name in node.output if name])
        self.producer |= dict.fromkeys(self.writes[index], index)
        for name in self.reads[index]:
            self.consumers.setdefault(name, []).append(index)
        return index

    def without_nodes(self) -> "Graph":
        """The same inputs, weights and opsets, to build another graph on."""
        model = self.model
        bare = onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import, functions=model.functions)
        bare.graph.input.extend(model.graph.input)
        return Graph(self.path, bare, dict(self.weights), self.store)

    @property
    def opset(self) -> int | None:
        return next((entry.version for entry in self.model.opset_import if entry.domain in ("", "ai.onnx")), None)

    @property
    def size(self) -> int:
        """In bytes, with its external data."""
        return sum(map(os.path.getsize, [self.path, *self.data_files]))

    def label(self, index: int) -> Node:
        node = self.nodes[index]
        return Node(node.name or next(iter(self.writes[index]), ""), node.op_type)

    def inside(self, node: onnx.NodeProto, seen: frozenset[str] = frozenset()) -> list[onnx.NodeProto]:
        """The node with all that it runs: its subgraphs, and the bodies of local functions."""
        found = list(files.with_nested(node))
        for caller in list(found):
            function = self._functions.get((caller.domain, caller.op_type))
            if function is None or function.name in seen:
                continue
            for inner in function.node:
                found += self.inside(inner, seen | {function.name})
        return found

    def cone(self, tensors: Iterable[str], stop: Container[str] = ()) -> list[int]:
        """The nodes that make these tensors, back to those in `stop`."""
        found: set[int] = set()
        waiting = list(tensors)
        while waiting:
            index = self.producer.get(waiting.pop())
            if index is not None and index not in found:
                found.add(index)
                waiting += [name for name in self.reads[index] if name not in stop]
        return sorted(found)

    def needs(self, nodes: Iterable[int]) -> list[str]:
        """What these nodes read and none of them makes."""
        members = dict.fromkeys(nodes)
        names = dict.fromkeys(name for index in members for name in self.reads[index])
        return [name for name in names if self.producer.get(name) not in members]

    def made_from(self, tensors: Iterable[str]) -> set[str]:
        """These tensors, and all that depend on them."""
        found = set(tensors)
        for reads, writes in zip(self.reads, self.writes, strict=True):
            if not found.isdisjoint(reads):
                found.update(writes)
        return found

    @functools.cached_property
    def varying(self) -> set[str]:
        """The tensors that depend on an input. Ask only once the graph is built."""
        return self.made_from(self.inputs)

    @property
    def data_names(self) -> list[str]:
        """Its files of external data, from its own folder."""
        return [os.path.relpath(path, os.path.dirname(self.path)) for path in self.data_files]

    def constant(self, index: int) -> Ref:
        """The value of a plain Constant node; None for any other node."""
        node = self.nodes[index]
        if node.op_type != "Constant" or node.domain or len(node.attribute) != 1 or len(node.output) != 1:
            return None
        held = node.attribute[0]
        dtype = LIST_CONSTANTS.get(held.name.removeprefix("value_"))
        try:
            if held.name == "value":
                return self.store.save(numpy_helper.to_array(held.t))
            if dtype is None:
                return None
            return self.store.save(np.array(helper.get_attribute_value(held), dtype))
        except (ValueError, TypeError, KeyError):  # the runtime will say what is wrong with it
            return None


def load(path: str, scratch: str) -> Graph:
    """Raises BadFile."""
    store = values.Store(scratch)
    folder = os.path.dirname(path)
    model = files.read(path)
    data_files = [os.path.join(folder, name) for name in files.external_files(model)]
    try:
        _embed_nested_tensors(model, folder)
        weights = {tensor.name: _weight(tensor, folder, store) for tensor in model.graph.initializer}
        for sparse in model.graph.sparse_initializer:
            weights[sparse.values.name] = store.save(_dense(sparse))
    except UNREADABLE as error:
        raise BadFile(f"holds a tensor that cannot be read: {error}") from None
    model.graph.ClearField("initializer")
    model.graph.ClearField("sparse_initializer")
    bare = onnx.ModelProto.FromString(model.SerializeToString())  # only a new message frees the weights
    graph = Graph(path, bare, weights, store)
    graph.data_files = data_files
    return graph


def attribute(node: onnx.NodeProto, name: str, default: int) -> int:
    return next((each.i for each in node.attribute if each.name == name), default)


def reads_of(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and what its subgraphs take from outside."""
    names = list(node.input)
    for graph in files.subgraphs(node):
        own = {value.name for value in graph.input}
        own |= {tensor.name for tensor in graph.initializer}
        own |= {name for inner in graph.node for name in inner.output}
        used = [name for inner in graph.node for name in reads_of(inner)]
        used += [value.name for value in graph.output]
        names += [name for name in used if name not in own]
    return [name for name in dict.fromkeys(names) if name]


def _embed_nested_tensors(model: onnx.ModelProto, folder: str) -> None:
    for tensor in filter(files.external_place, files.nested_tensors(model)):
        onnx.external_data_helper.load_external_data_for_tensor(tensor, folder)
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]


def _weight(tensor: onnx.TensorProto, folder: str, store: values.Store) -> Ref:
    dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
    size = math.prod(tensor.dims) * dtype.itemsize
    place = files.external_place(tensor)
    if place and place.length == size > values.INLINE_BYTES:  # another length means packed 4-bit elements
        path = os.path.join(folder, place.location)
        return {"dtype": dtype.name, "shape": list(tensor.dims), "path": path, "offset": place.offset}
    return store.save(numpy_helper.to_array(tensor, folder))


def _container_types(model: onnx.ModelProto, weights: Mapping[str, Ref]) -> dict[str, onnx.TypeProto]:
    """An empty sequence or optional does not show what it would hold."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    for name in weights.keys() - {value.name for value in model.graph.input}:
        element = helper.np_dtype_to_tensor_dtype(numpy_dtype(dtype_of(weights[name])))
        copy.graph.input.append(helper.make_tensor_value_info(name, element, None))
    try:
        inferred = onnx.shape_inference.infer_shapes(copy).graph.value_info
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):  # the checker will say why
        return {}
    return {value.name: value.type for value in inferred if is_container(value.type)}


def is_container(declared: onnx.TypeProto) -> bool:
    return declared.WhichOneof("value") not in ("tensor_type", None)


def _dense(sparse: onnx.SparseTensorProto) -> np.ndarray:
    elements = numpy_helper.to_array(sparse.values)
    indices = numpy_helper.to_array(sparse.indices)
    dense = np.zeros(tuple(sparse.dims), elements.dtype)
    if indices.ndim > 1:
        indices = np.asarray(np.ravel_multi_index(tuple(indices.T), dense.shape))
    dense.flat[indices] = elements
    return dense


def in_order(nodes: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """The file's own order where that is topological. The checker reports one that is not, and cycles."""
    producer = {name: index for index, node in enumerate(nodes) for name in node.output}
    waits_for = [{producer[name] for name in reads_of(node) if name in producer} for node in nodes]
    followers: list[list[int]] = [[] for _ in nodes]
    for index, earlier in enumerate(waits_for):
        for each in earlier:
            followers[each].append(index)
    ready = [index for index, earlier in enumerate(waits_for) if not earlier]
    order = []
    while ready:
        index = heapq.heappop(ready)
        order.append(index)
        for follower in followers[index]:
            waits_for[follower].remove(index)
            if not waits_for[follower]:
                heapq.heappush(ready, follower)
    in_cycles = [index for index, earlier in enumerate(waits_for) if earlier]
    return [nodes[index] for index in order + in_cycles]
