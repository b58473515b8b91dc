"""Outputs that are empty on every sample, as a detector's on noise: run its filter on made-up values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gate.judge.align.regions import Region
from gate.judge.decide.observation import Observation
from gate.judge.graph import op_kinds
from gate.judge.graph.refs import dtype_of, is_float, size_of
from gate.judge.observe.aligned import Aligned
from gate.judge.observe.leads import MadeUpTrials
from gate.judge.observe.op import ObservedOp
from gate.judge.observe.outputs import Outcome
from gate.worker import values
from gate.worker.protocol import Ref


class EmptyOutputs(NamedTuple):
    names: list[str]  # in the graph
    aligned: Aligned
    agree_on_made_up_values: bool


def always_empty(aligned: Aligned, outcomes: Sequence[Outcome]) -> list[str]:
    """By their names in the graph. One that is empty whatever the data is right as it is."""
    stage, found = aligned.stage, []
    for place, output in enumerate(stage.outputs):
        name = aligned.alignment.graph.outputs[output.in_file]
        refs = [outcome.got[place] for outcome in outcomes if outcome.got]
        if holds_nothing(refs) and name in aligned.region_making and _is_filtered(aligned, name):
            found.append(name)
    return found


def holds_nothing(refs: Sequence[Ref]) -> bool:
    """Whether these results of one output are all empty, or all filled up with one number, as with no detections."""
    numbers: set[object] = set()
    for array in map(values.load, refs):
        if not isinstance(array, np.ndarray) or (array.size and (array != array.flat[0]).any()):
            return False
        numbers.update(array.flat[:1].tolist())
    return bool(refs) and len(numbers) <= 1


def _is_filtered(aligned: Aligned, name: str) -> bool:
    """Whether it follows a filter that has let nothing through, and whose choice the inputs decide."""
    graph = aligned.alignment.graph
    filters = [index for index in graph.cone([name]) if graph.nodes[index].op_type in op_kinds.FILTERS]
    made = [graph.writes[index][0] for index in filters]
    of_the_data = [tensor for tensor in made if tensor in aligned.variation.in_export]
    return any(not size_of(aligned.alignment.fed.get(tensor)) for tensor in of_the_data)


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
