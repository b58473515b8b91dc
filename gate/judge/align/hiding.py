"""Which tensors inside an op could be wrong without its result showing it."""

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gate.judge.decide import thresholds
from gate.judge.graph import op_kinds
from gate.judge.graph.load import Graph
from gate.judge.graph.refs import dtype_of, is_float, is_integer, size_of
from gate.judge.numerics import signal
from gate.judge.numerics.probes import is_informative
from gate.worker import values
from gate.worker.protocol import Ref


class Hidden(NamedTuple):
    tensors: set[str]  # data that reaches the results only through `hiders`
    hiders: list[int]
    nodes: set[int]  # the hiders, and all that the results show only through them


def find(
    graph: Graph,
    nodes: Sequence[int],
    results: Sequence[str],
    known: Mapping[str, Ref],
    variable: Container[str],
    *,
    by_selection: bool = False,
) -> Hidden:
    """With `by_selection`, taking a small part of a tensor hides it too."""
    seen = set(results)

    def is_data(name: str) -> bool:
        return name in variable and is_numbers(known.get(name))

    def is_hider(index: int) -> bool:
        if graph.nodes[index].op_type == "TopK":
            return graph.writes[index][0] not in seen
        return hides(graph, index, known) or (by_selection and _selects(graph, index, known))

    behind: set[str] = set()
    hiders = []
    for index in reversed(nodes):
        if graph.nodes[index].op_type in op_kinds.IGNORE_VALUES:
            continue
        if seen.isdisjoint(graph.writes[index]):
            if not behind.isdisjoint(graph.writes[index]):
                behind.update(graph.reads[index])
        elif any(map(is_data, graph.reads[index])) and is_hider(index):
            hiders.append(index)
            behind.update(graph.reads[index])
        else:
            seen.update(graph.reads[index])
    tensors = set(filter(is_data, behind - seen))
    hiders = [index for index in hiders if not tensors.isdisjoint(graph.reads[index])]
    if not hiders:
        return Hidden(set(), [], set())
    unseen = {index for index in nodes if seen.isdisjoint(graph.writes[index])}
    return Hidden(tensors, hiders, unseen | set(hiders))


def is_numbers(ref: Ref) -> bool:
    """Not truth values, and not a few sizes."""
    if is_integer(dtype_of(ref)):
        return is_informative(values.load(ref))
    return is_float(dtype_of(ref))


def hides(graph: Graph, index: int, known: Mapping[str, Ref]) -> bool:
    node = graph.nodes[index]
    first = graph.writes[index][0]
    if node.op_type == "Cast" and is_float(dtype_of(known.get(node.input[0]))):
        return not is_float(dtype_of(known.get(first)))
    if node.op_type in op_kinds.COARSE:
        return True
    if not is_float(dtype_of(known.get(first))):
        return False
    result = values.load(known[first])
    atol = thresholds.OP_RTOL["float32"] * float(np.abs(result.reshape(-1)[:1].astype(np.float64)).sum())
    return bool(signal.blank(result, atol)) or is_saturated(graph, index, known)


def _selects(graph: Graph, index: int, known: Mapping[str, Ref]) -> bool:
    node = graph.nodes[index]
    if node.op_type not in op_kinds.SELECTIONS:
        return False
    return size_of(known.get(node.output[0])) < thresholds.SMALL_SELECTION * size_of(known.get(node.input[0]))


def is_saturated(graph: Graph, index: int, known: Mapping[str, Ref]) -> bool:
    """Whether all of the node's results lie at the limits of its range."""
    node = graph.nodes[index]
    limits = op_kinds.SATURATING.get(node.op_type) or op_kinds.clip_bounds(node, known)
    result = known.get(node.output[0]) if node.output else None
    return bool(limits) and is_float(dtype_of(result)) and signal.is_saturated(values.load(result), limits)
