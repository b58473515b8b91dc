"""float32 to float16, by onnxruntime's converter. Inputs and outputs stay float32 unless `keep_io_types` is false."""

from __future__ import annotations

from typing import Any

import onnx
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from .. import protos
from ..protocol import Json
from . import naming


def convert(source: str, target: str, options: Json) -> None:
    settings = {"keep_io_types": True, **options}
    model = protos.load(source)
    naming.name_nodes(model.graph)
    _prepare(model.graph, can_add_weights=model.ir_version >= 4)  # before that, each had to be an input too
    own = {name for node in model.graph.node if node.op_type == "Cast" for name in node.output}
    model = convert_float_to_float16(model, **settings)
    if settings.get("node_block_list") or settings.get("op_block_list"):
        _skip_round_trips(model.graph, own)
    OnnxModel.graph_topological_sort(model.graph, is_deterministic=True)  # the converter puts its casts last
    protos.save(model, target)


def _skip_round_trips(graph: Any, own: set[str]) -> None:
    """Between two blocked nodes the converter casts to float16 and back, which keeps the overflow."""
    added = [node for node in graph.node if node.op_type == "Cast" and node.output[0] not in own]
    narrowing = {node.output[0]: node for node in added if _target(node) == onnx.TensorProto.FLOAT16}
    skipped = set()
    for node in added:
        if _target(node) == onnx.TensorProto.FLOAT and node.input[0] in narrowing:
            skipped.add(node.input[0])
            node.input[0] = narrowing[node.input[0]].input[0]
    for name in skipped - _used(graph):
        graph.node.remove(narrowing[name])


def _target(cast: Any) -> int:
    return int(next(attribute.i for attribute in cast.attribute if attribute.name == "to"))


def _used(graph: Any) -> set[str]:
    names = {output.name for output in graph.output}
    for node in graph.node:
        names.update(node.input)
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.GRAPH:
                names |= _used(attribute.g)
    return names


def _prepare(graph: Any, *, can_add_weights: bool) -> None:
    """The converter keeps some weights in float32, but would still declare them as float16."""
    if can_add_weights:
        _scales_to_weights(graph)
    weights = {tensor.name for tensor in graph.initializer}
    for position in reversed(range(len(graph.value_info))):
        if graph.value_info[position].name in weights:
            del graph.value_info[position]
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.GRAPH:
                _prepare(attribute.g, can_add_weights=False)  # it refuses two weights of one name, in any two bodies


def _scales_to_weights(graph: Any) -> None:
    """It rounds every Constant node, and a Resize by 1.0996 gives another shape than one by 1.1."""
    scales = {name for node in graph.node if node.op_type == "Resize" for name in node.input[1:]}
    for position in reversed(range(len(graph.node))):
        node = graph.node[position]
        if node.op_type != "Constant" or node.output[0] not in scales:
            continue
        tensor = node.attribute[0].t
        if tensor.data_type == onnx.TensorProto.FLOAT:
            graph.initializer.append(tensor)
            graph.initializer[-1].name = node.output[0]
            del graph.node[position]
