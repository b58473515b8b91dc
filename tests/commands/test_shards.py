import json

import pytest

from tests import support

NAMES = ["a", "b", "broken"]


@pytest.fixture(scope="module")
def shards(shared_project):
    """Three models over four shards, as 1.json to 4.json."""
    shared_project.write("good.onnx", support.mlp())
    shared_project.write("bad.onnx", support.mlp("Tanh"))
    models = {name: {"source": "good.onnx"} for name in NAMES}
    models["broken"]["exported"] = "bad.onnx"
    outcomes = [shared_project.check(models, "--shard", f"{index}/4") for index in range(1, 5)]
    for index, outcome in enumerate(outcomes, 1):
        shared_project.write(f"{index}.json", outcome.report)
    shared_project.write("halves.json", shared_project.check(models, "--shard", "2/2").report)
    shared_project.write("whole.json", shared_project.check(models).report)
    shared_project.write("fewer.json", shared_project.check(models, "--shard", "4/4", "--model", "a").report)
    models["a"]["seed"] = 1
    shared_project.write("edited.json", shared_project.check(models, "--shard", "4/4").report)
    shared_project.write("emptied.json", {**outcomes[2].report, "models": []})
    shared_project.write("cut.json", json.dumps(outcomes[3].report)[:30])
    shared_project.write("refused.json", shared_project.check({"a": {"sauce": "x"}}, "--shard", "4/4").report)
    return outcomes


def test_each_model_is_in_one_shard_and_an_empty_shard_passes(shards):
    assert [[model["name"] for model in each.report["models"]] for each in shards] == [["a"], ["b"], ["broken"], []]
    assert [each.code for each in shards] == [0, 0, 1, 0]


@pytest.mark.parametrize("words", [["4.json", "3.json", "1.json", "2.json"], ["[1-4].json"], ["whole.json"]])
def test_merge_gives_one_verdict_in_the_order_of_the_config(shards, shared_project, words):
    merged = shared_project.run("merge", *words)
    assert merged.code == 1
    assert [model["name"] for model in merged.report["models"]] == NAMES
    assert support.failed_nodes(merged["broken"]) == [["active"]]
    assert merged.report["shard"] is None


@pytest.mark.parametrize(
    ("names", "said"),
    [
        ("1 2 3", "missing: the report of shard 4/4"),
        ("4", "shard 1/4, 2/4, 3/4"),
        ("1 2 3 4 4", "shard 4/4 is given twice"),
        ("1 2 3 edited", "different configs"),
        ("1 2 3 fewer", "different --model flags"),
        ("1 halves 3 4", "is shard 2/2"),
        ("1 2 emptied 4", "does not hold the models of shard 3/4"),
        ("1 2 3 4 whole", "not the report of a shard"),
        ("1 2 3 refused", "sauce"),
        ("1 2 3 cut", "cut.json is not a report"),
        ("1 2 3 nowhere", "cannot read the report nowhere.json"),
    ],
)
def test_merge_has_no_verdict_without_every_shard_of_one_config_once(shards, shared_project, names, said):
    merged = shared_project.run("merge", *(f"{name}.json" for name in names.split()))
    assert (merged.code, merged.report["status"]) == (2, "error")
    assert said in merged.stdout + merged.stderr


@pytest.mark.parametrize("text", ["0/2", "3/2", "1", "a/b", "1/0"])
def test_a_shard_that_cannot_exist_is_refused(project, text):
    outcome = project.run("check", "--shard", text)
    assert outcome.code == 2
    assert "I/N" in outcome.stderr
