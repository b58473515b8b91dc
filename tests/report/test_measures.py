"""Task metrics are in every format, and what was tried is under the verdict."""

import pytest

from gate.model.result import Measured, Report, Tried
from gate.report import junit, markdown, terminal
from gate.report.page import document as page
from tests.report.reports import model, op

COSINE = Measured("cosine", 0.9885, 0.95, "pass", "int8", "hidden")
TRIED = Tried(5, {"batch": (2, 1, 3)}, ("zeros",))


def brief(report):
    return terminal.render(report, brief=True)


def report_with(**fields):
    return Report((model("encoder", op(status="pass"), **fields),))


@pytest.mark.parametrize("render", [terminal.render, brief, markdown.render, page.render, junit.render])
def test_a_metric_is_in_every_format(render):
    assert "0.9885, at or above the floor of 0.95" in render(report_with(metrics=(COSINE,)))


@pytest.mark.parametrize("render", [terminal.render, markdown.render, page.render])
def test_what_was_tried_is_in_the_details(render):
    assert "5 inputs; batch 1 to 3" in render(report_with(tried=TRIED))


def test_a_brief_report_says_only_what_was_left_out():
    assert "tried" not in brief(report_with(tried=TRIED))
    assert "too costly to try: batch=64" in brief(report_with(tried=Tried(5, left_out=("batch=64",))))


def test_what_was_tried_is_one_short_line_however_much_there_was():
    sizes = {f"past_key_values.{layer}.decoder.key_axis_2": tuple(range(1, 99)) for layer in range(48)}
    much = Tried(500, sizes, ("some kind of values",) * 50, ("a costly sample " * 20,) * 30)
    (line,) = [
        each for each in terminal.render(report_with(tried=much, tried_earlier=(much,))).splitlines() if "tried" in each
    ]
    assert len(line) < 200
