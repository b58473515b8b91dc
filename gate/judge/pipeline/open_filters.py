"""Judge a detector that finds nothing on any sample once more, with its threshold moved on both sides.

Its own Python then runs on some detections, at every size. No made-up tensor could get that far.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import onnx

from gate.judge.execute.live_original import LiveOriginal
from gate.judge.execute.onnx_original import OnnxOriginal
from gate.judge.execute.original import Original, Rejected
from gate.judge.execute.runner import RunFailure, Runner
from gate.judge.graph import binding, load, op_kinds, subgraph
from gate.judge.graph.load import Graph
from gate.judge.graph.refs import dtype_of, is_float, is_scalar
from gate.judge.observe import empty_outputs, reach
from gate.judge.observe.answers import Answers
from gate.judge.observe.empty_outputs import EmptyOutputs
from gate.judge.observe.stage import Stage
from gate.worker import protocol, values
from gate.worker.protocol import Feed

FEWEST_PASSING, MOST_PASSING = 4, 24  # values that are to pass the moved threshold
ABOVE = {"Greater": True, "GreaterOrEqual": True, "Less": False, "LessOrEqual": False}  # whether large values pass

Moves = Mapping[float, float]


class _Closed(NamedTuple):
    """A comparison with a constant, before a filter, that no value passes."""

    node: int
    position: int  # of the constant among its inputs
    threshold: float
    compared: np.ndarray
    large_values_pass: bool


@contextlib.contextmanager
def opened(empty: EmptyOutputs) -> Iterator[tuple[Stage, Moves] | None]:
    """The stage with thresholds that some values pass. None where that cannot be had."""
    aligned, stage = empty.aligned, empty.aligned.stage
    closed = _closed(stage.graph, stage.reference_runtime, aligned.sample.feed)
    closed = [each for each in closed if _may_be_passed(empty, each)]
    moves: dict[float, float] = {}
    for each in closed:
        looser = min if each.large_values_pass else max
        moves[each.threshold] = looser(_new_threshold(each), moves.get(each.threshold, each.threshold))
    with _original_with(empty, moves) if moves else contextlib.nullcontext() as original:
        answers = original and _answers(stage, original, empty.names)
        if not answers:
            yield None
            return
        yield replace(stage, graph=_with_thresholds(stage.graph, closed, moves), answers=answers), moves


def _closed(graph: Graph, runner: Runner, feed: Feed) -> list[_Closed]:
    filters = [name for node in graph.nodes if node.op_type in op_kinds.FILTERS for name in node.output]
    variable, candidates = graph.made_from(graph.inputs), []
    for index in graph.cone(filters):
        node = graph.nodes[index]
        constants = [position for position, name in enumerate(node.input) if name not in variable]
        if node.op_type in ABOVE and len(constants) == 1:
            candidates.append((index, constants[0]))
    names = list(dict.fromkeys(name for index, _ in candidates for name in (*graph.reads[index], *graph.writes[index])))
    if not names:
        return []
    try:
        with runner.session(
            subgraph.save_between(graph, graph.inputs, [(name, None) for name in names]), optimize=False
        ) as run:
            known = dict(zip(names, run(binding.feed_for(graph, feed, convert=True)), strict=True))
    except RunFailure:
        return []
    found = []
    for index, position in candidates:
        node = graph.nodes[index]
        constant, compared = known[node.input[position]], values.load(known[node.input[1 - position]])
        is_closed = compared.size > 1 and not values.load(known[node.output[0]]).any()
        if is_closed and is_scalar(constant) and is_float(dtype_of(constant)):
            large_values_pass = ABOVE[node.op_type] == (position == 1)
            found.append(_Closed(index, position, float(values.load(constant).item()), compared, large_values_pass))
    return found


def _may_be_passed(empty: EmptyOutputs, closed: _Closed) -> bool:
    """What follows a threshold that the domain provably never reaches cannot be wrong."""
    name = empty.aligned.stage.graph.nodes[closed.node].input[1 - closed.position]
    if name not in empty.aligned.alignment.graph.producer:
        return True
    low, high, _ = reach.interval_of(empty.aligned, name)
    return high >= closed.threshold if closed.large_values_pass else low <= closed.threshold


def _new_threshold(closed: _Closed) -> float:
    """In the widest gap near the top, so that rounding tips no value over it."""
    sign = 1 if closed.large_values_pass else -1
    top = np.unique(sign * closed.compared[np.isfinite(closed.compared)].astype(np.float64))[::-1][: MOST_PASSING + 1]
    if len(top) < 2:
        return float(sign * (top[0] - max(abs(top[0]) / 2, 1e-6))) if len(top) else closed.threshold
    first = min(FEWEST_PASSING, len(top) // 2) - 1
    place = first + int(np.argmax(-np.diff(top[first:])))
    return float(closed.compared.dtype.type(sign * (top[place] + top[place + 1]) / 2))


def _with_thresholds(graph: Graph, closed: Sequence[_Closed], moves: Moves) -> Graph:
    changed = graph.without_nodes()
    by_node = {each.node: each for each in closed if each.threshold in moves}
    for index, node in enumerate(graph.nodes):
        copy = onnx.NodeProto()
        copy.CopyFrom(node)
        if each := by_node.get(index):
            name = copy.input[each.position] = f"{node.output[0]}/threshold"
            changed.weights[name] = graph.store.save(np.asarray(moves[each.threshold], each.compared.dtype))
        changed.append(copy)
    path = subgraph.save_between(changed, graph.inputs, [(name, graph.types[name]) for name in graph.outputs])
    return load.load(path, graph.store.folder)


@contextlib.contextmanager
def _original_with(empty: EmptyOutputs, moves: Moves) -> Iterator[Original | None]:
    original, trace = empty.aligned.stage.original, empty.aligned.alignment.trace
    if isinstance(original, OnnxOriginal):
        closed = _closed(original.graph, empty.aligned.stage.reference_runtime, empty.aligned.sample.feed)
        yield original.with_graph(_with_thresholds(original.graph, closed, moves))
        return
    assert isinstance(original, LiveOriginal)
    lines = {
        (op.source.file, op.source.line)
        for op in trace.ops
        if set(op.source.op.split(".")) & set(protocol.ORDERINGS) and not np.any(trace.load(op.outputs[0]))
    }
    thresholds: list[protocol.Threshold] = [
        {"source": {"op": "", "file": file, "line": line}, "old": old, "new": new}
        for file, line in lines
        for old, new in moves.items()
    ]
    with original.with_thresholds(thresholds) as moved:
        yield moved


def _answers(stage: Stage, original: Original, names: Sequence[str]) -> Answers | None:
    """None where the original still finds nothing, as its threshold was not the one that was moved."""
    samples = []
    with original.running() as run:
        for sample in stage.answers.samples:
            with contextlib.suppress(Rejected):
                samples.append(replace(sample, outputs=run(sample.feed)))
    places = [each.in_original for each in stage.outputs if stage.graph.outputs[each.in_file] in names]
    if not samples or all(empty_outputs.holds_nothing([each.outputs[at] for each in samples]) for at in places):
        return None
    return Answers(original, samples, stage.answers.names, stage.answers.lenient)
