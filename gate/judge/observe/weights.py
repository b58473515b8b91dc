"""The file's weights against the original's, directly: a stale row or expert needs no sample that happens to use it.

An exporter may fold a factor into a weight, so a difference is only a suspicion. Calling the op on values made for it
decides.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gate.judge.decide.observation import Observation
from gate.judge.execute.original import Given, Weight
from gate.judge.graph import op_kinds
from gate.judge.graph.load import attribute
from gate.judge.graph.refs import dtype_of, shape_of
from gate.judge.inputs import made_up
from gate.judge.observe import reach, replay
from gate.judge.observe.aligned import Aligned
from gate.judge.observe.op import ObservedOp
from gate.judge.observe.replay import Replay
from gate.judge.observe.rounding import RoundingMeter
from gate.worker import values
from gate.worker.protocol import Ref
from gate.worker.searching import row_sums

MOST_SUSPECTS = 32


def observe(aligned: Aligned, ops: list[ObservedOp]) -> list[ObservedOp]:
    theirs = aligned.stage.original.weights(aligned.alignment.trace)
    observed = []
    suspects = 0
    for op in ops:
        differing = _differing(aligned, op, theirs) if op.agrees and suspects < MOST_SUSPECTS else ()
        for name, rows, is_all in differing:
            if is_all and (op.verdict.status == "pass" or _has_folded(aligned, op, theirs)):
                continue  # it is the same weight in another form
            suspects += 1
            if found := _where_used(aligned, op, name, rows):
                op = op.plus(found)
                break
        observed.append(op)
    return observed


def _differing(
    aligned: Aligned, op: ObservedOp, theirs: Mapping[int, Sequence[Weight]]
) -> Iterator[tuple[str, np.ndarray, bool]]:
    """Each weight that has the shape of one of the original's and equals none, with the rows that differ."""
    candidates = [weight for each in op.region.ops for weight in theirs.get(each, ())]
    if not candidates:
        return
    for name, ref in _weights_of(aligned, op.region.nodes):
        shape = shape_of(ref)
        differences = []
        for weight in candidates:
            if weight.shape == shape:
                differences.append(row_sums(values.load(ref)) != weight.rows)
            if len(weight.shape) == 2 and weight.shape[::-1] == shape and all(each.any() for each in differences):
                differences.append(row_sums(values.load(ref).T) != weight.rows)
        least = min(differences, key=np.count_nonzero, default=None)
        if least is not None and least.any():
            yield name, np.flatnonzero(least), bool(least.all())


def _has_folded(aligned: Aligned, op: ObservedOp, theirs: Mapping[int, Sequence[Weight]]) -> bool:
    """Whether the nodes have fewer weights than the original's ops, as a convolution with its batch norm."""
    ours = [ref for _, ref in _weights_of(aligned, op.region.nodes) if shape_of(ref)]
    return len(ours) < sum(len(theirs.get(each, ())) for each in op.region.ops)


def _weights_of(aligned: Aligned, nodes: list[int]) -> Iterator[tuple[str, Ref]]:
    alignment = aligned.alignment
    graph = alignment.graph
    constants = [name for index in nodes if graph.nodes[index].op_type == "Constant" for name in graph.writes[index]]
    for name in [*(each for each in graph.needs(nodes) if each in graph.weights), *constants]:
        if dtype_of(alignment.fed.get(name)) == "float32":
            yield name, alignment.fed[name]


def _where_used(aligned: Aligned, op: ObservedOp, name: str, rows: np.ndarray) -> Observation | None:
    """The op on values that use these rows of the weight, if it differs there."""
    index = _index_into(aligned, op, name)
    again = replay.prepare(aligned, op.region, also=[index] if index else ())
    if again is None or not again.given:
        return None
    given = _selecting(again, index, rows) if index else _ordinary(again)
    replayed = again.on(given) if given else None
    if replayed is None or replayed.difference.ok or not replayed.known:
        return None
    where = f"row {rows[0]}" if len(rows) == 1 else f"{len(rows):,} rows, the first being {rows[0]}"
    found = replayed.difference
    reason = f"its weight {name} differs from the original's in {where}; where that is used, {found.reason}"
    retry = RoundingMeter(aligned).on_made_up(op.region, given, replayed)
    difference = replace(found, reason=reason, would_pass=None)
    return Observation(
        "weights", difference, retry, "all rounding" if retry else None, origin="made up", proof=replayed.proof
    )


def _ordinary(again: Replay) -> Given:
    trace, store = again.aligned.alignment.trace, again.aligned.alignment.graph.store
    generator = np.random.default_rng(0)
    return {
        each: store.save(made_up.like(trace.load(each), made_up.Style(1), (), generator))
        for each in again.given.values()
    }


def _index_into(aligned: Aligned, op: ObservedOp, table: str) -> str | None:
    """The paired tensor that selects its rows, if it is a table."""
    graph, pairs = aligned.alignment.graph, aligned.alignment.pairs
    for node in (graph.nodes[index] for index in op.region.nodes):
        if node.op_type in ("Gather", "GatherND") and node.input[0] == table and not attribute(node, "axis", 0):
            return _before_views(aligned, node.input[1], pairs)
    return None


def _before_views(aligned: Aligned, name: str, stop: Mapping[str, object]) -> str | None:
    """The tensor in `stop` of which it is a view or a cast."""
    graph = aligned.alignment.graph
    while name not in stop:
        if name not in graph.producer or graph.nodes[graph.producer[name]].op_type not in {"Cast", *op_kinds.VIEWS}:
            return None
        name = graph.nodes[graph.producer[name]].input[0]
    return name


def _selecting(again: Replay, index: str, rows: np.ndarray) -> Given:
    """Values for the index that select those of the rows which the domain can reach. None, where it can reach none."""
    alignment = again.aligned.alignment
    source = _before_views(again.aligned, index, alignment.graph.inputs)
    names = {tensor: name for name, tensor in alignment.trace.inputs.items()}
    input_name = names.get(alignment.pairs[source].tensor) if source and source in alignment.pairs else None
    rows = reach.reachable_rows(again.aligned.stage.sampler, input_name, rows)
    if not rows.size or index not in again.given:
        return {}
    recorded = alignment.trace.load(again.given[index])
    spread = rows[np.linspace(0, len(rows) - 1, max(recorded.size, 1)).astype(int)]
    made = np.resize(spread, recorded.shape).astype(recorded.dtype)
    return {again.given[index]: alignment.graph.store.save(made)}
