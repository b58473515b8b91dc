"""The verdict on each op, for one sample."""

from collections.abc import Mapping
from dataclasses import replace

from gate.judge.align.regions import regions
from gate.judge.graph.load import Graph
from gate.judge.numerics.compare import Difference
from gate.judge.verdict import alone, draws, dropped, evidence, ownership, pardons, quantized
from gate.judge.verdict.aligned import Aligned
from gate.judge.verdict.op_verdict import Verdict, namesake_first
from gate.judge.verdict.variation import Variation


def judge_ops(
    aligned: Aligned, variation: Variation, invalid: Mapping[int, str], is_shown: evidence.IsShown
) -> list[Verdict]:
    """`invalid` holds the checker's complaints, by node."""
    alignment = aligned.alignment
    verdicts = [alone.judge(alignment, region) for region in regions(alignment)]
    verdicts = [quantized.judge(aligned, verdict) for verdict in verdicts]
    verdicts = pardons.for_ops(aligned, verdicts)
    verdicts = [each if is_shown(each.region.nodes) else draws.judge(aligned, variation, each) for each in verdicts]
    verdicts = [each for verdict in verdicts for each in dropped.separate(alignment, verdict)]
    verdicts = ownership.share_out(alignment, verdicts)
    verdicts = [_with_complaint(alignment.graph, verdict, invalid) for verdict in verdicts]
    return evidence.weigh(aligned, variation, verdicts, is_shown)


def _with_complaint(graph: Graph, verdict: Verdict, invalid: Mapping[int, str]) -> Verdict:
    rejected = [index for index in verdict.nodes if index in invalid]
    if not rejected or verdict.status == "fail":
        return verdict
    sources = namesake_first(verdict.sources, graph.nodes[rejected[0]].op_type)
    difference = Difference(False, f"onnx.checker rejects it: {invalid[rejected[0]]}")
    return replace(verdict, status="fail", cause="checker", sources=sources, difference=difference)
