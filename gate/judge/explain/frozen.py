"""An export that is right on one sample and wrong on another: capturing it froze a branch, a loop or a size."""

import difflib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gate.judge import outputs
from gate.judge.align.regions import joined
from gate.judge.align.trace import shape_of
from gate.judge.align.walk import Walk
from gate.judge.ops.verdict import Verdict
from gate.judge.original import Rejected
from gate.judge.runner import Runner
from gate.judge.samples import Sample
from gate.judge.subject import Subject
from gate.model.result import Source
from gate.worker import values

Event = dict[str, Any]  # a line or an op, with the number of ops before it
DIFFED_EVENTS = 4000
READ_WITHIN = 6  # ops
REJOINED_AFTER = 8  # equal events; fewer are a coincidence inside two branches


def explain(
    subject: Subject, walk: Walk, good: Sample, bad: Sample, verdicts: list[Verdict], healthy: set[int]
) -> list[Verdict]:
    """`healthy` are the nodes that pass on the `good` sample."""
    fresh = [v for v in verdicts if v.status == "fail" and healthy.issuperset(v.nodes) and v.cause != "checker"]
    if not fresh or subject.step:
        return verdicts
    explained = [verdict for verdict in verdicts if verdict not in fresh]
    paths = [subject.reference.original.ask("path", feed=sample.feed) or [] for sample in (good, bad)]
    for branch, first, last in _divergences(*paths):
        if caught := [verdict for verdict in fresh if _touches(walk, verdict, first, last)]:
            fresh = [verdict for verdict in fresh if verdict not in caught]
            found = caught[0].difference
            reason = f"Python takes another path here than on {good.label}, and the export has only that one"
            difference = replace(found, reason=f"{reason}: {found.reason}", would_pass=None)
            nodes = sorted(index for verdict in caught for index in verdict.nodes)
            region = joined([verdict.region for verdict in caught])
            explained.append(Verdict("fail", "path", region, nodes, (branch,), difference))
    if fresh and _size_alone_breaks_it(subject, walk.runner, good, bad):
        fresh = [replace(verdict, right_on=good.label) for verdict in fresh]
    return explained + [_with_frozen_read(walk, verdict) for verdict in fresh]


def _touches(walk: Walk, verdict: Verdict, first: int, last: int) -> bool:
    ops = list(verdict.region.ops)
    for tensor in (walk.pairs[name].tensor for name in verdict.region.results):
        if walk.claims[tensor] > 1:  # nodes that only the other path needs: they lie between its maker and its readers
            ops += walk.trace.consumers.get(tensor, [len(walk.trace.ops)])
    return bool(ops) and max(ops) >= first and min(ops) <= last


def _with_frozen_read(walk: Walk, verdict: Verdict) -> Verdict:
    """A number that Python took from a tensor just before is a constant in a traced export."""
    if not verdict.region.ops or not verdict.sources:
        return verdict
    op, user = verdict.region.ops[-1], verdict.sources[0]
    near = [read for read in walk.trace.reads if op - READ_WITHIN <= read.ops <= op and read.source.op != "Tensor.bool"]
    read = next((read for read in reversed(near) if read.source.file and read.source.file == user.file), None)
    if read is None:
        return verdict
    # Data that left for numpy comes back as if it were a weight, and the op that meets it is not at fault.
    rest = () if read.source.op in ("Tensor.numpy", "Tensor.array") else verdict.sources
    return replace(verdict, cause="read" if read.kind != "length" else verdict.cause, sources=(read.source, *rest))


def _size_alone_breaks_it(subject: Subject, runner: Runner, good: Sample, bad: Sample) -> bool:
    """Try the good sample's values at the bad sample's sizes."""
    feed = dict(good.feed)
    for name, ref in bad.feed.items():
        shape, own = shape_of(ref), shape_of(feed[name])
        if shape != own and shape is not None and own is not None:
            feed[name] = subject.bench.store.save(np.resize(values.load(feed[name]), shape))
    if feed == good.feed:
        return False
    try:
        with subject.reference.original.running() as run:
            resized = Sample(bad.label, feed, run(feed))
    except Rejected:
        return False
    return not outputs.run_file(subject, runner, [resized], subject.graph.path, optimize=True)[0].ok


def _divergences(good: list[Event], bad: list[Event]) -> Iterator[tuple[Source, int, int]]:
    """Wherever the runs part: the last line that they share, and the range of `bad`'s ops until they meet again."""
    one, other = ([(e.get("file"), e.get("line"), e.get("op")) for e in path] for path in (good, bad))
    if one == other or not one or not other:
        return
    start = _common(one, other)
    ending = _common(one[start:][::-1], other[start:][::-1])
    one, other = one[start : len(one) - ending], other[start : len(other) - ending]
    equal = []
    if max(len(one), len(other)) <= DIFFED_EVENTS:
        equal = difflib.SequenceMatcher(None, one, other, autojunk=False).get_matching_blocks()
    rejoins = [(start + block.b, block.size) for block in equal if block.size >= REJOINED_AFTER]
    counts = [event["ops"] for event in bad] + [bad[-1]["ops"] + 1]
    for end, length in [*rejoins, (len(bad) - ending, ending)]:
        before = bad[:start] or bad[:1]
        event = next((event for event in reversed(before) if "op" not in event), before[-1])
        place = (event.get(key) for key in ("name", "file", "line", "code"))
        yield Source(event.get("op", "python"), *place), counts[start], counts[end]
        start = end + length


def _common(one: list[Any], other: list[Any]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))
