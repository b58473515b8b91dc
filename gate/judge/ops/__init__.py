"""The verdict on each op, for one sample."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from gate.judge import traits as traits
from gate.judge.align import repair
from gate.judge.align.guesses import SUSPECTS as SUSPECTS
from gate.judge.align.regions import Region as Region
from gate.judge.align.regions import joined as joined
from gate.judge.align.regions import regions
from gate.judge.align.trial import trial as trial
from gate.judge.align.walk import Walk
from gate.judge.compare import Difference
from gate.judge.compare import compare as compare
from gate.judge.compare import within_noise as within_noise
from gate.judge.noise import Noise as Noise
from gate.judge.ops import alone, dropped, ownership, quantization, rounding
from gate.judge.ops.verdict import Verdict, namesake_first
from gate.model.result import Source as Source
from gate.worker import values as values
from gate.worker.values import Ref as Ref


def judge_ops(
    walk: Walk,
    noise: rounding.Measure,
    quantization_loss: rounding.Measure,
    complaints: Callable[[Walk], Mapping[int, str]],
) -> list[Verdict]:
    """`complaints` gives the checker's, by node."""
    repair.align(walk)
    verdicts = rounding.pardon(walk, [alone.judge(walk, region) for region in regions(walk)], noise)
    verdicts = quantization.pardon(walk, verdicts, quantization_loss)
    verdicts = [each for verdict in verdicts for each in dropped.separate(walk, verdict)]
    invalid = complaints(walk)
    return [_with_complaint(walk, verdict, invalid) for verdict in ownership.share_out(walk, verdicts)]


def _with_complaint(walk: Walk, verdict: Verdict, invalid: Mapping[int, str]) -> Verdict:
    bad = next((index for index in verdict.nodes if index in invalid), None)
    if bad is None or verdict.status == "fail":
        return verdict
    sources = namesake_first(verdict.sources, walk.graph.nodes[bad].op_type)
    difference = Difference(False, f"onnx.checker rejects it: {invalid[bad]}")
    return replace(verdict, status="fail", cause="checker", sources=sources, difference=difference)
