"""What act cannot show: it is more lenient than GitHub about a composite action's inputs."""

import re
import subprocess

import pytest
import yaml

from gate.github.request import INPUTS, Request
from tests.support import REPOSITORY

ACTION = yaml.safe_load((REPOSITORY / "action.yml").read_text())
STEPS = ACTION["runs"]["steps"]
WORKFLOWS = sorted((REPOSITORY / ".github" / "workflows").iterdir())


@pytest.mark.parametrize(
    "command",
    [
        ["pre-commit", "validate-manifest", ".pre-commit-hooks.yaml"],
        ["check-jsonschema", "--builtin-schema", "vendor.github-actions", "action.yml"],
        ["check-jsonschema", "--builtin-schema", "vendor.github-workflows", *WORKFLOWS],
        ["check-jsonschema", "--check-metaschema", "gate/config/schema.json"],
        ["zizmor", "--offline", "action.yml", *WORKFLOWS],
    ],
    ids=lambda command: " ".join(map(str, command[:3])),
)
def test_the_checkers_find_nothing(command, tmp_path, monkeypatch):
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path))
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_input_is_optional_and_mapped_under_env():
    mapped = {name: value for step in STEPS for name, value in step.get("env", {}).items()}
    assert all("default" in each for each in ACTION["inputs"].values())
    assert {f"${{{{ inputs.{name} }}}}" for name in ACTION["inputs"]} <= set(mapped.values())
    assert {f"GATE_{name.upper()}" for name in INPUTS} <= set(mapped)
    for step in (step for step in STEPS if "run" in step):
        assert not re.search(r"\$\{\{|INPUT_|\n", step["run"])


def test_only_the_step_that_publishes_has_the_token_and_it_comes_before_the_verdict():
    assert [step["name"] for step in STEPS if "token" in str(step).lower()] == ["Publish"]
    names = [step["name"] for step in STEPS]
    assert names.index("Check") < names.index("Publish") < names.index("Give the verdict") == len(names) - 1
    assert all(step["continue-on-error"] for step in STEPS if "actions/cache" in step.get("uses", ""))


def request(tmp_path, **inputs):
    return Request("home", "results", str(tmp_path), **inputs)


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("a, b c", ["a", "b", "c"]),
        ("net[opset=17,steps=[fp16,int8]],-x", ["net[opset=17,steps=[fp16,int8]]", "-x"]),
        ("my model\n", ["my model"]),
    ],
)
def test_the_models_input_is_split_but_not_inside_a_name(tmp_path, typed, names):
    command = request(tmp_path, models=typed).command()
    assert [word.removeprefix("--model=") for word in command if word.startswith("--model=")] == names


@pytest.mark.parametrize(
    "inputs",
    [
        {"comment": "yes"},
        {"cache": "maybe"},
        {"allow_breaking": "y"},
        {"working_directory": "absent"},
        {"merge": "*", "shard": "1/2"},
    ],
)
def test_a_wrong_input_is_named(tmp_path, inputs):
    assert next(iter(inputs)).replace("_", "-") in request(tmp_path, **inputs).problem


def test_jobs_side_by_side_have_their_own_caches_and_environments_one_that_follows_the_config(project):
    def prefixes(requirement, **inputs):
        environments = {"old": {"requirements": [requirement]}}
        project.write("onnx-gate.yaml", {"environments": environments, "models": {"m": {"source": "a.onnx"}}})
        return [prefix for _, prefix in request(project.folder, **inputs).cache_scopes().values()]

    verdicts, environments = prefixes("onnx==1.18.0")
    assert [prefix == verdicts for prefix in prefixes("onnx==1.17.0")] == [True, False]
    assert environments not in prefixes("onnx==1.17.0")
    assert verdicts not in prefixes("onnx==1.18.0", shard="1/2") + prefixes("onnx==1.18.0", matrix='{"os": "a"}')
    assert prefixes("onnx==1.18.0", cache="false") == []


@pytest.mark.parametrize(
    ("event", "ref", "branch"),
    [
        ("push", "refs/heads/release/2", "release/2"),
        ("push", "refs/tags/v2", ""),
        ("pull_request", "refs/pull/7/merge", ""),
        ("merge_group", "refs/heads/gh-readonly-queue/main/pr-7", ""),
        ("issue_comment", "refs/heads/main", ""),
    ],
)
def test_only_a_run_of_a_branch_keeps_its_report(event, ref, branch):
    assert Request.read({"GITHUB_EVENT_NAME": event, "GITHUB_REF": ref}, "home", "results").own_branch == branch


def test_one_commits_reports_are_not_found_for_another(tmp_path):
    assert not request(tmp_path).baseline_prefix("abc123").startswith(request(tmp_path).baseline_prefix("abc12"))


def test_the_baseline_and_the_weights_are_as_the_inputs_say(tmp_path):
    assert "--cache-verdicts-only" in request(tmp_path).command()
    assert "--cache-verdicts-only" not in request(tmp_path, cache_weights="true").command()
    assert "--baseline=old.json" in request(tmp_path, baseline="old.json").command()
    assert not request(tmp_path, baseline="none").finds_baseline
