"""The path that one sample takes through If, Loop and Scan, as a flat graph that can be judged node by node."""

import itertools
from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gate.judge.execute.runner import RunFailure, Runner
from gate.judge.graph import files, op_kinds
from gate.judge.graph.load import UNREADABLE, Graph, attribute, reads_of
from gate.judge.graph.outline import Member, outline
from gate.judge.graph.refs import shape_of
from gate.worker import values
from gate.worker.protocol import Feed, Ref

MOST_REPEATED_NODES = 4000  # in the turns of loops after their first; a longer loop is judged as one op
FIRST_OPSET_WITH_SEQUENCES = 11  # which stack a loop's outputs
FIRST_OPSET_OF_PLAIN_SCAN = 9  # before it, Scan had a batch axis and lengths
Scope = ChainMap[str, str]  # a tensor's name in the file to its name in the flat graph


class Decision(NamedTuple):
    """One run of a node that has bodies."""

    member: Member
    conditions: list[str]  # the tensors that steered it
    body: str | None  # None for a loop of no turns


class Unrolled(NamedTuple):
    graph: Graph
    members: Sequence[Member]  # for each of its nodes
    glue: frozenset[int] = frozenset()  # nodes that the file lacks: they slice or stack for their member
    decisions: Sequence[Decision] = ()


class _KeepWhole(Exception):
    def __init__(self, member: Member) -> None:
        self.member = member


class Unroller:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.members = outline(graph)
        self._weights: dict[tuple[Member, str, str], Ref] = {}

    @property
    def whole(self) -> Unrolled:
        return Unrolled(self.graph, self.members)

    def unroll(self, feed: Feed, runner: Runner, turned: Member | None = None) -> Unrolled:
        """A node stays whole where its path cannot be told, or is too long. The If `turned` takes its other branch."""
        if not any(member.bodies for member in self.members) or not runner.backend.generic:
            return self.whole
        kept_whole: set[Member] = set()
        while True:
            try:
                return _Unrolling(self, feed, runner, kept_whole, turned).run()
            except _KeepWhole as problem:
                kept_whole.add(problem.member)

    def weight(self, member: Member, body: str, tensor: onnx.TensorProto) -> Ref:
        key = (member, body, tensor.name)
        if key not in self._weights:
            self._weights[key] = self.graph.store.save(numpy_helper.to_array(tensor))
        return self._weights[key]


