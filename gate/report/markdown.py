"""The report as Markdown. Whatever came from a model stays text."""

import re
from collections.abc import Iterator

from gate.report import summary
from gate.report.result import ModelResult, Op, Report
from gate.report.terminal import plain


def code(text: str) -> str:
    """A code span, inside which nothing is markup or a mention."""
    text = plain(text).strip() or " "
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"{fence}{text}{fence}"


def render(report: Report) -> str:
    return "\n".join(_lines(report)) + "\n"


def _lines(report: Report) -> Iterator[str]:
    yield f"## ONNX export gate: {report.status.upper()}, {summary.headline(report)}\n"
    yield from (f"- {code(finding.message)}" for finding in report.findings)
    models = summary.worst_first(report.models)
    yield from _table([["model", "status", "ops"], *([m.name, m.status, summary.model_line(m)] for m in models)])
    for model in models:
        if model.status != "pass" or model.notes:
            yield from _model(model)
    yield from _table(summary.type_table(report.models))
    yield code(summary.versions(report))


def _table(rows: list[list[str]]) -> Iterator[str]:
    if len(rows) > 1:
        yield f"| {' | '.join(rows[0])} |\n|{' --- |' * len(rows[0])}"
        for first, *rest in rows[1:]:
            yield "| " + " | ".join([code(first.replace("|", "\u2223")), *rest]) + " |"
        yield ""


def _model(model: ModelResult) -> Iterator[str]:
    yield f"### {code(model.name)}\n"
    for op in summary.failed_ops(model):
        yield from _op(op)
    yield from (f"- {code(f'{finding.stage}: {finding.message}')}" for finding in summary.other_findings(model))
    yield from (f"- note: {code(note)}" for note in model.notes)
    yield ""


def _op(op: Op) -> Iterator[str]:
    yield f"- **{code(' '.join(filter(None, (summary.op_title(op), summary.context(op)))))}**"
    yield from (f"  - {code(f'{place.file}:{place.line}')} {code(place.code or '')}" for place in summary.places(op))
    yield from (f"  - {label}: {code(text)}" for label, text in summary.op_details(op))
