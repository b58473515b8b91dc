"""Nodes that change nothing on this sample. They are paired apart from the op beside them, but may be part of it."""

from collections.abc import Iterator

import numpy as np

from gate.judge.align.alignment import Alignment
from gate.judge.align.regions import Region
from gate.judge.graph import op_kinds
from gate.worker import values


def after(alignment: Alignment, name: str) -> list[int]:
    """The run of them through which all that uses this paired tensor gets it, such as the Floor of a randint."""
    graph = alignment.graph
    value = values.load(alignment.fed[name])
    nodes = []
    while name not in graph.outputs:
        consumers = graph.consumers.get(name, ())
        readers = [index for index in consumers if graph.nodes[index].op_type not in op_kinds.IGNORE_VALUES]
        if len(readers) != 1 or op_kinds.may_draw(graph, readers[0]):
            break
        name = graph.writes[readers[0]][0]
        if not np.array_equal(values.load(alignment.made.get(name)), value):
            break
        nodes.append(readers[0])
    return nodes


def around(alignment: Alignment, region: Region, given: str) -> Iterator[Region]:
    """Wider forms of an op with one result: from the first tensor that equals `given` to one that equals its result."""
    graph = alignment.graph
    (result,) = region.results
    like_result = _paired_alike(alignment, result)
    _, *like_given = _paired_alike(alignment, given)
    ends = alignment.pairs.keys() - {*like_result, *like_given}
    for last in like_result:
        nodes = graph.cone([last], ends)
        if nodes == region.nodes or not set(nodes).issuperset(region.nodes):
            continue
        is_used_elsewhere = result in graph.outputs or not set(nodes).issuperset(graph.consumers.get(result, ()))
        if last == result or not is_used_elsewhere:
            yield Region([last], nodes, region.ops)


def _paired_alike(alignment: Alignment, name: str) -> list[str]:
    """It and all that stand for the same value, in the graph's order."""
    tensor = alignment.pairs[name].tensor
    twins = {tensor, *alignment.trace.twins(tensor)}
    names = [each for each, pair in alignment.pairs.items() if pair.tensor in twins]
    return sorted(names, key=lambda each: alignment.graph.producer.get(each, -1))
