"""The file's weights against the original's, directly: a stale row or expert needs no sample that happens to use it.

An exporter may fold a factor into a weight, so a difference is only a suspicion. Calling the op on values made for it
decides.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gate.judge.execute.original import Weight
from gate.judge.graph import op_kinds
from gate.judge.graph.load import attribute
from gate.judge.graph.refs import dtype_of, shape_of
from gate.judge.verdict import made_up, replay
from gate.judge.verdict.aligned import Aligned
from gate.judge.verdict.op_verdict import Verdict
from gate.judge.verdict.replay import Replay, Replayed
from gate.judge.verdict.variation import Variation
from gate.worker import values
from gate.worker.protocol import Ref
from gate.worker.searching import row_sums

# For one of the sample's inputs, or None for a computed index: those of these rows that it may select in the domain.
Reachable = Callable[[str | None, np.ndarray], np.ndarray]
MOST_SUSPECTS = 32


def judge(aligned: Aligned, variation: Variation, verdicts: list[Verdict], reachable: Reachable) -> list[Verdict]:
    if aligned.candidate.rules.budget:
        return verdicts
    theirs = aligned.candidate.baseline.original.weights(aligned.alignment.trace)
    judged = []
    suspects = 0
    for verdict in verdicts:
        if verdict.agrees and suspects < MOST_SUSPECTS:
            for name, rows, is_all in _differing(aligned, verdict, theirs):
                if is_all and (verdict.status == "pass" or _has_folded(aligned, verdict, theirs)):
                    continue  # it is the same weight in another form
                suspects += 1
                if failed := _confirmed(aligned, variation, verdict, name, rows, reachable):
                    verdict = failed
                    break
        judged.append(verdict)
    return judged


def _differing(
    aligned: Aligned, verdict: Verdict, theirs: Mapping[int, Sequence[Weight]]
) -> Iterator[tuple[str, np.ndarray, bool]]:
    """Each weight that has the shape of one of the original's and equals none, with the rows that differ."""
    candidates = [weight for op in verdict.region.ops for weight in theirs.get(op, ())]
    if not candidates:
        return
    for name, ref in _weights_of(aligned, verdict.region.nodes):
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


def _has_folded(aligned: Aligned, verdict: Verdict, theirs: Mapping[int, Sequence[Weight]]) -> bool:
    """Whether the nodes have fewer weights than the original's ops, as a convolution with its batch norm."""
    ours = [ref for _, ref in _weights_of(aligned, verdict.region.nodes) if shape_of(ref)]
    return len(ours) < sum(len(theirs.get(op, ())) for op in verdict.region.ops)


def _weights_of(aligned: Aligned, nodes: list[int]) -> Iterator[tuple[str, Ref]]:
    alignment = aligned.alignment
    graph = alignment.graph
    constants = [name for index in nodes if graph.nodes[index].op_type == "Constant" for name in graph.writes[index]]
    for name in [*(each for each in graph.needs(nodes) if each in graph.weights), *constants]:
        if dtype_of(alignment.fed.get(name)) == "float32":
            yield name, alignment.fed[name]


def _confirmed(
    aligned: Aligned, variation: Variation, verdict: Verdict, name: str, rows: np.ndarray, reachable: Reachable
) -> Verdict | None:
    index = _index_into(aligned, verdict, name)
    again = replay.prepare(aligned, variation, verdict.region, also=[index] if index else ())
    if again is None or not again.given:
        return None
    if index:
        replayed = _looked_up(again, index, rows, reachable)
    else:
        replayed = again.on_made_up(made_up.Style(1), np.random.default_rng(0))
    if replayed is None or replayed.difference.ok or not replayed.known:
        return None
    where = f"row {rows[0]}" if len(rows) == 1 else f"{len(rows):,} rows, the first being {rows[0]}"
    reason = (
        f"its weight {name} differs from the original's in {where}; where that is used, {replayed.difference.reason}"
    )
    difference = replace(replayed.difference, reason=reason, would_pass=None)
    return replace(verdict, status="fail", cause="weights", difference=difference, shown_on=replayed.values)


def _index_into(aligned: Aligned, verdict: Verdict, table: str) -> str | None:
    """The paired tensor that selects its rows, if it is a table."""
    graph, pairs = aligned.alignment.graph, aligned.alignment.pairs
    for node in (graph.nodes[index] for index in verdict.region.nodes):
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


def _looked_up(again: Replay, index: str, rows: np.ndarray, reachable: Reachable) -> Replayed | None:
    alignment = again.aligned.alignment
    source = _before_views(again.aligned, index, alignment.graph.inputs)
    names = {tensor: name for name, tensor in alignment.trace.inputs.items()}
    rows = reachable(names.get(alignment.pairs[source].tensor) if source and source in alignment.pairs else None, rows)
    if not rows.size or index not in again.given:
        return None
    recorded = alignment.trace.load(again.given[index])
    spread = rows[np.linspace(0, len(rows) - 1, max(recorded.size, 1)).astype(int)]
    made = np.resize(spread, recorded.shape).astype(recorded.dtype)
    return again.on({again.given[index]: alignment.graph.store.save(made)})