class _Unrolling:
    def __init__(
        self, unroller: Unroller, feed: Feed, runner: Runner, kept_whole: set[Member], turned: Member | None
    ) -> None:
        self.turned = turned
        self.unroller = unroller
        self.runner = runner
        self.kept_whole = kept_whole
        self.graph = unroller.graph.without_nodes()
        self.known: Feed = {**self.graph.weights, **feed}
        self.members: list[Member] = []
        self.glue: set[int] = set()
        self.decisions: list[Decision] = []
        self.uses = Counter([*self.graph.inputs, *self.graph.weights])
        self.repeated = 0

    def run(self) -> Unrolled:
        file = self.unroller.graph
        scope: Scope = ChainMap()
        self._inline(self.unroller.members, scope)
        for name in file.outputs:
            flat = scope.get(name, name)
            if flat != name and (flat in self.graph.outputs or flat not in self.graph.producer):
                flat = self._add_glue(self.unroller.members[file.producer[name]], "Identity", [flat])
            self.graph.outputs.append(flat)
        return Unrolled(self.graph, self.members, frozenset(self.glue), self.decisions)

    def _inline(self, members: Sequence[Member], scope: Scope, types: Mapping[str, onnx.TypeProto] = {}) -> None:
        for member in members:
            node = member.node
            if node.op_type not in op_kinds.CONTROL or node.domain or member in self.kept_whole:
                self._copy(member, scope, types or self.unroller.graph.types)
                continue
            follow = {"If": self._branch, "Loop": self._loop, "Scan": self._scan}[node.op_type]
            try:
                results = follow(member, [scope.get(name, name) for name in node.input], scope)
                scope.update(zip(node.output, results[: len(node.output)], strict=True))
            except (RunFailure, StopIteration, *UNREADABLE):  # it is malformed, which the runtime will say
                raise _KeepWhole(member) from None

    def _copy(self, member: Member, scope: Scope, types: Mapping[str, onnx.TypeProto]) -> None:
        node = onnx.NodeProto()
        node.CopyFrom(member.node)
        node.name = member.label.name
        _rename_reads(node, {name: scope[name] for name in reads_of(node) if name in scope})
        for position, name in enumerate(node.output):
            if not name:
                continue
            node.output[position] = scope[name] = self._fresh(name)
            self.graph.types.pop(scope[name], None)
            if name in types:
                self.graph.types[scope[name]] = types[name]
        self.graph.append(node)
        self.members.append(member)

    def _fresh(self, name: str) -> str:
        """The file's own name the first time, so that it still pairs with its namesake in an ONNX original."""
        self.uses[name] += 1
        if self.uses[name] == 1:
            return name
        return f"{name}#{self.uses[name]}"

    def _add_weight(self, name: str, ref: Ref) -> str:
        flat = self._fresh(name)
        self.graph.weights[flat] = self.known[flat] = ref
        return flat

    def _add_scalar(self, value: Any) -> str:
        return self._add_weight("#scalar", self.graph.store.save(value))

    def _add_glue(self, member: Member, op_type: str, inputs: list[str], **attributes: Any) -> str:
        name = self._fresh(f"{member.label.name}#{op_type}")
        self.glue.add(self.graph.append(helper.make_node(op_type, inputs, [name], member.label.name, **attributes)))
        self.members.append(member)
        return name

    def _value(self, name: str) -> Ref:
        """From the file's own nodes. Raises RunFailure, or KeyError for a tensor that no node makes."""
        if name not in self.known:
            for index in self.graph.cone([name], self.known):
                if op_kinds.draws(self.graph, index, self.known):
                    raise RunFailure("run", "its path is random")
                self.known |= self.runner.run_node(self.graph, index, self.known)
        return self.known[name]

    def _number(self, name: str) -> int:
        return int(values.load(self._value(name)).item())

    def _run_body(self, member: Member, name: str, arguments: Sequence[str], outer: Scope) -> list[str]:
        body = next(held.g for held in member.node.attribute if held.name == name)
        if any(value.type.HasField("optional_type") for value in body.input):  # only the loop itself wraps a value
            raise _KeepWhole(member)
        scope = outer.new_child()
        for tensor in body.initializer:
            scope[tensor.name] = self._add_weight(tensor.name, self.unroller.weight(member, name, tensor))
        scope.update(zip([value.name for value in body.input], arguments, strict=True))
        types = {value.name: value.type for value in (*body.value_info, *body.output)}
        self._inline(member.bodies[name], scope, types)
        return [scope.get(value.name, value.name) for value in body.output]

    def _turn(self, member: Member, turn: int, arguments: Sequence[str], scope: Scope) -> list[str]:
        if turn:
            self.repeated += len(member.bodies["body"]) + 1
        if self.repeated > MOST_REPEATED_NODES:
            raise _KeepWhole(member)
        return self._run_body(member, "body", arguments, scope)

    def _branch(self, member: Member, inputs: list[str], scope: Scope) -> list[str]:
        holds = bool(self._number(inputs[0]))
        if member is self.turned:
            holds = not holds
            self._add_glue(member, "Identity", inputs)  # to take the blame
        body = "then_branch" if holds else "else_branch"
        self.decisions.append(Decision(member, inputs, body))
        return self._run_body(member, body, [], scope)

    def _loop(self, member: Member, inputs: list[str], scope: Scope) -> list[str]:
        limit, condition, *carried = inputs
        conditions = [name for name in (limit, condition) if name]
        declared = next(held.g for held in member.node.attribute if held.name == "body").input
        # A runtime gives the counter and the first condition the rank that the body declares: 0 or 1.
        counter_shape, condition_shape = ([1] * len(value.type.tensor_type.shape.dim) for value in declared[:2])
        holds = bool(self._number(condition)) if condition else True
        if not condition or list(shape_of(self._value(condition)) or ()) != condition_shape:
            condition = self._add_scalar(np.full(condition_shape, holds))
        turns = range(self._number(limit)) if limit else itertools.count()
        scanned = []
        for turn in turns:
            if not self._number(condition):
                break
            arguments = [self._add_scalar(np.full(counter_shape, turn, np.int64)), condition, *carried]
            condition, *results = self._turn(member, turn, arguments, scope)
            conditions.append(condition)
            scanned.append(results[len(carried) :])
            carried = results[: len(carried)]
        self.decisions.append(Decision(member, conditions, "body" if scanned else None))
        return carried + [self._stack(member, list(column), 0) for column in zip(*scanned, strict=True)]

    def _scan(self, member: Member, inputs: list[str], scope: Scope) -> list[str]:
        node = member.node
        if (self.graph.opset or 0) < FIRST_OPSET_OF_PLAIN_SCAN:
            raise _KeepWhole(member)
        count = len(inputs) - attribute(node, "num_scan_inputs", 0)
        carried, sources = inputs[:count], inputs[count:]
        length = (shape_of(self._value(sources[0])) or ())[_entry(node, "scan_input_axes", 0)]
        scanned = []
        for turn in range(length):
            slices = []
            for number, source in enumerate(sources):
                position = length - 1 - turn if _entry(node, "scan_input_directions", number) else turn
                index = self._add_scalar(np.array(position, np.int64))
                axis = _entry(node, "scan_input_axes", number)
                slices.append(self._add_glue(member, "Gather", [source, index], axis=axis))
            results = self._turn(member, turn, [*carried, *slices], scope)
            carried = results[:count]
            scanned.append(results[count:])
        self.decisions.append(Decision(member, [], "body" if scanned else None))
        for number, column in enumerate(zip(*scanned, strict=True)):
            parts = column[::-1] if _entry(node, "scan_output_directions", number) else column
            carried.append(self._stack(member, list(parts), _entry(node, "scan_output_axes", number)))
        return carried

    def _stack(self, member: Member, parts: list[str], axis: int) -> str:
        if (self.graph.opset or 0) < FIRST_OPSET_WITH_SEQUENCES:
            slices = [self._add_glue(member, "Unsqueeze", [part], axes=[axis]) for part in parts]
            return self._add_glue(member, "Concat", slices, axis=axis)
        sequence = self._add_glue(member, "SequenceConstruct", parts)
        return self._add_glue(member, "ConcatFromSequence", [sequence], axis=axis, new_axis=1)


def _entry(node: onnx.NodeProto, name: str, position: int) -> int:
    """Of a list attribute that is all zeros by default."""
    return next((held.ints[position] for held in node.attribute if held.name == name), 0)


def _rename_reads(node: onnx.NodeProto, names: Mapping[str, str]) -> None:
    for inner in files.with_nested(node):
        inner.input[:] = [names.get(name, name) for name in inner.input]
        for body in files.subgraphs(inner):
            for value in body.output:
                value.name = names.get(value.name, value.name)
