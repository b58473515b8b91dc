"""Find the shortest run of nodes that the runtime gets wrong when it may optimize them."""

import bisect
from collections.abc import Sequence
from dataclasses import replace

from gate.judge.align.regions import Region
from gate.judge.decide import thresholds
from gate.judge.decide.difference import Difference
from gate.judge.decide.observation import Observation, Proof, Retry
from gate.judge.execute import nudging
from gate.judge.execute.runner import RunFailure
from gate.judge.graph import op_kinds
from gate.judge.graph.refs import shape_of
from gate.judge.numerics.compare import Rule, compare
from gate.judge.numerics.rounding import Rounding, recompare
from gate.judge.observe.aligned import Aligned
from gate.judge.observe.op import ObservedOp
from gate.worker import values
from gate.worker.protocol import Feed, Ref

PRUNED_NODES = 48  # a longer run is not thinned node by node


def observe(aligned: Aligned, ops: list[ObservedOp], skipped: set[int], *, only_gross: bool) -> list[ObservedOp] | None:
    """The ops, with those that fail together joined into one. None where no run of nodes does."""
    search = _FusionSearch(aligned)
    nodes = search.shortest_failing(skipped, [thresholds.GROSS_FUSION] if only_gross else [thresholds.GROSS_FUSION, 1])
    difference = search.failure(nodes)
    if difference is None:
        return None
    proof = Proof(search.results(nodes), search.with_constants(nodes))
    found = Observation("fusion", difference, search.within_rounding(nodes), origin=aligned.sample.origin, proof=proof)
    if not found.differs:
        return None
    involved = [op for op in ops if not set(nodes).isdisjoint(op.nodes)]
    members = sorted({index for op in involved for index in op.region.nodes})
    results = [name for name in search.results(members) if name in aligned.alignment.pairs]
    region = Region(results, members, sorted({each for op in involved for each in op.region.ops}))
    fused = ObservedOp.of(aligned, region, found, *(each for op in involved for each in op.observations))
    fused = replace(fused, nodes=sorted(index for op in involved for index in op.nodes))
    return [op for op in ops if op not in involved] + [fused]


def rule_for(aligned: Aligned, want: Ref, slack: float) -> Rule:
    """For a tensor at the end of many nodes."""
    rule = aligned.alignment.matcher.rules.for_output(None, [want])
    return replace(rule, rtol=rule.rtol * slack)


class _FusionSearch:
    def __init__(self, aligned: Aligned) -> None:
        self.aligned = aligned
        self.graph = aligned.alignment.graph
        drawing = [index for index in range(len(self.graph.nodes)) if op_kinds.may_draw(self.graph, index)]
        drawn = [name for index in drawing for name in self.graph.writes[index]]
        self.variable = self.graph.made_from([*self.graph.inputs, *drawn])
        self.slack = 1.0

    def shortest_failing(self, skipped: set[int], slacks: Sequence[float]) -> list[int]:
        """Empty if even all nodes together do not fail."""
        writes = self.graph.writes
        order = [i for i in range(len(writes)) if i not in skipped and not self.variable.isdisjoint(writes[i])]
        for self.slack in slacks:
            if self._fails(order):
                return self._thinned(self._trimmed(order))
        return []

    def _trimmed(self, order: list[int]) -> list[int]:
        end = 1 + bisect.bisect_left(range(len(order) - 1), True, key=lambda last: self._fails(order[: last + 1]))
        start = bisect.bisect_left(range(1, end), True, key=lambda first: not self._fails(order[first:end]))
        return order[start:end]

    def _thinned(self, nodes: list[int]) -> list[int]:
        if len(nodes) > PRUNED_NODES:
            return nodes
        for index in list(nodes):
            fewer = [each for each in nodes if each != index]
            if self._fails(fewer):
                nodes = fewer
        return nodes

    def with_constants(self, nodes: Sequence[int]) -> list[int]:
        """A fusion may need to see them."""
        constants = [name for name in self.graph.needs(nodes) if name not in self.variable]
        return sorted({*nodes, *self.graph.cone(constants)})

    def results(self, nodes: Sequence[int]) -> list[str]:
        """What they make that is read outside them."""
        graph, inside = self.graph, set(nodes)
        names = (name for index in nodes for name in graph.writes[index])
        return [name for name in names if name in graph.outputs or not inside.issuperset(graph.consumers.get(name, ()))]

    def _fails(self, nodes: Sequence[int]) -> bool:
        return self.failure(nodes) is not None

    def failure(self, nodes: Sequence[int]) -> Difference | None:
        stage, fed = self.aligned.stage, self.aligned.alignment.fed
        members, names = self.with_constants(nodes), self.results(nodes)
        if not names or not all(name in fed for name in self.graph.needs(members)):
            return None
        try:
            unoptimized = stage.reference_runtime.run_nodes(self.graph, members, fed, names, optimize=False)
        except RunFailure:
            return None
        try:
            optimized = self.aligned.runner.run_nodes(self.graph, members, fed, names, optimize=True)
        except RunFailure as error:
            return Difference(False, f"together these nodes do not {error.phase}: {error}")
        for got, want in zip(optimized, unoptimized, strict=True):
            difference = compare(values.load(got), values.load(want), rule_for(self.aligned, want, self.slack))
            if not difference.ok:
                return replace(difference, reason=f"run together, {difference.reason}")
        return None

    def within_rounding(self, nodes: Sequence[int]) -> Retry | None:
        """For nodes that differ when optimized: whether the last bits of their inputs move them as far."""
        aligned, fed = self.aligned, self.aligned.alignment.fed
        members, names = self.with_constants(nodes), self.results(nodes)
        inputs = [name for name in self.graph.needs(members) if name in self.variable]

        def unoptimized(replaced: Feed) -> list[Ref]:
            known = aligned.alignment.with_values(replaced)
            return aligned.stage.reference_runtime.run_nodes(self.graph, members, known, names, optimize=False)

        try:
            got, want = aligned.runner.run_nodes(self.graph, members, fed, names, optimize=True), unoptimized({})
            noise: nudging.Noise = [None] * len(names)
            for direction in (1, -1):
                nudge = nudging.nudge(self.graph.store, 0, direction)
                moved = unoptimized({name: nudge(fed[name]) for name in inputs})
                noise = nudging.largest(noise, nudging.responses(want, moved))
        except RunFailure:
            return None
        passed = None
        for ours, theirs, each in zip(got, want, noise, strict=True):
            if each is None or shape_of(ours) != shape_of(theirs):
                return None
            rule = rule_for(aligned, theirs, 1)
            passed = recompare(values.load(ours), values.load(theirs), rule, Rounding(each, unstable=each))
            if passed is None:
                return None
        return Retry("rounding", passed) if passed else None
