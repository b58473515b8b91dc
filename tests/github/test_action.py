"""The action, run by act through the life of a pull request."""

import json
import sys
from pathlib import Path

import pytest

from tests.fix.test_fix import POOL, TRACED, net
from tests.github.act import Act
from tests.github.standin import HEAD, PULL_REQUEST, TOKEN
from tests.support import Project, mlp

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="act is only run in a network namespace"),
]
USES = "org/onnx-export-gate@v1"
BUILDER = f"""
    import os
    import onnx

    def build():
        assert {TOKEN[::-1]!r}[::-1] not in str(os.environb), "the model's code got the token"
        print("::error::from the model")
        return onnx.load("a.onnx")
"""
MODELS = {"good": {"source": "net.py:build"}, "stale": {"source": "a.onnx", "exported": "b.onnx"}}


@pytest.fixture(scope="module")
def act(tmp_path_factory):
    return Act(tmp_path_factory.mktemp("act"))


def repository(project, folder="."):
    project.write(f"{folder}/net.py", BUILDER)
    project.write(f"{folder}/a.onnx", mlp())
    project.write(f"{folder}/b.onnx", mlp("Tanh"))
    project.write(f"{folder}/onnx-gate.yaml", {"models": MODELS})
    for command in (["init"], ["add", "."], ["commit", "-m", "Add models"]):
        project.git(*command)


def keep(step, folder):
    """A step that copies what the action gave to where the test can see it."""
    outputs = f"steps.{step}.outputs"
    env = {"STEP": f"${{{{ toJSON(steps.{step}) }}}}", "REPORT": f"${{{{ {outputs}.report }}}}"}
    env |= {"OUT": f"${{{{ {outputs}.out }}}}", "TO": str(folder / step)}
    script = """mkdir -p "$TO" && cp -r "$REPORT" "$OUT" "$TO" && printf %s "$STEP" > "$TO/step.json"
        command -v python > "$TO/python" && ls -A > "$TO/files"
    """
    return {"if": "always()", "env": env, "run": script}


def read(path):
    return json.loads(path.read_text())


def test_a_pull_request_fails_is_fixed_and_passes_with_exactly_one_comment(act, project, tmp_path):
    repository(project)
    failed = act.run(project, [{"id": "first", "uses": USES}, keep("first", tmp_path)])
    assert (failed.code, failed.writes) == (1, ["POST"]), failed.log
    assert "gate: 1 of 2 models failed" in failed.comments[0]["body"]
    assert HEAD[:12] in failed.comments[0]["body"]
    assert "::error title=Tanh active" in failed.log
    assert "from the model" not in failed.log
    outputs = read(tmp_path / "first/step.json")["outputs"]
    assert (outputs["status"], json.loads(outputs["failed-models"])) == ("fail", ["stale"])
    assert "Reproducer: `stale/repro/active`" in failed.comments[0]["body"]
    assert (tmp_path / "first/out/stale/repro/active/model.onnx").exists()
    assert (tmp_path / "first/out/report.html").exists()
    assert (tmp_path / "first/python").read_text().strip() == str(Path(sys.executable).with_name("python"))
    assert set((tmp_path / "first/files").read_text().split()) - {".git"} == {
        "a.onnx",
        "b.onnx",
        "net.py",
        "onnx-gate.yaml",
    }
    assert "does not show which commit of main" in failed.comments[0]["body"]
    (saved,) = act.store.glob("*-verdicts-*")
    assert not [path for path in saved.rglob("*") if path.suffix in (".onnx", ".files", ".npz", ".pb")]

    project.write("b.onnx", mlp())
    project.git("commit", "-am", "Export again")
    steps = [{"id": "fixed", "uses": USES}, keep("fixed", tmp_path), {"id": "again", "uses": USES}]
    passed = act.run(project, [*steps, keep("again", tmp_path)])
    assert (passed.code, passed.writes) == (0, ["PATCH"]), passed.log
    (comment,) = passed.comments
    assert comment["id"] == failed.comments[0]["id"]
    assert "gate: 2 models passed" in comment["body"]
    assert [model["cached"] for model in read(tmp_path / "fixed/report.json")["models"]] == [True, False]
    assert read(tmp_path / "again/step.json")["outputs"]["failed-models"] == "[]"
    assert len(list(act.store.glob("*-verdicts-*"))) == 2


def test_with_the_input_fix_the_comment_holds_the_diff_and_the_checkout_stays_as_it_is(act, project, tmp_path):
    project.write("net.py", net(POOL))
    project.write("onnx-gate.yaml", {"models": {"net": TRACED}})
    for command in (["init"], ["add", "."], ["commit", "-m", "Add a model"]):
        project.git(*command)
    unchanged = {"if": "always()", "run": f"git status --porcelain > {tmp_path}/status"}
    run = act.run(project, [{"uses": USES, "with": {"fix": "true", "cache": "false"}}, unchanged])
    assert run.code == 1 and "```diff\ndiff --git a/net.py b/net.py" in run.comments[0]["body"], run.log
    assert f"-        {POOL}\n+ " in run.comments[0]["body"]
    assert (tmp_path / "status").read_text() == ""


