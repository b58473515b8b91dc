"""`--baseline`, on real files."""

import shutil

import numpy as np
import onnx
import pytest

from tests import support
from tests.support import REPOSITORY, mlp

STABLE = {"net": {"source": "a.onnx", "policy": {"stable_interface": True}}}


def renamed():
    model = mlp()
    model.graph.output[0].name = model.graph.node[-1].output[0] = "scores"
    return model


def test_the_report_describes_the_file_that_ships(project):
    text = """g (float[n, 2] x, float[2] k) => (float[n, 2] y, seq(float[n, 2]) s) {
        y = Mul(x, k)
        s = SequenceConstruct(y)
    }"""
    model = support.model(text, k=np.float32([2, 3]))
    onnx.helper.set_model_props(model, {"stride": "32", "words": "w" * 9000})
    path = project.write("a.onnx", model)
    outcome = project.check({"plain": {"source": "a.onnx"}, "newer": {"source": "a.onnx", "steps": [{"opset": 21}]}})
    file = outcome["plain"]["file"]
    assert (file["bytes"], file["opsets"], file["ir_version"]) == (path.stat().st_size, {"ai.onnx": 18}, 10)
    assert file["inputs"] == [
        {"name": "x", "type": "float32", "shape": ["n", 2], "has_default": False},
        {"name": "k", "type": "float32", "shape": [2], "has_default": True},
    ]
    assert [port["type"] for port in file["outputs"]] == ["float32", "sequence(float32)"]
    assert (file["metadata"]["stride"], file["op_types"]) == ("32", {"Mul": 1, "SequenceConstruct": 1})
    assert len(file["metadata"]["words"]) < 300
    assert outcome["newer"]["file"]["opsets"] == {"ai.onnx": 21}


def test_a_cached_verdict_does_not_depend_on_the_baseline(project):
    project.write("a.onnx", mlp())
    project.write("main.json", project.check(STABLE, env={"GITHUB_SHA": "c0ffee" * 6}).report)
    project.write("a.onnx", renamed())
    failed = project.check(None, "--baseline", "main.json")
    assert (failed.code, failed.report["baseline"]["commit"]) == (1, "c0ffee" * 6)
    assert failed.model["changes"] == [{"message": "the output 'y' was renamed to 'scores'", "breaking": True}]
    runs = [project.check(None, *flags) for flags in ([], ["--baseline=main.json", "--allow-breaking"])]
    assert [(run.code, run.model["cached"], len(run.model["changes"])) for run in runs] == [(0, True, 0), (0, True, 1)]
    assert project.check(None, "--baseline", "main.json").code == 1


def test_a_run_that_fails_does_not_replace_its_own_baseline(project):
    project.write("a.onnx", mlp())
    project.check(STABLE)
    project.write("a.onnx", renamed())
    own = ["--baseline", project.folder.parent / "project-report.json"]
    assert [project.check(None, *own).code for _ in range(2)] == [1, 1]
    allowed = project.check(None, *own, "--allow-breaking")
    assert (allowed.code, allowed.model["file"]["outputs"][0]["name"]) == (0, "scores")


def test_without_a_baseline_the_verdict_says_that_nothing_was_enforced(project):
    project.write("a.onnx", mlp())
    outcome = project.check(STABLE, "--brief")
    assert outcome.code == 0
    assert outcome.stdout.endswith("stable_interface not enforced, as there is no baseline\n")
    project.write("main.json", outcome.report)
    assert "enforced" not in project.check(None, "--baseline", "main.json").stdout


PLAIN = {"source": "a.onnx"}


@pytest.mark.parametrize(
    ("models", "flags", "code", "gone"),
    [
        ({"renamed": STABLE["net"], "other": PLAIN}, [], 1, ["net"]),
        ({"renamed": STABLE["net"], "other": PLAIN}, ["--allow-breaking"], 0, ["net"]),
        ({"renamed": PLAIN, "other": PLAIN}, [], 0, ["net"]),
        ({"net2": STABLE["net"], "other": PLAIN}, ["--model", "net*"], 1, ["net"]),
        (STABLE, [], 1, ["other"]),
        (STABLE, ["--model", "net"], 0, []),
        (STABLE | {"other": PLAIN}, ["--shard", "1/2"], 0, []),
        (STABLE | {"new": PLAIN}, ["--shard", "1/2"], 1, ["other"]),
    ],
)
def test_a_model_that_is_gone_is_a_breaking_change(project, models, flags, code, gone):
    project.write("a.onnx", mlp())
    project.write("main.json", project.check(STABLE | {"other": PLAIN}).report)
    outcome = project.check(models, "--baseline", "main.json", *flags)
    changes = [change for model in outcome.report["models"] for change in model["changes"]]
    assert outcome.code == code
    assert changes == [{"message": f"the baseline's model '{name}' is gone", "breaking": True} for name in gone]


def test_shards_that_were_each_compared_merge_with_their_changes(project):
    project.write("a.onnx", mlp())
    project.write("main.json", project.check(STABLE | {"second": {"source": "a.onnx"}}).report)
    project.write("a.onnx", renamed())
    for part in (1, 2):
        project.write(f"{part}.json", project.check(None, f"--shard={part}/2", "--baseline=main.json").report)
    merged = project.run("merge", "1.json", "2.json")
    assert (merged.code, merged.report["baseline"]) == (1, {"commit": None, "compared": 2, "notes": []})
    assert project.run("merge", "1.json", "2.json", "--baseline=main.json", "--allow-breaking").code == 0


@pytest.mark.parametrize(
    "content",
    [None, b"", b"\xff\x00", b"[" * 100_000, b'{"schema": 9}', b'{"schema": 1, "models": [{"name": 5}]}'],
    ids=range(6),
)
def test_a_baseline_that_cannot_be_read_is_no_verdict_under_the_policy_and_else_a_note(project, content):
    project.write("a.onnx", mlp())
    if content is not None:
        project.write("main.json", content)
    stable = project.check(STABLE, "--baseline", "main.json")
    assert (stable.code, "stable_interface cannot be enforced" in stable.stdout) == (2, True)
    outcome = project.check({"net": PLAIN}, "--baseline", "main.json")
    assert outcome.code == 0
    assert "Baseline: nothing was compared" in outcome.stdout


def test_a_report_of_version_1_0_is_accepted_and_shows_what_is_mended(project):
    shutil.copy(REPOSITORY / "tests/release/reports/whole.json", project.folder)
    project.write("a.onnx", mlp())
    outcome = project.check({"shipped-wrong": STABLE["net"]}, "--baseline", "whole.json", "--model", "shipped-wrong")
    assert (outcome.code, outcome.model["unenforced"]) == (0, "the baseline does not describe the file")
    assert "does not describe this model's file" in outcome.model["notes"][-1]
    assert [change["message"].partition(":")[0] for change in outcome.model["changes"]] == ["mended"]
