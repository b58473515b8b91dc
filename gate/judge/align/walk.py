"""Run an export one node at a time. Where a result has the value of a recorded tensor, the two are paired, and
later nodes read the original's value, so that no error is handed on."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType

import numpy as np

from gate.judge.align import likeness
from gate.judge.align.alignment import Alignment, Pair
from gate.judge.align.matching import Dtypes, Matcher
from gate.judge.execute.rerun import RunNode
from gate.judge.execute.runner import RunFailure
from gate.judge.execute.trace import Trace
from gate.judge.graph import op_kinds
from gate.judge.graph.load import Graph
from gate.judge.graph.refs import reshaped, shape_of, size_of
from gate.judge.numerics.probes import is_informative, probe
from gate.judge.numerics.tolerance import Rules
from gate.worker import values
from gate.worker.protocol import Feed, Ref

NEARBY = 24  # recorded tensors to try before a value is looked up in the whole run: about two attention layers' worth
FRONTIER = 8  # paired ancestors kept for each tensor; the latest, as its counterpart comes after them all
# In elements. Of a large tensor only the recorded one is kept, once the two have matched.
LARGE_TENSOR, LARGE_RECORDING, LARGE_TENSOR_IN_LARGE_RECORDING = 1 << 22, 1 << 27, 1 << 16
ROOTS = 3  # of those, from which to look ahead


@dataclass(frozen=True)
class Ends:
    """Where the two graphs meet, whatever lies between."""

    feed: Feed  # for the graph's inputs
    inputs: Mapping[str, int]  # the recorded tensor for each of those that has one
    outputs: Mapping[str, int]


class Downstream:
    """The nodes that read a tensor, and those that `add_readers` finds behind them, in the graph's order."""

    def __init__(self, graph: Graph, name: str, end: int) -> None:
        self._graph = graph
        self._end = end
        self._waiting: list[int] = []
        self._seen: set[int] = set()
        self.add_readers(name)

    def add_readers(self, name: str) -> None:
        for index in self._graph.consumers.get(name, ()):
            if index < self._end and index not in self._seen:
                self._seen.add(index)
                heapq.heappush(self._waiting, index)

    def __iter__(self) -> Iterator[int]:
        while self._waiting:
            yield heapq.heappop(self._waiting)


