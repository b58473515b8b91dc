from dataclasses import replace

from gate.model.result import Finding, ModelResult, Node, Op, Report, Source
from gate.report import summary, terminal

RIGHT = Op("pass", (Node("resize", "Resize"),), (Source("BilinearResize2D"),))


def variant(size, corners="true", status="pass", reason=None, base="BilinearResize2D", **keys):
    op = replace(RIGHT, status=status, reason=reason)
    name = f"{base}[shape=[1,{size}],corners={corners}]"
    return ModelResult(name, "fail" if status == "fail" else "pass", base=base, ops=(op,), **keys)


def suite(right=27):
    wrong = [variant(size, "false", "fail", f"{size * 400:,} of 2,000 values differ") for size in (1, 2, 3)]
    return (*(variant(size) for size in range(right)), *wrong)


def test_a_matrix_is_one_row_with_its_failing_combinations():
    text = terminal.render(Report(suite()))
    assert "FAIL  BilinearResize2D 27/30 variants right, 3 failed" in text
    assert all(f"shape=[1,{size}],corners=false" in text for size in (1, 2, 3))
    assert "corners=true" not in text
    assert text.count("values differ") == 1
    assert "all with corners=false" in text


def test_passing_variants_add_no_lines():
    few, many = (terminal.render(Report(suite(right))) for right in (3, 900))
    assert few.count("\n") == many.count("\n")


def test_notes_and_failures_of_many_variants_stay_short():
    models = [variant(size, "false", "fail", "differs", notes=(f"note {size}",)) for size in range(500)]
    text = terminal.render(Report(tuple(models)))
    assert text.count("\n") < 60
    assert "and 469 more" in text


def test_variants_that_fail_in_different_ways_are_each_shown():
    broken = replace(variant(9), status="error", ops=(), findings=(Finding("environment", "no Python"),))
    (matrix,) = summary.fold([*suite(), variant(8, "false", "fail", "does not run"), broken])
    assert [len(fault.variants) for fault in summary.faults(matrix)] == [1, 3, 1]
    assert (matrix.status, summary.matrix_line(matrix)) == (
        "error",
        "27/32 variants right, 4 failed, 1 without a verdict",
    )


def test_a_known_failure_does_not_count_as_right():
    (matrix,) = summary.fold([variant(1), variant(2, status="known")])
    assert (matrix.status, summary.matrix_line(matrix)) == ("pass", "1/2 variants right, 1 known to fail")


def test_plain_models_and_lone_variants_are_not_folded():
    plain, lone = ModelResult("BilinearResize2D", "pass"), variant(1, base="tile")
    assert summary.fold([plain, lone, *suite()]) == [summary.Matrix("BilinearResize2D", suite()), plain, lone]


def test_the_brief_report_leaves_a_passing_matrix_out():
    assert "BilinearResize2D" not in terminal.render(Report((variant(1), variant(2))), brief=True)
