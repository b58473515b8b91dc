from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from gate.model.result import Applied, Finding, Output, Report
from gate.report import markdown, terminal
from tests.report import reports

LINKS = markdown.Links("abc123", "https://github.invalid/o/r/blob/abc123", "https://github.invalid/o/r/actions/runs/9")


def test_the_verdict_comes_first_then_failures_models_folded_types_and_versions():
    text = markdown.render(reports.failing(folder="ml"), LINKS)
    assert text.splitlines()[0].endswith("ONNX export gate: 1 of 2 models failed")
    parts = [
        "[`ml/models/net.py:14`](https://github.invalid/o/r/blob/abc123/ml/models/net.py#L14) `x = pool(x)`",
        "**Next**: Write this op another way.",
        "| `classifier` | 1 of 2 ops failed",
        "| `healthy` |",
        "<details><summary>Op types (2)",
        "| `AveragePool` | 1 | 1 | 0 | 0.9 |",
        "torch 2.13.0",
    ]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)
    assert "Cut to fit" not in text


@pytest.mark.parametrize("file", ["../../other/repo.py", "/etc/net.py", "C:\\net.py", "a\nb.py"])
def test_a_file_outside_the_repository_gets_no_link(file):
    assert "/blob/" not in markdown.render(Report((reports.model("m", reports.op(file=file)),), folder="ml"), LINKS)


def test_a_link_survives_spaces_and_brackets_and_a_file_above_the_config():
    report = Report((reports.model("m", reports.op(file="../my (old) n\u00e9t.py")),), folder="ml")
    assert "/abc123/my%20%28old%29%20n%C3%A9t.py#L14)" in markdown.render(report, LINKS)


@pytest.mark.parametrize("most", [4_000, 65_000, 1_000_000])
def test_500_models_fit_with_failures_first_and_the_cut_stated(most):
    text = markdown.render(reports.many_models(), LINKS, most)
    assert len(text.encode()) <= most
    assert text.index("mod\u00e8le-0250") < text.index("#L264)") < len(text) - 100
    assert text.count("<details>") == text.count("</details>")
    shown = text.count("**Next**")
    assert shown == 2000 or f"Cut to fit: {2000 - shown:,} failures" in text
    assert text.rstrip().endswith("`torch 2.13.0`")


def test_a_model_with_20000_failed_ops_does_not_crowd_out_another():
    text = markdown.render(reports.many_ops(), LINKS, 65_000)
    assert 60_000 < len(text.encode()) <= 65_000
    assert "small.py#L14" in text
    assert "<summary>Op types" in text


def test_one_enormous_message_is_clipped_and_hides_nothing_else():
    noisy = reports.model("noisy", status="fail", findings=(Finding("build", "x" * 10**6 + "\nframe" * 10**4),))
    text = markdown.render(Report((noisy, reports.model("m", reports.op()))), LINKS, 65_000)
    assert len(text) < 4000
    assert "net.py#L14" in text


def test_the_variants_of_a_matrix_share_a_row_and_a_fault():
    variants = [
        reports.model(f"resize[opset={opset},mode={mode}]", reports.op(status=status), base="resize")
        for opset in (17, 18)
        for mode, status in (("nearest", "fail"), ("linear", "pass"))
    ]
    text = markdown.render(Report(tuple(variants)))
    assert "| `resize` | 2/4 variants right, 2 failed |" in text
    assert text.count("**Next**") == 1
    assert "1 more variant, all with `mode=nearest`: `opset=18,mode=nearest`" in text


def test_an_output_that_no_op_explains_says_what_would_pass():
    output = Output("y", "fail", 0.5, 50.0, Applied("configured", 0, 0.01), Applied("configured", 0, 0.6))
    model = reports.model("m", status="fail", outputs=(output,), findings=(Finding("outputs", "y differs"),))
    assert "`tolerance: {outputs: {y: {rtol: 0.0, atol: 0.6}}}`" in markdown.render(Report((model,)))


def test_a_run_without_a_verdict_says_why():
    text = markdown.render(Report((), (Finding("environment", "onnx-gate.yaml:3: unknown key\nand more"),)))
    assert "no verdict" in text.splitlines()[0]
    assert "unknown key" in text
    assert "and more" in text


def test_models_of_which_there_is_nothing_to_say_are_folded_away():
    quiet = [reports.model(f"quiet{number}", reports.op(status="pass"), cached=True) for number in range(3)]
    report = Report((*quiet, reports.model("noted", reports.op(status="pass"), cached=True, notes=("look",))))
    in_view, _, folded = markdown.render(report).partition("<details>")
    assert "`noted`" in in_view and "quiet" not in in_view and folded.count("`quiet") == 3
    assert "PASS  quiet0, quiet1, quiet2: unchanged" in terminal.render(report)


def test_a_fix_is_shown_whole_and_cannot_leave_its_block():
    diff = "--- a/net.py\n+++ b/net.py\n-\tx = '```'\n+\tx = '@someone'\n"
    tokens = MarkdownIt().parse(markdown.render(replace(reports.failing(), fix=diff)))
    assert [token.content for token in tokens if token.info == "diff"] == [diff]