class Walk:
    """The only thing that changes an alignment. `state` shows how far it has come."""

    def __init__(self, graph: Graph, trace: Trace, run_node: RunNode, rules: Rules, ends: Ends) -> None:
        self._made: Feed = {}
        self._fed: Feed = dict(graph.weights)
        self._pairs: dict[str, Pair] = {}
        self._claims: Counter[int] = Counter()
        self._errors: dict[int, RunFailure] = {}
        self._frontier: dict[str, frozenset[int]] = {}
        self._depth: dict[str, int] = {}
        self._namesakes = {tensor: name for name, tensor in trace.hints.items() if name in graph.producer}
        self._largest_kept = LARGE_TENSOR_IN_LARGE_RECORDING if trace.elements > LARGE_RECORDING else LARGE_TENSOR
        self.state = Alignment(
            graph=graph,
            trace=trace,
            matcher=Matcher(trace, rules, graph.store),
            run_node=run_node,
            outputs=ends.outputs,
            made=MappingProxyType(self._made),
            fed=MappingProxyType(self._fed),
            pairs=MappingProxyType(self._pairs),
            claims=MappingProxyType(self._claims),
            errors=MappingProxyType(self._errors),
            frontier=MappingProxyType(self._frontier),
            depth=MappingProxyType(self._depth),
            for_shape=op_kinds.needed_only_for_shape(graph),
            visited=0,
        )
        for name, tensor in ends.inputs.items():
            self._pair(name, Pair(tensor, "input"))
        self._fed |= ends.feed

    def advance(self) -> int:
        """Run the next node, and return its index."""
        index = self.state.visited
        self._visit(index)
        self.state = replace(self.state, visited=index + 1)
        return index

    def mark_mismatch(self, name: str, tensor: int) -> None:
        """Pair the two although they differ, and run again whatever has read the export's value."""
        self._pair(name, Pair(tensor, "mismatch"))
        graph = self.state.graph
        readers = Downstream(graph, name, self.state.visited)
        for index in readers:
            before = {each: self._pairs.get(each) for each in graph.writes[index]}
            self._visit(index)
            for each, old in before.items():
                is_fed_as_before = old and each in self._pairs and self._pairs[each].tensor == old.tensor
                if not is_fed_as_before:
                    readers.add_readers(each)

    def accept_dtypes(self, dtypes: Dtypes) -> None:
        """From now on, tensors that differ in these dtypes are compared by value."""
        matcher = self.state.matcher
        self.state = replace(self.state, matcher=replace(matcher, retyped=matcher.retyped | {dtypes}))

    def _pair(self, name: str, pair: Pair) -> None:
        self._unpair(name)
        self._pairs[name] = pair
        self._claims[pair.tensor] += 1
        self._fed[name] = self.state.substitute(name, pair.tensor)
        if pair.basis == "tie":
            self._fed[name] = reshaped(self._fed[name], shape_of(self._made[name]) or ())
        self._frontier[name] = frozenset([pair.tensor])
        self._depth[name] = 0
        if pair.match and size_of(self._made[name]) > self._largest_kept and self._may_free():
            values.discard(self._made[name])
            self._made[name] = self._fed[name]

    def _may_free(self) -> bool:
        """Once a tensor has matched, only a tolerance of the user's or a lossy budget compares it again."""
        rules = self.state.matcher.rules
        return not (rules.tolerance.ops or rules.budget)

    def _unpair(self, name: str) -> None:
        if old := self._pairs.pop(name, None):
            self._claims[old.tensor] -= 1

    def _visit(self, index: int) -> None:
        graph = self.state.graph
        self._errors.pop(index, None)
        made: Feed = {}
        try:
            made = self.state.run(index, self._fed)
        except RunFailure as failure:
            self._errors[index] = failure
        frontier, depth = self._ancestry(index, ran=bool(made))
        for name in graph.writes[index]:
            stands_for = self._pairs[name].tensor if self.state.is_mismatch(name) else None
            self._unpair(name)
            self._made.pop(name, None)
            self._fed.pop(name, None)
            self._frontier[name] = frontier
            self._depth[name] = depth
            pair = None
            if name in made:
                self._made[name] = self._fed[name] = made[name]
                pair = self._find_pair(name, stands_for)
            elif index in self._errors and self._has_recorded_namesake(name):
                stands_for = self.state.trace.hints[name]  # so that the nodes after it can still be judged
            if pair:
                self._pair(name, pair)
            elif stands_for is not None:
                self._pair(name, Pair(stands_for, "mismatch"))

    def _has_recorded_namesake(self, name: str) -> bool:
        trace = self.state.trace
        return name in trace.hints and trace.values[trace.hints[name]] is not None

    def _ancestry(self, index: int, *, ran: bool) -> tuple[frozenset[int], int]:
        """The frontier and the depth of a node's results. A shape carries nothing of its tensor's values."""
        graph = self.state.graph
        if ran and graph.nodes[index].op_type in op_kinds.SHAPE_ONLY:
            return frozenset(), 0
        reads = graph.reads[index]
        ancestors = {tensor for name in reads for tensor in self._frontier.get(name, ())}
        depth = 1 + max((self._depth.get(name, 0) for name in reads), default=0)
        return frozenset(heapq.nlargest(FRONTIER, ancestors)), depth

    def _find_pair(self, name: str, stands_for: int | None) -> Pair | None:
        state = self.state
        expected = state.outputs.get(name, stands_for)
        if expected is not None:
            return self._pair_as_hinted(name, expected)
        if name in state.trace.hints and (pair := self._pair_as_hinted(name, state.trace.hints[name])):
            return pair
        if state.graph.nodes[state.graph.producer[name]].op_type == "Constant":
            return None
        return self._pair_by_value(name) or likeness.find(state, name, lambda tensor: self._is_free(tensor, name))

    def _is_free(self, tensor: int, name: str) -> bool:
        return self.state.is_unclaimed(tensor) and bool(self._not_promised([tensor], name))

    def _pair_as_hinted(self, name: str, tensor: int) -> Pair | None:
        state = self.state
        ref = self._made[name]
        if state.trace.is_random(tensor) and op_kinds.may_draw(state.graph, state.graph.producer[name]):
            return Pair(tensor, "name")
        if ref is None and state.trace.values[tensor] is None:  # two empty optionals
            return Pair(tensor, "name")
        if pair := self._match(name, [tensor]):
            return pair
        if name in state.trace.hints and state.matcher.within_budget(ref, tensor):
            return Pair(tensor, "name")
        return None

    def _pair_by_value(self, name: str) -> Pair | None:
        state, trace = self.state, self.state.trace
        value = values.load(self._made[name])
        if isinstance(value, np.ndarray) and not value.size:  # it equals any other of its shape
            return None
        frontier = self._frontier[name]
        roots = heapq.nlargest(ROOTS, frontier)
        nearby = self._not_promised(trace.downstream(roots, state.is_unclaimed, NEARBY), name)
        if not is_informative(value):  # only the very next ops, or it would claim some tensor by chance
            next_ones = [each for each in nearby if not frontier.isdisjoint(trace.ops[trace.producer[each]].inputs)]
            return self._match(name, next_ones)
        if pair := self._match(name, nearby):
            return pair
        far = self._not_promised(trace.lookalikes(value.shape, probe(value)), name)
        if pair := self._match(name, filter(state.is_unclaimed, far)):
            return pair
        # A tensor that is paired already is claimed again only exactly: x + 1e-9 is close to x, and is not x.
        pair = self._match(name, [*roots, *far])
        if pair and pair.match and not pair.match.difference.max_abs_error:
            return pair
        return None

    def _match(self, name: str, candidates: Iterable[int]) -> Pair | None:
        ref: Ref = self._made[name]
        return self.state.match(name, ref, self._fed, candidates)

    def _not_promised(self, tensors: Iterable[int], name: str) -> list[int]:
        """A later node that has a recorded tensor's name gets the first try at it."""
        producer = self.state.graph.producer
        return [t for t in tensors if t not in self._namesakes or producer[self._namesakes[t]] <= producer[name]]
