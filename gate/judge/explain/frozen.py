"""Which of the tracer's warnings explain a failed op. Most are harmless, so a warning alone blames nothing."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gate.judge.check import RuntimeCheck
from gate.judge.locate.control_flow import READ_WITHIN
from gate.judge.observe.op import ObservedOp
from gate.model.result import Source
from gate.worker.protocol import FROZEN_CONDITION

MOST_LINES = 3
ASSIGNS_AN_ATTRIBUTE = re.compile(r"(self\.\w+)(\[.*?\])?(, *[\w.\[\]]+)* *= ")


class Freezing(NamedTuple):
    lines: tuple[Source, ...]  # that ran before the op, latest first
    sources: tuple[Source, ...]  # for the op


def explaining(check: RuntimeCheck, op: ObservedOp, warned: Sequence[Source]) -> Freezing | None:
    """A frozen value is right on the sample that was traced, and is a size or a number that Python read."""
    numbers = {_place(each): each for each in warned if each.file and each.op != FROZEN_CONDITION}
    aligned = op.aligned
    if not numbers or not op.region.ops:
        return None
    if not _may_be_frozen(check, op):
        return None
    ops_before: dict[Source, int] = {}
    for event in aligned.stage.original.path(aligned.sample.feed):
        line = numbers.get((event.get("file"), event.get("line")))
        if line and event["ops"] <= op.region.ops[-1]:
            ops_before.pop(line, None)
            ops_before[line] = event["ops"]
    lines = tuple(reversed(ops_before))[:MOST_LINES]
    if not lines:
        return None
    if op.sources and _place(op.sources[0]) in map(_place, lines):
        return Freezing(lines, op.sources)
    is_near = op.region.ops[0] - ops_before[lines[0]] <= READ_WITHIN
    return Freezing(lines, _with_line(op.sources, lines[0], is_first=is_near or len(lines) == 1))


def cache_before(check: RuntimeCheck, op: ObservedOp) -> tuple[str, Source] | None:
    """An attribute that the model sets on the failing sample after another, and not on the same one again."""
    good = next((outcome.sample for outcome in check.outcomes if outcome.ok), None)
    original, feed = op.aligned.stage.original, op.aligned.sample.feed
    if good is None or not op.region.ops:
        return None
    original.path(good.feed)
    first, again = original.path(feed), original.path(feed)
    repeated = {(event.get("file"), event.get("line")) for event in again}
    for event in first:
        assigned = ASSIGNS_AN_ATTRIBUTE.match(event.get("code") or "")
        is_once = (event.get("file"), event.get("line")) not in repeated
        if assigned and is_once and event["ops"] <= op.region.ops[-1] + READ_WITHIN:
            return assigned[1], Source("python", None, event.get("file"), event.get("line"), event.get("code"))
    return None


def _place(source: Source) -> tuple[str | None, int | None]:
    return source.file, source.line


def _may_be_frozen(check: RuntimeCheck, op: ObservedOp) -> bool:
    aligned = op.aligned
    if op.fault == "read" or op.diagnosis.right_on:
        return True
    traced = check.outcomes[0]
    if op.fault not in ("values", "run") or not traced.ok or aligned.sample is traced.sample:
        return False
    reads = aligned.alignment.trace.reads
    return any(read.kind in ("number", "array") and read.ops <= op.region.ops[-1] for read in reads)


def _with_line(sources: tuple[Source, ...], line: Source, *, is_first: bool) -> tuple[Source, ...]:
    on_the_line = [source for source in sources if _place(source) == _place(line)]
    if on_the_line:
        return tuple(dict.fromkeys([*on_the_line, *sources]))
    if is_first and sources:
        return (replace(line, name=sources[0].name), *sources)
    return (*sources, line)
