"""The report as Markdown of a bounded size: for --markdown, the job summary and the pull request comment."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import quote

from gate.model.result import Change, Finding, ModelResult, Op, Report, Source, Status
from gate.report import budget, changes, failures, markup, measures, op_types, summary
from gate.report.budget import Section
from gate.report.markup import cell, code, prose
from gate.report.summary import Fault, Matrix
from gate.text import one_line

T = TypeVar("T")

MOST_BYTES = 1_000_000  # a job summary is dropped past 1 MiB, and a file may be appended to one
MARKS: dict[Status, str] = {"pass": "\u2705", "fail": "\u274c", "error": "\u26a0\ufe0f"}
MOST_UNFOLDED_ROWS = 15
MOST_PLACES = 3
MOST_VARIANTS = 8
MODEL_HEADER = "| Verdict | Model | Ops |\n| --- | --- | --- |\n"


@dataclass(frozen=True)
class Links:
    """Trusted addresses; without them the text has no link."""

    commit: str | None = None
    files: str | None = None  # the address of the repository's root at that commit
    run: str | None = None


def render(report: Report, links: Links | None = None, most_bytes: int = MOST_BYTES) -> str:
    links = links or Links()
    head = f"### {MARKS[report.status]} ONNX export gate: {summary.tally(report)}\n\n"
    if caveats := summary.caveats(report):
        head += f"Note: {prose('; '.join(caveats))}.\n\n"
    foot = _footer(report, links)
    entries = summary.fold(report.models)
    not_passed = [entry for entry in entries if entry.status != "pass"]
    in_view = [entry for entry in entries if not summary.is_unremarkable(entry)]
    if len(in_view) > MOST_UNFOLDED_ROWS:
        in_view = not_passed
    folded = [entry for entry in entries if not any(entry is each for each in in_view)]
    causes = _section("finding", report.findings, _finding)
    rows = _section("model row", in_view, _row, f"\n{MODEL_HEADER}")
    details = _failures(not_passed, report.folder, links)
    fix = _section("fix", [report.fix] if report.fix else [], _fix)
    title = "Other models, which passed" if in_view else "Models"
    passed = _section("passed model", folded, _row, MODEL_HEADER, fold=title)
    notes = _section("note", list(_notes(report)), _note, fold="Notes")
    metrics = _section("metric", _metrics(report), _note, "\n#### Metrics\n\n")
    tried = _section("sample list", _tried(report), _note, fold="What was tried")
    types = _types(report)
    changed, about_baseline = _changes(report)
    first = [(causes, 0.5), (about_baseline, 0.2), (rows, 0.25), (changed, 0.25), (details, 0.7), (fix, 0.9)]
    first += [(details, 0.9), (rows, 1), (changed, 0.5), (metrics, 0.5)]
    then = [(types, 0.5), (passed, 1), (types, 1), (notes, 1), (tried, 1)]
    budget.fill([*first, *then], most_bytes - budget.size(head + foot))
    sections = (causes, details, fix, changed, about_baseline, rows, metrics, passed, notes, tried, types)
    return head + "".join(section.text() for section in sections) + foot


def _section(noun: str, entries: Sequence[T], show: Callable[[T], str], opening: str = "", fold: str = "") -> Section:
    """With `fold`, the section is collapsed under that title."""
    items = (((place,), show(entry)) for place, entry in enumerate(entries))
    if not fold:
        return Section(noun, len(entries), items, opening)
    opening = f"<details><summary>{fold} ({len(entries):,})</summary>\n\n{opening}"
    return Section(noun, len(entries), items, opening, "\n</details>\n")


def _row(entry: ModelResult | Matrix) -> str:
    line = summary.matrix_line(entry) if isinstance(entry, Matrix) else summary.model_line(entry)
    status = entry.status
    if status not in MARKS:  # from a newer version
        status = "error"
    return f"| {MARKS[status]} {status} | {cell(entry.name)} | {line} |\n"


def _fix(diff: str) -> str:
    """Whole or not at all, as half a diff cannot be applied. The fence is longer than any that it holds."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", diff))])
    lines = ["\t".join(map(one_line, line.split("\t"))) for line in diff.replace("\r\n", "\n").rstrip("\n").split("\n")]
    about = "The gate passes with this change, and the model computes what it did."
    return "\n".join(["", "#### A fix", "", about, "", f"{fence}diff", *lines, fence, ""])


def _changes(report: Report) -> tuple[Section, Section]:
    """The list of changes, and the lines that follow it or stand in its place."""
    listed, title, lines = changes.listed(report.models), changes.title(report), changes.notes(report)
    if title and not listed:
        lines.insert(0, title)
    changed = _section("change", listed, _change, f"#### {prose(title)}\n\n")
    return changed, _section("note", lines, lambda line: f"{prose(line)}\n")


