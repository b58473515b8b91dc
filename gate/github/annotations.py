"""Which failures get an annotation, and on what line."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gate.github import job_log
from gate.model.result import Finding, ModelResult, Op, Report
from gate.report import summary
from gate.report.failures import from_root

MOST = 9  # a step may have 10, and the runner adds one of its own when the action fails
CONFIG_LINE = re.compile(r"(.+?\.ya?ml):(\d{1,9}): (.+)")
FRAME = re.compile(r"\s+([^:]+\.py):(\d{1,9})\b")


@dataclass(frozen=True)
class Annotation:
    title: str
    message: str
    file: str | None = None
    line: int | None = None
    models: tuple[str, ...] = ()


def render(report: Report, root: str, here: str) -> list[str]:
    """`root` is the repository's, and `here` the folder, from there, that a config error's path starts in."""
    found = [annotation for finding in report.findings for annotation in _of_run(finding, root, here)]
    each = [list(_of_model(m, report.folder)) for m in summary.worst_first(report.models) if m.status != "pass"]
    merged: dict[tuple[object, ...], Annotation] = {}  # the variants of a matrix fail on the same line
    for annotation in filter(None, itertools.chain(*itertools.zip_longest(*each))):
        key = annotation.title, annotation.file, annotation.line or annotation.message
        first = merged.setdefault(key, annotation)
        if annotation.models[0] not in first.models and len(first.models) < 100:
            merged[key] = replace(first, models=first.models + annotation.models)
    found += sorted(merged.values(), key=lambda annotation: annotation.file is None)
    lines = []
    for number, annotation in enumerate(found[:MOST], 1):
        names = ", ".join(annotation.models[:4]) + (" and others" if len(annotation.models) > 4 else "")
        lost = len(found) - MOST if number == MOST else 0
        cut = f"The job summary has {summary.count(lost, 'more failure')}." if lost else ""
        message = "\n".join(filter(None, (names and f"model: {names}", annotation.message, cut)))
        lines.append(job_log.command("error", message, annotation.title, annotation.file, annotation.line))
    return lines


def _of_run(finding: Finding, root: str, here: str) -> Iterator[Annotation]:
    matches = [match for line in finding.message.splitlines() if (match := CONFIG_LINE.fullmatch(line))]
    for path, line, message in (match.groups() for match in matches):
        inside = path.replace("\\", "/").removeprefix(root.replace("\\", "/") + "/")
        file = from_root(here if len(inside) == len(path) else ".", inside)
        yield Annotation(job_log.TITLE, message if file else f"{path}:{line}: {message}", file, int(line))
    if not matches:
        yield Annotation(job_log.TITLE, finding.message)


def _of_model(model: ModelResult, folder: str) -> Iterator[Annotation]:
    failed = summary.failed_ops(model)
    yield from (_of_op(op, model, folder) for op in failed)
    for finding in summary.other_findings(model):
        if not (failed and finding.stage == "outputs"):  # that is only the failed ops' effect
            frame = next(filter(None, map(FRAME.match, finding.message.splitlines()[:0:-1])), None)  # innermost
            file, line = (from_root(folder, frame[1]), int(frame[2])) if frame else (None, None)
            yield Annotation(f"{job_log.TITLE}: {finding.stage}", finding.message, file, line, (model.name,))


def _of_op(op: Op, model: ModelResult, folder: str) -> Annotation:
    places = ((from_root(folder, place.file), place.line) for place in summary.places(op))
    file, line = next((place for place in places if place[0]), (None, None))
    details = [summary.context(op), *(f"{label}: {text}" for label, text in summary.op_details(op))]
    return Annotation(summary.op_title(op), "\n".join(filter(None, details)), file, line, (model.name,))
