"""The outputs are wrong although every op is right alone: find the nodes that go wrong together."""

import bisect
from collections.abc import Sequence
from dataclasses import replace

from gate.judge.align.regions import Region
from gate.judge.execute.runner import RunFailure
from gate.judge.graph import op_kinds
from gate.judge.numerics.compare import Difference, compare
from gate.judge.verdict import outputs
from gate.judge.verdict.aligned import Aligned
from gate.judge.verdict.op_verdict import Verdict, sources_of
from gate.judge.verdict.pardons import OutputPardons, must_be_pinned
from gate.worker import values
from gate.worker.protocol import Ref

PRUNED_NODES = 48  # a longer run is not thinned node by node
SLACKS = (20.0, 1.0)  # far past the tolerance where possible, so that rounding on the way is not taken for the fault


def locate(pardons: OutputPardons, verdicts: list[Verdict]) -> list[Verdict] | None:
    """The verdicts with the culprit failed, if one is found."""
    if _is_right_unoptimized(pardons, must_be_pinned(verdicts)):
        return _blame_fusion(pardons.aligned, verdicts, _nodes_of(must_be_pinned(verdicts)), SLACKS)
    if pardons.aligned.candidate.rules.budget:  # the losses of many ops add up, and no one of them is to blame
        return None
    return _blame_magnified(pardons, verdicts)


def locate_hidden(aligned: Aligned, verdicts: list[Verdict], hidden: list[str]) -> list[Verdict] | None:
    """The same where the outputs are right, but would not show that the `hidden` tensors are wrong."""
    graph, fed = aligned.alignment.graph, aligned.alignment.fed
    coarse = [verdict for verdict in verdicts if any(graph.nodes[i].op_type in op_kinds.JUMPS for i in verdict.nodes)]
    pinned = [*must_be_pinned(verdicts), *coarse]
    try:
        got = outputs.tensors(aligned, aligned.runner, hidden, outputs.results_of(pinned), optimize=True)
    except RunFailure:
        return None
    wrong = [name for name in hidden if not _difference(aligned, got[name], fed[name], SLACKS[0]).ok]
    if not wrong:
        return None
    unrelated = set(range(len(graph.nodes))) - set(graph.cone(wrong))
    return _blame_fusion(aligned, verdicts, unrelated | _nodes_of(pinned), SLACKS[:1])


def _nodes_of(verdicts: Sequence[Verdict]) -> set[int]:
    return {index for verdict in verdicts for index in verdict.nodes}


def _difference(aligned: Aligned, got: Ref, want: Ref, slack: float) -> Difference:
    rule = aligned.candidate.rules.for_output(None, [want])
    return compare(values.load(got), values.load(want), replace(rule, rtol=rule.rtol * slack))


def _is_right_unoptimized(pardons: OutputPardons, pinned: Sequence[Verdict]) -> bool:
    return pardons.after_rounding(outputs.pinned_unoptimized(pardons.aligned, pinned)).ok


def _blame_magnified(pardons: OutputPardons, verdicts: list[Verdict]) -> list[Verdict] | None:
    """The first op whose exact value mends the outputs."""
    alignment = pardons.aligned.alignment
    passing = [verdict for verdict in verdicts if verdict.agrees]

    def mends(last: int) -> bool:
        return _is_right_unoptimized(pardons, [*must_be_pinned(verdicts), *passing[: last + 1]])

    first = bisect.bisect_left(range(len(passing)), True, key=mends)
    if first == len(passing):
        return None
    culprit = passing[first]
    error = culprit.difference.max_abs_error or 0.0
    reason = f"it errs by only {error:.2g}, but what follows magnifies that: with its exact value the outputs are right"
    results = [name for name in alignment.outputs if name in alignment.pairs]
    blamed = replace(
        culprit,
        status="fail",
        cause="magnified",
        difference=Difference(False, reason, error),
        shown_by=Region(results, alignment.graph.cone(results), []),
    )
    return [blamed if verdict is culprit else verdict for verdict in verdicts]


def _blame_fusion(
    aligned: Aligned, verdicts: list[Verdict], skipped: set[int], slacks: Sequence[float]
) -> list[Verdict] | None:
    """The shortest run of nodes that the runtime gets wrong when it may optimize them."""
    alignment = aligned.alignment
    search = _FusionSearch(aligned)
    nodes = search.shortest_failing(skipped, slacks)
    difference = search.failure(nodes)
    if difference is None:
        return None
    involved = [verdict for verdict in verdicts if not set(nodes).isdisjoint(verdict.nodes)]
    ops = sorted({op for verdict in involved for op in verdict.region.ops})
    members = sorted({index for verdict in involved for index in verdict.region.nodes})
    fused = Verdict(
        "fail",
        "fusion",
        Region([name for name in search.results(members) if name in alignment.pairs], members, ops),
        sorted(index for verdict in involved for index in verdict.nodes),
        sources_of(alignment.trace, ops, failed=True),
        difference,
        shown_by=Region(search.results(nodes), search.with_constants(nodes), ops),
    )
    return [verdict for verdict in verdicts if verdict not in involved] + [fused]


class _FusionSearch:
    def __init__(self, aligned: Aligned) -> None:
        self.aligned = aligned
        self.graph = aligned.alignment.graph
        self.variable = self.graph.made_from(self.graph.inputs)
        self.slack = SLACKS[0]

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
        candidate, fed = self.aligned.candidate, self.aligned.alignment.fed
        members, names = self.with_constants(nodes), self.results(nodes)
        if not names or not all(name in fed for name in self.graph.needs(members)):
            return None
        try:
            unoptimized = candidate.reference_runtime.run_nodes(self.graph, members, fed, names, optimize=False)
        except RunFailure:
            return None
        try:
            optimized = self.aligned.runner.run_nodes(self.graph, members, fed, names, optimize=True)
        except RunFailure as error:
            return Difference(False, f"together these nodes do not {error.stage}: {error}")
        for got, want in zip(optimized, unoptimized, strict=True):
            difference = _difference(self.aligned, got, want, self.slack)
            if not difference.ok:
                return replace(difference, reason=f"run together, {difference.reason}")
        return None
