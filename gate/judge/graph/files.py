"""Open an ONNX file, or say what is wrong with it. Weights in external data stay on disk."""

import math
import os
from collections.abc import Iterator
from typing import NamedTuple

import onnx
from google.protobuf.message import DecodeError

LFS_POINTER = b"version https://git-lfs"
LARGEST_SPARSE = 1 << 32  # elements, as the judge and onnxruntime both make such a tensor dense


class BadFile(Exception):
    """The message continues a sentence that starts with the file's name."""


class ExternalPlace(NamedTuple):
    location: str
    offset: int
    length: int  # 0 where it is left out


def read(path: str) -> onnx.ModelProto:
    try:
        _refuse_pointer(path)
        if not os.path.getsize(path):
            raise BadFile("is empty")
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except OSError as error:
        raise BadFile(f"cannot be read: {error.strerror}") from None
    except DecodeError:
        raise BadFile("is truncated, or is not an ONNX model") from None
    if not model.HasField("graph") or not (model.opset_import or model.ir_version < 3):
        raise BadFile("is truncated, or is not an ONNX model: it has no graph or no opset")
    _check_contents(model)
    for location, end in external_files(model).items():
        _check_external(os.path.dirname(path), location, end)
    return model


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.type == onnx.AttributeProto.GRAPH:
            yield attribute.g
        yield from attribute.graphs


def all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    """Of the main graph, of local functions, and of subgraphs at any depth."""
    for nodes in (model.graph.node, *(function.node for function in model.functions)):
        for node in nodes:
            yield from with_nested(node)


def with_nested(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    yield node
    for graph in subgraphs(node):
        for inner in graph.node:
            yield from with_nested(inner)


def nested_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Every tensor but the main graph's initializers."""
    for node in all_nodes(model):
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.TENSOR:
                yield attribute.t
            yield from attribute.tensors
        for graph in subgraphs(node):
            yield from graph.initializer


def external_place(tensor: onnx.TensorProto) -> ExternalPlace | None:
    if tensor.data_location != onnx.TensorProto.EXTERNAL:
        return None
    entries = {entry.key: entry.value for entry in tensor.external_data}
    numbers = [entries.get(key) or "0" for key in ("offset", "length")]
    if not all(isinstance(number, str) and number.isdecimal() and len(number) < 20 for number in numbers):
        raise BadFile(f"has a malformed external data entry for '{tensor.name}'")
    return ExternalPlace(entries.get("location", ""), int(numbers[0]), int(numbers[1]))


def external_files(model: onnx.ModelProto) -> dict[str, int]:
    """Each location, and how many bytes it must have."""
    ends: dict[str, int] = {}
    for tensor in (*model.graph.initializer, *nested_tensors(model)):
        if place := external_place(tensor):
            ends[place.location] = max(ends.get(place.location, 0), place.offset + place.length)
    return ends


def _check_contents(model: onnx.ModelProto) -> None:
    """What protobuf lets through, and the judge could not work with."""
    graph = model.graph
    if not all(isinstance(name, str) for name in _names(model)):  # it gives bytes for what it cannot decode
        raise BadFile("is corrupt: it holds a name that is not UTF-8")
    known = set(onnx.TensorProto.DataType.values())
    for value in (*graph.input, *graph.output, *graph.value_info):
        if (number := value.type.tensor_type.elem_type) not in known:
            problem = f"'{value.name}' has element type {number}"
            raise BadFile(f"is corrupt, or too new for onnx {onnx.__version__}: {problem}")
    for sparse in graph.sparse_initializer:
        if math.prod(sparse.dims) > LARGEST_SPARSE:
            raise BadFile(f"holds a tensor that cannot be read: '{sparse.values.name}' has shape {list(sparse.dims)}")


def _names(model: onnx.ModelProto) -> Iterator[str]:
    graph = model.graph
    yield from (entry.domain for entry in model.opset_import)
    for node in all_nodes(model):
        yield from (node.name, node.op_type, node.domain, *node.input, *node.output)
        yield from (attribute.name for attribute in node.attribute)
    for value in (*graph.input, *graph.output, *graph.value_info):
        yield from (value.name, *(dim.dim_param for dim in value.type.tensor_type.shape.dim))
    for tensor in graph.initializer:
        yield from (tensor.name, *(entry.value for entry in tensor.external_data))


def _check_external(folder: str, location: str, end: int) -> None:
    about = f"keeps its weights in '{location}', which"
    path = os.path.join(folder, location)
    inside = os.path.realpath(folder).rstrip(os.sep) + os.sep
    if "\0" in location or os.path.isabs(location) or not os.path.realpath(path).startswith(inside):
        raise BadFile(f"{about} is outside its folder. Save it again with its external data beside it")
    if not os.path.isfile(path):
        raise BadFile(f"{about} is missing. Add that external data file beside it")
    try:
        _refuse_pointer(path)
    except OSError as error:
        raise BadFile(f"{about} cannot be read: {error.strerror}") from None
    except BadFile as problem:
        raise BadFile(f"{about} {problem}") from None
    if os.path.getsize(path) < end:
        raise BadFile(f"{about} is truncated: it has {os.path.getsize(path):,} of {end:,} bytes")


def is_lfs_pointer(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(len(LFS_POINTER)) == LFS_POINTER


def _refuse_pointer(path: str) -> None:
    if is_lfs_pointer(path):
        raise BadFile("is a Git LFS pointer, not the data. Fetch it with: git lfs pull")
