"""The first observation of each op: its results on one sample, given the original's inputs."""

from dataclasses import replace

import numpy as np

from gate.judge.align.alignment import Alignment
from gate.judge.align.regions import Region
from gate.judge.decide.difference import Difference, worst
from gate.judge.decide.observation import Observation, Retry
from gate.judge.graph.refs import dtype_of
from gate.judge.observe import comparison, quantized, ties, visibility
from gate.judge.observe.aligned import Aligned
from gate.judge.observe.draws import DrawPairing
from gate.judge.observe.op import ObservedOp, blaming_node
from gate.judge.observe.rounding import RoundingMeter
from gate.worker import values


def observe(aligned: Aligned, draws: DrawPairing) -> list[ObservedOp]:
    """One op for each region, in the file's order."""
    drafts = [(region, _compared(aligned, region, draws)) for region in aligned.regions]
    meter = RoundingMeter(aligned, [region for region, draft in drafts if _has_other_values(draft)])
    ops = []
    for region, draft in drafts:
        if _has_other_values(draft):
            draft = replace(draft, retry=meter.on_the_sample(region, draft.difference) or ties.retry(aligned, region))
        op = ObservedOp.of(aligned, region, visibility.on_the_sample(aligned, region, draft))
        if broken := _broken_nodes(aligned.alignment, region):
            op = blaming_node(op, broken[0])
        ops.append(op)
    return ops


def _has_other_values(draft: Observation) -> bool:
    return draft.about == "values" and draft.differs and not draft.doubt


def _compared(aligned: Aligned, region: Region, draws: DrawPairing) -> Observation:
    """Against the tolerance alone."""
    alignment = aligned.alignment
    if broken := _broken_nodes(alignment, region):
        failure = alignment.errors[broken[0]]
        return Observation(failure.phase, comparison.does_not_run(failure))
    if not all(name in alignment.made for name in region.results):
        return Observation(doubt="no input")
    if draws.is_drawn_anew(region):
        return Observation(doubt="random")
    if _overflows_on_entry(alignment, region):
        return Observation(doubt="overflow on entry")
    untied = [name for name in region.results if alignment.pairs[name].basis != "tie"]
    found = worst(comparison.compare_result(alignment, region, name, alignment.made[name]) for name in untied)
    if not found.ok and draws.may_explain(region):
        return Observation(difference=found, doubt="random")
    if found.ok and len(untied) < len(region.results):
        return Observation(difference=Difference(False), retry=Retry("tie", found))
    if quantized.is_quantized(alignment, region):
        return quantized.observe(aligned, region)
    return Observation(difference=found)


def _broken_nodes(alignment: Alignment, region: Region) -> list[int]:
    return [index for index in region.nodes if index in alignment.errors]


def _overflows_on_entry(alignment: Alignment, region: Region) -> bool:
    """Whether an input does not fit float16. The op before has then failed already: the overflow starts there."""
    if alignment.matcher.rules.budget != "fp16":
        return False
    for name in alignment.graph.needs(region.nodes):
        pair = alignment.pairs.get(name)
        if pair is None or pair.basis == "value" or dtype_of(alignment.fed[name]) != "float16":
            continue
        overflows = np.isinf(values.load(alignment.fed[name])) & np.isfinite(alignment.trace.load(pair.tensor))
        if overflows.any():
            return True
    return False
