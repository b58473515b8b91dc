"""One verdict for each node, from the sample on which it did worst."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from gate.judge.verdict.candidate import Aligned
from gate.judge.verdict.op_verdict import Verdict
from gate.model.result import OpStatus, Source

RANK: dict[OpStatus, int] = {"fail": 3, "known": 2, "pass": 1, "unchecked": 0}


@dataclass(frozen=True)
class Judged:
    verdict: Verdict
    aligned: Aligned  # where it was reached


def combine(found: Iterable[Judged]) -> list[Judged]:
    """In the order of the graph."""
    ranked = sorted(found, key=lambda each: (RANK[each.verdict.status], each.verdict.difference.severity), reverse=True)
    taken: set[int] = set()
    dropped: set[tuple[Source, ...]] = set()  # ops without nodes go by their sources
    chosen = []
    for each in ranked:
        verdict = each.verdict
        nodes = [index for index in verdict.nodes if index not in taken]
        if not verdict.nodes:
            is_new = verdict.status not in ("fail", "known") or verdict.sources not in dropped
            dropped.add(verdict.sources)
        elif verdict.status in ("fail", "known"):
            is_new = nodes == verdict.nodes
        else:
            is_new = bool(nodes)
        if is_new:
            taken.update(nodes)
            chosen.append(replace(each, verdict=replace(verdict, nodes=nodes)))
    for each in ranked:  # what only a repeated failure holds is part of that fault, and not judged
        if nodes := [index for index in each.verdict.nodes if index not in taken]:
            taken.update(nodes)
            difference = replace(each.verdict.difference, reason="it cannot be told apart from a failed op")
            verdict = replace(each.verdict, status="unchecked", nodes=nodes, difference=difference)
            chosen.append(replace(each, verdict=verdict))
    return sorted(chosen, key=_position)


def _position(judged: Judged) -> tuple[int, bool]:
    """An op without nodes stands before the nodes that follow the gap."""
    verdict = judged.verdict
    return (verdict.nodes or verdict.region.nodes)[-1], bool(verdict.nodes)
