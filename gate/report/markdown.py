"""The report as Markdown of a bounded size: for --markdown, the job summary and the pull request comment."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from gate.model.result import Finding, ModelResult, Op, Report, Source
from gate.report import budget, markup, summary
from gate.report.budget import Section
from gate.report.failures import from_root, told_of
from gate.report.markup import cell, code, prose
from gate.report.summary import Fault, Matrix

MOST_BYTES = 1_000_000  # a job summary is dropped past 1 MiB, and a file may be appended to one
MARKS = {"pass": "\u2705 pass", "fail": "\u274c fail", "error": "\u26a0\ufe0f error"}
MOST_UNFOLDED_ROWS, MOST_PLACES, MOST_VARIANTS = 15, 3, 8
MODEL_HEADER = "| Verdict | Model | Ops |\n| --- | --- | --- |\n"


@dataclass(frozen=True)
class Links:
    """Trusted addresses; without them the text has no link."""

    commit: str | None = None
    files: str | None = None  # the address of the repository's root at that commit
    run: str | None = None


def render(report: Report, links: Links | None = None, most_bytes: int = MOST_BYTES) -> str:
    links = links or Links()
    head = f"### {MARKS[report.status].split()[0]} ONNX export gate: {report.status.upper()}, "
    head += f"{summary.headline(report)}\n\n"
    foot = _footer(report, links)
    models = summary.fold(report.models)
    # Where there are many models, those that passed are folded away so that the failures stay in view.
    fold_from = sum(m.status != "pass" for m in models) if len(models) > MOST_UNFOLDED_ROWS else len(models)
    causes = _section("finding", report.findings, _finding)
    rows = _section("model row", models[:fold_from], _row, MODEL_HEADER)
    failures = _failures([model for model in models if model.status != "pass"], report.folder, links)
    passed = _section("passed model", models[fold_from:], _row, MODEL_HEADER, fold="Models that passed")
    notes = _section("note", list(_notes(report)), _note, fold="Notes")
    header, *body = summary.type_table(report.models) or [[""]]
    opening = f"| {' | '.join(header).capitalize()} |\n| --- |{' ---: |' * (len(header) - 1)}\n"
    types = _section("op type", body, _type_row, opening, fold="Op types")
    budget.fill(
        [(causes, 0.5), (rows, 0.25), (failures, 0.9), (rows, 1), (types, 0.5), (passed, 1), (types, 1), (notes, 1)],
        most_bytes - budget.size(head + foot),
    )
    return head + "".join(section.text() for section in (causes, rows, failures, passed, notes, types)) + foot


def _section(
    noun: str, entries: Sequence[object], show: Callable[..., str], opening: str = "", fold: str = ""
) -> Section:
    items = (((place,), show(entry)) for place, entry in enumerate(entries))
    if fold:
        opening = f"<details><summary>{fold} ({len(entries):,})</summary>\n\n{opening}"
    return Section(noun, len(entries), items, opening, "\n</details>\n" if fold else "")


def _row(entry: ModelResult | Matrix) -> str:
    line = summary.matrix_line(entry) if isinstance(entry, Matrix) else summary.model_line(entry)
    return f"| {MARKS.get(entry.status, MARKS['error'])} | {cell(entry.name)} | {line} |\n"


def _type_row(row: list[str]) -> str:
    return f"| {' | '.join([cell(row[0]), *row[1:]])} |\n"


def _notes(report: Report) -> Iterable[tuple[str, str]]:
    """The variants of a matrix often share a note."""
    names: dict[tuple[str, str], list[str]] = {}
    for model in report.models:
        for note in model.notes:
            names.setdefault((model.base or model.name, note), []).append(model.name)
    return (
        (own[0] if len(own) == 1 else f"{base}, {len(own):,} variants", note) for (base, note), own in names.items()
    )


def _note(entry: tuple[str, str]) -> str:
    return f"- {code(entry[0])}: {prose(entry[1])}\n"


def _failures(entries: list[ModelResult | Matrix], folder: str, links: Links) -> Section:
    """Every model gets its first failure before any gets its second."""
    faults = [f for e in entries for f in (summary.faults(e) if isinstance(e, Matrix) else [Fault((e,), ())])]
    told = [told_of(fault.variants[0]) for fault in faults]

    def items() -> Iterator[tuple[tuple[int, ...], str]]:
        for turn in range(max(map(len, told), default=0)):
            for place, (fault, failures) in enumerate(zip(faults, told, strict=True)):
                for failure in failures[turn : turn + 1]:
                    body = _op(failure, folder, links) if isinstance(failure, Op) else _finding(failure)
                    yield (place, turn), body if turn else _heading(fault) + body

    return Section("failure", sum(map(len, told)), items())


def _heading(fault: Fault) -> str:
    first, *others = fault.variants
    heading = f"\n#### {code(first.name)}\n\n"
    if not others:
        return heading
    shared = f", all with {code(','.join(fault.shared))}" if fault.shared else ""
    names = [code(markup.clip(summary.combination(model), 100)) for model in others[:MOST_VARIANTS]]
    listed = ", ".join(names) + (", ..." if len(others) > MOST_VARIANTS else "")
    return f"{heading}The same in {summary.count(len(others), 'more variant')}{shared}: {listed}\n\n"


def _op(op: Op, folder: str, links: Links) -> str:
    context = summary.context(op)
    lines = [f"- **{code(summary.op_title(op))}** {prose(context)}".rstrip()]
    lines += [f"  - {_place(place, folder, links)}" for place in summary.places(op)[:MOST_PLACES]]
    for label, text in summary.op_details(op):
        lines.append(f"  - {'**Next**' if label == 'next' else label.capitalize()}: {prose(text)}")
    return "\n".join(lines) + "\n"


def _place(source: Source, folder: str, links: Links) -> str:
    path = from_root(folder, source.file)
    shown = code(f"{path or source.file}:{source.line}" if source.line else path or source.file or "")
    if path and links.files:
        shown = f"[{shown}]({links.files}/{quote(path)}{f'#L{source.line}' if source.line else ''})"
    return f"{shown} {code(source.code)}" if source.code else shown


def _finding(finding: Finding) -> str:
    first, *rest = finding.message.splitlines() or [""]
    label = " ".join(filter(None, (finding.stage, summary.context(finding))))
    return "\n".join([f"- {code(label)}: {prose(first)}", *(markup.block(rest, "  ") if rest else ())]) + "\n"


def _footer(report: Report, links: Links) -> str:
    versions = filter(None, (report.version and f"onnx-gate {report.version}", summary.versions(report)))
    parts = [
        links.commit and f"Commit {links.commit[:12]}",
        links.run and f"[Run]({links.run})",
        *map(code, versions),
    ]
    return " \u00b7 ".join(filter(None, parts)) + "\n"
