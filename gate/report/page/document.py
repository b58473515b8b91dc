"""The report as one HTML page that loads nothing. Only sorting and filtering need its script."""

import base64
import hashlib
from collections.abc import Iterator
from importlib import resources

from gate.model.result import Finding, ModelResult, Op, OpStatus, Report, Source
from gate.report import changes, failures, measures, summary
from gate.report.page import interface, neighbours, plot
from gate.report.page.tags import Html, badge, join, status_class, tag, with_code
from gate.report.summary import Matrix

ROWS_AT_ONCE = 200
MOST_CARDS = 50  # for each model; the table has every op
STATUSES: tuple[OpStatus, ...] = ("fail", "known", "unchecked", "pass")
LEGEND: dict[OpStatus, str] = {"known": "amber is a known failure", "unchecked": "hollow is not verified"}
COLUMNS = ("Status", "Model", "#", "Op", "Source", "Error", "\u00d7 tolerance")


def render(report: Report) -> str:
    style = _resource("page.css")
    script = _resource("page.js")
    policy = f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}"
    models = summary.worst_first(report.models)
    first_rows = _first_rows(models)
    entries = summary.fold(report.models)
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{report.status.upper()}: ONNX export gate"),
        tag("style", Html(style)),
    )
    body = tag(
        "body",
        tag("header", tag("p", "ONNX export gate"), tag("h1", badge(report.status), summary.tally(report))),
        *(tag("p", text, class_="quiet") for text in summary.caveats(report)),
        *map(_finding, report.findings),
        *(_entry(entry, first_rows, is_open=entry.status != "pass") for entry in entries),
        _fix(report.fix),
        _changes(report),
        _table(models),
        tag("footer", ", ".join(summary.made_with(report))),
        tag("script", Html(script)),
    )
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def _resource(name: str) -> str:
    return resources.files("gate.report.page").joinpath(name).read_text("utf-8")


