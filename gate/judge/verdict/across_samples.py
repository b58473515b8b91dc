"""One verdict for each node of the file, from the sample, and the turn of a loop, on which it did worst."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from gate.judge.graph.outline import Member
from gate.judge.numerics import signal
from gate.judge.numerics.signal import Tally
from gate.judge.verdict.aligned import Aligned
from gate.judge.verdict.op_verdict import Verdict
from gate.model.result import OpStatus, Source

RANK: dict[OpStatus, int] = {"fail": 3, "known": 2, "pass": 1, "unchecked": 0}


@dataclass(frozen=True)
class Judged:
    verdict: Verdict
    aligned: Aligned  # where it was reached
    members: tuple[Member, ...]  # the file's nodes that it answers for

    @property
    def is_failure(self) -> bool:
        return self.verdict.status in ("fail", "known")


def in_file(aligned: Aligned, verdict: Verdict) -> Judged:
    """Glue is no node of the file. Where it alone is at fault, the node that it stands for is."""
    unrolled = aligned.unrolled
    own = [index for index in verdict.nodes if index not in unrolled.glue]
    if verdict.cause == "condition" or (not own and verdict.status in ("fail", "known")):
        own = verdict.nodes
    return Judged(verdict, aligned, tuple(dict.fromkeys(unrolled.members[index] for index in own)))


def combine(found: Iterable[Judged]) -> list[Judged]:
    """In the order of the file."""
    ranked = _suspicious_first(sorted(_with_labels_pooled(list(found)), key=_rank, reverse=True))
    taken: set[Member] = set()
    dropped: set[tuple[Source, ...]] = set()  # ops without nodes go by their sources
    chosen: list[Judged] = []
    for each in ranked:
        verdict = each.verdict
        members = tuple(member for member in each.members if member not in taken)
        if not verdict.nodes and not each.members:
            is_new = each.is_failure and verdict.sources not in dropped
            dropped.add(verdict.sources)
        elif each.is_failure:
            is_new = members == each.members
        else:
            is_new = bool(members)
        if is_new:
            taken.update(members)
            chosen += _by_body(replace(each, members=members))
    for each in ranked:  # what only a repeated failure holds is part of that fault, and not judged
        if members := tuple(member for member in each.members if member not in taken):
            taken.update(members)
            difference = replace(each.verdict.difference, reason="it cannot be told apart from a failed op")
            verdict = replace(each.verdict, status="unchecked", difference=difference, evidence="weak")
            chosen += _by_body(Judged(verdict, each.aligned, members))
    return sorted(chosen, key=position)


def _rank(judged: Judged) -> tuple[object, ...]:
    verdict = judged.verdict
    return RANK[verdict.status], verdict.evidence == "alone", verdict.evidence != "none", verdict.difference.severity


def _suspicious_first(ranked: list[Judged]) -> list[Judged]:
    """A node that matches the original on one sample, and matches nothing where it is hidden, may be wrong there."""
    matching = {member for each in ranked if each.verdict.evidence == "alone" for member in each.members}

    def is_suspicious(judged: Judged) -> bool:
        return judged.verdict.cause == "hidden" and matching.issuperset(judged.members)

    failures = [each for each in ranked if each.is_failure]
    others = [each for each in ranked if not each.is_failure]
    return failures + sorted(others, key=is_suspicious, reverse=True)


def _with_labels_pooled(found: Sequence[Judged]) -> list[Judged]:
    """Labels that are too few on each sample may be enough together."""
    pools: dict[tuple[Member, ...], Tally] = {}
    for each in found:
        pools[each.members] = pools.get(each.members, Counter()) + each.verdict.matched
    pooled = []
    for each in found:
        shown = each.verdict.if_shown
        if shown and signal.is_beyond_chance(pools[each.members]):
            each = replace(each, verdict=shown)
        pooled.append(each)
    return pooled


def _by_body(judged: Judged) -> Iterator[Judged]:
    """A failure stays one op, wherever its nodes are."""
    bodies = dict.fromkeys(member.within for member in judged.members)
    if judged.is_failure:
        yield judged
        return
    for within in bodies:
        yield replace(judged, members=tuple(member for member in judged.members if member.within == within))


def position(judged: Judged) -> tuple[tuple[int, ...], bool]:
    """An op without nodes stands before the nodes that follow the gap."""
    if judged.members:
        return judged.members[-1].position, True
    return judged.aligned.unrolled.members[judged.verdict.region.nodes[-1]].position, False
