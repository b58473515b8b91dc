"""Small changes to one node of a correct export, of the kinds that exporters and stale files really have."""

import copy
from collections.abc import Iterator

import numpy as np
import onnx
from onnx import helper, numpy_helper

NEIGHBOURS = {
    "Relu": "Softplus",
    "Sigmoid": "HardSigmoid",
    "Tanh": "Erf",
    "Erf": "Tanh",
    "Sin": "Tanh",
    "Add": "Sub",
    "Mul": "Div",
    "Greater": "GreaterOrEqual",
    "Less": "LessOrEqual",
    "ReduceMax": "ReduceMean",
}
FLAGS = ("count_include_pad", "ceil_mode")


def of(model: onnx.ModelProto, generator: np.random.Generator) -> Iterator[tuple[str, str, onnx.ModelProto]]:
    """Each with its kind and the name of its node."""
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in model.graph.node if node.op_type == "Constant"}
    for index, node in enumerate(model.graph.node):
        for kind, changed, weights in _changes(node, constants, generator):
            mutant = copy.deepcopy(model)
            mutant.graph.node[index].CopyFrom(changed)
            mutant.graph.initializer.extend(weights)
            yield kind, node.name, mutant


def _changes(node: onnx.NodeProto, constants: dict, generator: np.random.Generator) -> Iterator[tuple]:
    if node.op_type in NEIGHBOURS:
        yield "another op", helper.make_node(NEIGHBOURS[node.op_type], node.input, node.output, node.name), []
    if node.op_type in ("Relu", "Clip"):
        yield "an op left out", helper.make_node("Identity", node.input[:1], node.output, node.name), []
    for position, attribute in enumerate(node.attribute):
        changed = copy.deepcopy(node)
        if attribute.type == attribute.FLOAT:
            changed.attribute[position].f *= 10 if attribute.name == "epsilon" else 1.2
            yield "an epsilon" if attribute.name == "epsilon" else "an attribute", changed, []
        elif attribute.name in FLAGS:
            changed.attribute[position].i ^= 1
            yield "an attribute", changed, []
    for position, name in enumerate(node.input):
        if name not in constants:
            continue
        changed = copy.deepcopy(node)
        changed.input[position] = "changed"
        for kind, array in _other_values(node, numpy_helper.to_array(constants[name]), generator):
            yield kind, changed, [numpy_helper.from_array(array, "changed")]


def _other_values(node: onnx.NodeProto, array: np.ndarray, generator: np.random.Generator) -> Iterator[tuple]:
    is_bound = node.op_type in ("Clip", "Greater", "Less")
    if array.size == 1 and is_bound:
        yield "a bound", np.asarray(array + 1)
    elif array.dtype.kind != "f":
        return
    elif array.size == 1:
        is_tiny = abs(array.item()) < 1e-3
        yield "an epsilon" if is_tiny else "a constant", np.asarray(array * array.dtype.type(10 if is_tiny else 1.1))
    else:
        stale = array.copy()
        row = generator.integers(len(array))
        stale[row] = generator.normal(0, array.std() + 0.1, array.shape[1:])
        yield "a stale row", stale
