"""An export call's example is one point of the domain: faults show beyond it, and correct exports pass there."""

import re
import shutil
from pathlib import Path

import pytest

from tests.support import failed_ops, messages

CASES = Path(__file__).parent / "cases"
DECORATED = re.findall(r"(?m)^@.*\n(?:[ )].*\n)*def (\w+)", (CASES / "dummies.py").read_text())
TORCH = [*DECORATED, "bound_by_torch", "ok_bound_when_captured", "ok_multiples", "ok_calibrated"]
TABLES = ["ok_linear", "ok_forest", "ok_text", "forest_with_gaps", "text_with_accents"]
TABLES += ["misspell", "refuse_unseen", "fill_with_zero", "edited_category"]
STEMS = [*(f"dummies/{stem}" for stem in TORCH), *(f"tables/{stem}" for stem in TABLES)]
CORRECT = [stem for stem in STEMS if "/ok_" in stem]
WRONG = [stem for stem in STEMS if stem not in (*CORRECT, "dummies/never_detects")]


@pytest.fixture(scope="module")
def outcome(shared_project):
    for script in ("dummies.py", "tables.py"):
        shutil.copy(CASES / script, shared_project.folder)
    models = {name: {"command": f"python {name}.py {{out}}"} for name in ("dummies", "tables")}
    return shared_project.check(models, "--no-cache")


@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_export_passes(outcome, name):
    assert outcome[name]["status"] == "pass", messages(outcome[name])
    assert outcome[name]["coverage"] == 1


@pytest.mark.parametrize("name", WRONG)
def test_a_fault_that_the_example_hides_fails_at_an_op(outcome, name):
    assert outcome[name]["status"] == "fail"
    assert failed_ops(outcome[name])


def test_detections_that_nothing_shows_to_be_right_have_no_verdict(outcome):
    result = outcome["dummies/never_detects"]
    assert result["status"] == "error" and "empty on every sample" in messages(result)


def test_the_example_is_no_real_sample(outcome):
    tried = outcome["dummies/ok_masked_mean"]["tried"]["values"]
    assert tried[:4] == ["the example", "plain values", "padding on the right", "padding on the left"]


def test_an_encoder_that_is_padded_on_the_right_is_tried_only_so(outcome):
    assert "padding on the left" not in outcome["dummies/ok_encoder_for_the_right_side"]["tried"]["values"]


def test_gaps_are_tried_only_where_the_model_was_fitted_on_them(outcome):
    assert "rows with a gap" in outcome["tables/ok_linear"]["tried"]["values"]
    assert not [kind for kind in outcome["tables/ok_forest"]["tried"]["values"] if "gap" in kind or "NaN" in kind]


def test_an_axis_is_searched_within_its_bounds(outcome):
    (sizes,) = outcome["dummies/ok_bound_when_captured"]["tried"]["sizes"].values()
    assert (min(sizes), max(sizes)) == (1, 24)
    (sizes,) = outcome["dummies/ok_multiples"]["tried"]["sizes"].values()
    assert {size % 4 for size in sizes} == {0} and max(sizes) == 200


def test_an_axis_that_was_never_varied_gets_a_note(outcome):
    notes = outcome["dummies/ok_takes_one_length"]["notes"]
    assert [note for note in notes if "'length' is dynamic, and was tried only at 8" in note]
    assert not [note for note in notes if "'batch'" in note]


def test_a_quantized_file_is_judged_on_its_calibration_and_at_other_sizes(outcome):
    tried = outcome["dummies/ok_calibrated"]["tried"]
    assert tried["values"] == ["its calibration data"] and max(tried["sizes"]["batch"]) > 100


def test_a_calibration_on_a_constant_fails(outcome):
    assert "calibrated on nothing but 128" in messages(outcome["dummies/calibrated_on_a_constant"])
