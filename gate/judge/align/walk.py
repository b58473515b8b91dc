"""Run an export one node at a time. Where a result has the value of a recorded tensor, the two are paired, and
later nodes read the original's value, so that no error is handed on."""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from gate.judge import traits
from gate.judge.align.matching import Matcher, is_informative
from gate.judge.align.trace import Trace, probe, shape_of
from gate.judge.compare import Difference, Rule
from gate.judge.graph import Graph
from gate.judge.runner import RunFailure, Runner
from gate.judge.tolerance import Rules
from gate.worker import values
from gate.worker.values import Ref

NEARBY = 24  # recorded tensors to try before looking a value up in the whole run
FRONTIER = 8
CHOOSERS = {"TopK", "ArgMax", "ArgMin"}


@dataclass(frozen=True)
class Pair:
    tensor: int  # the recorded one
    # input, value, tie; name: it has that tensor's name, and is random or lossy on purpose;
    # place: it stands where that tensor does, with another value
    how: str
    strong: bool = True  # False where the value is one that matches by chance
    measured: tuple[Rule, Difference] | None = None


class Walk:
    def __init__(
        self,
        graph: Graph,
        trace: Trace,
        runner: Runner,
        rules: Rules,
        inputs: Mapping[str, tuple[int | None, Ref]],
        outputs: Mapping[str, int],
    ) -> None:
        """`inputs` and `outputs` give the recorded tensor for each of the graph's own."""
        self.graph, self.trace, self.runner, self.outputs = graph, trace, runner, outputs
        self.matcher = Matcher(trace, rules, graph.store)
        self.own: dict[str, Ref] = {}  # what each node made; absent where it, or a node before it, could not run
        self.fed: dict[str, Ref] = dict(graph.weights)  # what the nodes after it read
        self.pairs: dict[str, Pair] = {}
        self.errors: dict[int, RunFailure] = {}
        self.frontier: dict[str, frozenset[int]] = {}  # the nearest paired tensors that it was made from
        self.depth: dict[str, int] = {}  # nodes since then
        self.claims: Counter[int] = Counter()
        self.trial_nodes = 0  # how many have been run on trial
        self.position = 0  # nodes before this one have run
        self._named = {tensor: name for name, tensor in trace.hints.items() if name in graph.producer}
        for name, (tensor, ref) in inputs.items():
            if tensor is not None:
                self.pair(name, Pair(tensor, "input"))
            self.fed[name] = ref

    def is_free(self, tensor: int) -> bool:
        return not self.claims[tensor]

    def fits(self, name: str) -> bool:
        """Whether a paired tensor has the recorded one's shape and type."""
        return self.matcher.fits(self.own.get(name), self.pairs[name].tensor)

    def is_mismatch(self, name: str) -> bool:
        return name in self.pairs and self.pairs[name].how == "place"

    def pair(self, name: str, pair: Pair) -> None:
        self._unpair(name)
        self.pairs[name] = pair
        self.claims[pair.tensor] += 1
        self.fed[name] = self.substitute(name, pair.tensor)
        if pair.how == "tie" and (own := self.own[name]):
            self.fed[name] = {**(self.fed[name] or {}), "shape": own["shape"]}
        self.frontier[name], self.depth[name] = frozenset([pair.tensor]), 0

    def substitute(self, name: str, tensor: int) -> Ref:
        return self.matcher.substitute(tensor, self.own.get(name), self.graph.types.get(name))

    def advance(self) -> int:
        """Run the next node, and return its index."""
        self._visit(self.position)
        self.position += 1
        return self.position - 1

    def revisit_after(self, name: str) -> None:
        """Run again whatever has read an earlier value of this tensor."""
        waiting = list(self.graph.consumers.get(name, ()))
        seen = set(waiting)
        while waiting and (index := heapq.heappop(waiting)) < self.position:
            before = {each: self.pairs.get(each) for each in self.graph.writes[index]}
            self._visit(index)
            for each, old in before.items():
                if not (old and each in self.pairs and self.pairs[each].tensor == old.tensor):
                    for consumer in set(self.graph.consumers.get(each, ())) - seen:
                        seen.add(consumer)
                        heapq.heappush(waiting, consumer)

    def run(self, index: int, known: Mapping[str, Ref]) -> dict[str, Ref]:
        """Nothing, where an input is missing. Raises RunFailure."""
        if not all(name in known for name in self.graph.reads[index]):
            return {}
        return dict(zip(self.graph.writes[index], self.runner.run_node(self.graph, index, known), strict=False))

    def match(
        self, index: int, name: str, ref: Ref, known: Mapping[str, Ref], candidates: Iterable[int]
    ) -> Pair | None:
        candidates = list(candidates)
        beside = [known[each] for each in self.graph.reads[index]]
        if found := self.matcher.first_match(ref, candidates, beside):
            return Pair(found[0], "value", is_informative(values.load(ref)), found[1:])
        node = self.graph.nodes[index]
        if node.op_type in CHOOSERS and not node.domain:
            ties = (tensor for tensor in candidates if self.matcher.tie(node, name, known, ref, tensor))
            return next((Pair(tensor, "tie") for tensor in ties), None)
        return None

    def _unpair(self, name: str) -> None:
        if old := self.pairs.pop(name, None):
            self.claims[old.tensor] -= 1

    def _visit(self, index: int) -> None:
        reads = self.graph.reads[index]
        self.errors.pop(index, None)
        try:
            made = self.run(index, self.fed)
        except RunFailure as failure:
            self.errors[index], made = failure, {}
        frontier = frozenset(heapq.nlargest(FRONTIER, {t for name in reads for t in self.frontier.get(name, ())}))
        depth = 1 + max((self.depth.get(name, 0) for name in reads), default=0)
        passes_on = not made or self.graph.nodes[index].op_type not in traits.SHAPE_ONLY
        for name in self.graph.writes[index]:
            placed = self.pairs.get(name)
            self._unpair(name)
            self.own.pop(name, None)
            self.fed.pop(name, None)
            self.frontier[name], self.depth[name] = (frontier, depth) if passes_on else (frozenset(), 0)
            standing = placed.tensor if placed and placed.how == "place" else None
            pair = None
            if name in made:
                self.own[name] = self.fed[name] = made[name]
                pair = self._find(index, name, frontier, standing)
            elif index in self.errors and name in self.trace.hints and self.trace.values[self.trace.hints[name]]:
                standing = self.trace.hints[name]  # so that the nodes after it can still be judged
            if pair := pair or (None if standing is None else Pair(standing, "place")):
                self.pair(name, pair)

    def _find(self, index: int, name: str, frontier: frozenset[int], placed: int | None) -> Pair | None:
        ref, node = self.own[name], self.graph.nodes[index]
        expected = self.outputs.get(name, placed)
        hinted = self.trace.hints.get(name) if expected is None else expected
        if hinted is not None:
            if self.trace.is_random(hinted) and any(map(traits.may_be_random, self.graph.inside(node))):
                return Pair(hinted, "name")
            if ref is None and self.trace.values[hinted] is None:  # two empty optionals
                return Pair(hinted, "name")
            if pair := self.match(index, name, ref, self.fed, [hinted]):
                return pair
            if name in self.trace.hints and self.matcher.within_budget(ref, hinted):
                return Pair(hinted, "name")
        if expected is not None or node.op_type == "Constant":
            return None
        informative = is_informative(value := values.load(ref))
        roots = heapq.nlargest(3, frontier)
        nearby = self.trace.downstream(roots, self.is_free, NEARBY)
        if not informative:  # only the very next ops, or it would claim some tensor by chance
            nearby = (t for t in nearby if not frontier.isdisjoint(self.trace.ops[self.trace.producer[t]].inputs))
        if pair := self.match(index, name, ref, self.fed, [t for t in nearby if self._is_unpromised(t, index)]):
            return pair
        if not informative or (shape := shape_of(ref)) is None:
            return None
        far = [tensor for tensor in self.trace.lookalikes(shape, probe(value)) if self._is_unpromised(tensor, index)]
        if pair := self.match(index, name, ref, self.fed, filter(self.is_free, far)):
            return pair
        # A tensor that is paired already is claimed again only exactly: x + 1e-9 is close to x, and is not x.
        pair = self.match(index, name, ref, self.fed, [*roots, *far])
        return pair if pair and pair.measured and not pair.measured[1].max_abs_error else None

    def _is_unpromised(self, tensor: int, index: int) -> bool:
        """A later node that has the recorded tensor's name gets the first try."""
        return tensor not in self._named or self.graph.producer[self._named[tensor]] <= index
