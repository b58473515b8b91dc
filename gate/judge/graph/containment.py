"""Find an earlier file inside a later one, which may have more nodes around it, other names, or fewer outputs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

from gate.judge.graph import branches, subgraph
from gate.judge.graph.branches import View
from gate.judge.graph.load import Graph
from gate.judge.graph.outline import Member
from gate.judge.graph.refs import dtype_of, shape_of
from gate.worker import values
from gate.worker.protocol import Ref

COMPARED_ELEMENTS = 64  # of a weight, to tell it from another. The judge compares the rest

Pairs = dict[str, str]  # a tensor of the earlier file, to its name in the later one


@dataclass(frozen=True)
class Core:
    """The part of a later file that stands for an earlier one."""

    earlier: Graph
    view: View
    entries: Pairs  # of the earlier file's inputs
    exits: Pairs  # of its outputs, and of inner tensors at which it was cut
    is_exact: bool  # node for node

    @property
    def nodes(self) -> list[int]:
        return self.view.graph.cone(self.exits.values(), set(self.entries.values()))

    @property
    def members(self) -> list[Member]:
        outer = [member for index in self.nodes if (member := self.view.members[index])]
        return [each for member in outer for each in (*member.inner(), member)]

    @property
    def is_whole(self) -> bool:
        """Whether it is all of the later file, whose inputs and outputs pair with the earlier one's as they are."""
        earlier, later = self.earlier, self.view.graph
        inputs_pair = _pair_as_they_are(self.entries, list(earlier.inputs), list(later.inputs))
        outputs_pair = _pair_as_they_are(self.exits, earlier.outputs, later.outputs)
        return inputs_pair and outputs_pair and self.exits.keys() == set(earlier.outputs) and not self.view.choice

    def as_file(self) -> str:
        """The path of a model of its own, with the inputs and outputs in the earlier file's order."""
        later = self.view.graph
        inputs = {}
        for name, declared in self.earlier.inputs.items():
            own = self.entries.get(name, f"{name}/unused")
            inputs[own] = later.inputs.get(own, declared)
        outputs = [(own, _declared(later, own) or _declared(self.earlier, name)) for name, own in self.exits.items()]
        return subgraph.save_between(later, inputs, outputs)

    def lead_in_as_file(self) -> str | None:
        """The added nodes before it, with its entries for outputs. None where there are none."""
        later = self.view.graph
        if all(own in later.inputs for own in self.entries.values()):
            return None
        return subgraph.save_between(later, later.inputs, [(own, None) for own in self.entries.values()])

    def earlier_as_file(self) -> str | None:
        """The earlier file with only the exits for outputs. None where all of them are its outputs already."""
        if self.exits.keys() <= set(self.earlier.outputs):
            return None
        later = self.view.graph
        outputs = [(name, _declared(self.earlier, name) or _declared(later, own)) for name, own in self.exits.items()]
        return subgraph.save_between(self.earlier, self.earlier.inputs, outputs)


def find(earlier: Sequence[Graph], later: Graph, *, is_first_its_parent: bool) -> list[Core]:
    """The cores that do not overlap, the best first. A parent is found also where all its names have changed."""
    found = []
    for view in branches.views(later):
        for place, graph in enumerate(earlier):
            is_parent = is_first_its_parent and place == 0 and not view.choice
            if core := _core(graph, view, pairs_leftovers=is_parent):
                found.append(core)
    chosen: list[Core] = []
    taken: set[Member] = set()
    for core in sorted(found, key=_likeness, reverse=True):
        own = set(core.members)
        if 2 * len(own & taken) <= len(own) and all(core.earlier is not each.earlier for each in chosen):
            chosen.append(core)
            taken |= own
    return chosen


def as_whole(earlier: Graph, later: Graph) -> Core:
    """For two files with the same names of inputs and outputs."""
    entries, exits = {name: name for name in earlier.inputs}, {name: name for name in earlier.outputs}
    return Core(earlier, next(branches.views(later)), entries, exits, is_exact=False)


def _likeness(core: Core) -> tuple[bool, int, float]:
    later = core.view.graph
    shared = sum(name in core.earlier.producer for index in core.nodes for name in later.writes[index])
    return core.is_exact, len(core.nodes) if core.is_exact else 0, shared / max(1, len(core.earlier.producer))


def _core(earlier: Graph, view: View, *, pairs_leftovers: bool) -> Core | None:
    later = view.graph
    matched: Pairs = {}
    for output in earlier.outputs:
        matched = _with_output(earlier, later, output, matched)
    entries = _entries(earlier, later, matched)
    exits = _exits(earlier, later, matched)
    cuts = {}
    if len(exits) < len(earlier.outputs):
        cuts = {name: name for name in later.outputs if name in earlier.producer and name not in exits.values()}
    if pairs_leftovers:
        added_before = later.needs(later.cone(entries.values()))
        spare = [name for name in later.inputs if name not in (*entries.values(), *added_before)]
        entries |= _by_order([name for name in earlier.inputs if name not in entries], earlier, spare, later)
        spare = [name for name in later.outputs if name not in later.made_from([*exits.values(), *cuts])]
        exits |= _by_order([name for name in earlier.outputs if name not in exits], earlier, spare, later)
    exits = {name: exits[name] for name in earlier.outputs if name in exits} | cuts
    core = Core(earlier, view, entries, exits, all(matched.get(name) == own for name, own in exits.items()))
    has_all_it_reads = all(name in entries.values() or name in later.weights for name in later.needs(core.nodes))
    return core if exits and has_all_it_reads and len(set(entries.values())) == len(entries) else None


