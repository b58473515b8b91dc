"""What can be told about a file without running it: onnx.checker, and its dynamic axes."""

import re
from collections.abc import Iterator, Mapping, Sequence

import onnx

from gate.judge.graph import binding, files, portability, subgraph
from gate.judge.graph.load import Graph
from gate.worker.protocol import Axes, Feed, Ref

COMPLAINTS = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, RuntimeError, ValueError)
LARGEST_SUBGRAPH = 1 << 30  # bytes; the checker takes it in memory
LONGEST_COMPLAINT = 400


def check(graph: Graph) -> str | None:
    """The checker's complaint. It goes by path, as a model past 2 GB has no other form."""
    if graph.path.lower().endswith(".ort"):  # it is no ONNX, and has ops that only onnxruntime knows
        return None
    if portability.in_default_domain(graph.model):
        return _complaint(_without_external_weights(graph.path))
    return _complaint(graph.path)


def _without_external_weights(path: str) -> onnx.ModelProto:
    """They become inputs, since the checker cannot find them from a model in memory."""
    model = onnx.load(path, format="protobuf", load_external_data=False)
    listed = {value.name for value in model.graph.input}
    for graph in [model.graph, *(body for node in files.all_nodes(model) for body in files.subgraphs(node))]:
        for tensor in [tensor for tensor in graph.initializer if files.external_place(tensor)]:
            if tensor.name not in listed:
                listed.add(tensor.name)
                model.graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
            graph.initializer.remove(tensor)
    return model


def invalid_nodes(graph: Graph, known: Mapping[str, Ref]) -> dict[int, str]:
    """The checker's complaints about each node alone, with the types and shapes that the file declares."""
    found = {}
    for index, reads in enumerate(graph.reads):
        if not all(name in known for name in reads) or subgraph.weight_bytes(graph, reads) >= LARGEST_SUBGRAPH:
            continue
        model, _ = subgraph.faithful(graph, [index], known, [], embed=True)
        declare(model, graph, [index])
        if complaint := _complaint(model):
            found[index] = complaint
    return found


def declare(model: onnx.ModelProto, graph: Graph, nodes: Sequence[int]) -> None:
    """Give a model made of these nodes the types and shapes that the file declares for its tensors."""
    for value in (*model.graph.input, *model.graph.output):
        if value.name in graph.types and graph.types[value.name].tensor_type.HasField("shape"):
            value.type.CopyFrom(graph.types[value.name])
    written = {name for index in nodes for name in graph.writes[index]}
    inner = written - {value.name for value in model.graph.output}
    for name in sorted(inner & graph.types.keys()):
        model.graph.value_info.add(name=name, type=graph.types[name])


def fixed_axes(graph: Graph, feed: Feed, axes: Axes) -> Iterator[str]:
    for name, theirs in binding.input_names(graph, feed).items():
        dims = graph.inputs[name].tensor_type.shape.dim
        for position, (axis, dim) in enumerate(zip(axes.get(theirs, ()), dims, strict=False)):
            if not axis or dim.dim_value <= 0:
                continue
            message = f"'{axis}' must be dynamic, but the file fixes {name}[{position}] at {dim.dim_value}."
            if dim.dim_value == 1:
                message += " Exporters take a size of 1 for a constant: put a larger size first in 'dims'."
            yield message


def _complaint(model: onnx.ModelProto | str) -> str | None:
    """A model in memory is changed: onnxruntime's own ops go to its own domain, where the checker lets them be."""
    if isinstance(model, onnx.ModelProto):
        for node in portability.in_default_domain(model):
            node.domain = portability.OWN_DOMAIN
    try:
        onnx.checker.check_model(model, full_check=True)
    except COMPLAINTS as error:
        text = " ".join(str(error).split())
        return re.sub(r"\[(Shape|Type)InferenceError\] |Inference error\(s\): ", "", text)[:LONGEST_COMPLAINT]
    return None
