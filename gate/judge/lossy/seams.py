"""Rewrite a quantized graph so that each op ends in a float, after its result has been rounded.

In QDQ form the original's name is on the tensor before QuantizeLinear, which lacks a Relu that the rounding has
absorbed: the name moves behind DequantizeLinear. In QOperator form no float lies between two ops, so one is put there.
Neither changes a value.
"""

from collections.abc import Container

import onnx
from onnx import helper

from gate.judge.execute.trace import Trace
from gate.judge.execute.unroll import Unrolled
from gate.judge.graph import files, op_kinds
from gate.judge.graph.load import Graph
from gate.judge.graph.outline import Member
from gate.judge.lossy import nodes
from gate.judge.lossy.nodes import DEQUANTIZE, QUANTIZE

INTEGER_SUFFIX = "_quantized"  # onnxruntime's, after the float tensor's name


def opened(unrolled: Unrolled, trace: Trace) -> Unrolled:
    graph = unrolled.graph
    moved = _moved_names(graph, trace.hints)
    if not moved and not any(map(nodes.with_grid, graph.nodes)):
        return unrolled
    rewriting = _Rewriting(graph, trace)
    for index, member in enumerate(unrolled.members):
        rewriting.add(_renamed(graph, index, moved), member, is_glue=index in unrolled.glue)
    return Unrolled(rewriting.graph, rewriting.members, frozenset(rewriting.glue), unrolled.decisions)


def _moved_names(graph: Graph, recorded: Container[str]) -> dict[str, str]:
    with_bodies = (index for index, node in enumerate(graph.nodes) if any(files.subgraphs(node)))
    fixed = {*graph.outputs, *(name for index in with_bodies for name in graph.reads[index])}
    moved: dict[str, str] = {}
    for node in graph.nodes:
        if node.op_type != DEQUANTIZE or not (node.input and node.output) or node.input[0] not in graph.producer:
            continue
        quantizer = graph.nodes[graph.producer[node.input[0]]]
        if quantizer.op_type != QUANTIZE or not quantizer.input:
            continue
        before, after = quantizer.input[0], node.output[0]
        if before not in recorded or after in recorded or before in moved or before not in graph.producer:
            continue
        is_only_rounded = all(graph.nodes[index].op_type == QUANTIZE for index in graph.consumers[before])
        if is_only_rounded and fixed.isdisjoint((before, after)):
            moved |= {before: f"{before}/unrounded", after: before}
    return moved


def _renamed(graph: Graph, index: int, moved: dict[str, str]) -> onnx.NodeProto:
    node = onnx.NodeProto()
    node.CopyFrom(graph.nodes[index])
    node.name = graph.label(index).name
    node.input[:] = [moved.get(name, name) for name in node.input]
    node.output[:] = [moved.get(name, name) for name in node.output]
    return node


class _Rewriting:
    def __init__(self, file: Graph, trace: Trace) -> None:
        self.graph = file.without_nodes()
        self.graph.outputs = list(file.outputs)
        self.graph.types = dict(file.types)
        self.members: list[Member] = []
        self.glue: set[int] = set()
        self._file = file
        self._trace = trace
        self._names = {tensor: name for name, tensor in trace.hints.items()}
        self._variable = file.made_from(file.inputs)
        self._rounded_again: dict[tuple[str, ...], str] = {}  # by the integers, their scale and their zero point

    def add(self, node: onnx.NodeProto, member: Member, *, is_glue: bool) -> None:
        keys = {at: tuple(node.input[at : at + 3]) for at in nodes.with_grid(node)}
        if op_kinds.is_chooser(node) and node.input and node.input[0] in self._file.producer:
            keys[0] = (node.input[0], *nodes.result_grid(self._file.nodes[self._file.producer[node.input[0]]]))
        for at, key in keys.items():
            if key[0] in self._variable and key[0] in self._file.producer and len(key) == 3 and all(key):
                node.input[at] = self._rounded_again.get(key) or self._add_seam(key, member)
        index = self.graph.append(node)
        self.members.append(member)
        if is_glue:
            self.glue.add(index)

    def _add_seam(self, key: tuple[str, ...], member: Member) -> str:
        integers, *grid = key
        name = self._after_activation(integers.removesuffix(INTEGER_SUFFIX))
        is_taken = name in self._file.producer or name in self.graph.producer or name in self._file.inputs
        if is_taken or name not in self._trace.hints:
            name = f"{integers}/float{len(self.members)}"
        again = self._rounded_again[key] = f"{name}/integers"
        for op_type, given, made in ((DEQUANTIZE, integers, name), (QUANTIZE, name, again)):
            self.add(helper.make_node(op_type, [given, *grid], [made], made), member, is_glue=True)
        return again

    def _after_activation(self, name: str) -> str:
        """Where the file has nothing for the one op that reads this tensor, the rounding has absorbed that op."""
        trace = self._trace
        readers = [trace.ops[op] for op in trace.consumers.get(trace.hints.get(name, -1), ())]
        if len(readers) != 1 or len(readers[0].inputs) != 1 or readers[0].outputs[0] not in self._names:
            return name
        result = self._names[readers[0].outputs[0]]
        if result in self._file.producer or result + INTEGER_SUFFIX in self._file.producer:
            return name
        return result
