"""Which tensor of the export stands for which tensor of the original."""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from gate.judge.align.matching import Match, Matcher
from gate.judge.execute.rerun import Reading, RunNode, rerun
from gate.judge.execute.runner import RunFailure
from gate.judge.execute.trace import Trace
from gate.judge.graph import op_kinds
from gate.judge.graph.load import Graph
from gate.judge.graph.refs import cast, dtype_of, is_same_kind, size_of
from gate.judge.numerics.compare import by_channel
from gate.judge.numerics.probes import is_informative
from gate.worker.protocol import Feed, Ref

ELEMENTS_IN_A_UNIT = 1 << 17  # take as long to read as a call of the runtime does
Basis = Literal[
    "input",  # it is an input of both
    "value",  # it has the recorded tensor's value
    "tie",  # the two differ only in a choice among tied scores
    "name",  # it has the recorded tensor's name, and is random or lossy on purpose
    "mismatch",  # it stands where the recorded tensor does, with another value
]


@dataclass(frozen=True)
class Pair:
    tensor: int  # the recorded one
    basis: Basis
    informative: bool = True  # False where the value is one that matches by chance
    match: Match | None = None  # for `value`, the comparison that made it


@dataclass(frozen=True)
class Alignment:
    """Tensors of the export go by name, and recorded ones by number."""

    graph: Graph
    trace: Trace
    matcher: Matcher
    run_node: RunNode
    outputs: Mapping[str, int]  # the recorded tensor that each output of the graph must equal
    made: Mapping[str, Ref]  # what each node made; absent where it, or a node before it, could not run
    fed: Mapping[str, Ref]  # what the nodes after it read: the recorded value where it is paired
    pairs: Mapping[str, Pair]
    claims: Mapping[int, int]  # how many tensors are paired with a recorded one
    errors: Mapping[int, RunFailure]  # by node
    frontier: Mapping[str, frozenset[int]]  # the nearest paired tensors that it was made from
    depth: Mapping[str, int]  # nodes since then
    for_shape: frozenset[str]  # tensors whose values nothing uses, and which therefore cannot be wrong in them
    visited: int  # nodes before this one have run
    gave_up: frozenset[str] = frozenset()  # tensors before which the search for a fault was cut short

    def is_unclaimed(self, tensor: int) -> bool:
        return not self.claims.get(tensor)

    def is_claimed(self, tensor: int) -> bool:
        return not self.is_unclaimed(tensor)

    def is_mismatch(self, name: str) -> bool:
        return name in self.pairs and self.pairs[name].basis == "mismatch"

    def fits(self, name: str) -> bool:
        """Whether a paired tensor has the recorded one's shape and type."""
        return self.matcher.fits(self.made.get(name), self.pairs[name].tensor)

    def expected(self, name: str) -> int | None:
        """The recorded tensor that this one is paired with, or must be as an output."""
        if name in self.pairs:
            return self.pairs[name].tensor
        return self.outputs.get(name)

    def paired_inputs(self, nodes: Iterable[int]) -> set[int]:
        """The recorded tensors that these nodes are fed."""
        return {self.pairs[name].tensor for name in self.graph.needs(nodes) if name in self.pairs}

    def substitute(self, name: str, tensor: int) -> Ref:
        return self.matcher.substitute(tensor, self.made.get(name), self.graph.types.get(name))

    def from_other_run(self, name: str, trace: Trace) -> Ref:
        """What a paired tensor is fed on another sample, on which the original takes the same path."""
        ref, dtype = trace.values[self.pairs[name].tensor], dtype_of(self.fed.get(name))
        if dtype == dtype_of(ref) or not is_same_kind(dtype, dtype_of(ref)):
            return ref
        return cast(ref, dtype, self.graph.store)

    def run(self, index: int, known: Mapping[str, Ref], *, is_a_trial: bool = False) -> Feed:
        """Nothing, where an input is missing. Raises RunFailure."""
        if not all(name in known for name in self.graph.reads[index]):
            return {}
        return self.run_node(self.graph, index, known, is_a_trial)

    def rerun(self, nodes: Iterable[int], replaced: Feed, reading: Reading | None = None) -> Feed:
        """What these nodes write when they read `replaced` in place of what they were fed. Raises RunFailure."""
        return rerun(self.run_node, self.graph, nodes, self.with_values(replaced), reading)

    def with_values(self, replaced: Feed) -> Mapping[str, Ref]:
        """What the nodes were fed, with some of it replaced."""
        return ChainMap(replaced, self.fed)  # type: ignore[arg-type]

    def work_of(self, index: int, known: Mapping[str, Ref]) -> float:
        """Of running a node, where a tiny one is 1."""
        return 1 + sum(size_of(known.get(name)) for name in self.graph.reads[index]) / ELEMENTS_IN_A_UNIT

    def match(self, name: str, ref: Ref, known: Mapping[str, Ref], candidates: Iterable[int]) -> Pair | None:
        """The first candidate that `ref` equals, where that is what the node made from `known`."""
        index = self.graph.producer[name]
        candidates = list(candidates)
        node_inputs = [known[each] for each in self.graph.reads[index]]
        left = list(candidates)
        while found := self.matcher.first_match(ref, left, node_inputs):
            got, want = self.matcher.comparable(ref, found.tensor), self.trace.load(found.tensor)
            if by_channel(got, want, found.rule, found.difference).ok:
                return Pair(found.tensor, "value", is_informative(got), found)
            left = [tensor for tensor in left if tensor != found.tensor]
        node = self.graph.nodes[index]
        if not op_kinds.is_chooser(node):
            return None
        for tensor in candidates:
            if self.matcher.is_tie(node, name, known, ref, tensor):
                return Pair(tensor, "tie")
        return None
