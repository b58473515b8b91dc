"""Wider regions around an op.

Where the two sides cut one function into ops at other places, an op may differ alone and agree with its neighbours.
"""

from collections.abc import Callable, Iterator, Sequence

from gate.judge.align.regions import Region, joined
from gate.judge.graph import op_kinds
from gate.judge.observe.aligned import Aligned


def forwards(aligned: Aligned, region: Region, steps: int) -> Iterator[Region]:
    """The region with the ops that read its results, then with those that read theirs, and so on."""
    for _ in range(steps):
        nodes = [index for name in region.results for index in _readers(aligned, name) if index not in region.nodes]
        readers = [each for index in nodes for each in aligned.regions_holding.get(index, ())]
        if not readers:
            return
        region = _as_one(aligned, [region, *readers])
        yield region


def backwards(aligned: Aligned, region: Region, takes_in: Callable[[str], bool]) -> Region:
    """The region with the ops that make its inputs, for as long as `takes_in` holds for a paired tensor."""
    graph, pairs = aligned.alignment.graph, aligned.alignment.pairs
    stops = {name for name in pairs if name not in graph.producer or not takes_in(name)}
    stops -= {name for index in region.nodes for name in graph.writes[index]}
    nodes = graph.cone(region.results, stops)
    makers = [aligned.region_making[name] for index in nodes for name in graph.writes[index] if name in pairs]
    return Region(region.results, nodes, joined([region, *makers]).ops)


def _as_one(aligned: Aligned, parts: Sequence[Region]) -> Region:
    """Its results are those that are still needed outside it."""
    whole = joined(parts)
    inside = set(whole.nodes)
    outputs = aligned.alignment.graph.outputs
    results = [name for name in whole.results if name in outputs or not inside.issuperset(_readers(aligned, name))]
    return Region(results or parts[-1].results, whole.nodes, whole.ops)


def _readers(aligned: Aligned, name: str) -> list[int]:
    """The nodes that use its values."""
    graph = aligned.alignment.graph
    return [
        index for index in graph.consumers.get(name, ()) if graph.nodes[index].op_type not in op_kinds.IGNORE_VALUES
    ]
