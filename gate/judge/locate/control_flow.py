"""An export that is right on one sample and wrong on another: capturing it froze a branch, a loop or a size."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gate.judge.align.regions import joined
from gate.judge.execute.original import Rejected
from gate.judge.execute.trace import source_from
from gate.judge.graph.refs import shape_of
from gate.judge.inputs.sample import Sample
from gate.judge.observe import outputs
from gate.judge.observe.aligned import Aligned
from gate.judge.observe.op import Diagnosis, ObservedOp
from gate.model.result import Source
from gate.worker import frames, values
from gate.worker.protocol import PathEvent

DIFFED_EVENTS = 4000  # difflib is quadratic
READ_WITHIN = 6  # ops between a read and the op that uses its number
REJOINED_AFTER = 8  # equal events; fewer are a coincidence inside two branches


class _Divergence(NamedTuple):
    branch: tuple[Source, ...]  # the last line that two runs share, and the repository's if that is a library's
    first_op: int  # the range of the failing run's ops until they meet again
    last_op: int


def blame(aligned: Aligned, ops: list[ObservedOp], good: Sample, healthy: set[int]) -> list[ObservedOp]:
    """The ops, with better lines for those that fail only here. `healthy` are the nodes that pass on `good`."""
    fresh = [op for op in ops if op.fault not in (None, "checker") and healthy.issuperset(op.nodes)]
    if not fresh or aligned.stage.maker != "export":
        return ops
    blamed = [op for op in ops if op not in fresh]
    original = aligned.stage.original
    for divergence in _divergences(original.path(good.feed), original.path(aligned.sample.feed)):
        if caught := [op for op in fresh if _touches(op, divergence)]:
            fresh = [op for op in fresh if op not in caught]
            blamed.append(_frozen_branch(caught, divergence.branch, good))
    if fresh and _size_alone_breaks_it(aligned, good):
        fresh = [replace(op, diagnosis=replace(op.diagnosis, right_on=good.label)) for op in fresh]
    return blamed + list(map(_with_frozen_read, fresh))


def _frozen_branch(caught: list[ObservedOp], branch: tuple[Source, ...], good: Sample) -> ObservedOp:
    """All that fail on the path which the export lacks, as one op."""
    first = caught[0]
    preface = f"Python takes another path here than on {good.label}, and the export has only that one: "
    observations = [each for op in caught for each in op.observations]
    return replace(
        ObservedOp.of(first.aligned, joined([op.region for op in caught]), *observations),
        nodes=sorted(index for op in caught for index in op.nodes),
        blamed=branch,
        diagnosis=Diagnosis("branch", preface + first.diagnosis.preface),
    )


def _touches(op: ObservedOp, divergence: _Divergence) -> bool:
    alignment, trace = op.aligned.alignment, op.aligned.alignment.trace
    numbers = list(op.region.ops)
    for tensor in (alignment.pairs[name].tensor for name in op.region.results):
        if alignment.claims[tensor] > 1:  # nodes that only the other path needs lie between its maker and its readers
            numbers += trace.consumers.get(tensor, [len(trace.ops)])
    return bool(numbers) and max(numbers) >= divergence.first_op and min(numbers) <= divergence.last_op


def _with_frozen_read(op: ObservedOp) -> ObservedOp:
    """A number that Python took from a tensor just before is a constant in a traced export."""
    if not op.region.ops or not op.sources or not op.sources[0].file:
        return op
    last = op.region.ops[-1]
    reads = [read for read in op.aligned.alignment.trace.reads if last - READ_WITHIN <= read.ops <= last]
    reads = [read for read in reads if read.kind != "branch" and read.source.file == op.sources[0].file]
    if not reads:
        return op
    read = reads[-1]
    if read.kind == "length":
        return replace(op, blamed=(read.source, *op.sources))
    # An array comes back as if it were a weight, and the op that meets it is not at fault.
    blamed = (read.source,) if read.kind == "array" else (read.source, *op.sources)
    return replace(op, blamed=blamed, diagnosis=replace(op.diagnosis, fault="read"))


def _size_alone_breaks_it(aligned: Aligned, good: Sample) -> bool:
    """Try the good sample's values at the failing sample's sizes."""
    stage = aligned.stage
    feed = dict(good.feed)
    for name, ref in aligned.sample.feed.items():
        shape, good_shape = shape_of(ref), shape_of(feed[name])
        if shape is not None and good_shape is not None and shape != good_shape:
            feed[name] = stage.graph.store.save(np.resize(values.load(feed[name]), shape))
    if feed == good.feed:
        return False
    try:
        with stage.original.running() as run:
            resized = Sample(aligned.sample.label, feed, run(feed))
    except Rejected:
        return False
    return not outputs.run_file(stage, aligned.runner, [resized])[0].ok


def _divergences(good: list[PathEvent], bad: list[PathEvent]) -> Iterator[_Divergence]:
    one, other = _steps(good), _steps(bad)
    if one == other or not one or not other:
        return
    start = _common_start(one, other)
    ending = _common_start(one[start:][::-1], other[start:][::-1])
    one, other = one[start : len(one) - ending], other[start : len(other) - ending]
    rejoins = []
    if max(len(one), len(other)) <= DIFFED_EVENTS:
        blocks = difflib.SequenceMatcher(None, one, other, autojunk=False).get_matching_blocks()
        rejoins = [(start + block.b, block.size) for block in blocks if block.size >= REJOINED_AFTER]
    ops_before = [event["ops"] for event in bad] + [bad[-1]["ops"] + 1]
    for end, length in [*rejoins, (len(bad) - ending, ending)]:
        yield _Divergence(_last_lines(bad[:start] or bad[:1]), ops_before[start], ops_before[end])
        start = end + length


def _last_lines(shared: list[PathEvent]) -> tuple[Source, ...]:
    lines = [event for event in shared if "op" not in event] or shared[-1:]
    own = [event for event in lines if not (event.get("file") or "").startswith(frames.INSTALLED)]
    return tuple(dict.fromkeys(map(source_from, [*own[-1:], lines[-1]])))


def _steps(path: list[PathEvent]) -> list[object]:
    return [(event.get("file"), event.get("line"), event.get("op")) for event in path]


def _common_start(one: Sequence[object], other: Sequence[object]) -> int:
    for position, (ours, theirs) in enumerate(zip(one, other, strict=False)):
        if ours != theirs:
            return position
    return min(len(one), len(other))
