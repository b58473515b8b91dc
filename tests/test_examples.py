import shutil

import pytest

from tests.support import REPOSITORY, failed_nodes, failed_ops

pytestmark = pytest.mark.slow


def check_example(project, name):
    shutil.copytree(REPOSITORY / "examples" / name, project.folder, dirs_exist_ok=True)
    return project.check(None, "--no-cache")


def test_the_quickstart_shows_a_pass_and_one_failed_op(project):
    outcome = check_example(project, "quickstart")
    assert outcome.code == 1
    assert outcome["half-precision"]["status"] == "pass"
    assert failed_nodes(outcome["accelerator"]) == [["smoothing"]]


def test_the_torch_example_fails_at_the_line_that_its_config_names(project):
    outcome = check_example(project, "torch")
    assert outcome["classifier"]["status"] == "pass"
    (op,) = failed_ops(outcome["sum-pooling"])
    assert (op["sources"][0]["file"], op["sources"][0]["line"]) == ("net.py", 17)
    assert "net.py:17: x = functional.avg_pool2d" in outcome.stdout


def test_pretrained_models_pass_with_no_tolerance_set(project):
    outcome = check_example(project, "huggingface")
    assert outcome.code == 0, outcome.stdout
    assert len(outcome.report["models"]) == 4
    assert all(model["coverage"] >= 0.95 for model in outcome.report["models"])


def test_the_scikit_learn_pipeline_is_judged_step_by_step(project):
    result = check_example(project, "sklearn").model
    assert (result["status"], result["coverage"]) == ("pass", 1)
    steps = {source["name"] for op in result["ops"] for source in op["sources"]}
    assert steps == {"columns", "columns__numbers", "columns__text", "classifier"}