def _digest(text: str) -> str:
    digest = hashlib.sha256(text.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"


def _fix(diff: str | None) -> Html | None:
    if not diff:
        return None
    lines = (join(line, Html("\n")) for line in diff.splitlines())
    return tag("section", tag("h2", "A fix with which the gate passes"), tag("pre", *lines))


def _changes(report: Report) -> Html | None:
    if report.baseline is None:
        return None
    title = changes.title(report)
    notes = [tag("p", note, class_="quiet") for note in changes.notes(report)]
    items = []
    for name, change in changes.listed(report.models):
        mark = tag("span", "breaking", class_="badge fail") if change.breaking else None
        items.append(tag("li", mark, " ", tag("b", name), f": {change.message}"))
    if not items:
        return tag("div", tag("p", title, class_="quiet"), *notes)
    return tag("section", tag("h2", title), tag("ul", *items), *notes)


def _first_rows(models: list[ModelResult]) -> dict[int, int]:
    """Where each model's ops start in the table, for the plots to link to. By `id`, as names may repeat."""
    first_rows = {}
    row = 0
    for model in models:
        first_rows[id(model)] = row
        row += len(model.ops)
    return first_rows


def _entry(entry: ModelResult | Matrix, first_rows: dict[int, int], is_open: bool) -> Html:
    if isinstance(entry, Matrix):  # one variant is open for each way of failing
        shown = {id(fault.variants[0]) for fault in summary.faults(entry)}
        is_open = bool(shown)
        line = summary.matrix_line(entry)
        parts = [_entry(model, first_rows, id(model) in shown) for model in summary.worst_first(entry.variants)]
    else:
        line = summary.model_line(entry)
        parts = [_model(entry, first_rows[id(entry)])]
    title = tag("summary", badge(entry.status), tag("h2", entry.name), tag("span", line))
    return tag("details", title, *parts, class_="model", open=is_open)


def _model(model: ModelResult, first_row: int) -> Html:
    failed = summary.failed_ops(model)
    parts: list[Html | None] = list(map(_card, failed[:MOST_CARDS]))
    if rest := failed[MOST_CARDS:]:
        parts.append(tag("p", f"The table below has {summary.count(len(rest), 'more failed op')}."))
    parts += [_finding(failure) for failure in failures.of_model(model) if isinstance(failure, Finding)]
    parts += [*_plots(model, first_row), interface.render(model.file) if model.file else None]
    parts += [tag("p", f"{label.capitalize()}: {text}") for label, text in measures.labelled(model)]
    parts += [tag("p", f"Note: {note}", class_="quiet") for note in summary.remarks(model)]
    return join(*parts)


def _plots(model: ModelResult, first_row: int) -> Iterator[Html]:
    """One for each runtime and step, as each has a graph of its own."""
    graphs: dict[str, list[tuple[int, Op]]] = {}
    for row, op in enumerate(model.ops, first_row):
        graphs.setdefault(summary.context(op), []).append((row, op))
    for context, ops in graphs.items():
        caption = "Each op's error as a multiple of its tolerance"
        if context:
            caption += f", {context}"
        statuses = {op.status for _, op in ops}
        caption += "".join(f"; {text}" for status, text in LEGEND.items() if status in statuses)
        yield tag("figure", tag("figcaption", caption), plot.render(ops))


def _card(op: Op) -> Html:
    return tag(
        "article",
        tag("h3", summary.op_title(op), tag("span", f" {summary.context(op)}", class_="quiet")),
        *(tag("pre", tag("b", _place(place)), "  ", place.code) for place in summary.places(op)),
        tag("dl", *(join(tag("dt", label), tag("dd", with_code(text))) for label, text in summary.op_details(op))),
        neighbours.render(op),
    )


def _place(source: Source) -> str:
    return summary.location(source.file, source.line)


def _finding(finding: Finding) -> Html:
    first, *rest = finding.message.splitlines() or [""]
    parts = [tag("b", f"{summary.finding_label(finding)}: "), with_code(first)]
    if rest:
        parts.append(tag("pre", *(join(line, Html("\n")) for line in rest)))
    return tag("div", *parts, class_="finding")


def _table(models: list[ModelResult]) -> Html | None:
    entries = [(model, place, op) for model in models for place, op in enumerate(model.ops, 1)]
    if not entries:
        return None
    ranks = [_rank(op) for _, _, op in entries]
    worst_first = sorted(range(len(entries)), key=lambda row: ranks[row])
    rows = [_row(row, *entries[row], hidden=position >= ROWS_AT_ONCE) for position, row in enumerate(worst_first)]
    controls = tag(
        "div",
        tag("h2", "Ops"),
        tag("input", id="filter", type="search", placeholder="Filter by model, op or file", aria_label="Filter"),
        tag(
            "select",
            tag("option", "any status", value=""),
            *(tag("option", summary.STATUS_WORDS[each], value=each) for each in STATUSES),
            id="status",
        ),
        tag("span", f"{min(ROWS_AT_ONCE, len(entries)):,} of {len(entries):,}", id="shown", class_="quiet"),
        class_="controls",
    )
    table = tag(
        "table",
        tag("thead", tag("tr", *(tag("th", tag("button", name)) for name in COLUMNS))),
        tag("tbody", *rows),
        data_page=ROWS_AT_ONCE,
    )
    more = tag("button", "Show more", id="more", hidden=True)
    return tag("section", controls, tag("div", table, class_="wide"), more)


def _rank(op: Op) -> int:
    """A status from a newer version comes first, with the failures."""
    if op.status not in STATUSES:
        return 0
    return STATUSES.index(op.status)


def _figure_cell(number: float | None) -> Html:
    sort_key = -1 if number is None else number
    return tag("td", summary.figure(number), data_key=sort_key)


def _about(op: Op) -> list[str | None]:
    evidence = summary.how_judged(op) if op.evidence != "alone" else ""
    return [", ".join(filter(None, (summary.inside(op), evidence))), op.reason]


def _row(row: int, model: ModelResult, place: int, op: Op, *, hidden: bool) -> Html:
    lines = (tag("div", _place(source), " ", tag("code", source.code)) for source in summary.places(op)[:2])
    return tag(
        "tr",
        tag("td", badge(op.status), data_key=_rank(op)),
        tag("td", model.name, tag("div", summary.context(op), class_="quiet")),
        tag("td", str(place), data_key=place),
        tag("td", summary.op_title(op), *(tag("div", text, class_="quiet") for text in _about(op) if text)),
        tag("td", *lines),
        _figure_cell(op.max_abs_error),
        _figure_cell(op.error_ratio),
        id=f"op-{row}",
        class_=status_class(op.status),
        hidden=hidden,
    )
