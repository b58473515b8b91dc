"""Parts of a graph as models of their own."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gate.judge.graph import files, op_kinds
from gate.judge.graph.load import Graph, is_container
from gate.judge.graph.refs import dtype_of, numpy_dtype, shape_of, size_of
from gate.worker import values
from gate.worker.protocol import Feed, Ref

EMBEDDED_BYTES = 1 << 26  # of all weights in one subgraph; past it they stay in files beside it
LONGEST_SHAPE = 16


def value_type(ref: Ref, declared: onnx.TypeProto | None, *, shaped: bool) -> onnx.TypeProto:
    if declared is not None and is_container(declared):
        return declared
    floats = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None)  # for a container that shows no type
    if ref is None:
        return helper.make_optional_type_proto(floats)
    if "sequence" in ref:
        if not ref["sequence"]:
            return helper.make_sequence_type_proto(floats)
        return helper.make_sequence_type_proto(value_type(ref["sequence"][0], None, shaped=False))
    element = helper.np_dtype_to_tensor_dtype(numpy_dtype(ref["dtype"]))
    return helper.make_tensor_type_proto(element, ref["shape"] if shaped else None)


def generic(graph: Graph, index: int, known: Mapping[str, Ref]) -> tuple[bytes, Feed]:
    """One node without names, shapes or weights: nodes that are alike give the same bytes, and share a session."""
    node, reads, writes = graph.nodes[index], graph.reads[index], graph.writes[index]
    names = {name: f"v{number}" for number, name in enumerate(reads + writes)}
    if any(files.subgraphs(node)):  # its bodies read outer tensors by name
        names = {name: name for name in names}
    model = _empty_like(graph, [index])
    copy = model.graph.node.add(op_type=node.op_type, domain=node.domain, attribute=node.attribute)
    copy.input.extend(names.get(name, "") for name in node.input)
    copy.output.extend(names.get(name, "") for name in node.output)
    _unseed_dropout(copy)
    if node.overload:
        copy.overload = node.overload
    for name in reads:
        model.graph.input.add(name=names[name], type=value_type(known[name], graph.types.get(name), shaped=False))
    for name in writes:
        output = model.graph.output.add(name=names[name])
        if name in graph.types and graph.types[name].tensor_type.elem_type:
            output.type.tensor_type.elem_type = graph.types[name].tensor_type.elem_type
    return model.SerializeToString(), {names[name]: known[name] for name in reads}


def faithful(
    graph: Graph,
    nodes: Sequence[int],
    known: Mapping[str, Ref],
    outputs: Sequence[str],
    *,
    embed: bool = False,
    pins: Collection[str] = (),
    folded: Collection[str] = (),
) -> tuple[onnx.ModelProto, Feed]:
    """These nodes as the file has them, with its weights and constants, and the shapes of `known` on the inputs.

    `pins` are read from `known` even where one of the nodes makes them. The tensors `folded` become weights.
    Unless `embed` is set, the model must be saved in `graph.store`, where large weights are kept.
    """
    constants = [graph.producer[name] for name in graph.needs(nodes) if _is_constant(graph, name)]
    members = sorted({*nodes, *constants})
    model = _empty_like(graph, members)
    model.graph.node.extend(graph.nodes[index] for index in members)
    needed = graph.needs(members) + _cut_off(model, pins)
    embed = embed or weight_bytes(graph, needed) <= EMBEDDED_BYTES
    feed: Feed = {}
    for name in needed:
        ref = graph.weights[name] if name in graph.weights else known[name]
        is_fixed = name in graph.weights or name in folded or (name not in graph.inputs and is_shape_like(ref))
        if is_fixed:
            model.graph.initializer.append(_initializer(graph, name, ref, embed=embed or name in folded))
        else:
            feed[name] = ref
        if not is_fixed or _is_listed_as_input(graph, name):
            model.graph.input.add(name=name, type=value_type(ref, graph.types.get(name), shaped=True))
    for name in outputs:
        _add_output(model, name, graph.types.get(name))
    return model, feed


def foldable(graph: Graph, nodes: Sequence[int], known: Mapping[str, Ref]) -> list[str]:
    """What these nodes read that depends on no input. In the whole file, a runtime that compiles sees weights there."""
    needed = [name for name in graph.needs(nodes) if name not in graph.weights and not _is_constant(graph, name)]
    fixed = [name for name in needed if name not in graph.varying]
    if len(fixed) == len(needed):  # nothing would be left to run
        return []
    return [
        name
        for name in fixed
        if shape_of(known[name]) is not None and values.bytes_in_file(known[name]) <= EMBEDDED_BYTES
    ]


def seed_apart(model: onnx.ModelProto) -> None:
    """Give each random node that has no seed one of its own.

    onnxruntime seeds them with consecutive numbers, and the streams of its generator are then not independent.
    """
    generator = np.random.default_rng(0)
    for node in files.all_nodes(model):
        _unseed_dropout(node)
        if node.op_type in op_kinds.RANDOM and all(each.name != "seed" for each in node.attribute):
            node.attribute.append(helper.make_attribute("seed", float(generator.integers(1 << 20, 1 << 24))))


def _unseed_dropout(node: onnx.NodeProto) -> None:
    """onnxruntime counts a Dropout's own seed up on each run, and its first elements then hardly ever change."""
    for position, held in enumerate(node.attribute):
        if node.op_type == "Dropout" and held.name == "seed":
            del node.attribute[position]
            return


