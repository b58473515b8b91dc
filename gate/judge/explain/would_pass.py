"""A tolerance under which a failed output or op passes on every sample, not only on the one that is reported.

None is offered for an error that is too large to be rounding, as it would only switch the check off.
"""

import contextlib
import math
from collections.abc import Iterable, Iterator
from typing import Any

from gate.judge.check import RuntimeCheck
from gate.judge.decide.difference import Difference
from gate.judge.execute.rerun import rerun
from gate.judge.execute.runner import RunFailure
from gate.judge.execute.trace import Trace
from gate.judge.inputs.sample import Sample
from gate.judge.numerics.compare import Rule, allowing, compare
from gate.judge.observe import other_samples, outputs
from gate.judge.observe.op import FileOp
from gate.judge.stop import Stop
from gate.model.result import Applied
from gate.worker import values

UNSEEN = 2.0  # times the atol, where some samples were too costly to measure
# An approximated GELU errs by 0.5% of its tensor's scale, and sums in float16 by up to 3%.
LARGEST_SHARE, LARGEST_SHARE_IN_FP16 = 0.01, 0.05
LARGEST_MULTIPLE = 2  # of a budget, which is for rounding already

Compared = tuple[Any, Any]  # the file's value and the original's


def for_output(check: RuntimeCheck, position: int, worst: Difference) -> Applied | None:
    found = _if_rounding(worst)
    stage, output = check.stage, check.stage.outputs[position]

    def compared() -> Iterator[Compared]:
        for outcome in check.outcomes:
            if not outcome.failure and outcome.sample.outputs:
                got, want = values.load(outcome.got[position]), values.load(outcome.sample.outputs[output.in_original])
                yield outputs.unmasked(stage, outcome.sample, output.name, got, want)

    return found and _covering(found, compared())


def for_op(judged: FileOp) -> Applied | None:
    found = _if_rounding(judged.verdict.difference)
    if judged.op.fault == "branch" or judged.verdict.basis.origin == "made up":  # no tolerance is the way out of these
        return None
    if found is None or judged.op.fault in ("fusion", "magnified"):  # those are right alone
        return found
    others: list[list[Compared]] = []
    if judged.aligned.runner.backend.generic:  # another runtime would compile the op for each sample
        with contextlib.suppress(Stop):  # advice changes no verdict
            others = [_on(judged, sample, trace) for sample, trace in other_samples.recorded(judged.aligned)]
    covering = _covering(found, (each for results in others for each in results))
    if covering is None or sum(map(bool, others)) + 1 >= len(judged.aligned.stage.answers.samples):
        return covering
    return allowing(covering.rtol or 0.0, UNSEEN * (covering.atol or 0.0))


def _if_rounding(difference: Difference) -> Applied | None:
    if difference.share is None:
        is_small = (difference.ratio or math.inf) <= LARGEST_MULTIPLE
    else:
        is_small = difference.share <= (LARGEST_SHARE_IN_FP16 if difference.kind == "fp16" else LARGEST_SHARE)
    return difference.would_pass if is_small else None


def _on(judged: FileOp, sample: Sample, trace: Trace) -> list[Compared]:
    """The op's results on another sample; none where it cannot be run there."""
    aligned, region = judged.aligned, judged.op.region
    alignment = aligned.alignment
    graph, pairs = alignment.graph, alignment.pairs
    known = {name: alignment.from_other_run(name, trace) for name in graph.needs(region.nodes) if name in pairs}
    known |= graph.weights | aligned.stage.feed(sample)
    if not all(known.get(name) for name in graph.needs(region.nodes)):
        return []
    try:
        made = rerun(aligned.runner.run_node, graph, region.nodes, known)
    except RunFailure:
        return []
    return [(values.load(made.get(name)), trace.load(pairs[name].tensor)) for name in region.results if name in pairs]


def _covering(found: Applied, compared: Iterable[Compared]) -> Applied | None:
    """None where a sample differs in more than magnitudes, which no tolerance covers."""
    for got, want in compared:
        rule = Rule("configured", found.rtol or 0.0, found.atol or 0.0, any_float=True, any_rank=True)
        difference = compare(got, want, rule)
        if not difference.ok and difference.would_pass is None:
            return None
        found = difference.would_pass or found
    return found
