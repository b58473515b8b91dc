"""Each file that a command leaves gets a verdict as it stands, whatever was done to it after the export."""

import re
import shutil
from pathlib import Path

import pytest

from tests.support import failed_ops, messages

CASES = Path(__file__).parent / "cases"
KEYS = {
    "edits": {"files": {"skipped": {"skip": "only a step on the way"}}},
    "calls": {"files": {"optional": {"skip": "it may fail"}, "ok_late_*": {"tolerance": {"atol": 0.01}}}},
    "team": {
        "source": "team.py:served",
        "files": {
            "ok_softmax": {"source": "team.py:with_softmax"},
            "bad_opened": {"source": "team.py:flat"},
            "ok_by_hand": {"source": "torch.nn:Tanh"},
        },
    },
}


def text_of(script):
    return (CASES / f"{script}.py").read_text()


def names(prefix):
    pattern = rf"\b({prefix}_\w+(?:\.ort)?)"
    return sorted({f"{script}/{stem}" for script in KEYS for stem in re.findall(pattern, text_of(script))})


def line_of(script, text):
    return next(number for number, line in enumerate(text_of(script).splitlines(), 1) if text in line)


@pytest.fixture(scope="module")
def outcome(shared_project):
    """The scripts run side by side in one folder, so each must also tell its files from the others'."""
    shutil.copytree(CASES, shared_project.folder, dirs_exist_ok=True)
    models = {name: {"command": f"python {name}.py", **keys} for name, keys in KEYS.items()}
    return shared_project.check(models, "--no-cache", "--out", "out", "--jobs", "3")


def test_the_report_has_the_files_that_are_left_and_no_others(outcome):
    assert sorted(model["name"] for model in outcome.report["models"]) == [*sorted(names("ok") + names("bad"))]


@pytest.mark.parametrize("name", names("ok"))
def test_a_correct_file_passes(outcome, name):
    assert outcome[name]["status"] == "pass", messages(outcome[name])


@pytest.mark.parametrize("name", names("bad"))
def test_a_wrong_file_fails(outcome, name):
    assert outcome[name]["status"] == "fail", messages(outcome[name])


@pytest.mark.parametrize(
    ("name", "added"),
    [("ok_softmax", ["Softmax"]), ("ok_pixels", ["Cast", "Transpose"]), ("ok_merged", ["If"]), ("ok_features", [])],
)
def test_only_the_added_nodes_are_unchecked(outcome, name, added):
    ops = outcome[f"edits/{name}"]["ops"]
    assert [node["op_type"] for op in ops if op["status"] == "unchecked" for node in op["nodes"]] == added


@pytest.mark.parametrize("name", ["bad_inside", "bad_merged", "bad_features", "bad_mobile.ort"])
def test_a_node_that_changed_inside_is_blamed(outcome, name):
    (op,) = failed_ops(outcome[f"edits/{name}"])
    assert "Sigmoid" in [node["op_type"] for node in op["nodes"]] or name.endswith(".ort")


@pytest.mark.parametrize(
    ("name", "script", "text"),
    [
        ("edits/bad_labelled", "kit", "four times too small"),
        ("edits/bad_copy_of_skipped", "kit", "four times too small"),
        ("calls/bad_never_loaded", "calls", "misses every weight"),
        ("team/bad_no_normalizer", "team", "the normalizer"),
    ],
)
def test_the_line_is_named(outcome, name, script, text):
    (op,) = failed_ops(outcome[name])
    assert (op["sources"][0]["file"], op["sources"][0]["line"]) == (f"{script}.py", line_of(script, text))


def test_weights_that_differ_from_the_sources_are_blamed_on_their_module(outcome):
    assert [op["sources"][0]["name"] for op in failed_ops(outcome["team/bad_weights"])] == ["body.2"]


@pytest.mark.parametrize(
    ("name", "against"),
    [
        ("edits/ok_softmax", "the exported Sequential"),
        ("edits/ok_merged", "ok_first.onnx and ok_second.onnx"),
        ("edits/ok_other_pixels", "ok_third_core.onnx"),
        ("edits/ok_mended_elsewhere", "the exported Pooling"),
        ("team/ok_same", "team.py:served"),
        ("team/ok_int8", "ok_same.onnx"),
    ],
)
def test_a_verdict_names_what_the_file_was_compared_with(outcome, name, against):
    assert outcome[name]["compared_with"] == against
    assert re.search(rf"{name}: .*; against {against} ", outcome.stdout)


def test_an_entry_under_files_is_for_its_file_alone(outcome):
    kinds = {
        name: outcome[f"calls/{name}"]["outputs"][-1]["tolerance"]["kind"] for name in ("ok_late_keys", "ok_columns")
    }
    assert kinds == {"ok_late_keys": "configured", "ok_columns": "automatic"}


def test_a_skipped_file_and_weights_in_a_second_file_are_told(outcome):
    assert "skipped.onnx is skipped: only a step on the way" in outcome.stdout
    assert "keeps its weights in ok_other_weights.onnx.data" in str(outcome["calls/ok_other_weights"]["notes"])
