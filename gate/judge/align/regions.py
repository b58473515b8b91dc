"""Cut an aligned graph at its pairs, into the smallest pieces that can be judged alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gate.judge.align.walk import Walk


@dataclass(frozen=True)
class Region:
    results: list[str]  # the paired outputs of its last node
    nodes: list[int]  # all that lie between those and the pairs before; regions may share some
    ops: list[int]  # of the original


def regions(walk: Walk) -> list[Region]:
    found = []
    for written in walk.graph.writes:
        if results := [name for name in written if name in walk.pairs]:
            nodes = walk.graph.cone(results, walk.pairs)
            found.append(Region(results, nodes, source_ops(walk, nodes, [walk.pairs[name].tensor for name in results])))
    return found


def joined(parts: Sequence[Region]) -> Region:
    results = list(dict.fromkeys(name for part in parts for name in part.results))
    return Region(results, sorted({i for part in parts for i in part.nodes}), sorted({o for p in parts for o in p.ops}))


def source_ops(walk: Walk, nodes: Iterable[int], results: list[int]) -> list[int]:
    """The original's ops that these nodes stand for."""
    trace = walk.trace
    given = {walk.pairs[name].tensor for name in walk.graph.needs(nodes) if name in walk.pairs}

    def is_given(tensor: int) -> bool:
        return not walk.is_free(tensor) or any(trace.same(tensor, other) for other in given)

    return trace.upstream(results, is_given)
