"""The gate as users get it: outside the checkout, in a venv that has no framework."""

import shutil
import subprocess
import sys

import pytest

from tests.support import REPOSITORY, failed_nodes, failed_ops, mlp
from tests.tools import release

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, tmp_path_factory):
    source = release(tmp_path_factory.mktemp("source"))
    requirement = f"git+{source.as_uri()}"
    if request.param == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True)
        (requirement,) = source.glob("dist/*.whl")
    venv = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin" / "python"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", requirement], check=True)
    return str(venv / "bin" / "onnx-gate")


def test_it_judges_files_in_a_repository_with_its_own_gate_module(installed, project):
    project.write("gate.py", "raise SystemExit('the wrong gate was imported')")
    project.write("a.onnx", mlp())
    project.write("b.onnx", mlp("Tanh"))
    env = {"PYTHONPATH": ".", "PATH": ""}
    assert project.check({"m": {"source": "a.onnx"}}, gate=installed, env=env).code == 0
    bad = project.check({"m": {"source": "a.onnx", "exported": "b.onnx"}}, gate=installed, env=env)
    assert (bad.code, failed_nodes(bad.model)) == (1, [["active"]])


def test_it_finds_torch_in_the_projects_interpreter_and_imports_the_users_gate_module(installed, project):
    shutil.copy(REPOSITORY / "examples" / "torch" / "net.py", project.folder / "gate.py")
    model = {"source": "gate:build", "inputs": {"image": {"shape": [2, 3, 8, 8]}}}
    outcome = project.check({"good": model, "bad": {**model, "args": {"divisor": 1}}}, gate=installed)
    assert outcome["good"]["status"] == "pass"
    assert [op["sources"][0]["file"] for op in failed_ops(outcome["bad"])] == ["gate.py"]
