"""A second chance for ops that differ by no more than rounding moves the original."""

from collections.abc import Callable
from dataclasses import replace

from gate.judge import traits
from gate.judge.align.walk import Walk
from gate.judge.compare import Difference, within_noise
from gate.judge.noise import Noise
from gate.judge.ops.alone import compare_result
from gate.judge.ops.verdict import Verdict
from gate.worker import values

Measure = Callable[[list[int], list[int]], Noise]  # within these ops of the original, for these tensors


def pardon(walk: Walk, verdicts: list[Verdict], noise: Measure) -> list[Verdict]:
    def may_be_rounding(verdict: Verdict) -> bool:
        applied, nodes = verdict.difference.applied, [walk.graph.nodes[index] for index in verdict.region.nodes]
        automatic = bool(verdict.difference.would_pass and applied and applied.kind == "automatic")
        return verdict.cause == "values" and automatic and not any(map(traits.is_tree, nodes))

    doubtful = [verdict for verdict in verdicts if may_be_rounding(verdict)]
    tensors = [walk.pairs[name].tensor for verdict in doubtful for name in verdict.region.results]
    if not tensors:
        return verdicts
    ops = sorted({op for verdict in doubtful for op in verdict.region.ops})
    measured = dict(zip(tensors, noise(ops, tensors), strict=True))

    def again(verdict: Verdict, name: str) -> Difference:
        tensor = walk.pairs[name].tensor
        difference = compare_result(walk, verdict.region, name, walk.own[name], tensor)
        if difference.ok or (amount := measured[tensor]) is None:
            return difference
        return within_noise(values.load(walk.own[name]), walk.trace.load(tensor), amount, difference)

    def settle(verdict: Verdict) -> Verdict:
        names = [name for name in verdict.region.results if walk.pairs[name].how != "tie"]
        worst = max((again(verdict, name) for name in names), key=lambda difference: difference.severity)
        return replace(verdict, status="pass", cause=None, difference=worst) if worst.ok else verdict

    return [settle(verdict) if may_be_rounding(verdict) else verdict for verdict in verdicts]
