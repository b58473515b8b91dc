"""What can be told about a file without running it: onnx.checker, its opset, and its dynamic axes."""

import re
from collections.abc import Iterator, Mapping, Sequence

import onnx

from gate.judge import binding, pieces
from gate.judge.graph import Graph
from gate.judge.pieces import Feed
from gate.worker.values import Ref

COMPLAINTS = (onnx.checker.ValidationError, onnx.shape_inference.InferenceError, RuntimeError, ValueError)
LARGEST_PIECE = 1 << 30
# The first onnxruntime that runs each opset, and each IR version.
RUNTIME_FOR_OPSET = {15: "1.10", 16: "1.11", 17: "1.12", 18: "1.14", 19: "1.15", 20: "1.17", 21: "1.18", 22: "1.21"}
RUNTIME_FOR_OPSET |= {23: "1.23", 24: "1.24", 25: "1.24"}
RUNTIME_FOR_IR = {8: "1.9", 9: "1.15", 10: "1.18", 11: "1.23", 12: "1.24", 13: "1.24"}


def check(graph: Graph) -> str | None:
    """The checker's complaint. It goes by path, as a model past 2 GB has no other form."""
    return _complaint(graph.path)


def invalid_nodes(graph: Graph, known: Mapping[str, Ref]) -> dict[int, str]:
    """The checker's complaints about each node alone, with the types and shapes that the file declares."""
    found = {}
    for index, reads in enumerate(graph.reads):
        if all(name in known for name in reads) and pieces.weight_bytes(graph, reads) < LARGEST_PIECE:
            piece, _ = pieces.faithful(graph, [index], known, [], embed=True)
            declare(piece, graph, [index])
            if complaint := _complaint(piece):
                found[index] = complaint
    return found


def declare(piece: onnx.ModelProto, graph: Graph, nodes: Sequence[int]) -> None:
    """Give a piece the types and shapes that the file declares for its tensors."""
    for value in (*piece.graph.input, *piece.graph.output):
        if value.name in graph.types and graph.types[value.name].tensor_type.HasField("shape"):
            value.type.CopyFrom(graph.types[value.name])
    inner = {name for index in nodes for name in graph.writes[index]} - {value.name for value in piece.graph.output}
    for name in sorted(inner & graph.types.keys()):
        piece.graph.value_info.add(name=name, type=graph.types[name])


def fixed_axes(graph: Graph, feed: Feed, axes: Mapping[str, list[str | None]]) -> Iterator[str]:
    for name, theirs in binding.input_names(graph, feed).items():
        dims = graph.inputs[name].tensor_type.shape.dim
        for position, (axis, dim) in enumerate(zip(axes.get(theirs, ()), dims, strict=False)):
            if axis and dim.dim_value > 0:
                why = " Exporters take a size of 1 for a constant: put a larger size first in 'dims'." * (
                    dim.dim_value == 1
                )
                yield f"'{axis}' must be dynamic, but the file fixes {name}[{position}] at {dim.dim_value}.{why}"


def version_advice(graph: Graph, message: str) -> str:
    """For a load error that is about a version, which one would do."""
    if found := re.search(r"max supported IR version: (\d+)", message):
        version, needed = graph.model.ir_version, RUNTIME_FOR_IR.get(graph.model.ir_version)
        what, remedy = f"IR version {version}", f"save it with ir_version {found[1]} or lower"
    elif found := re.search(r"domain (\S+) is (?:till|up to) opset (\d+)", message):
        domain = "" if found[1] == "ai.onnx" else found[1]
        version = next((e.version for e in graph.model.opset_import if e.domain in (domain, found[1])), 0)
        needed = None if domain else RUNTIME_FOR_OPSET.get(version)
        what, remedy = f"{domain} opset {version}".strip(), f"export it with opset {found[2]} or lower"
    elif "Unknown model file format version" in message:  # old versions do not say which they know
        needed = RUNTIME_FOR_IR.get(graph.model.ir_version)
        what, remedy = f"IR version {graph.model.ir_version}", "save it with a lower ir_version"
    else:
        return ""
    upgrade = f"onnxruntime {needed} or newer" if needed else "a newer onnxruntime"
    return f"has {what}, which is too new for this runtime: use {upgrade}, or {remedy}"


def _complaint(model: onnx.ModelProto | str) -> str | None:
    try:
        onnx.checker.check_model(model, full_check=True)
    except COMPLAINTS as error:
        return _brief(error)
    return None


def _brief(error: Exception) -> str:
    text = " ".join(str(error).split())
    return re.sub(r"\[(Shape|Type)InferenceError\] |Inference error\(s\): ", "", text)[:400]