def _change(entry: tuple[str, Change]) -> str:
    name, change = entry
    if change.breaking:
        return f"- **Breaking**, {code(name)}: {prose(change.message)}\n"
    return f"- {code(name)}: {prose(change.message)}\n"


def _types(report: Report) -> Section:
    header, *body = op_types.type_table(report.models) or [[""]]
    titles = " | ".join(header).capitalize()
    right_aligned = " ---: |" * (len(header) - 1)
    return _section("op type", body, _type_row, f"| {titles} |\n| --- |{right_aligned}\n", fold="Op types")


def _type_row(row: list[str]) -> str:
    return f"| {' | '.join([cell(row[0]), *row[1:]])} |\n"


def _notes(report: Report) -> Iterable[tuple[str, str]]:
    """The variants of a matrix often share a note."""
    names: dict[tuple[str, str], list[str]] = {}
    for model in report.models:
        for note in summary.remarks(model):
            names.setdefault((model.base or model.name, note), []).append(model.name)
    for (base, note), variants in names.items():
        if len(variants) == 1:
            yield variants[0], note
        else:
            yield f"{base}, {len(variants):,} variants", note


def _metrics(report: Report) -> list[tuple[str, str]]:
    return [(model.name, text) for model in report.models for text in measures.metrics(model)]


def _tried(report: Report) -> list[tuple[str, str]]:
    """Once for the variants of a matrix that were tried alike."""
    found = ((model.base or model.name, text) for model in report.models for text in measures.tried(model))
    return list(dict.fromkeys(found))


def _note(entry: tuple[str, str]) -> str:
    name, note = entry
    return f"- {code(name)}: {prose(note)}\n"


def _failures(entries: list[ModelResult | Matrix], folder: str, links: Links) -> Section:
    """Every model gets its first failure before any gets its second."""
    faults = [fault for entry in entries for fault in _faults(entry)]
    per_fault = [failures.of_model(fault.variants[0]) for fault in faults]

    def items() -> Iterator[tuple[tuple[int, ...], str]]:
        for turn in range(max(map(len, per_fault), default=0)):
            for place, own in enumerate(per_fault):
                if turn >= len(own):
                    continue
                text = _failure(own[turn], folder, links)
                if turn == 0:
                    text = _heading(faults[place]) + text
                yield (place, turn), text

    return Section("failure", sum(map(len, per_fault)), items())


def _faults(entry: ModelResult | Matrix) -> list[Fault]:
    if isinstance(entry, Matrix):
        return summary.faults(entry)
    return [Fault((entry,), shared=())]


def _failure(failure: Op | Finding, folder: str, links: Links) -> str:
    if isinstance(failure, Op):
        return _op(failure, folder, links)
    return _finding(failure)


def _heading(fault: Fault) -> str:
    first, *others = fault.variants
    heading = f"\n#### {code(first.name)}\n\n"
    if not others:
        return heading
    same = f"The same in {summary.count(len(others), 'more variant')}"
    if fault.shared:
        same += f", all with {code(','.join(fault.shared))}"
    names = [code(markup.clip(summary.combination(model), 100)) for model in others[:MOST_VARIANTS]]
    if len(others) > MOST_VARIANTS:
        names.append("...")
    return f"{heading}{same}: {', '.join(names)}\n\n"


def _op(op: Op, folder: str, links: Links) -> str:
    context = summary.context(op)
    lines = [f"- **{code(summary.op_title(op))}** {prose(context)}".rstrip()]
    lines += [f"  - {_place(place, folder, links)}" for place in summary.places(op)[:MOST_PLACES]]
    for label, text in summary.op_details(op):
        title = "**Next**" if label == "next" else label.replace("repro", "reproducer").capitalize()
        lines.append(f"  - {title}: {prose(text)}")
    return "\n".join(lines) + "\n"


def _place(source: Source, folder: str, links: Links) -> str:
    path = failures.from_root(folder, source.file)
    shown = code(summary.location(path or source.file, source.line))
    if path and links.files:
        address = f"{links.files}/{quote(path)}"
        if source.line:
            address += f"#L{source.line}"
        shown = f"[{shown}]({address})"
    if source.code:
        shown += f" {code(source.code)}"
    return shown


def _finding(finding: Finding) -> str:
    first, *rest = finding.message.splitlines() or [""]
    lines = [f"- {code(summary.finding_label(finding))}: {prose(first)}"]
    if rest:
        lines += markup.block(rest, "  ")
    return "\n".join(lines) + "\n"


def _footer(report: Report, links: Links) -> str:
    parts = []
    if links.commit:
        parts.append(f"Commit {links.commit[:12]}")
    if links.run:
        parts.append(f"[Run]({links.run})")
    parts += map(code, summary.made_with(report))
    return " \u00b7 ".join(parts) + "\n"