def test_a_pull_request_that_renames_an_output_is_compared_with_mains_run(act, project, tmp_path):
    project.write("a.onnx", mlp())
    models = {"net": {"source": "a.onnx", "policy": {"stable_interface": True}}, "other": {"source": "b.onnx"}}
    project.write("b.onnx", mlp())
    project.write("onnx-gate.yaml", {"models": models})
    for command in (["init"], ["add", "."], ["commit", "-m", "Add models"]):
        project.git(*command)
    main = project.git("rev-parse", "HEAD").stdout.strip()

    def use(name, **inputs):
        return {"id": name, "uses": USES, "continue-on-error": True, "with": {"cache": "false", **inputs}}

    def in_shards():
        steps = [{"run": "mkdir reports"}]
        for part in (1, 2):
            steps.append(use(f"part{part}", shard=f"{part}/2"))
            steps.append({"run": f'cp "${{{{ steps.part{part}.outputs.report }}}}" reports'})
        return [*steps, use("merged", merge="reports/*.json", **{"comment-id": "merged"})]

    on_main = act.run(project, [use("whole"), *in_shards()], "push")
    assert (on_main.code, on_main.comments) == (0, []), on_main.log

    renamed = mlp()
    renamed.graph.output[0].name = renamed.graph.node[-1].output[0] = "scores"
    payload = merged_pull_request(project, "a.onnx", renamed)
    allowed = use("allowed", comment="never", **{"allow-breaking": "true"})
    steps = [use("whole"), keep("whole", tmp_path), allowed, keep("allowed", tmp_path), *in_shards()]
    pull = act.run(project, steps, payload=payload)
    assert len(pull.comments) == 2, pull.log
    for comment in pull.comments:
        assert "1 of 2 models failed\n\nNote: 1 breaking change" in comment["body"]
        assert "- **Breaking**, `net`: the output `'y'` was renamed to `'scores'`" in comment["body"]
        assert main[:12] in comment["body"]
    assert [read(tmp_path / name / "step.json")["outcome"] for name in ("whole", "allowed")] == ["failure", "success"]

    # That change lands, and main's run of it has not ended when the next pull request is checked.
    innocent = act.run(project, [use("whole")], payload=merged_pull_request(project, "README.md", "Words"))
    assert "gate: 2 models passed" in innocent.comments[0]["body"], innocent.log
    assert "stable_interface not enforced" in innocent.comments[0]["body"]


def merged_pull_request(project, name, content):
    """Check out the merge of a change to one file, as GitHub does. Returns the event, whose base is stale."""
    project.git("switch", "--force-create", "change")
    project.write(name, content)
    project.git("add", ".")
    project.git("commit", "-m", f"Change {name}")
    head = project.git("rev-parse", "HEAD").stdout.strip()
    project.git("switch", "main")
    project.git("merge", "--no-ff", "change")
    return {**PULL_REQUEST, "pull_request": {**PULL_REQUEST["pull_request"], "head": {"sha": head}}}


@pytest.fixture(scope="module")
def sharded(act, tmp_path_factory):
    """One job whose own Python is of no use, with the action in a subfolder: two shards, and a merge of each kind."""
    project, kept = Project(tmp_path_factory.mktemp("sharded") / "project"), tmp_path_factory.mktemp("kept")
    repository(project, "my ml")
    uses = {
        "one": {"shard": "1/2", "cache": "false", "python": sys.executable, "models": "good, st*"},
        "partial": {"merge": "reports/report-*.json", "comment": "never"},
        "two": {"shard": "2/2", "cache": "false", "python": sys.executable, "models": "good\nstale\n"},
        "whole": {"merge": "reports/report-*.json", "comment": "on-failure"},
        "typo": {"shard": "3/2"},
        "hostile": {"config": "$(touch injected)", "comment-id": "other"},
    }
    spoil = (
        'mkdir old && ln -s /bin/false old/python && ln -s /bin/false old/python3 && echo "$PWD/old" >> "$GITHUB_PATH"'
    )
    steps = [{"run": f"{spoil} && mkdir 'my ml/reports'"}]
    for name, inputs in uses.items():
        steps.append(
            {"id": name, "uses": USES, "continue-on-error": True, "with": {"working-directory": "my ml", **inputs}}
        )
        steps.append(keep(name, kept))
        if name in ("one", "two"):
            steps.append({"run": f"cp '{kept}/{name}'/report-*.json 'my ml/reports'"})
    run = act.run(project, steps)
    assert run.code == 0, run.log
    return run, {name: read(kept / name / "step.json") for name in uses}, kept


def test_shards_stay_quiet_and_the_merge_gives_the_verdict(sharded):
    run, steps, _ = sharded
    statuses = {name: (steps[name]["outputs"]["status"], steps[name]["outcome"]) for name in ("partial", "whole")}
    assert statuses == {"partial": ("error", "failure"), "whole": ("fail", "failure")}
    assert sorted(steps[name]["outcome"] for name in ("one", "two")) == ["failure", "success"]
    assert "gate: 1 of 2 models failed" in run.comments[0]["body"]
    assert run.writes == ["POST", "POST"]


def test_a_job_without_a_usable_python_keeps_its_path(sharded):
    run, _, kept = sharded
    assert "could not be installed with: python python3" in run.log
    assert (kept / "whole/python").read_text().strip().endswith("/old/python")


def test_a_bad_input_is_published_as_no_verdict_and_never_reaches_a_shell(sharded):
    run, steps, kept = sharded
    assert [(steps[name]["outputs"]["status"], steps[name]["outcome"]) for name in ("typo", "hostile")] == 2 * [
        ("error", "failure")
    ]
    assert "cannot read the config `$(touch` injected)" in run.comments[1]["body"]
    assert "injected" not in (kept / "hostile/files").read_text()
