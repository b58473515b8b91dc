"""Verdicts for the nodes that no region holds: If, Loop and Scan themselves, and the bodies that were not unrolled."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gate.judge.align.regions import Region
from gate.judge.execute.unroll import Decision
from gate.judge.graph.outline import Member
from gate.judge.numerics.compare import Difference
from gate.judge.verdict.across_samples import Judged, position
from gate.judge.verdict.aligned import Aligned
from gate.judge.verdict.op_verdict import Verdict

NEVER_RAN = "no sample takes this path. Give 'samples', or a 'value' or 'dims', that do"
ONE_WAY = "it went the same way on every sample. Give 'samples', or a 'value' or 'dims', that take the other"
INSIDE_A_WHOLE = "it is in a body that was run as a whole, so it is not known whether it ran"


def blame_condition(turned: Aligned, member: Member, verdicts: list[Verdict]) -> list[Verdict]:
    """`verdicts` are from a run in which this If was made to take its other branch, and none of them fails."""
    alignment, unrolled = turned.alignment, turned.unrolled
    marker = min(index for index in unrolled.glue if unrolled.members[index] is member)
    nodes = alignment.graph.cone(alignment.graph.writes[marker], alignment.pairs)
    innocent = {index for verdict in verdicts if verdict.agrees for index in verdict.nodes} - {marker}
    blamed = [index for index in nodes if index not in innocent]
    reads = [read.source for read in alignment.trace.reads if read.kind == "branch"]
    difference = Difference(False, "it takes the wrong branch: with the other one, every op is right")
    failed = Verdict("fail", "condition", Region([], nodes, []), blamed, tuple(dict.fromkeys(reads)), difference)
    return [failed, *(verdict for verdict in verdicts if set(blamed).isdisjoint(verdict.nodes))]


def complete(ops: Sequence[Judged], inspected: Sequence[Aligned], members: Sequence[Member]) -> list[Judged]:
    """`members` are the file's outermost nodes."""
    if not any(member.bodies for member in members):
        return list(ops)
    found = list(ops)
    taken = {member for each in ops for member in each.members}
    for member, runs in _runs(inspected).items():
        if member not in taken:
            found = _with_steering(found, member, runs)
    owners = {member: each for each in found for member in each.members}
    for member in members:
        found += _inside(member, owners[member], owners, {decision.member for decision in _all(inspected)})
    return sorted(found, key=position)


def _all(inspected: Sequence[Aligned]) -> list[Decision]:
    return [decision for aligned in inspected for decision in aligned.unrolled.decisions]


def _runs(inspected: Sequence[Aligned]) -> dict[Member, list[tuple[Aligned, Decision]]]:
    runs: dict[Member, list[tuple[Aligned, Decision]]] = {}
    for aligned in inspected:
        for decision in aligned.unrolled.decisions:
            runs.setdefault(decision.member, []).append((aligned, decision))
    return runs


def _with_steering(ops: list[Judged], member: Member, runs: list[tuple[Aligned, Decision]]) -> list[Judged]:
    """The nodes that compute a condition match nothing in the original. The path that they chose is their result."""
    steering: set[Member] = set()
    is_steered_by_inputs = False
    for aligned, decision in runs:
        graph = aligned.alignment.graph
        steering.update(aligned.unrolled.members[i] for i in graph.cone(decision.conditions, aligned.alignment.pairs))
        is_steered_by_inputs |= not graph.made_from(graph.inputs).isdisjoint(decision.conditions)
    went_every_way = {decision.body for _, decision in runs} >= member.bodies.keys()
    verdict = Verdict("pass", None, Region([], [], []), [], (), Difference(True), evidence="merged")
    if is_steered_by_inputs and not went_every_way:
        verdict = replace(verdict, status="unchecked", difference=Difference(True, ONE_WAY), evidence="weak")
    strays = [each for each in ops if _is_stray(each) and steering.issuperset(each.members)]
    by_body: dict[str | None, list[Member]] = {}
    for each in [*(inner for stray in strays for inner in stray.members), member]:
        by_body.setdefault(each.within, []).append(each)
    steered = [Judged(verdict, runs[0][0], tuple(held)) for held in by_body.values()]
    return [each for each in ops if not any(each is stray for stray in strays)] + steered


def _is_stray(judged: Judged) -> bool:
    return judged.verdict.evidence == "weak" and not judged.verdict.region.results


def _inside(member: Member, owner: Judged, owners: dict[Member, Judged], unrolled: set[Member]) -> Iterator[Judged]:
    """`owner` holds the member."""
    for body in member.bodies.values():
        left = tuple(inner for inner in body if inner not in owners)
        rest = Judged(_for_the_rest(member, owner.verdict, is_unrolled=member in unrolled), owner.aligned, left)
        if left:
            yield rest
        for inner in body:
            yield from _inside(inner, owners.get(inner, rest), owners, unrolled)


def _for_the_rest(member: Member, outer: Verdict, *, is_unrolled: bool) -> Verdict:
    """A loop that passes as a whole has shown its body. Which branch of an If ran cannot be told from outside."""
    unchecked = Verdict("unchecked", None, Region([], [], []), [], (), Difference(True, NEVER_RAN), evidence="none")
    if is_unrolled or outer.difference.reason == NEVER_RAN:
        return unchecked
    if outer.status == "pass" and len(member.bodies) == 1:
        return replace(outer, nodes=[], evidence="merged")
    return replace(unchecked, difference=Difference(True, INSIDE_A_WHOLE))
