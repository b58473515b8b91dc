"""What version 1.0.0 promised: its config keeps its verdicts, and its reports open, merge, render and publish.

`reports/` holds what commit 114449e wrote for `project/` with `check --no-cache --json FILE`, whole and with `--shard`.
Only the paths of the interpreter and the logs were changed. Never write them anew to make a test pass.
"""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from gate.report import json_report
from tests.github.conftest import github, publish  # noqa: F401
from tests.github.standin import HEAD
from tests.support import stages

HERE = Path(__file__).parent
WHOLE = HERE / "reports" / "whole.json"
SHARDS = [HERE / "reports" / f"shard-{index}-of-2.json" for index in (1, 2)]
FAILED = ["pooling-unexcused", "shipped-wrong", "against-policy", "converted-wrong", "broken"]
# The definitions of gate/config/schema.json in that commit, each with its properties.
RELEASED_KEYS = json.loads((HERE / "keys.json").read_bytes())


def stored(path):
    return json.loads(path.read_bytes())


def verdict(model):
    """Messages, notes, coverage and figures are no part of the promise."""
    blamed = {
        (
            op["status"],
            op["runtime"],
            op["step"],
            tuple(node["name"] for node in op["nodes"]),
            tuple((source["file"], source["line"]) for source in op["sources"] if source["file"]),
        )
        for op in model["ops"]
        if op["status"] in ("fail", "known")
    }
    return {"status": model["status"], "blamed": blamed, "stages": set(stages(model))}


def verdicts(report):
    return [(model["name"], verdict(model)) for model in report["models"]]


def limited_to(new, old):
    """`new` without the keys that `old` lacks, since a later version may add some."""
    if isinstance(old, dict):
        return {key: limited_to(new[key], item) for key, item in old.items()}
    if isinstance(old, list):
        return [limited_to(*pair) for pair in zip(new, old, strict=True)]
    return new


def under(mappings, *keys):
    return [mapping[key] for mapping in mappings for key in keys if key in mapping]


def items(containers):
    """The mappings among the items of lists, or among the values of mappings from names."""
    found = []
    for container in containers:
        found += container.values() if isinstance(container, dict) else container
    return [item for item in found if isinstance(item, dict)]


@pytest.fixture(scope="module")
def today(shared_project):
    shutil.copytree(HERE / "project", shared_project.folder, dirs_exist_ok=True)
    return shared_project.check(None, "--no-cache")


def test_the_config_uses_every_released_key():
    config = yaml.safe_load((HERE / "project" / "onnx-gate.yaml").read_bytes())
    del config["x-pooling"]
    models = [config["defaults"], *config["models"].values()]
    steps = items(under(models, "steps"))
    tolerances = under(models + steps, "tolerance")
    mappings = {
        "top": [config],
        "environment": config["environments"].values(),
        "model": models,
        "input": items(under(models, "inputs")),
        "export": under(models, "export"),
        "step": steps,
        "step_settings": under(steps, "fp16", "int8", "optimize"),
        "runtime": items(under(models, "runtimes")),
        "tolerance": tolerances,
        "bound": items(under(tolerances, "outputs", "ops")),
        "known_failure": items(under(models, "known_failures")),
        "policy": under(models, "policy"),
    }
    used = {kind: sorted(set().union(*each)) for kind, each in mappings.items()}
    assert used == RELEASED_KEYS


def test_the_config_gives_the_same_models_and_exit_status(today):
    assert [model["name"] for model in today.report["models"]] == [model["name"] for model in stored(WHOLE)["models"]]
    assert (today.code, today.report["status"]) == (1, "fail")


@pytest.mark.parametrize("released", stored(WHOLE)["models"], ids=lambda model: model["name"])
def test_a_model_keeps_its_verdict(today, released):
    assert verdict(today[released["name"]]) == verdict(released)


@pytest.mark.parametrize("path", [WHOLE, *SHARDS], ids=lambda path: path.name)
def test_a_released_report_opens_without_losing_anything(path):
    again = json.loads(json_report.render(json_report.read(str(path))))
    assert limited_to(again, stored(path)) == stored(path)


def test_a_report_with_a_newer_stage_layer_and_key_still_opens(project):
    report = stored(WHOLE)
    for model in report["models"]:
        model["newer"] = 1
        for finding in model["findings"]:
            finding["stage"] = "newer-stage"
        for op in model["ops"]:
            op["layer"] = "newer-layer"
    outcome = project.run("merge", project.write("newer.json", report))
    assert outcome.code == 1
    assert "newer-stage" in outcome.stdout
    assert "newer-layer" in outcome.stdout


def test_released_shards_merge_into_the_whole_verdict(project):
    merged = project.run("merge", *reversed(SHARDS))
    assert (merged.code, merged.report["findings"]) == (1, [])
    assert verdicts(merged.report) == verdicts(stored(WHOLE))


def test_one_released_shard_is_no_verdict(project):
    assert project.run("merge", SHARDS[0]).code == 2


def test_a_released_report_renders_in_every_format(project):
    outcome = project.run("merge", WHOLE, "--markdown", "r.md", "--html", "r.html", "--junit", "r.xml")
    assert outcome.code == 1
    markdown, page = ((project.folder / name).read_text("utf-8") for name in ("r.md", "r.html"))
    for text in (outcome.stdout, markdown, page):
        assert "pooling.py:13" in text
        assert all(name in text for name in FAILED)
    suites = ElementTree.parse(project.folder / "r.xml").getroot()
    assert [suite.get("name") for suite in suites if suite.get("failures") != "0"] == FAILED


def test_a_released_report_is_published(github, publish):  # noqa: F811
    published = publish(WHOLE)
    (comment,) = github.comments
    for text in (comment["body"], published.summary):
        assert "models failed" in text
        assert f"/o/r/blob/{HEAD}/pooling.py#L13" in text
    assert any(line.startswith("::error file=pooling.py,line=13,") for line in published.commands("error"))
