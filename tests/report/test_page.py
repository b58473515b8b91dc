"""The HTML report, in a real browser."""

import pytest

from gate.model.result import Report
from gate.report.page import document as page
from tests.report import reports
from tests.report.browser import Browser
from tests.tools import need


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(need("chromium", "google-chrome", "chromium-browser"), tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def show(browser, tmp_path):
    def show(report, scheme="light"):
        (tmp_path / "report.html").write_text(page.render(report), "utf-8")
        browser.open(tmp_path / "report.html", scheme)

    return show


def column(browser, number):
    return browser.evaluate(f"[...document.querySelectorAll('tbody tr')].map(row => row.cells[{number}].textContent)")


def enter(browser, control, value):
    browser.evaluate(f"{{ const c = {control}; c.value = {value!r}; c.dispatchEvent(new Event('input')) }}")


def test_it_loads_nothing_and_follows_the_colour_scheme(browser, show):
    backgrounds = []
    for scheme in ("light", "dark"):
        show(reports.failing(), scheme)
        backgrounds.append(browser.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert len(browser.named("Network.requestWillBeSent")) == 1
        assert not browser.named("Log.entryAdded", "Runtime.exceptionThrown")
    assert backgrounds == ["rgb(246, 247, 249)", "rgb(15, 19, 24)"]
    assert "models/net.py:14  x = pool(x)" in browser.evaluate("document.querySelector('article').innerText")


def test_only_failures_are_plotted_above_the_tolerance_even_those_without_a_size(browser, show):
    ops = [reports.op(0, "pass"), reports.op(1), reports.op(2, "pass", error_ratio=0), reports.op(3, error_ratio=None)]
    show(Report((reports.model("m", *ops),)))
    above = browser.evaluate("""[...document.querySelectorAll('circle')]
        .sort((a, b) => a.cx.baseVal.value - b.cx.baseVal.value)
        .map(point => point.cy.baseVal.value < document.querySelector('.limit').y1.baseVal.value)""")
    assert above == [False, True, False, True]


def test_the_table_sorts_by_number_and_filters(browser, show):
    ops = [reports.op(n, "pass", op_type="Conv" if n % 2 else "Relu") for n in range(11)]
    show(Report((reports.model("m", *ops, reports.op(11)),)))
    assert column(browser, 2)[:3] == ["12", "1", "2"]
    browser.evaluate("document.querySelectorAll('th button')[6].click()")
    assert column(browser, 2)[:4] == ["12", "11", "10", "9"]
    browser.evaluate("document.querySelectorAll('th button')[6].click()")
    enter(browser, "document.querySelector('input')", "conv NET.py")
    assert column(browser, 2) == ["2", "4", "6", "8", "10"]
    enter(browser, "document.querySelector('input')", "")
    enter(browser, "document.querySelector('select')", "fail")
    assert column(browser, 2) == ["12"]


def test_among_20000_ops_the_failed_one_is_plotted_and_a_point_leads_to_its_row(browser, show):
    ops = [reports.op(n, "fail" if n == 12_345 else "pass") for n in range(20_000)]
    show(Report((reports.model("m", *ops),)))
    assert browser.evaluate("document.querySelectorAll('circle').length") < 500
    assert browser.evaluate("document.getElementById('shown').textContent") == "200 of 20,000"
    browser.evaluate("document.getElementById('more').click()")
    assert len(column(browser, 2)) == 1200
    browser.evaluate("document.querySelector('circle.fail').dispatchEvent(new Event('click', {bubbles: true}))")
    assert browser.evaluate("document.querySelector('.picked').cells[2].textContent") == "12346"
