"""Which failures are new, and which are mended."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gate.model.result import Change, Finding, ModelResult, Op
from gate.report import summary

MOST_OF_A_KIND = 10


@dataclass(frozen=True)
class Failure:
    identity: tuple[str, ...]  # the same on both branches, though nodes were renumbered and lines have moved
    title: str


def changes(before: ModelResult, now: ModelResult) -> Iterator[Change]:
    if "error" in (before.status, now.status):  # a run without a verdict says nothing of what fails
        return
    old, new = _failures(before), _failures(now)
    yield from _listed("new failure", _beyond(new, old))
    excused = [_of_op(op) for op in now.ops if op.status == "known"]
    gone = _beyond(old, new)
    mended = _beyond(gone, excused)
    yield from _listed("now a known failure", _beyond(gone, mended))
    if now.outputs:  # an export that no longer works has mended nothing
        was_known = [_of_op(op) for op in before.ops if op.status == "known"]
        yield from _listed("mended", [*mended, *_beyond(was_known, [*excused, *new])])


def _failures(model: ModelResult) -> list[Failure]:
    """Where an op failed, wrong outputs follow from it."""
    ops = summary.failed_ops(model)
    findings = [each for each in summary.other_findings(model) if not (ops and each.stage == "outputs")]
    return [*map(_of_op, ops), *map(_of_finding, findings)]


def _of_op(op: Op) -> Failure:
    title = " ".join(filter(None, (summary.op_title(op), summary.context(op))))
    places = summary.places(op)
    if not places:
        return Failure((summary.context(op), *(node.op_type for node in op.nodes)), title)
    place = places[0]
    identity = (summary.context(op), place.op, place.file or "", place.code or "")
    return Failure(identity, f"{title} at {summary.location(place.file, place.line)}")


def _of_finding(finding: Finding) -> Failure:
    label = summary.finding_label(finding)
    first_line = finding.message.partition("\n")[0]
    return Failure((label, summary.gist(finding.message)), f"{label}: {first_line}")


def _beyond(failures: Sequence[Failure], others: Sequence[Failure]) -> list[Failure]:
    """Those that `others` do not account for, one for one. One with the very same title goes first."""
    same = Counter(failures) & Counter(others)
    alike = Counter(other.identity for other in (Counter(others) - same).elements())
    left = []
    for failure in (Counter(failures) - same).elements():
        if alike[failure.identity]:
            alike[failure.identity] -= 1
        else:
            left.append(failure)
    return left


def _listed(label: str, failures: Sequence[Failure]) -> Iterator[Change]:
    for failure in failures[:MOST_OF_A_KIND]:
        yield Change(f"{label}: {failure.title}")
    if rest := failures[MOST_OF_A_KIND:]:
        yield Change(f"{label}: and {len(rest):,} more")
