"""Compare one op's results with the original's."""

from dataclasses import replace

import numpy as np

from gate.judge import traits
from gate.judge.align.regions import Region
from gate.judge.align.walk import Walk
from gate.judge.compare import Difference, compare
from gate.judge.ops.verdict import Verdict, namesake_first, sources_of
from gate.worker import values
from gate.worker.values import Ref


def judge(walk: Walk, region: Region) -> Verdict:
    def verdict(status: str, cause: str | None, difference: Difference) -> Verdict:
        return Verdict(status, cause, region, [], sources_of(walk, region.ops, status == "fail"), difference)

    if (broken := next((index for index in region.nodes if index in walk.errors), None)) is not None:
        failure = walk.errors[broken]
        failed = verdict("fail", failure.stage, Difference(False, f"does not {failure.stage}: {failure}"))
        return replace(failed, sources=namesake_first(failed.sources, walk.graph.nodes[broken].op_type))
    if not all(name in walk.own for name in region.results):
        return verdict("unchecked", None, Difference(True, "it reads a tensor that no node makes"))
    inner = [node for index in region.nodes for node in walk.graph.inside(walk.graph.nodes[index])]
    if any(walk.trace.ops[op].random for op in region.ops) and any(map(traits.may_be_random, inner)):
        if all(map(walk.fits, region.results)):
            return verdict("unchecked", "random", Difference(True, "it is random, so only its shape and type compare"))
    if _overflows_on_entry(walk, region):
        return verdict("unchecked", None, Difference(True, "its input does not fit float16"))
    compared = [name for name in region.results if walk.pairs[name].how != "tie"]
    differences = [compare_result(walk, region, name, walk.own[name], walk.pairs[name].tensor) for name in compared]
    worst = max(differences, key=lambda difference: difference.severity, default=Difference(True))
    if not worst.ok:
        return verdict("fail", "values", worst)
    if len(compared) < len(region.results):
        return verdict("pass", "tie", replace(worst, reason="it differs only among ties, or in an undefined order"))
    if all(difference.vacuous for difference in differences):
        return verdict("unchecked", None, Difference(True, "its result is all NaN on both sides"))
    return verdict("pass", None, worst)


def compare_result(walk: Walk, region: Region, name: str, own: Ref, tensor: int) -> Difference:
    graph, pair = walk.graph, walk.pairs[name]
    involved = [own, walk.trace.values[tensor], *(walk.fed.get(each) for each in graph.needs(region.nodes))]
    involved += [
        walk.own.get(each) for index in region.nodes if walk.matcher.rules.budget for each in graph.writes[index]
    ]
    types = [graph.nodes[index].op_type for index in region.nodes]
    rule = walk.matcher.rules.for_op(types, [walk.trace.ops[op].source.op for op in region.ops], involved)
    if pair.measured and pair.measured[0] == rule and own is walk.own.get(name) and tensor == pair.tensor:
        return pair.measured[1]
    got = walk.matcher.comparable(own, tensor) if pair.how == "value" else values.load(own)
    return compare(got, walk.trace.load(tensor), rule)


def _overflows_on_entry(walk: Walk, region: Region) -> bool:
    """The op before has then failed already: that is where the overflow starts."""
    for name in walk.graph.needs(region.nodes) if walk.matcher.rules.budget == "fp16" else ():
        pair = walk.pairs.get(name)
        if pair and pair.how != "value" and (walk.fed[name] or {}).get("dtype") == "float16":
            if (np.isinf(values.load(walk.fed[name])) & np.isfinite(walk.trace.load(pair.tensor))).any():
                return True
    return False
