"""Machines unlike the one that the tests run on."""

import os
import subprocess

import pytest

from gate.process import child
from gate.process.needs import child_environment
from gate.worker import frames
from gate.worker.reads import paths
from tests.cache.cases import Case, cached, configure, interpreter
from tests.support import messages

pytestmark = pytest.mark.slow

# As on a GPU: once a process has asked for one, its forks cannot read its random state.
WITH_A_GPU = """
    import os, sys, torch

    askers = set()

    def is_available():
        is_dynamo = sys._getframe(1).f_globals["__name__"] == "torch._dynamo.utils"
        if is_dynamo:
            askers.add(os.getpid())
        return is_dynamo

    def get_rng_state(*_):
        if askers - {os.getpid()}:
            raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")
        return torch.zeros(1)

    torch.cuda.is_available, torch.cuda.get_rng_state = is_available, get_rng_state
    torch.cuda.set_rng_state = lambda *_: None
"""
LINEAR = "import torch\n\ndef build():\n    return torch.nn.Linear(4, 2)\n"
LATE = """
    import importlib

    def build():
        return importlib.import_module("tor" + "ch").nn.Linear(4, 2)
"""
INPUTS = {"input": {"shape": ["batch", 4]}}


def test_two_torch_models_are_checked_together_beside_a_gpu(project):
    project.write("machine/sitecustomize.py", WITH_A_GPU)
    project.write("net.py", LINEAR)
    models = {name: {"source": "net.py:build", "inputs": INPUTS} for name in ("one", "two")}
    outcome = project.check(models, env={"PYTHONPATH": str(project.folder / "machine")})
    assert outcome.code == 0, outcome.stdout


def test_torch_is_seeded_when_the_builder_imports_it(project):
    project.write("late.py", LATE)
    model = {"source": "late.py:build", "inputs": INPUTS, "export": {"exporter": "torchscript"}}
    outcome = project.check({"one": model, "two": model}, "--out", "out")
    assert outcome.code == 0, outcome.stdout
    assert (project.folder / "out/one/model.onnx").read_bytes() == (project.folder / "out/two/model.onnx").read_bytes()


def test_a_package_that_reads_every_variable_on_import_gives_no_stale_pass(project):
    site = interpreter(project.folder / ".venv")
    (site / "settings.py").write_text("import os\nALL = dict(os.environ)\n")
    models = configure(project, {"m": Case("import settings\nk = settings.ALL.get('SCALE', 2)")})
    runs = [project.check(models, env=env) for env in ({"GITHUB_RUN_ID": "1"}, {"GITHUB_RUN_ID": "2"}, {"SCALE": "3"})]
    assert [(run.code, cached(run)) for run in runs] == [(0, set()), (0, {"m"}), (1, set())], messages(runs[0].model)


@pytest.mark.parametrize("holder", ["KEY", "VALUE"])
def test_git_works_without_a_setting_that_holds_a_token(monkeypatch, holder):
    settings = {"COUNT": "2", "KEY_0": "url.a.insteadOf", "VALUE_0": "b", "KEY_1": "user.name", "VALUE_1": "Kept"}
    settings[f"{holder}_0"] = f"url.https://ghs_{'x' * 36}@example.invalid/.insteadOf"
    for name, value in settings.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    done = subprocess.run(["git", "config", "--list"], env=child_environment(), capture_output=True, text=True)
    assert "user.name=Kept" in done.stdout
    assert "ghs_" not in done.stdout


def test_windows_null_device_is_no_input(monkeypatch):
    monkeypatch.setattr(os, "devnull", "nul")
    assert paths._located("NUL") is None
    assert paths._located("/elsewhere/null.txt") == "/elsewhere/null.txt"


@pytest.mark.parametrize(
    ("code", "heading"),
    [(0xC0000005, "Windows fatal exception: access violation"), (3, "Fatal Python error: Aborted")],
)
def test_a_crash_on_windows_keeps_its_frames(project, code, heading):
    path = project.write("net.py", "def build():\n    crash()\n")
    frames.set_project(str(project.folder), str(project.folder))
    lines = [heading, "", "Current thread 0x0000002a (most recent call first):", f'  File "{path}", line 2 in build']
    died = child._death(code, "\r\n".join(lines))
    assert str(died) == f"the process crashed: {heading.partition(': ')[2]}"
    assert [(place["file"], place["line"]) for place in died.error["frames"]] == [("net.py", 2)]


def test_a_cache_of_verdicts_only_drops_the_weights_that_it_had(project):
    models = configure(project, {"right": Case("k = 2"), "wrong": Case("k = 3")})
    models["right"]["steps"] = ["optimize"]
    project.check(models, "--out", "out")
    assert list(project.folder.glob(".onnx-gate-cache/*/*.files"))
    again = project.check(None, "--out", "new", "--cache-verdicts-only")
    assert cached(again) == {"right"}
    assert list(project.folder.glob("new/wrong/repro/*/model.onnx"))
    assert not list(project.folder.glob(".onnx-gate-cache/*/*.files"))
