"""Which tensors depend on the values of the inputs. The others are the same for all data of one size."""

from collections.abc import Iterable
from dataclasses import dataclass

from gate.judge.align.alignment import Alignment
from gate.judge.align.hiding import is_numbers
from gate.judge.align.regions import Region
from gate.judge.graph import op_kinds


@dataclass(frozen=True)
class Variation:
    alignment: Alignment
    in_export: set[str]
    in_original: set[int]

    def computing_ops(self, ops: Iterable[int]) -> list[int]:
        """Those that do something to the data. Making a constant, a view or a copy is part of the next op."""
        trace = self.alignment.trace
        found = []
        for number in ops:
            op = trace.ops[number]
            if not (op.view or trace.is_idle(op) or self.in_original.isdisjoint(op.outputs)):
                found.append(number)
        return found

    def computing_nodes(self, nodes: Iterable[int]) -> list[int]:
        graph = self.alignment.graph
        computing = (index for index in nodes if graph.nodes[index].op_type not in op_kinds.VIEWS)
        return [index for index in computing if not self.in_export.isdisjoint(graph.writes[index])]

    def is_merged(self, region: Region) -> bool:
        """Whether it holds several ops. Several in one node are one, as a convolution with its batch norm."""
        if any(self.alignment.trace.ops[op].opaque for op in region.ops):
            return True
        if len(region.ops) < 2 or len(self.computing_nodes(region.nodes)) < 2:
            return False
        return len(self.computing_ops(region.ops)) >= 2

    def leaves_numbers_unpaired(self, ops: list[int]) -> bool:
        """Whether these ops of the original compute numbers on their way that no tensor of the export has matched."""
        alignment, trace = self.alignment, self.alignment.trace
        if any(trace.ops[op].opaque for op in ops):
            return True
        read = {tensor for op in ops for tensor in trace.ops[op].inputs}
        inner = [tensor for op in self.computing_ops(ops) for tensor in trace.ops[op].outputs if tensor in read]
        return any(alignment.is_unclaimed(tensor) and is_numbers(trace.values[tensor]) for tensor in inner)


def of(alignment: Alignment, fixed: Iterable[str]) -> Variation:
    """`fixed` names the sample's inputs that have only one value in the whole domain."""
    graph, trace = alignment.graph, alignment.trace
    constant = {trace.inputs[name] for name in fixed if name in trace.inputs}
    in_original = set(trace.inputs.values()) - constant
    for op in trace.ops:
        if op.random or not (op.reads_sizes or in_original.isdisjoint(op.inputs)):
            in_original.update(op.outputs)
    in_export = {name for name in graph.inputs if alignment.expected(name) not in constant}
    for index, node in enumerate(graph.nodes):
        reads_data = node.op_type not in op_kinds.SHAPE_ONLY and not in_export.isdisjoint(graph.reads[index])
        if reads_data or op_kinds.may_draw(graph, index):
            in_export.update(graph.writes[index])
    return Variation(alignment, in_export, in_original)
