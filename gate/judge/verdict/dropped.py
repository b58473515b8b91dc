"""Ops that the exporter left out have no nodes to blame."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gate.judge.align.alignment import Alignment
from gate.judge.align.guesses import MOST_SUSPECTS
from gate.judge.align.regions import Region
from gate.judge.align.trial import trial
from gate.judge.numerics.compare import Difference
from gate.judge.verdict import misshapen
from gate.judge.verdict.alone import compare_result
from gate.judge.verdict.op_verdict import Verdict, sources_of
from gate.model.result import Source
from gate.worker.protocol import Ref


class _Omission(NamedTuple):
    """If `missing` were left out, the nodes would give `made`, and that would equal the recorded `tensor`."""

    made: Ref
    tensor: int
    missing: list[int]


def separate(alignment: Alignment, verdict: Verdict) -> list[Verdict]:
    """Where the nodes are right for a part of the original's ops, the fault is that the rest are missing."""
    trace, region = alignment.trace, verdict.region
    if verdict.cause not in ("values", "run") or not 2 <= len(region.ops) <= MOST_SUSPECTS or len(region.results) > 1:
        return [misshapen.trace_back(alignment, verdict)]
    for made, tensor, missing in _omissions(alignment, region):
        kept = [op for op in region.ops if op not in missing]
        if not missing or not kept:
            continue
        mended = compare_result(alignment, region, region.results[0], made, tensor)
        if mended.ok:
            computing = [op for op in missing if not trace.ops[op].view] or missing
            return [
                _lacking(verdict, sources_of(trace, computing, failed=True)),
                Verdict("pass", None, replace(region, ops=kept), [], sources_of(trace, kept), mended),
            ]
    return _without_a_view(alignment, verdict) or [misshapen.trace_back(alignment, verdict)]


def _lacking(verdict: Verdict, sources: tuple[Source, ...]) -> Verdict:
    found = replace(verdict.difference, reason=f"the export lacks this op, and then {verdict.difference.reason}")
    return Verdict("fail", "dropped", verdict.region, [], sources, found)


def _without_a_view(alignment: Alignment, verdict: Verdict) -> list[Verdict]:
    """The nodes after a missing change of rank were made for the other rank, so they cannot be tried with it."""
    trace, region = alignment.trace, verdict.region
    if len(region.results) != 1 or alignment.fits(region.results[0]):
        return []
    first = misshapen.first_reshaped(alignment, region)
    if first is None:
        return []
    op, name = first
    if not trace.ops[op].view or name not in alignment.graph.needs(region.nodes):
        return []
    kept = [each for each in region.ops if each != op]
    doubt = Difference(True, "it was exported for the shape that a missing op would have changed")
    return [
        _lacking(verdict, (trace.ops[op].source,)),
        Verdict("unchecked", None, replace(region, ops=kept), [], sources_of(trace, kept), doubt),
    ]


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
