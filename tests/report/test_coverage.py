"""What a verdict does not show is on its line, in every format."""

import functools
import re

import pytest

from gate.github import annotations
from gate.model.result import Node, Report
from gate.report import junit, markdown, summary, terminal
from gate.report.page import document as page
from tests.report import reports

VERDICT_LINES = {
    "terminal": lambda report: terminal.render(report).splitlines()[-1],
    "brief": functools.partial(terminal.render, brief=True),
    "markdown": lambda report: markdown.render(report).splitlines()[2],
    "junit": lambda report: re.search(r'name="verdict".*?</testcase>', junit.render(report), re.DOTALL)[0],
    "html": lambda report: re.search(r"<h1>.*?<details", page.render(report))[0],
    "job log": lambda report: annotations.render(report, "/repository", ".")[-1].replace("%25", "%"),
}


def op(nodes, status, evidence, **changes):
    return reports.op(status=status, evidence=evidence, nodes=(Node("n", "Add"),) * nodes, **changes)


def partial(name="partial", **changes):
    weak = op(5, "unchecked", "weak", reason="its result is empty. Give real samples")
    never = op(3, "unchecked", "none", reason="it never ran. Take that branch", within="choice/else_branch")
    return reports.model(name, op(37, "pass", "alone"), weak, never, coverage=37 / 45, isolation=37 / 45, **changes)


@pytest.mark.parametrize("line", VERDICT_LINES.values(), ids=VERDICT_LINES)
@pytest.mark.parametrize(
    ("result", "said"),
    [
        (partial(), "8 of 45 nodes not verified: 5 could not have shown a fault on these inputs, 3 never ran"),
        (reports.model("m", op(0, "known", "none"), coverage=0.0, isolation=0.0), "nothing compared"),
        (reports.model("m", op(9, "pass", "merged"), isolation=0.0), "compared in groups"),
        (
            reports.model("m", op(999, "pass", "alone"), op(1, "known", "weak"), coverage=0.999),
            "1 of 1,000 nodes not verified",
        ),
    ],
)
def test_the_verdicts_line_says_what_was_not_shown(line, result, said):
    assert said in line(Report((result,)))


def test_healthy_models_do_not_dilute_the_gaps_of_another():
    healthy = reports.model("healthy", op(9000, "pass", "alone"), isolation=1.0)
    assert "in 1 of 2 models, 8 of 45 nodes not verified" in summary.headline(Report((healthy, partial())))


def test_a_matrix_has_the_gaps_of_its_variants():
    (matrix,) = summary.fold([partial("m[a=1]", base="m"), partial("m[a=2]", base="m")])
    assert "16 of 90 nodes not verified: 10 could not" in summary.matrix_line(matrix)


def test_a_report_without_evidence_has_no_caveat():
    model = reports.model("m", op(1, "known", None), op(1, "unchecked", None, reason="why"), coverage=0.0)
    assert summary.headline(Report((model,))) == "1 model passed, with 1 known failure"
    assert summary.model_line(model) == "2 ops, 1 known failure, 1 not verified"


@pytest.mark.parametrize("render", [terminal.render, markdown.render, junit.render, page.render])
def test_an_op_says_where_it_is_and_what_would_verify_it(render):
    failed = reports.model("m", op(2, "fail", "merged", within="steps/body"), isolation=0.5)
    text = render(Report((failed, partial())))
    assert all(part in text for part in ("steps/body", "choice/else_branch", "real samples"))
