"""Outputs that are empty on every sample, as a detector's on noise: run its filter on made-up values."""

from collections.abc import Sequence

from gate.judge.align.regions import Region
from gate.judge.decide.observation import Observation
from gate.judge.graph import op_kinds
from gate.judge.graph.refs import dtype_of, is_float, shape_of, size_of
from gate.judge.observe.aligned import Aligned
from gate.judge.observe.leads import MadeUpTrials
from gate.judge.observe.op import ObservedOp
from gate.judge.observe.outputs import Outcome


def always_empty(aligned: Aligned, outcomes: Sequence[Outcome]) -> list[str]:
    """By their names in the graph. One that is empty whatever the data is right as it is."""
    stage, found = aligned.stage, []
    for place, output in enumerate(stage.outputs):
        name = aligned.alignment.graph.outputs[output.in_file]
        refs = [outcome.got[place] for outcome in outcomes if outcome.got]
        is_empty = bool(refs) and all(shape_of(ref) is not None and not size_of(ref) for ref in refs)
        if is_empty and name in aligned.region_making and _is_filtered(aligned, name):
            found.append(name)
    return found


def _is_filtered(aligned: Aligned, name: str) -> bool:
    """Whether the values of the inputs decide its size."""
    graph = aligned.alignment.graph
    filters = [index for index in graph.cone([name]) if graph.nodes[index].op_type in op_kinds.FILTERS]
    return any(not aligned.variation.in_export.isdisjoint(graph.writes[index]) for index in filters)


def observe(aligned: Aligned, ops: list[ObservedOp], names: list[str]) -> tuple[list[ObservedOp], bool]:
    """The ops with what that run has shown of them, and whether the outputs `names` agreed in it."""
    region = _from_the_last_data(aligned, names)
    whole = MadeUpTrials(aligned).observe(ObservedOp.of(aligned, region, Observation(doubt="empty")))
    if whole.verdict.status != "pass":
        return ops, False
    inside = set(region.nodes)
    shown = [op for op in ops if op.verdict.status == "unchecked" and inside.issuperset(op.region.nodes)]
    return [op.plus(whole.verdict.basis) if op in shown else op for op in ops], True


def _from_the_last_data(aligned: Aligned, names: list[str]) -> Region:
    """The nodes between these outputs and the last floats that surely stand for the original's."""
    alignment = aligned.alignment
    graph, trace = alignment.graph, alignment.trace
    starts = set()
    for name, pair in alignment.pairs.items():
        ref = trace.values[pair.tensor]
        if name not in graph.producer or (pair.informative and is_float(dtype_of(ref)) and size_of(ref)):
            starts.add(name)
    nodes = graph.cone(names, starts)
    given = {alignment.pairs[name].tensor for name in graph.needs(nodes) if name in alignment.pairs}
    ops = trace.upstream([alignment.pairs[name].tensor for name in names], given.__contains__)
    return Region(names, nodes, ops)
