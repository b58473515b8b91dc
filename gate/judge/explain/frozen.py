"""An export that is right on one sample and wrong on another: capturing it froze a branch, a loop or a size."""

from dataclasses import replace
from typing import Any

from gate.judge.align.trace import shape_of
from gate.judge.ops import Verdict
from gate.judge.samples import Sample
from gate.judge.subject import Subject
from gate.report.result import Source


def explain(subject: Subject, good: Sample, bad: Sample, verdicts: list[Verdict], healthy: set[int]) -> list[Verdict]:
    """`healthy` are the nodes that pass on the `good` sample."""
    fresh = [v for v in verdicts if v.status == "fail" and healthy.issuperset(v.nodes) and v.cause != "checker"]
    if not fresh or subject.step:
        return verdicts
    paths = [subject.reference.original.ask("path", feed=sample.feed) or [] for sample in (good, bad)]
    branch, first, last = _divergence(*paths)
    caught = [v for v in fresh if branch and v.region.ops and v.region.ops[-1] >= first and v.region.ops[0] <= last]
    resized = any(shape_of(good.feed[name]) != shape_of(ref) for name, ref in bad.feed.items())
    explained = []
    for verdict in verdicts:
        if branch and caught and verdict is caught[0]:
            reason = f"Python takes another path here than on {good.label}, and the export has only that one"
            explained.append(
                replace(
                    verdict,
                    cause="path",
                    sources=(branch,),
                    nodes=sorted(index for each in caught for index in each.nodes),
                    region=replace(
                        verdict.region,
                        results=list(dict.fromkeys(name for each in caught for name in each.region.results)),
                        nodes=sorted({index for each in caught for index in each.region.nodes}),
                    ),
                    difference=replace(
                        verdict.difference, reason=f"{reason}: {verdict.difference.reason}", would_pass=None
                    ),
                )
            )
        elif not any(verdict is each for each in caught):
            baked = resized and any(verdict is each for each in fresh)
            explained.append(replace(verdict, right_on=good.label) if baked else verdict)
    return explained


def _divergence(good: list[dict[str, Any]], bad: list[dict[str, Any]]) -> tuple[Source | None, int, int]:
    """The last line that both runs share, and the range of `bad`'s ops from there until they meet again."""
    one, other = ([(event.get("file"), event.get("line"), event.get("op")) for event in path] for path in (good, bad))
    if one == other or not one or not other:
        return None, 0, 0
    shared = _common(one, other)
    ending = _common(one[shared:][::-1], other[shared:][::-1])
    before = bad[:shared]
    event = next((event for event in reversed(before) if "op" not in event), before[-1] if before else bad[0])
    source = Source(
        event.get("op", "python"), event.get("name"), event.get("file"), event.get("line"), event.get("code")
    )
    counts = [event["ops"] for event in bad] + [bad[-1]["ops"] + 1]
    return source, counts[shared], counts[len(bad) - ending]


def _common(one: list[Any], other: list[Any]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))
