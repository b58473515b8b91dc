"""Which failures get an annotation, and on what line."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gate.github import job_log
from gate.model.result import Finding, ModelResult, Op, Report
from gate.report import coverage, summary
from gate.report.failures import from_root

MOST = 9  # a step may have 10, and the runner adds one of its own when the action fails
MOST_NAMED_MODELS = 4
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
    merged = _merged(_in_turns(report))
    found += [annotation for annotation in merged if annotation.file]
    found += [annotation for annotation in merged if not annotation.file]
    shown, cut = found[:MOST], found[MOST:]
    if cut:
        notice = f"The job summary has {summary.count(len(cut), 'more failure')}."
        shown[-1] = replace(shown[-1], message=_paragraph(shown[-1].message, notice))
    commands = [_command(annotation) for annotation in shown]
    if coverage.caveats(report.models, "model"):  # a green job is seldom opened
        commands.append(job_log.command("notice", f"{report.status.upper()}: {summary.headline(report)}"))
    return commands


def _in_turns(report: Report) -> Iterator[Annotation]:
    """Every model gets its first annotation before any gets its second."""
    not_passed = [model for model in summary.worst_first(report.models) if model.status != "pass"]
    for turn in itertools.zip_longest(*(_of_model(model, report.folder) for model in not_passed)):
        yield from filter(None, turn)


def _merged(annotations: Iterator[Annotation]) -> list[Annotation]:
    """The variants of a matrix fail on the same line, and share one annotation."""
    merged: dict[tuple[object, ...], Annotation] = {}
    for annotation in annotations:
        key = annotation.title, annotation.file, annotation.line or annotation.message
        first = merged.setdefault(key, annotation)
        (model,) = annotation.models
        if model not in first.models and len(first.models) <= MOST_NAMED_MODELS:  # one more shows there are others
            merged[key] = replace(first, models=(*first.models, model))
    return list(merged.values())


def _command(annotation: Annotation) -> str:
    message = annotation.message
    if names := ", ".join(annotation.models[:MOST_NAMED_MODELS]):
        if len(annotation.models) > MOST_NAMED_MODELS:
            names += " and others"
        message = _paragraph(f"model: {names}", message)
    return job_log.command("error", message, annotation.title, annotation.file, annotation.line)


def _paragraph(*lines: str) -> str:
    return "\n".join(line for line in lines if line)


def _of_run(finding: Finding, root: str, here: str) -> Iterator[Annotation]:
    matches = [match for line in finding.message.splitlines() if (match := CONFIG_LINE.fullmatch(line))]
    if not matches:
        yield Annotation(job_log.TITLE, finding.message)
    for match in matches:
        path, line, message = match.groups()
        file = _config_file(path, root, here)
        if not file:
            message = match[0]  # with the path, since the annotation cannot point there
        yield Annotation(job_log.TITLE, message, file, int(line))


def _config_file(path: str, root: str, here: str) -> str | None:
    path = path.replace("\\", "/")
    prefix = root.replace("\\", "/") + "/"
    if path.startswith(prefix):
        return from_root(".", path.removeprefix(prefix))
    return from_root(here, path)


def _of_model(model: ModelResult, folder: str) -> Iterator[Annotation]:
    failed = summary.failed_ops(model)
    for op in failed:
        yield _of_op(op, model, folder)
    for finding in summary.other_findings(model):
        if failed and finding.stage == "outputs":  # that is only the failed ops' effect
            continue
        file, line = _innermost_frame(finding.message, folder)
        yield Annotation(f"{job_log.TITLE}: {finding.stage}", finding.message, file, line, (model.name,))


def _innermost_frame(message: str, folder: str) -> tuple[str | None, int | None]:
    """Frames follow a message's first line, outermost first."""
    for line in reversed(message.splitlines()[1:]):
        if frame := FRAME.match(line):
            return from_root(folder, frame[1]), int(frame[2])
    return None, None


def _of_op(op: Op, model: ModelResult, folder: str) -> Annotation:
    details = [f"{label}: {text}" for label, text in summary.op_details(op)]
    annotation = Annotation(summary.op_title(op), _paragraph(summary.context(op), *details), models=(model.name,))
    for place in summary.places(op):
        if file := from_root(folder, place.file):
            return replace(annotation, file=file, line=place.line)
    return annotation
