"""The outputs are wrong although every op is right alone: find the nodes that go wrong together."""

import bisect
from collections.abc import Sequence
from dataclasses import replace

from gate.judge.align.regions import Region
from gate.judge.align.walk import Walk
from gate.judge.compare import Difference, compare
from gate.judge.ops.verdict import Verdict, sources_of
from gate.judge.outputs import Excuses
from gate.judge.runner import RunFailure, Runner
from gate.judge.subject import Subject
from gate.worker import values

PRUNED_NODES = 48  # a longer slice is not thinned node by node


def locate(subject: Subject, runner: Runner, excuses: Excuses, verdicts: list[Verdict]) -> list[Verdict]:
    excused = [v for v in verdicts if v.status == "known" or v.cause in ("random", "tie")]
    if excuses.pinned(excused, subject.plain, optimize=False, guard=False).ok:
        return _blame_fusion(subject, runner, excuses.walk, verdicts, excused)
    if subject.rules.budget:  # the losses of many ops add up, and no one of them is to blame
        return verdicts
    return _blame_magnified(subject, excuses, verdicts, excused)


def _blame_magnified(
    subject: Subject, excuses: Excuses, verdicts: list[Verdict], excused: list[Verdict]
) -> list[Verdict]:
    """The first op whose exact value mends the outputs."""
    passing = [verdict for verdict in verdicts if verdict.status == "pass" and verdict.region.results]

    def mends(count: int) -> bool:
        return excuses.pinned([*excused, *passing[: count + 1]], subject.plain, optimize=False, guard=False).ok

    first = bisect.bisect_left(range(len(passing)), True, key=mends)
    if first == len(passing):
        return verdicts
    culprit = passing[first]
    error = culprit.difference.max_abs_error or 0.0
    reason = f"it errs by only {error:.2g}, but what follows magnifies that: with its exact value the outputs are right"
    results = [name for name in excuses.walk.outputs if name in excuses.walk.pairs]
    blamed = replace(
        culprit,
        status="fail",
        cause="magnified",
        difference=Difference(False, reason, error),
        shown_by=Region(results, subject.graph.cone(results), []),
    )
    return [blamed if verdict is culprit else verdict for verdict in verdicts]


def _blame_fusion(
    subject: Subject, runner: Runner, walk: Walk, verdicts: list[Verdict], excused: list[Verdict]
) -> list[Verdict]:
    """The shortest run of nodes that the runtime gets wrong when it may optimize them."""
    graph = subject.graph
    skipped = {index for verdict in excused for index in verdict.nodes}
    variable = set(graph.inputs)
    for index, written in enumerate(graph.writes):
        if not variable.isdisjoint(graph.reads[index]):
            variable.update(written)
    order = [i for i, written in enumerate(graph.writes) if i not in skipped and not variable.isdisjoint(written)]

    def with_constants(nodes: Sequence[int]) -> list[int]:  # a fusion may need to see them
        return sorted({*nodes, *graph.cone(name for name in graph.needs(nodes) if name not in variable)})

    def results(nodes: Sequence[int]) -> list[str]:
        inside = set(nodes)
        names = (name for index in nodes for name in graph.writes[index])
        return [name for name in names if name in graph.outputs or not inside.issuperset(graph.consumers.get(name, ()))]

    def failure(nodes: Sequence[int], slack: float) -> Difference | None:
        members, names = with_constants(nodes), results(nodes)
        if not names or not all(name in walk.fed for name in graph.needs(members)):
            return None
        try:
            want = subject.plain.run_nodes(graph, members, walk.fed, names, optimize=False)
        except RunFailure:
            return None
        try:
            got = runner.run_nodes(graph, members, walk.fed, names, optimize=True)
        except RunFailure as error:
            return Difference(False, f"together these nodes do not {error.stage}: {error}")
        rules = [subject.rules.for_output(None, [ref]) for ref in want]
        pairs = zip(got, want, rules, strict=True)
        found = (compare(values.load(g), values.load(w), replace(rule, rtol=rule.rtol * slack)) for g, w, rule in pairs)
        return next((replace(d, reason=f"run together, {d.reason}") for d in found if not d.ok), None)

    # Far past the tolerance where possible, so that rounding on the way is not taken for the fault.
    slack = next((each for each in (20.0, 1.0) if failure(order, each)), None)
    if slack is None:
        return verdicts
    end = 1 + bisect.bisect_left(range(len(order) - 1), True, key=lambda last: bool(failure(order[: last + 1], slack)))
    start = bisect.bisect_left(range(1, end), True, key=lambda first: not failure(order[first:end], slack))
    nodes = order[start:end]
    for index in list(nodes) if len(nodes) <= PRUNED_NODES else ():
        if failure(fewer := [each for each in nodes if each != index], slack):
            nodes = fewer
    if not (difference := failure(nodes, slack)):
        return verdicts
    involved = [verdict for verdict in verdicts if not set(nodes).isdisjoint(verdict.nodes)]
    ops = sorted({op for verdict in involved for op in verdict.region.ops})
    members = sorted({index for verdict in involved for index in verdict.region.nodes})
    region = Region([name for name in results(members) if name in walk.pairs], members, ops)
    owned = sorted(index for verdict in involved for index in verdict.nodes)
    shown_by = Region(results(nodes), with_constants(nodes), ops)
    fused = Verdict("fail", "fusion", region, owned, sources_of(walk, ops, True), difference, shown_by=shown_by)
    return [verdict for verdict in verdicts if verdict not in involved] + [fused]
