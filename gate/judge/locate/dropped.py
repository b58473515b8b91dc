"""Ops that the exporter left out have no nodes to blame."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gate.judge.align.alignment import Alignment
from gate.judge.align.guesses import MOST_SUSPECTS
from gate.judge.align.regions import Region
from gate.judge.align.trial import trial
from gate.judge.decide.observation import Observation
from gate.judge.locate import misshapen
from gate.judge.observe import visibility
from gate.judge.observe.comparison import compare_result
from gate.judge.observe.op import Diagnosis, ObservedOp, sources_of
from gate.model.result import Source
from gate.worker.protocol import Ref


class _Omission(NamedTuple):
    """If `missing` were left out, the nodes would give `made`, and that would equal the recorded `tensor`."""

    made: Ref
    tensor: int
    missing: list[int]


def separate(op: ObservedOp) -> list[ObservedOp]:
    """Where the nodes are right for a part of the original's ops, the fault is that the rest are missing."""
    aligned, region = op.aligned, op.region
    alignment, trace = aligned.alignment, aligned.alignment.trace
    if op.fault not in ("values", "run") or not 2 <= len(region.ops) <= MOST_SUSPECTS or len(region.results) > 1:
        return [misshapen.trace_back(op)]
    for made, tensor, missing in _omissions(alignment, region):
        kept = replace(region, ops=[each for each in region.ops if each not in missing])
        if not missing or not kept.ops:
            continue
        rest = compare_result(alignment, region, region.results[0], made, tensor)
        if rest.ok:
            computing = [each for each in missing if not trace.ops[each].view] or missing
            seen = visibility.on_the_sample(aligned, kept, Observation(difference=rest))
            return [_lacking(op, sources_of(trace, computing, failed=True)), ObservedOp.of(aligned, kept, seen)]
    return _without_a_view(op) or [misshapen.trace_back(op)]


def _lacking(op: ObservedOp, sources: tuple[Source, ...]) -> ObservedOp:
    return replace(op, blamed=sources, diagnosis=Diagnosis("dropped", "the export lacks this op, and then "))


def _without_a_view(op: ObservedOp) -> list[ObservedOp]:
    """The nodes after a missing change of rank were made for the other rank, so they cannot be tried with it."""
    alignment, region = op.aligned.alignment, op.region
    if len(region.results) != 1 or alignment.fits(region.results[0]):
        return []
    first = misshapen.first_reshaped(alignment, region)
    if first is None:
        return []
    missing, name = first
    view = alignment.trace.ops[missing]
    if not view.view or name not in alignment.graph.needs(region.nodes):
        return []
    kept = replace(region, ops=[each for each in region.ops if each != missing])
    return [_lacking(op, (view.source,)), ObservedOp.of(op.aligned, kept, Observation(doubt="other shape"))]


def _omissions(alignment: Alignment, region: Region) -> Iterator[_Omission]:
    """For each recorded tensor inside the op: that the ops after it are missing, or those before it."""
    trace, matcher = alignment.trace, alignment.matcher
    result = region.results[0]
    between = [tensor for op in region.ops for tensor in trace.ops[op].outputs if alignment.is_unclaimed(tensor)]
    given = [name for name in alignment.graph.needs(region.nodes) if name in alignment.pairs]
    is_misshapen = result not in alignment.made or not alignment.fits(result)
    for tensor in between[:MOST_SUSPECTS]:
        leading = [op for op in trace.upstream([tensor], lambda each: each not in between) if op in region.ops]
        if matcher.fits(alignment.made.get(result), tensor):
            yield _Omission(alignment.made[result], tensor, [op for op in region.ops if op not in leading])
        for name in given:
            if not (is_misshapen or matcher.fits(alignment.fed[name], tensor)):
                continue
            made = trial(alignment, name, tensor, set(region.nodes)).made
            if result in made:
                yield _Omission(made[result], alignment.pairs[result].tensor, leading)