def _entries(earlier: Graph, later: Graph, matched: Pairs) -> Pairs:
    """An input that keeps its name must still be what is fed to it, or two could change places unseen."""
    entries = {}
    for name in earlier.inputs:
        own = matched.get(name, name)
        if name in later.inputs and own not in later.made_from([name]):
            own = name
        if own in later.inputs or own in later.producer:
            entries[name] = own
    return entries


def _exits(earlier: Graph, later: Graph, matched: Pairs) -> Pairs:
    """An output that keeps its name must still be made from what it was."""
    exits = {}
    for name in earlier.outputs:
        own = matched.get(name, name)
        if name in later.outputs and name not in later.made_from([own]):
            own = name
        if own in later.producer or own in later.outputs:
            exits[name] = own
    return exits


def _by_order(names: list[str], earlier: Graph, spare: list[str], later: Graph) -> Pairs:
    if len(names) != len(spare):
        return {}
    pairs = dict(zip(names, spare, strict=True))
    return pairs if all(_rank(earlier, name) == _rank(later, own) for name, own in pairs.items()) else {}


def _with_output(earlier: Graph, later: Graph, output: str, matched: Pairs) -> Pairs:
    """With all that leads to the output, if the later file has the same nodes."""
    if output not in earlier.producer or output in matched:
        return matched
    node = earlier.nodes[earlier.producer[output]]
    position = list(node.output).index(output)
    alike = [each for each in later.nodes if each.op_type == node.op_type and len(each.output) > position]
    candidates = [each.output[position] for each in reversed(alike)]
    for candidate in sorted(candidates, key=lambda name: not name.endswith(output)):
        if added := _match(earlier, later, output, candidate, matched):
            return matched | added
    return matched


def _match(earlier: Graph, later: Graph, output: str, candidate: str, matched: Pairs) -> Pairs | None:
    """Walk back from both tensors. An input of the earlier file stands for any one tensor."""
    added: Pairs = {}
    waiting = [(output, candidate)]
    for name, own in waiting:  # which grows meanwhile
        if (known := matched.get(name, added.get(name))) is not None:
            if known != own:
                return None
            continue
        added[name] = own
        if name in earlier.weights:
            if not _is_same_weight(earlier.weights[name], later.weights.get(own)):
                return None
        elif name in earlier.producer:
            if own not in later.producer:
                return None
            ours, theirs = earlier.producer[name], later.producer[own]
            if not _is_same_op(earlier.nodes[ours], later.nodes[theirs]):
                return None
            pairs = zip(earlier.nodes[ours].input, later.nodes[theirs].input, strict=True)
            waiting += [pair for pair in pairs if any(pair)]
    return added


def _is_same_op(one: onnx.NodeProto, other: onnx.NodeProto) -> bool:
    if (one.op_type, one.domain, len(one.input)) != (other.op_type, other.domain, len(other.input)):
        return False
    return _settings(one.attribute) == _settings(other.attribute)


def _settings(attributes: Iterable[onnx.AttributeProto]) -> list[object]:
    """Without the names in bodies and tensors, which a prefix changes. The judge compares what they compute."""
    found: list[object] = []
    for held in attributes:
        if held.type == onnx.AttributeProto.GRAPH:
            found.append([node.op_type for node in held.g.node])
        elif held.type == onnx.AttributeProto.TENSOR:
            found.append((list(held.t.dims), held.t.raw_data[:COMPARED_ELEMENTS]))
        else:
            found.append(held)
    return found


def _is_same_weight(one: Ref, other: Ref) -> bool:
    if other is None or (dtype_of(one), shape_of(one)) != (dtype_of(other), shape_of(other)):
        return False
    starts = [np.asarray(values.load(ref)).reshape(-1)[:COMPARED_ELEMENTS] for ref in (one, other)]
    return repr(starts[0].tolist()) == repr(starts[1].tolist())  # NaN is then equal to itself


def _pair_as_they_are(pairs: Mapping[str, str], earlier: Sequence[str], later: Sequence[str]) -> bool:
    if sorted(pairs.values()) != sorted(set(later)):
        return False
    by_name = all(name == own for name, own in pairs.items())
    return by_name or [pairs.get(name) for name in earlier] == list(later)


def _declared(graph: Graph, name: str) -> onnx.TypeProto | None:
    declared = graph.types.get(name)
    is_complete = declared is not None and (
        declared.tensor_type.HasField("shape") or not declared.HasField("tensor_type")
    )
    return declared if is_complete else None


def _rank(graph: Graph, name: str) -> int:
    return len(graph.types[name].tensor_type.shape.dim)
