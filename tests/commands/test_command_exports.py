"""What `command` makes of each way in which a script exports, and of what it does to its files afterwards."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import REPOSITORY, failed_ops, messages

SCRIPT = (Path(__file__).parent / "cases" / "exports.py").read_text()


@pytest.fixture(scope="module")
def outcome(shared_project):
    shared_project.write("exports.py", SCRIPT)
    return shared_project.check({"m": {"command": "python exports.py gated/1"}}, "--no-cache", "--out", "out")


def line_of(text):
    return next(number for number, line in enumerate(SCRIPT.splitlines(), 1) if text in line)


@pytest.mark.parametrize(
    "stem",
    [
        *("arguments", "arguments_named", "traced", "scripted", "function", "training", "counting"),
        *("from_buffer", "open_file", "moved", "program", "captured", "bounded"),
        *("labelled", "first", "second", "first_copy", "first_int8", "second_optimized"),
        *("first_static", "left_int8", "right_int8"),
    ],
)
def test_a_correct_file_passes(outcome, stem):
    result = outcome[f"m/{stem}"]
    assert result["status"] == "pass", messages(result)
    assert (result["base"], result["coverage"]) == ("m", 1)


@pytest.mark.parametrize(
    ("stem", "text"),
    [("pooling", "wrong in the file"), ("traced_wrong", "frozen by a trace"), ("branching", "takes this path")],
)
def test_a_fault_is_blamed_on_its_line(outcome, shared_project, stem, text):
    (op,) = failed_ops(outcome[f"m/{stem}"])
    assert line_of(text) in [source["line"] for source in op["sources"]]
    assert (shared_project.folder / op["repro"]).is_dir()


@pytest.mark.parametrize(
    ("stem", "step"), [("edited", "final"), ("from_buffer_broken", "final"), ("second_broken", None)]
)
def test_a_later_edit_is_blamed_on_its_node(outcome, shared_project, stem, step):
    (op,) = failed_ops(outcome[f"m/{stem}"])
    assert (op["nodes"][0]["op_type"], op["step"], op["layer"]) == ("Sigmoid", step, "step")
    assert (shared_project.folder / op["repro"]).is_dir()


def test_the_line_that_calls_the_exporter_is_no_ops_line(outcome):
    assert {source["file"] for op in outcome["m/first"]["ops"] for source in op["sources"]} == {None}


def test_a_keyword_that_the_tracer_loses_fails(outcome):
    assert "lacks the input 'mask'" in messages(outcome["m/lost_keyword"])


def test_output_names_in_the_wrong_order_fail(outcome):
    assert "outputs swapped" in messages(outcome["m/swapped"])


def test_a_file_of_unknown_origin_has_no_verdict_unless_it_is_broken(outcome):
    assert "onnx.checker rejects" in messages(outcome["m/by_hand_broken"])
    assert outcome["m/by_hand"]["status"] == "error"
    assert "files: {by_hand: {source: FILE.py:FUNCTION}}" in messages(outcome["m/by_hand"])


def test_an_axis_is_tried_within_the_bounds_that_the_call_gives_it(outcome):
    assert outcome["m/bounded"]["tried"]["sizes"]["batch"] == [1, 3, 4, 5]


def test_the_command_writes_what_it_would_without_the_gate(outcome, shared_project):
    folder = shared_project.folder
    subprocess.run([sys.executable, "exports.py", "alone/1"], cwd=folder, check=True, capture_output=True)
    alone = {path.name: path.read_bytes() for path in (folder / "alone/1").iterdir()}
    gated = {path.name: path.read_bytes() for path in (folder / "gated/1").iterdir()}
    assert [name for name in alone | gated if alone.get(name) != gated.get(name)] == []


def test_the_example_passes_with_its_edit_judged(project):
    shutil.copytree(REPOSITORY / "examples" / "command", project.folder, dirs_exist_ok=True)
    result = project.check(None, "--no-cache")["classifier/net"]
    assert (result["status"], {op["step"] for op in result["ops"]}) == ("pass", {None, "final"})
