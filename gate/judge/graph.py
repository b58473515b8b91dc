"""An ONNX model as the judge walks it: nodes in order, who reads what, and weights as references to files."""

import heapq
import math
import os
from collections.abc import Container, Iterable

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gate.judge import files
from gate.judge.files import BadFile
from gate.model.result import Node
from gate.worker import values
from gate.worker.values import Ref

LIST_CONSTANTS = {"float": np.float32, "floats": np.float32, "int": np.int64, "ints": np.int64}


class Graph:
    def __init__(self, path: str, scratch: str) -> None:
        """Raises BadFile."""
        self.path = path
        self.store = values.Store(scratch)
        model = files.read(path)
        self.data_files = [os.path.join(os.path.dirname(path), name) for name in files.external_files(model)]
        try:
            for tensor in filter(files.external_place, files.nested_tensors(model)):
                onnx.external_data_helper.load_external_data_for_tensor(tensor, os.path.dirname(path))
                tensor.data_location = onnx.TensorProto.DEFAULT
                del tensor.external_data[:]
            self.weights = {tensor.name: self._weight(tensor) for tensor in model.graph.initializer}
            self.weights |= {s.values.name: self.store.save(_dense(s)) for s in model.graph.sparse_initializer}
        except (ValueError, TypeError, KeyError, IndexError, onnx.checker.ValidationError) as error:
            raise BadFile(f"holds a tensor that cannot be read: {error}") from None
        model.graph.ClearField("initializer")
        model.graph.ClearField("sparse_initializer")
        self.model = onnx.ModelProto.FromString(model.SerializeToString())  # only a new message frees the weights
        graph = self.model.graph
        self.inputs = {value.name: value.type for value in graph.input if value.name not in self.weights}
        self.listed_weights = {value.name for value in graph.input} & self.weights.keys()
        self.outputs = [value.name for value in graph.output]
        self.types = {value.name: value.type for value in (*graph.value_info, *graph.input, *graph.output)}
        if any(node.op_type.startswith(("Sequence", "Optional")) for node in graph.node):
            self.types = _container_types(self.model, self.weights) | self.types
        self.nodes = _in_order(list(graph.node))
        self.reads = [_reads(node) for node in self.nodes]
        self.writes = [[name for name in node.output if name] for node in self.nodes]
        self.producer = {name: index for index, names in enumerate(self.writes) for name in names}
        self.consumers: dict[str, list[int]] = {}
        for index, names in enumerate(self.reads):
            for name in names:
                self.consumers.setdefault(name, []).append(index)
        self._functions = {(function.domain, function.name): function for function in self.model.functions}

    @property
    def opset(self) -> int | None:
        return next((entry.version for entry in self.model.opset_import if entry.domain in ("", "ai.onnx")), None)

    def label(self, index: int) -> Node:
        node = self.nodes[index]
        return Node(node.name or next(iter(self.writes[index]), ""), node.op_type)

    def inside(self, node: onnx.NodeProto, seen: frozenset[str] = frozenset()) -> list[onnx.NodeProto]:
        """The node with all that it runs: its subgraphs, and the bodies of local functions."""
        found = list(files.with_nested(node))
        for caller in list(found) if self._functions else ():
            if (function := self._functions.get((caller.domain, caller.op_type))) and function.name not in seen:
                found += [each for inner in function.node for each in self.inside(inner, seen | {function.name})]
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

    def constant(self, index: int) -> Ref:
        """The value of a plain Constant node; None for any other node."""
        node = self.nodes[index]
        if node.op_type != "Constant" or node.domain or len(node.attribute) != 1 or len(node.output) != 1:
            return None
        attribute = node.attribute[0]
        dtype = LIST_CONSTANTS.get(attribute.name.removeprefix("value_"))
        try:
            if attribute.name == "value":
                return self.store.save(numpy_helper.to_array(attribute.t))
            return self.store.save(np.array(helper.get_attribute_value(attribute), dtype)) if dtype else None
        except (ValueError, TypeError, KeyError):  # the runtime will say what is wrong with it
            return None

    def _weight(self, tensor: onnx.TensorProto) -> Ref:
        folder = os.path.dirname(self.path)
        dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
        size = math.prod(tensor.dims) * dtype.itemsize
        place = files.external_place(tensor)
        if place and place[2] == size > values.INLINE_BYTES:  # another length means packed 4-bit elements
            path = os.path.join(folder, place[0])
            return {"dtype": dtype.name, "shape": list(tensor.dims), "path": path, "offset": place[1]}
        return self.store.save(numpy_helper.to_array(tensor, folder))


def attribute(node: onnx.NodeProto, name: str, default: int) -> int:
    return next((each.i for each in node.attribute if each.name == name), default)


def _container_types(model: onnx.ModelProto, weights: dict[str, Ref]) -> dict[str, onnx.TypeProto]:
    """An empty sequence or optional does not show what it would hold."""
    probe = onnx.ModelProto.FromString(model.SerializeToString())
    for name in weights.keys() - {value.name for value in model.graph.input}:
        dtype = (weights[name] or {})["dtype"]
        element = helper.np_dtype_to_tensor_dtype(np.dtype(object) if dtype == "string" else values.numpy_dtype(dtype))
        probe.graph.input.append(helper.make_tensor_value_info(name, element, None))
    try:
        inferred = onnx.shape_inference.infer_shapes(probe).graph.value_info
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):  # the checker will say why
        return {}
    return {value.name: value.type for value in inferred if value.type.WhichOneof("value") not in ("tensor_type", None)}


def _dense(sparse: onnx.SparseTensorProto) -> np.ndarray:
    elements, indices = numpy_helper.to_array(sparse.values), numpy_helper.to_array(sparse.indices)
    dense = np.zeros(tuple(sparse.dims), elements.dtype)
    dense.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), dense.shape)] = elements
    return dense


def _reads(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and what its subgraphs take from outside."""
    names = list(node.input)
    for graph in files.subgraphs(node):
        own = {value.name for value in graph.input} | {tensor.name for tensor in graph.initializer}
        own |= {name for inner in graph.node for name in inner.output}
        used = [name for inner in graph.node for name in _reads(inner)] + [value.name for value in graph.output]
        names += [name for name in used if name not in own]
    return [name for name in dict.fromkeys(names) if name]


def _in_order(nodes: list[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """The file's own order where that is topological. The checker reports one that is not, and cycles."""
    producer = {name: index for index, node in enumerate(nodes) for name in node.output}
    waits = [{producer[name] for name in _reads(node) if name in producer} for node in nodes]
    followers: list[list[int]] = [[] for _ in nodes]
    for index, earlier in enumerate(waits):
        for each in earlier:
            followers[each].append(index)
    ready = [index for index, earlier in enumerate(waits) if not earlier]
    order = []
    while ready:
        order.append(index := heapq.heappop(ready))
        for follower in followers[index]:
            waits[follower].remove(index)
            if not waits[follower]:
                heapq.heappush(ready, follower)
    return [nodes[index] for index in order + [index for index, earlier in enumerate(waits) if earlier]]
