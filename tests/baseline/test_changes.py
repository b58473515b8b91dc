"""Two reports in, the changes out."""

from dataclasses import replace

import pytest

from gate.baseline import comparison
from gate.model.result import File, Finding, ModelResult, Node, Op, Output, Port, Report, Source
from gate.report import junit, markdown, terminal
from gate.report.page import document as page

X, MASK = Port("x", "float32", ("batch", 8)), Port("mask", "int64", ("batch",))
Y, Z = Port("y", "float32", ("batch", 4)), Port("z", "float32", ())
FILE = File(1_000_000, {"ai.onnx": 18}, 10, (X, MASK), (Y, Z), {"stride": "32"}, {"MatMul": 2, "Relu": 1})
MODEL = ModelResult("net", "pass", coverage=1.0, isolation=1.0, file=FILE, outputs=(Output("y", "pass"),))


def compared(now, before=MODEL, *, allow_breaking=False):
    earlier = Report((before,), commit="abcdef0123456789")
    return comparison.compare(Report((now,)), earlier, allow_breaking=allow_breaking)


def changes(now, before=MODEL):
    return [(change.message, change.breaking) for change in compared(now, before).models[0].changes]


def with_file(**fields):
    return replace(MODEL, file=replace(FILE, **fields))


def failing(*ops):
    return replace(MODEL, status="fail", ops=ops, findings=(Finding("ops", "an op fails"),))


def op(name, line, code="pool(x)", status="fail"):
    return Op(status, (Node(name, "AveragePool"),), (Source("aten.avg_pool2d", None, "net.py", line, code),))


@pytest.mark.parametrize(
    ("fields", "words", "breaking"),
    [
        ({"outputs": (replace(Y, name="scores"), Z)}, "the output 'y' was renamed to 'scores'", True),
        ({"outputs": (Y,)}, "the output 'z' was removed", True),
        ({"outputs": (Y, Z, Port("more", "bool"))}, "the output 'more' is new", False),
        ({"outputs": (replace(Y, type="float16"), Z)}, "changed its type from float32 to float16", True),
        ({"outputs": (replace(Y, shape=("batch", 5)), Z)}, "from [batch,4] to [batch,5]", True),
        ({"outputs": (replace(Y, shape=("batch", 4, 1)), Z)}, "from [batch,4] to [batch,4,1]", True),
        ({"inputs": (replace(X, shape=(1, 8)), MASK)}, "axis 0 is no longer dynamic", True),
        ({"inputs": (replace(X, shape=("batch", None)), MASK)}, "from [batch,8] to [batch,?]", False),
        ({"inputs": (replace(X, shape=("n", 8)), MASK)}, "from [batch,8] to [n,8]", False),
        ({"inputs": (X, MASK, Port("k", "int64"))}, "the input 'k' is new, and required", True),
        ({"inputs": (X, MASK, Port("k", "int64", has_default=True))}, "the input 'k' is new", False),
        ({"inputs": (X, MASK, Port("k", "optional(int64)"))}, "the input 'k' is new", False),
        ({"opsets": {"ai.onnx": 19}}, "the opset of ai.onnx went from 18 to 19", True),
        ({"opsets": {"ai.onnx": 17}}, "from 18 to 17", False),
        ({"opsets": {"ai.onnx": 18, "com.microsoft": 1}}, "the operator domain com.microsoft is new", True),
        ({"ir_version": 11}, "the IR version went from 10 to 11", True),
        ({"ir_version": 9}, "from 10 to 9", False),
        ({"metadata": {"stride": "64"}}, "the metadata 'stride' changed from '32' to '64'", False),
        ({"metadata": {}}, "the metadata 'stride' was removed", False),
        ({"op_types": {"MatMul": 3, "Gelu": 1}}, "Gelu is new (1), Relu is gone, MatMul from 2 to 3", False),
        ({"bytes": 2_500_000}, "the size went from 1.00 MB to 2.50 MB (+150%)", False),
    ],
)
def test_each_kind_of_change_is_one_line(fields, words, breaking):
    ((message, is_breaking),) = changes(with_file(**fields))
    assert words in message
    assert is_breaking == breaking


