"""An export that is right on one sample and wrong on another: capturing it froze a branch, a loop or a size."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gate.judge.align.alignment import Alignment
from gate.judge.align.regions import joined
from gate.judge.execute.original import Rejected
from gate.judge.execute.trace import source_from
from gate.judge.graph.refs import shape_of
from gate.judge.inputs.sample import Sample
from gate.judge.verdict import outputs
from gate.judge.verdict.aligned import Aligned
from gate.judge.verdict.op_verdict import Verdict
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


def blame(aligned: Aligned, verdicts: list[Verdict], good: Sample, healthy: set[int]) -> list[Verdict]:
    """`healthy` are the nodes that pass on the `good` sample."""
    fresh = [v for v in verdicts if v.status == "fail" and healthy.issuperset(v.nodes) and v.cause != "checker"]
    if not fresh or aligned.candidate.step:
        return verdicts
    blamed = [verdict for verdict in verdicts if verdict not in fresh]
    original = aligned.candidate.baseline.original
    for divergence in _divergences(original.path(good.feed), original.path(aligned.sample.feed)):
        if caught := [verdict for verdict in fresh if _touches(aligned.alignment, verdict, divergence)]:
            fresh = [verdict for verdict in fresh if verdict not in caught]
            blamed.append(_frozen_branch(caught, divergence.branch, good))
    if fresh and _size_alone_breaks_it(aligned, good):
        fresh = [replace(verdict, right_on=good.label) for verdict in fresh]
    return blamed + [_with_frozen_read(aligned.alignment, verdict) for verdict in fresh]


def _frozen_branch(caught: list[Verdict], branch: tuple[Source, ...], good: Sample) -> Verdict:
    found = caught[0].difference
    reason = f"Python takes another path here than on {good.label}, and the export has only that one: {found.reason}"
    nodes = sorted(index for verdict in caught for index in verdict.nodes)
    region = joined([verdict.region for verdict in caught])
    return Verdict("fail", "branch", region, nodes, branch, replace(found, reason=reason, would_pass=None))


def _touches(alignment: Alignment, verdict: Verdict, divergence: _Divergence) -> bool:
    trace = alignment.trace
    ops = list(verdict.region.ops)
    for tensor in (alignment.pairs[name].tensor for name in verdict.region.results):
        if alignment.claims[tensor] > 1:  # nodes that only the other path needs lie between its maker and its readers
            ops += trace.consumers.get(tensor, [len(trace.ops)])
    return bool(ops) and max(ops) >= divergence.first_op and min(ops) <= divergence.last_op


def _with_frozen_read(alignment: Alignment, verdict: Verdict) -> Verdict:
    """A number that Python took from a tensor just before is a constant in a traced export."""
    if not verdict.region.ops or not verdict.sources or not verdict.sources[0].file:
        return verdict
    op = verdict.region.ops[-1]
    reads = [
        read
        for read in alignment.trace.reads
        if op - READ_WITHIN <= read.ops <= op and read.kind != "branch" and read.source.file == verdict.sources[0].file
    ]
    if not reads:
        return verdict
    read = reads[-1]
    if read.kind == "array":  # it comes back as if it were a weight, and the op that meets it is not at fault
        return replace(verdict, cause="read", sources=(read.source,))
    if read.kind == "length":
        return replace(verdict, sources=(read.source, *verdict.sources))
    return replace(verdict, cause="read", sources=(read.source, *verdict.sources))


def _size_alone_breaks_it(aligned: Aligned, good: Sample) -> bool:
    """Try the good sample's values at the failing sample's sizes."""
    candidate = aligned.candidate
    feed = dict(good.feed)
    for name, ref in aligned.sample.feed.items():
        shape, good_shape = shape_of(ref), shape_of(feed[name])
        if shape is not None and good_shape is not None and shape != good_shape:
            feed[name] = candidate.graph.store.save(np.resize(values.load(feed[name]), shape))
    if feed == good.feed:
        return False
    try:
        with candidate.baseline.original.running() as run:
            resized = Sample(aligned.sample.label, feed, run(feed))
    except Rejected:
        return False
    return not outputs.run_file(candidate, aligned.runner, [resized])[0].ok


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
