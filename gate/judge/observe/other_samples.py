"""The original's tensors on the other samples, for what one sample cannot tell."""

from collections.abc import Iterator

from gate.judge.execute.trace import Trace
from gate.judge.inputs.sample import Sample
from gate.judge.observe.aligned import Aligned

MOST = 16  # samples
ELEMENTS = 1 << 24  # in the recordings of all of them together
WHEN_IN_DOUBT = 3  # whatever their size


def recorded(aligned: Aligned, *, is_in_doubt: bool = False) -> Iterator[tuple[Sample, Trace]]:
    """Only those on which the original takes the same path, so that its tensors have the same numbers."""
    answers, own = aligned.stage.answers, aligned.alignment.trace
    count = min(MOST, ELEMENTS // max(own.elements, 1))
    if is_in_doubt:
        count = max(count, WHEN_IN_DOUBT)
    others = [sample for sample in answers.samples if sample.label != aligned.sample.label]
    for sample in others[:count]:
        trace = answers.trace(sample)
        if len(trace.values) == len(own.values) and len(trace.ops) == len(own.ops):
            yield sample, trace
