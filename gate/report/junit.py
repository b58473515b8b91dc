"""The report as JUnit XML: a suite for each model, with a case for its verdict and one for each op."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from gate.model.result import Finding, ModelResult, Op, Report
from gate.report import changes, coverage, measures, summary
from gate.report.failures import from_root
from gate.text import one_line

COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
NOT_IN_XML = {0xFFFE: " ", 0xFFFF: " "}  # beside what `one_line` removes


def render(report: Report) -> str:
    root = Element("testsuites", name="onnx-gate")
    if report.findings:
        suite = SubElement(root, "testsuite", name="onnx-gate")
        _outcome(_case(suite, "run"), "error", _findings(report.findings))
    for model in report.models:
        _suite(root, model, report.folder)
    for element in (root, *root):
        for attribute, tag in COUNTS.items():
            element.set(attribute, str(sum(1 for _ in element.iter(tag))))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(root: Element, model: ModelResult, folder: str) -> None:
    seconds = f"{model.seconds or 0:.3f}"
    suite = SubElement(root, "testsuite", name=_text(model.name), time=seconds)
    verdict = _case(suite, "verdict")
    verdict.set("time", seconds)
    if model.status == "fail":
        _outcome(verdict, "failure", _findings(model.findings))
    elif model.status != "pass":
        _outcome(verdict, "error", _findings(model.findings))
    elif coverage.compared_nothing(model):
        SubElement(verdict, "skipped", message=summary.model_line(model))
    said = [*(f"metric: {text}" for text in measures.metrics(model)), *model.notes]
    said += [f"change: {changes.labelled(change)}" for change in model.changes]
    if coverage.caveats([model], "model"):
        said.insert(0, f"{model.status.upper()}: {summary.model_line(model)}")
    if said:
        SubElement(verdict, "system-out").text = "\n".join(map(_text, said))
    seen: Counter[str] = Counter()
    for op in model.ops:
        name = _text(" ".join(filter(None, (summary.op_title(op), summary.inside(op), summary.context(op)))))
        seen[name] += 1
        if seen[name] > 1:  # GitLab keeps only the first case of a name
            name = f"{name} #{seen[name]}"
        _op(_case(suite, name), op, folder)


def _op(case: Element, op: Op, folder: str) -> None:
    places = summary.places(op)
    if places and (path := from_root(folder, places[0].file)):
        case.set("file", _text(path))
        if places[0].line:
            case.set("line", str(places[0].line))
    if op.status == "fail":
        lines = [op.reason or "the op failed"]
        lines += [f"{place.file}:{place.line}: {place.code or ''}" for place in places]
        lines += [f"{label}: {text}" for label, text in summary.op_details(op)]
        _outcome(case, "failure", lines)
    elif op.status != "pass":
        SubElement(case, "skipped", message=_text(f"{op.status}: {op.reason or ''}"))
    if op.status != "fail" and op.evidence not in (None, "alone"):
        SubElement(case, "system-out").text = _text(summary.how_judged(op))


def _findings(findings: Iterable[Finding]) -> list[str]:
    return [line for finding in findings for line in f"{finding.stage}: {finding.message}".splitlines()]


def _case(suite: Element, name: str) -> Element:
    return SubElement(suite, "testcase", classname=suite.attrib["name"], name=name)


def _outcome(case: Element, tag: Literal["failure", "error"], lines: list[str]) -> None:
    outcome = SubElement(case, tag, message=_text(next(iter(lines), "")))
    outcome.text = "\n".join(map(_text, lines))


def _text(text: str) -> str:
    return one_line(text).translate(NOT_IN_XML)
