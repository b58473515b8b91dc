"""A file as the report describes it, for a later run to be compared with."""

import hashlib
from collections import Counter

import onnx
from onnx import helper

from gate.judge.graph import files
from gate.judge.graph.load import Graph
from gate.model.result import File, Port

DEFAULT_DOMAIN = "ai.onnx"
FIRST_IR_WITH_DEFAULTS = 4  # before it, every weight had to be listed as an input
LONGEST_VALUE = 200  # a file's metadata may hold a whole vocabulary


def describe(graph: Graph) -> File:
    model = graph.model
    inputs = [_port(value) for value in model.graph.input if value.name not in graph.listed_weights]
    if model.ir_version >= FIRST_IR_WITH_DEFAULTS:
        inputs += [_port(value, has_default=True) for value in model.graph.input if value.name in graph.listed_weights]
    return File(
        bytes=graph.size,
        opsets={entry.domain or DEFAULT_DOMAIN: entry.version for entry in model.opset_import},
        ir_version=model.ir_version,
        inputs=tuple(inputs),
        outputs=tuple(map(_port, model.graph.output)),
        metadata={_text(entry.key): _shortened(_text(entry.value)) for entry in model.metadata_props},
        op_types=dict(sorted(Counter(map(_op_type, files.all_nodes(model))).items())),
    )


def _port(value: onnx.ValueInfoProto, *, has_default: bool = False) -> Port:
    shape = None
    if value.type.tensor_type.HasField("shape"):
        shape = tuple(map(_axis, value.type.tensor_type.shape.dim))
    return Port(value.name, _type(value.type), shape, has_default)


def _axis(dim: onnx.TensorShapeProto.Dimension) -> int | str | None:
    if dim.HasField("dim_value") and dim.dim_value >= 0:  # some converters write -1 for any size
        return dim.dim_value
    return _text(dim.dim_param) or None


def _type(declared: onnx.TypeProto) -> str:
    match declared.WhichOneof("value"):
        case "tensor_type":
            return _element(declared.tensor_type.elem_type)
        case "sparse_tensor_type":
            return f"sparse({_element(declared.sparse_tensor_type.elem_type)})"
        case "sequence_type":
            return f"sequence({_type(declared.sequence_type.elem_type)})"
        case "optional_type":
            return f"optional({_type(declared.optional_type.elem_type)})"
        case "map_type":
            return f"map({_element(declared.map_type.key_type)}, {_type(declared.map_type.value_type)})"
    return "unknown"


def _element(code: int) -> str:
    if code == onnx.TensorProto.STRING:
        return "string"
    if code not in helper.get_all_tensor_dtypes():
        return "unknown"
    return str(helper.tensor_dtype_to_np_dtype(code).name)


def _op_type(node: onnx.NodeProto) -> str:
    if node.domain in ("", DEFAULT_DOMAIN):
        return node.op_type
    return f"{node.domain}.{node.op_type}"


def _text(field: str | bytes) -> str:
    """protobuf gives bytes for a string that is not UTF-8."""
    if isinstance(field, bytes):
        return field.decode(errors="backslashreplace")
    return field


def _shortened(value: str) -> str:
    if len(value) <= LONGEST_VALUE:
        return value
    return f"{value[:LONGEST_VALUE]}... (sha256 {hashlib.sha256(value.encode()).hexdigest()[:16]})"
