"""Cut an aligned graph at its pairs, into the smallest pieces that can be judged alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gate.judge.align.alignment import Alignment


@dataclass(frozen=True)
class Region:
    results: list[str]  # the paired outputs of its last node
    nodes: list[int]  # all that lie between those and the pairs before; regions may share some
    ops: list[int]  # of the original


def regions(alignment: Alignment) -> list[Region]:
    found = []
    for written in alignment.graph.writes:
        if results := [name for name in written if name in alignment.pairs]:
            nodes = alignment.graph.cone(results, alignment.pairs)
            ops = source_ops(alignment, nodes, [alignment.pairs[name].tensor for name in results])
            found.append(Region(results, nodes, ops))
    return found


def joined(parts: Sequence[Region]) -> Region:
    results = list(dict.fromkeys(name for part in parts for name in part.results))
    nodes = sorted({index for part in parts for index in part.nodes})
    ops = sorted({op for part in parts for op in part.ops})
    return Region(results, nodes, ops)


def source_ops(alignment: Alignment, nodes: Iterable[int], results: list[int]) -> list[int]:
    """The original's ops that these nodes stand for."""
    trace = alignment.trace
    given = alignment.paired_inputs(nodes)

    def is_given(tensor: int) -> bool:
        return alignment.is_claimed(tensor) or any(trace.same(tensor, other) for other in given)

    return trace.upstream(results, is_given)
