"""Ops that the exporter left out have no nodes to blame."""

from collections.abc import Iterator
from dataclasses import replace

from gate.judge.align.guesses import SUSPECTS
from gate.judge.align.regions import Region
from gate.judge.align.trial import trial
from gate.judge.align.walk import Walk
from gate.judge.ops.alone import compare_result
from gate.judge.ops.verdict import Verdict, sources_of
from gate.worker.values import Ref


def separate(walk: Walk, verdict: Verdict) -> list[Verdict]:
    """Where the nodes are right for a part of the original's ops, the fault is that the rest are missing."""
    region = verdict.region
    if verdict.cause not in ("values", "run") or not 2 <= len(region.ops) <= SUSPECTS or len(region.results) > 1:
        return [verdict]
    for own, wanted, missing in _without_some_ops(walk, region):
        kept = [op for op in region.ops if op not in missing]
        if missing and kept and (mended := compare_result(walk, region, region.results[0], own, wanted)).ok:
            computing = [op for op in missing if not walk.trace.ops[op].view] or missing
            found = replace(
                verdict.difference, reason=f"the export lacks this op, and then {verdict.difference.reason}"
            )
            return [
                Verdict("fail", "dropped", region, [], sources_of(walk, computing, True), found),
                Verdict("pass", None, replace(region, ops=kept), [], sources_of(walk, kept), mended),
            ]
    return [verdict]


def _without_some_ops(walk: Walk, region: Region) -> Iterator[tuple[Ref, int, list[int]]]:
    """What the nodes give, and the recorded tensor that it should equal, if the listed ops were left out."""
    trace, name = walk.trace, region.results[0]
    between = [tensor for op in region.ops for tensor in trace.ops[op].outputs if walk.is_free(tensor)]
    given = [each for each in walk.graph.needs(region.nodes) if each in walk.pairs]
    for tensor in between[:SUSPECTS]:
        leading = [op for op in trace.upstream([tensor], lambda each: each not in between) if op in region.ops]
        if walk.matcher.fits(walk.own.get(name), tensor):
            yield walk.own[name], tensor, [op for op in region.ops if op not in leading]
        for each in given:
            if walk.matcher.fits(walk.fed[each], tensor) or name not in walk.own or not walk.fits(name):
                if name in (made := trial(walk, each, tensor, set(region.nodes)).made):
                    yield made[name], walk.pairs[name].tensor, leading
