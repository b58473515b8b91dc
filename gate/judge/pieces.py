"""Parts of a graph as models of their own."""

import math
import os
from collections.abc import Collection, Iterable, Mapping, Sequence

import onnx
from onnx import helper, numpy_helper

from gate.judge import files
from gate.judge.graph import Graph
from gate.worker import values
from gate.worker.values import Ref

Feed = dict[str, Ref]
EMBEDDED_BYTES = 1 << 26  # of all weights in one piece; past it they stay in files beside it


def value_type(ref: Ref, declared: onnx.TypeProto | None, *, shaped: bool) -> onnx.TypeProto:
    if declared is not None and declared.WhichOneof("value") not in ("tensor_type", None):
        return declared
    if ref is None or "sequence" in ref:
        first = (ref or {}).get("sequence") or [{"dtype": "float32"}]
        wrap = helper.make_sequence_type_proto if ref else helper.make_optional_type_proto
        return wrap(value_type(first[0], None, shaped=False))
    dtype = object if ref["dtype"] == "string" else ref["dtype"]
    element = helper.np_dtype_to_tensor_dtype(values.numpy_dtype(dtype))  # type: ignore[arg-type]
    return helper.make_tensor_type_proto(element, ref["shape"] if shaped else None)


def generic(graph: Graph, index: int, known: Mapping[str, Ref]) -> tuple[bytes, Feed]:
    """One node without names, shapes or weights: nodes that are alike give the same bytes, and share a session."""
    node = graph.nodes[index]
    keeps_names = any(files.subgraphs(node))
    names = {name: name if keeps_names else f"v{i}" for i, name in enumerate(graph.reads[index] + graph.writes[index])}
    model = _empty_like(graph, [index])
    copy = model.graph.node.add(op_type=node.op_type, domain=node.domain, attribute=node.attribute)
    copy.input.extend(names.get(name, "") for name in node.input)
    copy.output.extend(names.get(name, "") for name in node.output)
    if node.overload:
        copy.overload = node.overload
    for name in graph.reads[index]:
        model.graph.input.add(name=names[name], type=value_type(known[name], graph.types.get(name), shaped=False))
    for name in graph.writes[index]:
        output = model.graph.output.add(name=names[name])
        if name in graph.types and (element := graph.types[name].tensor_type.elem_type):
            output.type.tensor_type.elem_type = element
    return model.SerializeToString(), {names[name]: known[name] for name in graph.reads[index]}


def faithful(
    graph: Graph,
    nodes: Sequence[int],
    known: Mapping[str, Ref],
    outputs: Sequence[str],
    *,
    embed: bool = False,
    pins: Collection[str] = (),
) -> tuple[onnx.ModelProto, Feed]:
    """These nodes as the file has them, with its weights and constants, and the shapes of `known` on the inputs.

    `pins` are read from `known` even where one of the nodes makes them.
    Unless `embed` is set, the model must be saved in `graph.store`, where large weights are kept.
    """
    constants = [graph.producer[name] for name in graph.needs(nodes) if _is_constant(graph, name)]
    members = sorted({*nodes, *constants})
    model = _empty_like(graph, members)
    model.graph.node.extend(graph.nodes[index] for index in members)
    needed = graph.needs(members)
    for node in model.graph.node if pins else ():
        needed += [name for name in node.output if name in pins]
        node.output[:] = [f"{name}/unused" if name in pins else name for name in node.output]
    embed = embed or weight_bytes(graph, needed) <= EMBEDDED_BYTES
    feed: Feed = {}
    for name in needed:
        ref = graph.weights[name] if name in graph.weights else known[name]
        if name in graph.weights or (name not in graph.inputs and _is_shape_like(ref)):
            model.graph.initializer.append(initializer(graph, name, ref, embed=embed))
            # Some importers need every initializer among the inputs: ours are left out only as the file's own are.
            if name not in graph.listed_weights and (
                name in graph.weights or (graph.weights and not graph.listed_weights)
            ):
                continue
        else:
            feed[name] = ref
        model.graph.input.add(name=name, type=value_type(ref, graph.types.get(name), shaped=True))
    for name in outputs:
        output = model.graph.output.add(name=name)
        if name in graph.types and graph.types[name].WhichOneof("value"):
            output.type.CopyFrom(graph.types[name])
            if output.type.HasField("tensor_type"):
                output.type.tensor_type.ClearField("shape")  # it may hold another sample's sizes
    return model, feed


def weight_bytes(graph: Graph, names: Iterable[str]) -> int:
    return sum(_bytes(graph.weights.get(name)) for name in names)


def _empty_like(graph: Graph, nodes: Sequence[int]) -> onnx.ModelProto:
    model = onnx.ModelProto(ir_version=max(graph.model.ir_version, 3), opset_import=graph.model.opset_import)
    model.graph.name = "piece"
    if graph.model.functions:
        called = {(inner.domain, inner.op_type) for index in nodes for inner in graph.inside(graph.nodes[index])}
        model.functions.extend(each for each in graph.model.functions if (each.domain, each.name) in called)
    return model


def _is_constant(graph: Graph, name: str) -> bool:
    return name in graph.producer and graph.nodes[graph.producer[name]].op_type == "Constant"


def _is_shape_like(ref: Ref) -> bool:
    """Runtimes that compile need sizes and axes to be constants."""
    return ref is not None and ref.get("dtype") == "int64" and len(ref["shape"]) <= 1 and math.prod(ref["shape"]) <= 16


def _bytes(ref: Ref) -> int:
    return math.prod(ref["shape"]) * values.numpy_dtype(ref["dtype"]).itemsize if ref and "path" in ref else 0


def initializer(graph: Graph, name: str, ref: Ref, *, embed: bool) -> onnx.TensorProto:
    assert ref is not None
    if embed or "path" not in ref or values.numpy_dtype(ref["dtype"]).kind == "V":
        return numpy_helper.from_array(values.load(ref), name)
    if os.path.dirname(ref["path"]) != graph.store.folder:  # runtimes refuse data outside the model's folder
        ref = graph.weights[name] = graph.store.save(values.load(ref)) or {}
    element = value_type(ref, None, shaped=False).tensor_type.elem_type
    tensor = onnx.TensorProto(name=name, data_type=element, dims=ref["shape"], data_location=onnx.TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value=os.path.basename(ref["path"]))
    tensor.external_data.add(key="length", value=str(_bytes(ref)))
    return tensor