def test_swapped_inputs_have_both_moved_and_come_before_other_changes():
    assert changes(replace(with_file(inputs=(MASK, X), metadata={}), coverage=0.5)) == [
        ("the input 'x' moved from position 0 to 1", True),
        ("the input 'mask' moved from position 1 to 0", True),
        ("the metadata 'stride' was removed", False),
        ("coverage went from 100% to 50%", False),
    ]


def test_a_failure_is_the_same_though_its_node_and_line_have_moved():
    before = failing(op("pool_1", 17), op("pool_2", 30, "other(x)"))
    now = failing(op("pool_7", 19), op("pool_9", 40, "third(x)"))
    assert [message for message, _ in changes(now, before)] == [
        "new failure: AveragePool pool_9, from aten.avg_pool2d at net.py:40",
        "mended: AveragePool pool_2, from aten.avg_pool2d at net.py:30",
    ]


def test_a_failure_that_is_excused_or_no_longer_reached_is_not_mended():
    before = failing(op("pool", 17))
    ((excused, _),) = changes(replace(MODEL, ops=(op("pool", 17, status="known"),)), before)
    assert excused.startswith("now a known failure")
    unexported = ModelResult("net", "fail", findings=(Finding("export", "it raises"),))
    assert changes(unexported, before) == [("new failure: export: it raises", False)]


def test_stable_interface_fails_only_a_breaking_change_that_is_not_allowed():
    renamed = replace(with_file(outputs=(replace(Y, name="scores"), Z)), stable_interface=True)
    failed = compared(renamed)
    assert (failed.status, failed.models[0].findings[0].stage) == ("fail", "policy")
    assert compared(renamed, allow_breaking=True).status == "pass"
    assert compared(failed.models[0], allow_breaking=True).status == "pass"
    assert compared(replace(renamed, stable_interface=False)).status == "pass"
    assert compared(replace(with_file(metadata={}), stable_interface=True)).status == "pass"


@pytest.mark.parametrize(
    ("before", "words"),
    [
        (replace(MODEL, name="other"), "does not have this model"),
        (replace(MODEL, file=None), "does not describe"),
        (with_file(bytes=10**400), "make no sense"),
    ],
)
def test_what_cannot_be_compared_is_a_note_and_is_never_called_unchanged(before, words):
    report = compared(replace(MODEL, stable_interface=False), before)
    assert report.status == "pass"
    assert words in report.models[0].notes[0]
    assert "No change" not in terminal.render(report) + markdown.render(report)


def test_a_model_that_is_gone_is_named():
    assert "the baseline's model 'old' is gone" in terminal.render(
        compared(MODEL, replace(MODEL, name="old")), brief=True
    )


@pytest.mark.parametrize("render", [terminal.render, markdown.render, page.render])
def test_no_change_is_one_line_that_names_the_commit(render):
    (line,) = [line for line in render(compared(with_file(bytes=1_000_900))).splitlines() if "baseline" in line]
    assert "No change against the baseline" in line
    assert "abcdef012345" in line


@pytest.mark.parametrize("render", [terminal.render, markdown.render, page.render, junit.render])
def test_every_format_shows_a_change_and_keeps_the_baselines_words_as_text(render):
    hostile = with_file(outputs=(replace(Y, name="<img src=x>\n::error::@everyone\x1b[2J"), Z))
    text = render(compared(MODEL, hostile))
    assert "renamed" in text
    assert "\x1b" not in text
    assert not [line for line in text.splitlines() if line.lstrip().startswith("::")]
    if render is markdown.render:
        assert "`'<img`" in text
    elif render is not terminal.render:
        assert "<img" not in text
