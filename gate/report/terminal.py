"""The report for a terminal: failures first, and short."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from gate.model.result import Finding, ModelResult, Op, Report, Status
from gate.report import changes, measures, op_types, summary
from gate.report.summary import Fault, Matrix
from gate.text import one_line

Style = Literal[Status, "bold", "dim", "normal"]
Line = tuple[Style, str]

COLOURS: dict[Style, str] = {"pass": "32", "fail": "1;31", "error": "1;35", "bold": "1", "dim": "2"}
BLANK: Line = ("normal", "")
MOST_PLACES = 4
MOST_NOTES = 3
MOST_CHANGES = 40


@dataclass(frozen=True)
class Verbosity:
    brief: bool
    most_failures: int  # of one model or matrix
    most_variants: int  # named under one failure


FULL = Verbosity(brief=False, most_failures=10, most_variants=30)
BRIEF = Verbosity(brief=True, most_failures=3, most_variants=5)


def render(report: Report, *, colour: bool = False, brief: bool = False) -> str:
    """`brief` keeps only the failures and the verdict."""
    lines = []
    for style, text in _lines(report, BRIEF if brief else FULL):
        line = one_line(text)
        if colour and style in COLOURS:
            line = f"\x1b[{COLOURS[style]}m{line}\x1b[0m"
        lines.append(line)
    return "\n".join(lines) + "\n"


def _lines(report: Report, verbosity: Verbosity) -> Iterator[Line]:
    for finding in report.findings:
        for line in finding.message.splitlines():
            yield "error", line
    entries = summary.fold(report.models)
    unchanged = list(filter(_is_unchanged, entries))
    unchanged = unchanged if len(unchanged) > 1 and not verbosity.brief else []
    for entry in entries:
        if entry in unchanged:
            continue
        if verbosity.brief and entry.status == "pass":
            yield from _named_measures(entry, verbosity)
        elif isinstance(entry, Matrix):
            yield from _matrix(entry, verbosity)
        else:
            yield from _model(entry, verbosity)
    if unchanged:
        yield "pass", f"PASS  {summary.listed([entry.name for entry in unchanged])}: unchanged (cached)"
    if report.models and not verbosity.brief:
        yield BLANK
        yield from _type_table(report)
        if versions := summary.versions(report):
            yield "dim", versions
    yield from _interpreters(report, verbosity)
    yield from _changes(report)
    yield report.status, f"{report.status.upper()}: {summary.headline(report)}"


def _is_unchanged(entry: ModelResult | Matrix) -> bool:
    models = entry.variants if isinstance(entry, Matrix) else (entry,)
    return all(model.cached for model in models) and summary.is_unremarkable(entry)


def _changes(report: Report) -> Iterator[Line]:
    listed = changes.listed(report.models)
    if title := changes.title(report):
        yield ("bold", f"{title}:") if listed else ("dim", title)
    for name, change in listed[:MOST_CHANGES]:
        style: Style = "fail" if change.breaking else "normal"
        yield style, f"  {name}: {changes.labelled(change)}"
    if rest := listed[MOST_CHANGES:]:
        yield "normal", f"  and {summary.count(len(rest), 'more change')}: see --json or --html"
    for note in changes.notes(report):
        yield "dim", note


def _type_table(report: Report) -> Iterator[Line]:
    table = op_types.type_table(report.models)
    if not table:
        return
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    header, *rows = table
    failures = header.index("fail")
    yield "bold", _aligned(header, widths)
    for row in rows:
        style: Style = "normal" if row[failures] == "0" else "fail"
        yield style, _aligned(row, widths)
    yield BLANK


def _aligned(row: list[str], widths: list[int]) -> str:
    figures = [cell.rjust(width) for cell, width in zip(row[1:], widths[1:], strict=True)]
    return "  ".join([row[0].ljust(widths[0]), *figures])


def _interpreters(report: Report, verbosity: Verbosity) -> Iterator[Line]:
    """Even a brief report names that of a model without a verdict: the wrong one is a common cause."""
    models = [model for model in report.models if model.status == "error" or not verbosity.brief]
    pythons = dict.fromkeys(model.python for model in models if model.python)
    if pythons:
        yield "dim", f"python: {', '.join(pythons)}"


def _duration(*models: ModelResult) -> str:
    seconds = [model.seconds or 0 for model in models if not model.cached]
    if not seconds:
        return "cached"
    return f"{sum(seconds):.1f} s"


def _matrix(matrix: Matrix, verbosity: Verbosity) -> Iterator[Line]:
    duration = _duration(*matrix.variants)
    yield matrix.status, f"{matrix.status.upper():5} {matrix.name} {summary.matrix_line(matrix)} ({duration})"
    faults = summary.faults(matrix)
    for fault in faults[: verbosity.most_failures]:
        yield from _fault(fault, verbosity)
    unshown = sum(len(fault.variants) for fault in faults[verbosity.most_failures :])
    if unshown:
        yield "normal", f"  and {summary.count(unshown, 'more variant')} in other ways: see --json or --html"
    yield from _named_measures(matrix, verbosity)
    if not verbosity.brief:
        yield from _matrix_notes(matrix)
    if faults:
        yield BLANK


def _fault(fault: Fault, verbosity: Verbosity) -> Iterator[Line]:
    first, *others = fault.variants
    yield first.status, f"  {first.name}"
    for style, text in _details(first, verbosity):
        yield style, f"  {text}"
    if not others:
        return
    likewise = f"and likewise {summary.count(len(others), 'more variant')}"
    if fault.shared:
        likewise += f", all with {', '.join(fault.shared)}"
    yield "normal", f"    {likewise}:"
    for model in others[: verbosity.most_variants]:
        yield "normal", f"      {summary.combination(model)}"
    if unnamed := others[verbosity.most_variants :]:
        yield "normal", f"      and {len(unnamed):,} more: see --json or --html"


def _matrix_notes(matrix: Matrix) -> Iterator[Line]:
    notes = Counter(note for model in matrix.variants for note in summary.remarks(model))
    for note, times in notes.most_common(MOST_NOTES):
        yield "dim", f"  note ({summary.count(times, 'variant')}): {note}"
    if len(notes) > MOST_NOTES:
        yield "dim", f"  and {summary.count(len(notes) - MOST_NOTES, 'more note')}: see --json"


def _model(model: ModelResult, verbosity: Verbosity) -> Iterator[Line]:
    yield model.status, f"{model.status.upper():5} {model.name}: {summary.model_line(model)} ({_duration(model)})"
    for text in _measures(model, with_tried=not verbosity.brief):
        yield "dim", f"  {text}"
    yield from _details(model, verbosity)
    if not verbosity.brief:
        for note in summary.remarks(model):
            yield "dim", f"  note: {note}"
    if model.status != "pass":
        yield BLANK


def _measures(model: ModelResult, *, with_tried: bool) -> list[str]:
    """What was left out is always said."""
    with_tried = with_tried or measures.has_left_out(model)
    return [f"{label}: {text}" for label, text in measures.labelled(model) if with_tried or label != "tried"]


def _named_measures(entry: ModelResult | Matrix, verbosity: Verbosity) -> Iterator[Line]:
    """For models that have no line of their own."""
    models = entry.variants if isinstance(entry, Matrix) else (entry,)
    lines = [f"{model.name}: {text}" for model in models for text in _measures(model, with_tried=False)]
    indent = "" if verbosity.brief and entry.status == "pass" else "  "
    for line in lines[: verbosity.most_variants]:
        yield "dim", indent + line
    if rest := lines[verbosity.most_variants :]:
        yield "dim", f"{indent}and {len(rest):,} more of these: see --json or --html"


def _details(model: ModelResult, verbosity: Verbosity) -> Iterator[Line]:
    failed = summary.failed_ops(model)
    most = verbosity.most_failures
    for op in failed[:most]:
        yield from _op(op, verbosity)
    if len(failed) > most:
        yield "normal", f"  and {summary.count(len(failed) - most, 'more failed op')}: see --json or --html"
    for finding in summary.other_findings(model)[:most]:
        yield from _finding(finding)
    for output, text in summary.measurements(model)[:most]:
        yield "normal", f"    {output.name}: {text}"
    if model.log:
        yield "dim", f"  log: {model.log}"


def _finding(finding: Finding) -> Iterator[Line]:
    first, *rest = finding.message.splitlines() or [""]
    yield "normal", f"  {_with_context(finding.stage, finding)}: {first}"
    for line in rest:
        yield "normal", f"  {line}"


def _op(op: Op, verbosity: Verbosity) -> Iterator[Line]:
    yield "bold", f"  {_with_context(summary.op_title(op), op)}"
    for place in summary.places(op)[:MOST_PLACES]:
        yield "normal", f"    {place.file}:{place.line}: {place.code or ''}"
    for label, text in summary.op_details(op):
        if verbosity.brief and label in ("in", "cause"):
            continue
        yield "normal", f"    {label + ':':7} {text}"


def _with_context(title: str, item: Op | Finding) -> str:
    if context := summary.context(item):
        return f"{title} ({context})"
    return title
