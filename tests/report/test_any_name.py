"""Whatever a model calls itself, its ops or its errors, every format shows it as text."""

import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from gate import records
from gate.github import annotations
from gate.model.result import Applied, Finding, ModelResult, Node, Op, Output, Report, RuntimeUsed, Source
from gate.report import json_report, junit, markdown, terminal
from gate.report.page import document as page
from gate.text import one_line

PIECES = [
    *"`|\\*_~[]()<>&\"'#@:$!{}=%,.- \t\n\r\0\x1b\x85\u2028\u202e\ud800\uffff",
    *("```", "`" * 90, "\n\n", "\n# ", "\n- ", "\n    ", "1. ", "@octocat", "@org/team", "#12", "GH-12", ":smile:"),
    *("<script>", "</script>", "<img src=x>", "</details>", "<!--", "-->", "]]>", "&lt;", "[a](b)", "![a](b)", "$x$"),
    *("https://example.invalid", "www.example.invalid", "a@example.invalid", "\n::error::x", "##[error]x", "%0A", "a"),
]
NAMES = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=7).map("".join)
LINKS = markdown.Links("abc", "https://github.invalid/blob/abc", "https://github.invalid/run")
ACTED_ON = re.compile(r"(?i)[@#$<>&\\]|://|www\.|\bgh-\d|:\w+:")
PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def for_any_names(test):
    quick = settings(max_examples=200, derandomize=True, database=None, deadline=None)
    quick = settings(quick, suppress_health_check=[HealthCheck.too_slow])
    return quick(example("".join(PIECES), "`")(given(NAMES, NAMES)(test)))


def report_of(a, b):
    """Every text field of the report holds one of the two."""
    where = {"runtime": a, "step": b, "sample": a}
    applied = Applied(a, 0.1, 0.1)
    texts = {"reason": b, "layer": a, "next_step": f"{a} {b}", "repro": b}
    ops = tuple(
        Op(status, (Node(a, b),), (Source(b, a, f"x{a}", 3, b),), 1.0, 2.0, applied, applied, **texts, **where)
        for status in ("fail", "known", f"x{a}")
    )
    common = {
        "python": a,
        "versions": {a: b},
        "runtimes": (RuntimeUsed(a, b, a, b),),
        "findings": (Finding(a, f"{b}\n{a}", **where),),
        "notes": (a, b),
        "outputs": (Output(a, "fail", 1.0, 2.0, applied, applied, b, **where),),
        "log": b,
    }
    variants = (ModelResult(f"m{a}[k={b}{n}]", "fail", base=f"m{a}", ops=ops, **common) for n in range(2))
    models = (ModelResult(a, "fail", ops=ops, **common), ModelResult(f"{b}, not {a}", f"x{a}", **common), *variants)
    return Report(models, (Finding(b, a), Finding("environment", f"{a}.yaml:1: {b}")), version=a)


def commands_in(text):
    return [line for line in re.split(r"[\r\n]", text) if line.lstrip().startswith("::") or "##[" in line]


@for_any_names
def test_markdown_gains_no_markup_link_or_mention(a, b):
    text = markdown.render(report_of(a, b), LINKS)
    text.encode()
    assert not commands_in(text)
    blocks = PARSER.parse(text)
    kinds = [block.type for block in blocks]
    assert [block.tag for block in blocks if block.type == "heading_open"] == ["h3", "h4", "h4", "h4"]
    assert (kinds.count("table_open"), kinds.count("td_open")) == (2, 3 * 3 + 6)
    assert not {"blockquote_open", "ordered_list_open", "hr", "code_block"} & set(kinds)
    html = "".join(block.content for block in blocks if block.type == "html_block")
    assert re.fullmatch(r"(<details><summary>[A-Za-z ]+\(\d+\)</summary>\n</details>\n){2}", html)
    for token in (token for block in blocks for token in block.children or ()):
        assert token.type in ("text", "code_inline", "strong_open", "strong_close", "link_open", "link_close")
        assert token.type != "text" or not ACTED_ON.search(token.content)
        assert token.type != "link_open" or token.attrs["href"].startswith((f"{LINKS.files}/", LINKS.run))


class Elements(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.found, self.text = set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.found |= {(tag, name) for name, _ in [("", ""), *attributes]}

    def handle_comment(self, data):
        self.found.add(("comment", ""))

    def handle_data(self, data):
        self.text += data


HARMLESS = Elements(page.render(report_of("a", "b"))).found


@for_any_names
def test_html_gains_no_element_or_attribute(a, b):
    text = page.render(report_of(a, b))
    text.encode()
    elements = Elements(text)
    assert elements.found <= HARMLESS
    assert text.count("<script") == 1
    assert one_line(a) in elements.text


@for_any_names
def test_junit_stays_well_formed_and_keeps_its_cases(a, b):
    root = ElementTree.fromstring(junit.render(report_of(a, b)).encode())
    assert [len(suite) for suite in root] == [1, 4, 1, 4, 4]
    assert root[1].get("name") == one_line(a).replace("\uffff", " ").replace("\ufffe", " ")


@for_any_names
def test_a_terminal_gets_no_control_code_or_workflow_command(a, b):
    for brief in (False, True):
        text = terminal.render(report_of(a, b), brief=brief)
        assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u202e\ud800-\udfff]", text)
        assert not commands_in(text)


@for_any_names
def test_an_annotation_is_one_command_with_only_our_properties(a, b):
    lines = annotations.render(report_of(a, b), "/repository", ".")
    assert lines
    for line in lines:
        assert re.fullmatch(r"::error (file=[^:,\r\n]+,line=\d+,)?title=[^:,\r\n]*::[^\r\n]*", line)
        assert "##[" not in line
        assert not re.search("%(?!25|0A|0D|3A|2C)", line)


@for_any_names
def test_json_gives_back_what_it_was_given(a, b):
    report = report_of(a, b)
    assert records.load(Report, json.loads(json_report.render(report).encode())) == report
