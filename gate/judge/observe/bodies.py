"""Observe the nodes that no region holds: If, Loop and Scan themselves, and the bodies that were not unrolled."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gate.judge.align.regions import Region
from gate.judge.decide.difference import Difference
from gate.judge.decide.observation import Observation
from gate.judge.execute.unroll import Decision
from gate.judge.graph.outline import Member
from gate.judge.observe.aligned import Aligned
from gate.judge.observe.op import FileOp, ObservedOp, without_region

Runs = list[tuple[Aligned, Decision]]


def with_wrong_condition(turned: Aligned, member: Member, ops: list[ObservedOp]) -> list[ObservedOp]:
    """`ops` are from a run in which this If was made to take its other branch, and none of them fails."""
    alignment, unrolled = turned.alignment, turned.unrolled
    marker = min(index for index in unrolled.glue if unrolled.members[index] is member)
    nodes = alignment.graph.cone(alignment.graph.writes[marker], alignment.pairs)
    innocent = {index for op in ops if op.agrees for index in op.nodes} - {marker}
    blamed = [index for index in nodes if index not in innocent]
    reads = [read.source for read in alignment.trace.reads if read.kind == "branch"]
    difference = Difference(False, "it takes the wrong branch: with the other one, every op is right")
    found = Observation("condition", difference, origin=turned.sample.origin)
    failed = replace(
        ObservedOp.of(turned, Region([], nodes, []), found), nodes=blamed, blamed=tuple(dict.fromkeys(reads))
    )
    return [failed, *(op for op in ops if set(blamed).isdisjoint(op.nodes))]


def complete(ops: Sequence[FileOp], inspected: Sequence[Aligned], members: Sequence[Member]) -> list[FileOp]:
    """The ops, and more for the nodes that none of them holds. `members` are the file's outermost nodes."""
    if not any(member.bodies for member in members):
        return list(ops)
    found = list(ops)
    taken = {member for each in ops for member in each.members}
    runs: dict[Member, Runs] = {}
    for aligned in inspected:
        for decision in aligned.unrolled.decisions:
            runs.setdefault(decision.member, []).append((aligned, decision))
    for member, own_runs in runs.items():
        if member not in taken:
            found = _with_steering(found, member, own_runs)
    owners = {member: each for each in found for member in each.members}
    for member in members:
        found += _inside(member, owners[member], owners, set(runs))
    return sorted(found, key=lambda each: each.position)


def _with_steering(ops: list[FileOp], member: Member, runs: Runs) -> list[FileOp]:
    """The nodes that compute a condition match nothing in the original. The path that they chose is their result."""
    steering: set[Member] = set()
    is_steered_by_inputs = False
    for aligned, decision in runs:
        graph = aligned.alignment.graph
        steering.update(aligned.unrolled.members[i] for i in graph.cone(decision.conditions, aligned.alignment.pairs))
        is_steered_by_inputs |= not graph.made_from(graph.inputs).isdisjoint(decision.conditions)
    went_every_way = {decision.body for _, decision in runs} >= member.bodies.keys()
    seen = Observation(doubt="one way" if is_steered_by_inputs and not went_every_way else None)
    strays = [each for each in ops if each.verdict.doubt == "unpaired" and steering.issuperset(each.members)]
    by_body: dict[str | None, list[Member]] = {}
    for each in [*(inner for stray in strays for inner in stray.members), member]:
        by_body.setdefault(each.within, []).append(each)
    steered = [without_region(runs[0][0], held, seen) for held in by_body.values()]
    return [each for each in ops if not any(each is stray for stray in strays)] + steered


def _inside(member: Member, owner: FileOp, owners: dict[Member, FileOp], unrolled: set[Member]) -> Iterator[FileOp]:
    """Ops for the nodes in a member's bodies that have none yet. `owner` holds the member."""
    for body in member.bodies.values():
        left = tuple(inner for inner in body if inner not in owners)
        rest = _for_the_rest(member, owner, left, is_unrolled=member in unrolled)
        if left:
            yield rest
        for inner in body:
            yield from _inside(inner, owners.get(inner, rest), owners, unrolled)


def _for_the_rest(member: Member, owner: FileOp, left: tuple[Member, ...], *, is_unrolled: bool) -> FileOp:
    """A loop that passes as a whole has shown its body. Which branch of an If ran cannot be told from outside."""
    if is_unrolled or owner.verdict.doubt == "path not taken":
        return without_region(owner.aligned, left, Observation(doubt="path not taken"))
    if owner.verdict.status == "pass" and len(member.bodies) == 1:
        return replace(owner, op=replace(owner.op, nodes=[], is_merged=True), members=left)
    return without_region(owner.aligned, left, Observation(doubt="inside a whole"))