def of_any_size(graph: Graph, outputs: Sequence[str], pins: Mapping[str, Ref]) -> onnx.ModelProto:
    """The file with these outputs, and with inputs in place of the tensors `pins`. Its sizes stay open."""
    nodes = graph.cone(outputs, pins)
    model = _empty_like(graph, nodes)
    model.graph.node.extend(graph.nodes[index] for index in nodes)
    needed = graph.needs(nodes) + _cut_off(model, pins)
    embed = weight_bytes(graph, needed) <= EMBEDDED_BYTES
    for name in needed:
        if name in graph.weights:
            model.graph.initializer.append(_initializer(graph, name, graph.weights[name], embed=embed))
        elif name in pins:
            model.graph.input.add(name=name, type=value_type(pins[name], graph.types.get(name), shaped=False))
        else:
            model.graph.input.add(name=name, type=graph.inputs[name])
    for name in outputs:
        _add_output(model, name, graph.types.get(name))
    return model


def save_between(
    graph: Graph, inputs: Mapping[str, onnx.TypeProto], outputs: Sequence[tuple[str, onnx.TypeProto | None]]
) -> str:
    """Save the nodes from these tensors to those as a model of its own, and return its path."""
    names = [name for name, _ in outputs]
    nodes = graph.cone([name for name in names if name not in inputs], inputs)
    model = _empty_like(graph, nodes)
    model.graph.node.extend(graph.nodes[index] for index in nodes)
    _cut_off(model, inputs)
    weights = [name for name in dict.fromkeys([*graph.needs(nodes), *names]) if name in graph.weights]
    embed = weight_bytes(graph, weights) <= EMBEDDED_BYTES
    model.graph.initializer.extend(_initializer(graph, name, graph.weights[name], embed=embed) for name in weights)
    model.ir_version = max(model.ir_version, 4)  # before it, weights had to be inputs
    for name, declared in inputs.items():
        model.graph.input.add(name=name, type=declared)
    for name, known in outputs:
        model.graph.output.add(name=name, type=known)
    path = graph.store.new_path(".onnx")
    onnx.save(model, path)
    return path


def weight_bytes(graph: Graph, names: Iterable[str]) -> int:
    return sum(values.bytes_in_file(graph.weights.get(name)) for name in names)


def is_shape_like(ref: Ref) -> bool:
    """Runtimes that compile need sizes and axes to be constants."""
    return dtype_of(ref) == "int64" and len(shape_of(ref) or ()) <= 1 and size_of(ref) <= LONGEST_SHAPE


def _cut_off(model: onnx.ModelProto, pins: Collection[str]) -> list[str]:
    """Rename the pinned outputs of its nodes, so that inputs can take their names. Returns those names."""
    cut = []
    for node in model.graph.node:
        for position, name in enumerate(node.output):
            if name in pins:
                cut.append(name)
                node.output[position] = f"{name}/unused"
    return cut


def _is_listed_as_input(graph: Graph, name: str) -> bool:
    """Some importers need every initializer among the inputs: ours are left out only where the file's own are."""
    if name in graph.weights:
        return name in graph.listed_weights
    return bool(graph.listed_weights) or not graph.weights


def _add_output(model: onnx.ModelProto, name: str, declared: onnx.TypeProto | None) -> None:
    output = model.graph.output.add(name=name)
    if declared is None or not declared.WhichOneof("value"):
        return
    output.type.CopyFrom(declared)
    if output.type.HasField("tensor_type"):
        output.type.tensor_type.ClearField("shape")  # it may hold another sample's sizes


def _empty_like(graph: Graph, nodes: Sequence[int]) -> onnx.ModelProto:
    model = onnx.ModelProto(ir_version=max(graph.model.ir_version, 3), opset_import=graph.model.opset_import)
    model.graph.name = "piece"
    if graph.model.functions:
        called = {(inner.domain, inner.op_type) for index in nodes for inner in graph.inside(graph.nodes[index])}
        model.functions.extend(each for each in graph.model.functions if (each.domain, each.name) in called)
    return model


def _is_constant(graph: Graph, name: str) -> bool:
    return name in graph.producer and graph.nodes[graph.producer[name]].op_type == "Constant"


def _initializer(graph: Graph, name: str, ref: Ref, *, embed: bool) -> onnx.TensorProto:
    assert ref is not None
    if embed or "path" not in ref or values.numpy_dtype(ref["dtype"]).kind == "V":
        return numpy_helper.from_array(values.load(ref), name)
    if os.path.dirname(ref["path"]) != graph.store.folder:  # runtimes refuse data outside the model's folder
        ref = graph.weights[name] = graph.store.save(values.load(ref))
        assert ref is not None
    element = value_type(ref, None, shaped=False).tensor_type.elem_type
    tensor = onnx.TensorProto(name=name, data_type=element, dims=ref["shape"], data_location=onnx.TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value=os.path.basename(ref["path"]))
    tensor.external_data.add(key="length", value=str(values.bytes_in_file(ref)))
    return tensor
