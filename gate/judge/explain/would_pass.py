"""A tolerance under which a failed output or op passes on every sample, not only on the one that is reported."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from gate.judge.align.alignment import Alignment
from gate.judge.check import RuntimeCheck
from gate.judge.execute.runner import RunFailure
from gate.judge.execute.trace import Trace
from gate.judge.graph.refs import cast, dtype_of, is_same_kind
from gate.judge.inputs.sample import Sample
from gate.judge.numerics.compare import Rule, allowing, compare
from gate.judge.stop import Stop
from gate.judge.verdict import other_samples, outputs
from gate.judge.verdict.across_samples import Judged
from gate.model.result import Applied
from gate.worker import values
from gate.worker.protocol import Ref

UNSEEN = 2.0  # times the atol, where some samples were too costly to measure
Compared = tuple[Any, Any]  # the file's value and the original's


def for_output(check: RuntimeCheck, position: int, found: Applied | None) -> Applied | None:
    """`found` is what the worst sample needs."""
    candidate, output = check.candidate, check.candidate.outputs[position]

    def compared() -> Iterator[Compared]:
        for outcome in check.outcomes:
            if not outcome.failure and outcome.sample.outputs:
                got, want = values.load(outcome.got[position]), values.load(outcome.sample.outputs[output.in_original])
                yield outputs.unmasked(candidate, outcome.sample, output.name, got, want)

    return found and _covering(found, compared())


def for_op(judged: Judged, found: Applied | None) -> Applied | None:
    if found is None or judged.verdict.cause in ("fusion", "magnified"):  # those are right alone
        return found
    others: list[list[Compared]] = []
    if judged.aligned.runner.backend.generic:  # another runtime would compile the op for each sample
        with contextlib.suppress(Stop):  # advice changes no verdict
            others = [_on(judged, sample, trace) for sample, trace in other_samples.recorded(judged.aligned)]
    covering = _covering(found, (each for results in others for each in results))
    if covering is None or sum(map(bool, others)) + 1 >= len(judged.aligned.candidate.baseline.samples):
        return covering
    return allowing(covering.rtol or 0.0, UNSEEN * (covering.atol or 0.0))


def _on(judged: Judged, sample: Sample, trace: Trace) -> list[Compared]:
    """The op's results on another sample; none where it cannot be run there."""
    aligned, region = judged.aligned, judged.verdict.region
    alignment = aligned.alignment
    graph, pairs = alignment.graph, alignment.pairs
    known = {name: trace.values[pairs[name].tensor] for name in graph.needs(region.nodes) if name in pairs}
    known = {name: _as_fed(alignment, name, ref) for name, ref in known.items()}
    known |= graph.weights | aligned.candidate.feed(sample)
    if not all(known.get(name) for name in graph.needs(region.nodes)):
        return []
    try:
        made = aligned.runner.run_each(graph, region.nodes, known)
    except RunFailure:
        return []
    return [(values.load(made.get(name)), trace.load(pairs[name].tensor)) for name in region.results if name in pairs]


def _as_fed(alignment: Alignment, name: str, ref: Ref) -> Ref:
    dtype = dtype_of(alignment.fed.get(name))
    if dtype == dtype_of(ref) or not is_same_kind(dtype, dtype_of(ref)):
        return ref
    return cast(ref, dtype, alignment.graph.store)


def _covering(found: Applied, compared: Iterable[Compared]) -> Applied | None:
    """None where a sample differs in more than magnitudes, which no tolerance covers."""
    for got, want in compared:
        rule = Rule("configured", found.rtol or 0.0, found.atol or 0.0, any_float=True, any_rank=True)
        difference = compare(got, want, rule)
        if not difference.ok and difference.would_pass is None:
            return None
        found = difference.would_pass or found
    return found
