"""What the machine lacks is no fault of a model: exit 2, with the next step."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests import support
from tests.run.traces import FORK_MODES
from tests.support import messages, stages

NET = {"source": "net.py:build", "inputs": {"x": [1]}}


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """An environment with no package at all."""
    folder = tmp_path_factory.mktemp("bare")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    return folder


@pytest.fixture(scope="module")
def numpy_only(tmp_path_factory):
    folder = tmp_path_factory.mktemp("numpy-only")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for part in Path(np.__file__).parent.parent.glob("numpy*"):
        (packages / part.name).symlink_to(part)
    return folder


def check(project, python, model=NET, env=None):
    project.write("net.py", "import torch\n")
    project.write("good.onnx", support.mlp())
    project.write("onnx-gate.yaml", {"python": python and str(python), "models": {"net": model}})
    outcome = project.check(env=env)
    assert (outcome.code, outcome.model["status"], stages(outcome.model)) == (2, "error", ["environment"])
    assert "Traceback" not in outcome.stdout + outcome.stderr
    return messages(outcome.model)


@pytest.mark.parametrize("mode", FORK_MODES)
def test_a_missing_framework(project, numpy_only, mode):
    message = check(project, numpy_only, env=FORK_MODES[mode])
    assert f"the package torch is not installed (using {numpy_only}/bin/python). Install it there" in message


def test_an_interpreter_without_numpy(project, bare):
    assert "the package numpy is not installed" in check(project, bare)


@pytest.mark.parametrize("python", [".venv/bin/python", "good.onnx"])
def test_an_interpreter_that_is_missing_or_is_none(project, python):
    message = check(project, python)
    assert f"'{python}'" in message
    assert "change the 'python' key" in message


def test_a_missing_provider(project):
    model = {"source": "good.onnx", "runtimes": [{"name": "onnxruntime", "provider": "CUDAExecutionProvider"}]}
    message = check(project, None, model)
    assert "has no CUDAExecutionProvider" in message
    assert "CPUExecutionProvider" in message


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("raise OSError('libcudnn.so.9: cannot open shared object file')", "libcudnn.so.9"),
        ("import os, signal\nos.kill(os.getpid(), signal.SIGILL)", "Illegal instruction"),
    ],
)
def test_a_framework_that_is_installed_but_broken(project, numpy_only, code, said):
    project.write("site-packages/torch/__init__.py", code)
    assert said in check(project, numpy_only, env={"PYTHONPATH": str(project.folder / "site-packages")})


def test_no_verdict_wins_over_a_failure_and_the_others_are_still_judged(project):
    project.write("good.onnx", support.mlp())
    project.write("wrong.onnx", support.mlp("Tanh"))
    good = {"source": "good.onnx"}
    missing = {**good, "runtimes": [{"name": "onnxruntime", "provider": "Nowhere"}]}
    outcome = project.check({"missing": missing, "wrong": {**good, "exported": "wrong.onnx"}, "good": good})
    assert (outcome.code, [model["status"] for model in outcome.report["models"]]) == (2, ["error", "fail", "pass"])
