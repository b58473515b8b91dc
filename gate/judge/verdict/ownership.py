"""Regions overlap where nodes are shared; in a report each node is in exactly one op."""

from dataclasses import replace

from gate.judge.align.alignment import Alignment
from gate.judge.align.regions import Region, joined
from gate.judge.numerics.compare import Difference
from gate.judge.verdict.alone import does_not_run
from gate.judge.verdict.op_verdict import Verdict, sources_of


def share_out(alignment: Alignment, verdicts: list[Verdict]) -> list[Verdict]:
    """Give each node to one verdict. A node that also serves a passing op is not blamed."""
    having_nodes = [verdict for verdict in verdicts if verdict.cause != "dropped"]
    owners = {verdict.region.nodes[-1]: verdict for verdict in having_nodes}
    for verdict in sorted(having_nodes, key=lambda verdict: verdict.status != "pass"):
        for index in verdict.region.nodes:
            owners.setdefault(index, verdict)
    owned: dict[Verdict, list[int]] = {verdict: [] for verdict in verdicts}
    for index in sorted(owners):
        owned[owners[index]].append(index)
    shared = _one_for_each_fault(alignment, [replace(verdict, nodes=nodes) for verdict, nodes in owned.items()])
    strays = [index for index in range(len(alignment.graph.nodes)) if index not in owners]
    return shared + [_stray(alignment, index) for index in strays]


def _one_for_each_fault(alignment: Alignment, verdicts: list[Verdict]) -> list[Verdict]:
    kept: list[Verdict] = []
    positions: dict[tuple[object, ...], int] = {}
    for verdict in verdicts:
        fault = _fault(alignment, verdict)
        if fault in positions:
            first = kept[positions[fault]]
            region = joined([first.region, verdict.region])
            kept[positions[fault]] = replace(first, region=region, nodes=sorted(first.nodes + verdict.nodes))
            continue
        if fault:
            positions[fault] = len(kept)
        kept.append(verdict)
    return kept


def _fault(alignment: Alignment, verdict: Verdict) -> tuple[object, ...]:
    """Equal for the failures of one op of the original, or of one node that cannot run, that has several results."""
    if verdict.status != "fail":
        return ()
    if verdict.cause == "dropped":
        return verdict.sources
    if broken := [index for index in verdict.region.nodes if index in alignment.errors]:
        return ("nodes", *broken)
    return tuple(verdict.region.ops)


def _stray(alignment: Alignment, index: int) -> Verdict:
    """A node that leads to no pair."""
    trace = alignment.trace
    written = alignment.graph.writes[index]
    ops = [trace.producer[trace.hints[name]] for name in written if name in trace.hints][:1]
    region = Region([], [index], ops)
    sources = sources_of(trace, ops)
    if failure := alignment.errors.get(index):
        return Verdict("fail", failure.stage, region, [index], sources, does_not_run(failure))
    reason = "a node before it cannot run"
    if all(name in alignment.made for name in written):
        reason = "nothing in the original compares with its result"
    return Verdict("unchecked", None, region, [index], sources, Difference(True, reason))
