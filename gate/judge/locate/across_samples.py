"""Give each node of the file to one op: that of the sample, and of the turn of a loop, on which it did worst."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gate.judge.decide import rule
from gate.judge.decide.observation import Observation, Tally
from gate.judge.graph.outline import Member
from gate.judge.observe.op import FileOp, ObservedOp
from gate.model.result import Source


def members_of(op: ObservedOp) -> tuple[Member, ...]:
    """Unrolling adds helper nodes. A failure in one is reported against the Loop or If that it came from."""
    unrolled = op.aligned.unrolled
    own = [index for index in op.nodes if index not in unrolled.glue]
    if op.fault == "condition" or (not own and op.verdict.is_failure):
        own = op.nodes
    return tuple(dict.fromkeys(unrolled.members[index] for index in own))


def combine(ops: Iterable[ObservedOp]) -> list[FileOp]:
    """In the order of the file."""
    ranked = _ranked(_with_labels_pooled([FileOp(op, members_of(op)) for op in ops]))
    taken: set[Member] = set()
    dropped: set[tuple[Source, ...]] = set()  # ops without nodes go by their sources
    chosen: list[FileOp] = []
    for each in ranked:
        members = tuple(member for member in each.members if member not in taken)
        if not each.op.nodes:
            is_new = each.verdict.is_failure and each.op.sources not in dropped
            dropped.update([each.op.sources] if is_new else [])
        elif each.verdict.is_failure:
            is_new = members == each.members
        else:
            is_new = bool(members)
        if is_new:
            taken.update(members)
            chosen += _by_body(replace(each, members=members))
    for each in ranked:  # what only a repeated failure holds is part of that fault, and not judged
        if members := tuple(member for member in each.members if member not in taken):
            taken.update(members)
            rest = ObservedOp.of(each.aligned, each.op.region, Observation(doubt="beside a failure"))
            chosen += _by_body(FileOp(rest, members))
    return sorted(chosen, key=lambda each: each.position)


def _ranked(found: list[FileOp]) -> list[FileOp]:
    matching = {member for each in found if each.verdict.evidence == "alone" for member in each.members}

    def precedence(each: FileOp) -> tuple[object, ...]:
        return rule.precedence(each.verdict, matches_elsewhere=matching.issuperset(each.members))

    return sorted(found, key=precedence, reverse=True)


def _with_labels_pooled(found: list[FileOp]) -> list[FileOp]:
    """Labels that are too few on each sample may be enough together."""
    doubtful = {each: rule.matched_labels(each.op.observations) for each in found if each.verdict.status == "unchecked"}
    pools: dict[tuple[Member, ...], Tally] = {}
    for each, labels in doubtful.items():
        pools.setdefault(each.members, Counter()).update(labels)
    return [
        replace(each, other_labels=pools[each.members] - doubtful[each]) if each in doubtful else each for each in found
    ]


def _by_body(each: FileOp) -> Iterator[FileOp]:
    """A failure stays one op, wherever its nodes are."""
    if each.verdict.is_failure:
        yield each
        return
    for within in dict.fromkeys(member.within for member in each.members):
        yield replace(each, members=tuple(member for member in each.members if member.within == within))
