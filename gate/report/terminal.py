"""The report for a terminal: failures first, and short."""

import re
from collections import Counter
from collections.abc import Iterator

from gate.model.result import ModelResult, Op, Report
from gate.report import summary

COLOURS = {"pass": "32", "fail": "1;31", "error": "1;35", "bold": "1", "dim": "2"}
MOST_OPS, MOST_OPS_WHEN_BRIEF, MOST_PLACES = 10, 3, 4
MOST_VARIANTS, MOST_VARIANTS_WHEN_BRIEF, MOST_NOTES = 30, 5, 3
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """One line that can neither drive a terminal nor, in a job's log, be read as a workflow command."""
    return re.sub(r"^(\s*):(?=:)", r"\1: ", CONTROL.sub(" ", text)).replace("##[", "## [")


def render(report: Report, *, colour: bool = False, brief: bool = False) -> str:
    """`brief` keeps only the failures and the verdict."""
    lines = (
        f"\x1b[{COLOURS[style]}m{plain(text)}\x1b[0m" if colour and style in COLOURS else plain(text)
        for style, text in _lines(report, brief)
    )
    return "\n".join(lines) + "\n"


def _lines(report: Report, brief: bool) -> Iterator[tuple[str, str]]:
    for finding in report.findings:
        yield from (("error", line) for line in finding.message.splitlines())
    for entry in summary.fold(report.models):
        if entry.status != "pass" or not brief:
            yield from _matrix(entry, brief) if isinstance(entry, summary.Matrix) else _model(entry, brief)
    if not brief and report.models:
        table = summary.type_table(report.models)
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        yield "", ""
        for number, (first, *rest) in enumerate(table):
            cells = [first.ljust(widths[0]), *(cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True))]
            yield "bold" if not number else "fail" if rest[1] != "0" else "", "  ".join(cells)
        if table:
            yield "", ""
        if versions := summary.versions(report):
            yield "dim", versions
    if pythons := list(
        dict.fromkeys(m.python for m in report.models if m.python and (not brief or m.status == "error"))
    ):
        yield "dim", f"python: {', '.join(pythons)}"
    yield report.status, f"{report.status.upper()}: {summary.headline(report)}"


def _matrix(matrix: summary.Matrix, brief: bool) -> Iterator[tuple[str, str]]:
    ran = [model.seconds or 0 for model in matrix.variants if not model.cached]
    took = f"{sum(ran):.1f} s" if ran else "cached"
    yield matrix.status, f"{matrix.status.upper():5} {matrix.name} {summary.matrix_line(matrix)} ({took})"
    faults, most = summary.faults(matrix), MOST_OPS_WHEN_BRIEF if brief else MOST_OPS
    listed = MOST_VARIANTS_WHEN_BRIEF if brief else MOST_VARIANTS
    for fault in faults[:most]:
        first, *rest = fault.variants
        yield first.status, f"  {first.name}"
        yield from ((style, f"  {text}") for style, text in _details(first, brief))
        if rest:
            shared = f", all with {', '.join(fault.shared)}" if fault.shared else ""
            yield "", f"    and likewise {summary.count(len(rest), 'more variant')}{shared}:"
            yield from (("", f"      {summary.combination(model)}") for model in rest[:listed])
            if len(rest) > listed:
                yield "", f"      and {len(rest) - listed:,} more: see --json or --html"
    if unshown := sum(len(fault.variants) for fault in faults[most:]):
        yield "", f"  and {summary.count(unshown, 'more variant')} in other ways: see --json or --html"
    notes = Counter(note for model in matrix.variants for note in model.notes)
    for note, times in () if brief else notes.most_common(MOST_NOTES):
        yield "dim", f"  note ({summary.count(times, 'variant')}): {note}"
    if len(notes) > MOST_NOTES and not brief:
        yield "dim", f"  and {summary.count(len(notes) - MOST_NOTES, 'more note')}: see --json"
    if faults:
        yield "", ""


def _model(model: ModelResult, brief: bool) -> Iterator[tuple[str, str]]:
    took = "cached" if model.cached else f"{model.seconds or 0:.1f} s"
    yield model.status, f"{model.status.upper():5} {model.name}: {summary.model_line(model)} ({took})"
    yield from _details(model, brief)
    for note in () if brief else model.notes:
        yield "dim", f"  note: {note}"
    if model.status != "pass":
        yield "", ""


def _details(model: ModelResult, brief: bool) -> Iterator[tuple[str, str]]:
    failed, most = summary.failed_ops(model), MOST_OPS_WHEN_BRIEF if brief else MOST_OPS
    for op in failed[:most]:
        yield from _op(op, brief)
    if len(failed) > most:
        yield "", f"  and {summary.count(len(failed) - most, 'more failed op')}: see --json or --html"
    for finding in summary.other_findings(model)[:most]:
        first, *rest = finding.message.splitlines() or [""]
        context = summary.context(finding)
        yield "", f"  {finding.stage}{f' ({context})' if context else ''}: {first}"
        yield from (("", f"  {line}") for line in rest)
    for output in [output for output in model.outputs if summary.measurement(output) and not failed][:most]:
        yield "", f"    {output.name}: {summary.measurement(output)}"
    if model.log:
        yield "dim", f"  log: {model.log}"


def _op(op: Op, brief: bool) -> Iterator[tuple[str, str]]:
    context = summary.context(op)
    yield "bold", f"  {summary.op_title(op)}{f' ({context})' if context else ''}"
    for place in summary.places(op)[:MOST_PLACES]:
        yield "", f"    {place.file}:{place.line}: {place.code or ''}"
    for label, text in summary.op_details(op):
        if not brief or label not in ("in", "layer"):
            yield "", f"    {label + ':':6} {text}"
