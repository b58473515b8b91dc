"""The report as one HTML page that loads nothing. Only sorting and filtering need its script."""

import base64
import hashlib
import itertools
from collections.abc import Iterator
from importlib import resources

from gate.model.result import Finding, ModelResult, Op, Report, Source
from gate.report import summary
from gate.report.failures import told_of
from gate.report.page import plot
from gate.report.page.tags import Html, badge, join, status_class, tag
from gate.report.summary import Matrix

ROWS_AT_ONCE = 200
MOST_CARDS = 50  # for each model; the table has every op
MOST_OPEN = 8  # models that passed
STATUSES = ("fail", "known", "unchecked", "pass")
LEGEND = {"known": "amber is a known failure", "unchecked": "hollow was not checked"}
COLUMNS = ("Status", "Model", "#", "Op", "Source", "Error", "\u00d7 tolerance")


def render(report: Report) -> str:
    style, script = (resources.files(__name__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js"))
    policy = f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}"
    models = summary.worst_first(report.models)
    first_rows = dict(zip(map(id, models), itertools.accumulate((len(m.ops) for m in models), initial=0), strict=False))
    entries = summary.fold(report.models)
    versions = filter(None, (report.version and f"onnx-gate {report.version}", summary.versions(report)))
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
        tag("header", tag("p", "ONNX export gate"), tag("h1", badge(report.status), summary.headline(report))),
        *map(_finding, report.findings),
        *(_entry(e, first_rows, e.status != "pass" or len(entries) <= MOST_OPEN) for e in entries),
        _table(models),
        tag("footer", ", ".join(versions)),
        tag("script", Html(script)),
    )
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _entry(entry: ModelResult | Matrix, first_rows: dict[int, int], is_open: bool) -> Html:
    if isinstance(entry, Matrix):  # one variant is open for each way of failing
        shown = {id(fault.variants[0]) for fault in summary.faults(entry)}
        line, is_open = summary.matrix_line(entry), bool(shown)
        parts = [_entry(model, first_rows, id(model) in shown) for model in summary.worst_first(entry.variants)]
    else:
        line, parts = summary.model_line(entry), [_model(entry, first_rows[id(entry)])]
    title = tag("summary", badge(entry.status), tag("h2", entry.name), tag("span", line))
    return tag("details", title, *parts, class_="model", open="" if is_open else None)


def _model(model: ModelResult, first_row: int) -> Html:
    failed = summary.failed_ops(model)
    more = summary.count(len(failed) - MOST_CARDS, "more failed op") if len(failed) > MOST_CARDS else None
    return join(
        *_plots(model, first_row),
        *map(_card, failed[:MOST_CARDS]),
        more and tag("p", f"The table below has {more}."),
        *(_finding(each) for each in told_of(model) if isinstance(each, Finding)),
        *(tag("p", f"Note: {note}", class_="quiet") for note in model.notes),
    )


def _plots(model: ModelResult, first_row: int) -> Iterator[Html]:
    """One for each runtime and step, as each has a graph of its own."""
    graphs: dict[str, list[tuple[int, Op]]] = {}
    for row, op in enumerate(model.ops, first_row):
        graphs.setdefault(summary.context(op), []).append((row, op))
    for context, ops in graphs.items():
        caption = f"Each op's error as a multiple of its tolerance{', ' if context else ''}{context}"
        statuses = {op.status for _, op in ops}
        caption += "".join(f"; {text}" for status, text in LEGEND.items() if status in statuses)
        yield tag("figure", tag("figcaption", caption), plot.render(ops))


def _card(op: Op) -> Html:
    return tag(
        "article",
        tag("h3", summary.op_title(op), tag("span", f" {summary.context(op)}", class_="quiet")),
        *(tag("pre", tag("b", _place(place)), "  ", place.code) for place in summary.places(op)),
        tag("dl", *(join(tag("dt", label), tag("dd", text)) for label, text in summary.op_details(op))),
    )


def _place(source: Source) -> str:
    return f"{source.file}:{source.line}" if source.line else source.file or ""


def _finding(finding: Finding) -> Html:
    first, *rest = finding.message.splitlines() or [""]
    label = " ".join(filter(None, (finding.stage, summary.context(finding))))
    lines = tag("pre", *(join(line, Html("\n")) for line in rest)) if rest else None
    return tag("div", tag("b", f"{label}: "), first, lines, class_="finding")


def _table(models: list[ModelResult]) -> Html | None:
    entries = [(model, place, op) for model in models for place, op in enumerate(model.ops, 1)]
    if not entries:
        return None
    ranked = sorted(enumerate(entries), key=lambda entry: _rank(entry[1][2]))
    controls = tag(
        "div",
        tag("h2", "Ops"),
        tag("input", id="filter", type="search", placeholder="Filter by model, op or file", aria_label="Filter"),
        tag("select", tag("option", "any status", value=""), *(tag("option", s) for s in STATUSES), id="status"),
        tag("span", f"{min(ROWS_AT_ONCE, len(entries)):,} of {len(entries):,}", id="shown", class_="quiet"),
        class_="controls",
    )
    table = tag(
        "table",
        tag("thead", tag("tr", *(tag("th", tag("button", name)) for name in COLUMNS))),
        tag("tbody", *(_row(row, *entry, shown < ROWS_AT_ONCE) for shown, (row, entry) in enumerate(ranked))),
        data_page=ROWS_AT_ONCE,
    )
    return tag("section", controls, tag("div", table, class_="wide"), tag("button", "Show more", id="more", hidden=""))


def _rank(op: Op) -> int:
    return STATUSES.index(op.status) if op.status in STATUSES else 0


def _row(row: int, model: ModelResult, place: int, op: Op, shown: bool) -> Html:
    lines = (tag("div", _place(source), " ", tag("code", source.code)) for source in summary.places(op)[:2])
    return tag(
        "tr",
        tag("td", badge(op.status), data_key=_rank(op)),
        tag("td", model.name, tag("div", summary.context(op), class_="quiet")),
        tag("td", str(place), data_key=place),
        tag("td", summary.op_title(op), op.reason and tag("div", op.reason, class_="quiet")),
        tag("td", *lines),
        *(tag("td", summary.figure(n), data_key=-1 if n is None else n) for n in (op.max_abs_error, op.error_ratio)),
        id=f"op-{row}",
        class_=status_class(op.status),
        hidden=None if shown else "",
    )
