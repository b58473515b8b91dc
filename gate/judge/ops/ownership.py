"""Regions overlap where nodes are shared; in a report each node is in exactly one op."""

from dataclasses import replace

from gate.judge.align.regions import Region, joined
from gate.judge.align.walk import Walk
from gate.judge.compare import Difference
from gate.judge.ops.verdict import Verdict, sources_of


def share_out(walk: Walk, verdicts: list[Verdict]) -> list[Verdict]:
    """Give each node to one verdict. A node that also serves a passing op is not blamed."""
    owner: dict[int, int] = {}
    for place, verdict in enumerate(verdicts):
        if verdict.cause != "dropped":
            owner[verdict.region.nodes[-1]] = place
    for place, verdict in sorted(enumerate(verdicts), key=lambda entry: entry[1].status != "pass"):
        for index in verdict.region.nodes if verdict.cause != "dropped" else ():
            owner.setdefault(index, place)
    nodes: list[list[int]] = [[] for _ in verdicts]
    for index in sorted(owner):
        nodes[owner[index]].append(index)
    shared: list[Verdict] = []
    same_fault: dict[object, int] = {}
    for verdict, own in zip(verdicts, nodes, strict=True):
        key = _fault(walk, verdict)
        if verdict.status == "fail" and key and (first := same_fault.setdefault(key, len(shared))) < len(shared):
            region = joined([shared[first].region, verdict.region])
            shared[first] = replace(shared[first], region=region, nodes=sorted(shared[first].nodes + own))
        else:
            shared.append(replace(verdict, nodes=own))
    return shared + [_stray(walk, index) for index in range(len(walk.graph.nodes)) if index not in owner]


def _fault(walk: Walk, verdict: Verdict) -> tuple[object, ...]:
    """Equal for the failures of one op of the original, or of one node that cannot run, that has several results."""
    if verdict.cause == "dropped":
        return verdict.sources
    broken = [index for index in verdict.region.nodes if index in walk.errors]
    return ("nodes", *broken) if broken else tuple(verdict.region.ops)


def _stray(walk: Walk, index: int) -> Verdict:
    """A node that leads to no pair."""
    written = walk.graph.writes[index]
    ops = [walk.trace.producer[walk.trace.hints[name]] for name in written if name in walk.trace.hints][:1]
    region, sources = Region([], [index], ops), sources_of(walk, ops)
    if failure := walk.errors.get(index):
        return Verdict(
            "fail", failure.stage, region, [index], sources, Difference(False, f"does not {failure.stage}: {failure}")
        )
    ran = all(name in walk.own for name in written)
    reason = "nothing in the original compares with its result" if ran else "a node before it cannot run"
    return Verdict("unchecked", None, region, [index], sources, Difference(True, reason))
