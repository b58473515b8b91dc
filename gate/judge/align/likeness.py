"""Pair what a quantized op made with the recorded tensor that it resembles, where no name tells which that is."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gate.judge.align.alignment import Alignment, Pair
from gate.judge.decide import thresholds
from gate.judge.execute.runner import RunFailure
from gate.judge.graph import op_kinds
from gate.judge.graph.load import Graph
from gate.judge.graph.refs import dtype_of, is_float
from gate.worker import values
from gate.worker.protocol import Feed, Ref

ALIKE = 0.2  # of the scale: past what 4 bits lose. An op that errs by more is judged with the ones after it
MOST_CANDIDATES = 24
MOST_COMPARED = 1 << 16  # elements
ROUNDING = {"QuantizeLinear", "DequantizeLinear", "Cast", "Constant", "Identity"}
# What may still belong to the op, such as its bias, while hardly changing its result.
TAIL = {*ROUNDING, "Add", "Mul", "Sub", "Div", "QLinearAdd", "QLinearMul"}
LONGEST_TAIL = 8  # nodes: a gain and a bias, each with its rounding


class _Nearest(NamedTuple):
    distance: float
    tensor: int


def find(alignment: Alignment, name: str, is_free: Callable[[int], bool]) -> Pair | None:
    """`is_free` tells the recorded tensors that no other node has, or will have by its name."""
    graph, trace, made = alignment.graph, alignment.trace, alignment.made[name]
    roots = alignment.frontier[name]
    if alignment.matcher.rules.budget != "int8" or not roots or not is_float(dtype_of(made)):
        return None
    op_types = {graph.nodes[index].op_type for index in graph.cone([name], alignment.pairs)}
    if not any(map(op_kinds.is_quantized, op_types)):
        return None
    ends_rounded = graph.nodes[graph.producer[name]].op_type == "DequantizeLinear"
    if ends_rounded and name in trace.hints and alignment.matcher.fits(made, trace.hints[name]):
        return Pair(trace.hints[name], "name")
    if awaits_rounding(alignment, name) and not ends_rounded:
        return None
    following = list(trace.downstream(roots, is_free, MOST_CANDIDATES))
    if op_types <= ROUNDING:  # it stands for the very tensor, or for a Relu of it, however much it has lost
        next_ones = [each for each in following if roots.issuperset(trace.ops[trace.producer[each]].inputs)]
        nearest = _nearest(alignment, made, [*roots, *next_ones])
        return Pair(nearest.tensor, "name") if nearest and ends_rounded else None
    nearest = _nearest(alignment, made, following)
    if nearest is None or nearest.distance > ALIKE:
        return None
    for later in _tail(alignment, name):
        rival = _nearest(alignment, later, following)
        if rival and rival.tensor == nearest.tensor and rival.distance <= ALIKE:
            return None
    return Pair(nearest.tensor, "name")


def awaits_rounding(alignment: Alignment, name: str) -> bool:
    """Whether only its rounded form can stand for a tensor of an original that is quantized itself."""
    if not alignment.matcher.rules.is_mirrored:
        return False
    graph = alignment.graph
    return {graph.nodes[index].op_type for index in _readers(graph, name)} == {"QuantizeLinear"}


def _readers(graph: Graph, name: str) -> list[int]:
    return [index for index in graph.consumers.get(name, ()) if graph.nodes[index].op_type not in op_kinds.SHAPE_ONLY]


def _nearest(alignment: Alignment, ref: Ref, candidates: list[int]) -> _Nearest | None:
    """The earliest of those that are equally near."""
    fitting = [tensor for tensor in candidates if alignment.matcher.fits(ref, tensor)]
    if not fitting:
        return None
    ours = _some(values.load(ref))
    return min(_Nearest(_distance(ours, _some(alignment.trace.load(tensor))), tensor) for tensor in fitting)


def _some(array: np.ndarray) -> np.ndarray:
    flat = array.reshape(-1)
    if flat.size > MOST_COMPARED:
        flat = flat[np.random.default_rng(0).integers(0, flat.size, MOST_COMPARED)]
    return np.asarray(
        np.clip(np.nan_to_num(flat.astype(np.float64)), -(thresholds.MASK_FILL**2), thresholds.MASK_FILL**2)
    )


def _distance(ours: np.ndarray, theirs: np.ndarray) -> float:
    size = float(np.linalg.norm(theirs))
    return float(np.linalg.norm(ours - theirs)) / size if size else math.inf


def _tail(alignment: Alignment, name: str) -> Iterator[Ref]:
    """What the next nodes make of it, for as long as they bring in nothing but weights."""
    graph = alignment.graph
    later: Feed = {}
    known = alignment.with_values(later)
    has_computed = False
    for _ in range(LONGEST_TAIL):
        readers = _readers(graph, name)
        if len(readers) != 1 or graph.nodes[readers[0]].op_type not in TAIL or not graph.writes[readers[0]]:
            return
        result = graph.writes[readers[0]][0]
        needed = graph.cone([result], known)
        if any(alignment.frontier.get(each) for each in graph.needs(needed) if each != name):
            return
        try:
            later |= alignment.rerun(needed, later)
        except RunFailure:
            return
        if result not in later:
            return
        name = result
        has_computed |= graph.nodes[readers[0]].op_type not in ROUNDING
        if has_computed and is_float(dtype_of(later[name])):
            yield later[name]
