"""The hook under the real pre-commit, in its private venv, through real commits."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.support import GATE, REPOSITORY, mlp
from tests.tools import release

pytestmark = pytest.mark.slow

NOT_ACTIVATED = {"PATH": os.pathsep.join([os.path.dirname(shutil.which("git")), os.defpath])}
# Only the project's own environment has `house_style`.
BUILDER = """
    import house_style
    import onnx

    def build():
        return onnx.load("a.onnx")
"""


@pytest.fixture(scope="module")
def gate_repository(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PRE_COMMIT_HOME", str(tmp_path_factory.mktemp("pre-commit")))
        patch.delenv("VIRTUAL_ENV", raising=False)
        yield release(tmp_path_factory.mktemp("gate"))


def environment(prefix):
    """A venv with the packages of the tests, and one more."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
    (packages,) = prefix.glob("lib/python*/site-packages")
    (packages / "tests.pth").write_text(sysconfig.get_path("purelib"))
    (packages / "house_style.py").touch()
    (prefix / ".gitignore").write_text("*")
    return prefix


def adopt(project, gate_repository, cwd="."):
    """What the README tells a new user to type."""
    project.git("init")
    subprocess.run([GATE, "init", "--from", f"{gate_repository}@v1"], cwd=project.folder / cwd, check=True)
    done = subprocess.run(
        ["pre-commit", "install", "--install-hooks"], cwd=project.folder, check=True, stdout=subprocess.PIPE
    )
    assert b"WARNING" not in done.stdout


def commit(project, env=NOT_ACTIVATED):
    """Whether it went through, and what the user saw."""
    project.git("add", "--all")
    before = project.git("status", "--porcelain").stdout
    done = project.git("commit", "--quiet", "--message", "Change", check=False, env=env)
    assert project.git("status", "--porcelain").stdout == (before if done.returncode else "")
    return done.returncode == 0, done.stdout + done.stderr


def stale_file_project(project, folder="."):
    project.write(f"{folder}/net.py", BUILDER)
    project.write(f"{folder}/a.onnx", mlp())
    project.write(f"{folder}/b.onnx", mlp())
    project.write(f"{folder}/onnx-gate.yaml", {"models": {"m": {"source": "net.py:build", "exported": "b.onnx"}}})


@pytest.mark.parametrize("source", ["net.py:build", "a.onnx"])
def test_the_hook_and_the_command_line_share_their_verdicts(project, gate_repository, source):
    stale_file_project(project)
    project.write("net.py", BUILDER + "    import os\n    SETTINGS = dict(os.environ)\n")
    project.write("onnx-gate.yaml", {"models": {"m": {"source": source, "exported": "b.onnx"}}})
    environment(project.folder / ".venv")
    adopt(project, gate_repository)
    assert not project.check(None, env=NOT_ACTIVATED).model["cached"]
    entries = list(project.folder.glob(".onnx-gate-cache/*/*.entry"))
    went_through, shown = commit(project)
    assert went_through, shown
    assert list(project.folder.glob(".onnx-gate-cache/*/*.entry")) == entries
    project.write("b.onnx", mlp(scale=1.000001))
    assert commit(project)[0]
    assert project.check(None, env=NOT_ACTIVATED).model["cached"]


def test_init_in_a_torch_repository_leads_to_a_blocked_bad_commit(project, gate_repository):
    code = (REPOSITORY / "examples" / "torch" / "net.py").read_text()
    project.write("models/net.py", code)
    environment(project.folder / ".venv")
    adopt(project, gate_repository)
    went_through, shown = commit(project)
    assert went_through, shown

    project.write("models/net.py", code.replace("divisor_override=self.divisor", "divisor_override=1"))
    went_through, shown = commit(project)
    assert not went_through
    assert "models/net.py:17: x = functional.avg_pool2d(x, 2, divisor_override=1)" in shown
    assert len(shown.splitlines()) <= 20
    assert project.git("rev-list", "--count", "HEAD").stdout == "1\n"


@pytest.mark.parametrize("kind", ["activated", "conda"])
def test_it_finds_an_interpreter_outside_the_repository(project, gate_repository, tmp_path, kind):
    stale_file_project(project)
    adopt(project, gate_repository)
    went_through, shown = commit(project)
    assert not went_through
    assert "house_style" in shown

    prefix = environment(tmp_path / "elsewhere")
    activated = {"PATH": f"{prefix / 'bin'}{os.pathsep}{NOT_ACTIVATED['PATH']}", "VIRTUAL_ENV": str(prefix)}
    went_through, shown = commit(
        project, activated if kind == "activated" else {**NOT_ACTIVATED, "CONDA_PREFIX": prefix}
    )
    assert went_through, shown


def test_it_judges_what_is_staged_in_a_subfolder_and_runs_on_a_commit_that_only_deletes(project, gate_repository):
    stale_file_project(project, "ml")
    environment(project.folder / ".venv")
    adopt(project, gate_repository, cwd="ml")
    went_through, shown = commit(project)
    assert went_through, shown

    project.write("ml/b.onnx", mlp("Tanh"))
    project.git("add", "ml/b.onnx")
    project.write("ml/b.onnx", mlp())
    refused = project.git("commit", "--message", "Mended, but not staged", check=False, env=NOT_ACTIVATED)
    assert refused.returncode
    assert "Tanh active" in refused.stdout + refused.stderr

    (project.folder / "ml/b.onnx").unlink()
    went_through, shown = commit(project)
    assert not went_through
    assert "b.onnx" in shown


def test_under_prek_it_finds_an_activated_interpreter(project, gate_repository, tmp_path):
    stale_file_project(project)
    project.git("init")
    subprocess.run([GATE, "init", "--from", f"{gate_repository}@v1"], cwd=project.folder, check=True)
    project.git("add", "--all")
    prefix = environment(tmp_path / "elsewhere")
    path = os.pathsep.join([str(prefix / "bin"), os.environ["PATH"]])
    env = {**os.environ, "PATH": path, "PREK_HOME": str(tmp_path / "prek")}
    done = subprocess.run(["prek", "run"], cwd=project.folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def push(project, gate_repository, tmp_path):
    """main is right, and checked out. The branch `broken` has a stale file, and `fine` only another README."""
    stale_file_project(project)
    project.write(".gitignore", "a.onnx")
    environment(project.folder / ".venv")
    adopt(project, gate_repository)
    subprocess.run(["pre-commit", "install", "--hook-type", "pre-push"], cwd=project.folder, check=True)
    project.git("init", "--bare", tmp_path / "remote")
    project.git("remote", "add", "origin", tmp_path / "remote")
    for branch, name, content in (("main", "README", "1"), ("broken", "b.onnx", mlp("Tanh")), ("fine", "README", "2")):
        project.git("checkout", "-B", branch)
        project.write(name, content)
        project.git("add", "--all")
        project.git("commit", "--no-verify", "--message", branch)
        project.git("checkout", "main")

    def push(branch):
        done = project.git("push", "origin", branch, check=False, env=NOT_ACTIVATED)
        assert project.git("status", "--porcelain").stdout == ""
        return done.returncode == 0, done.stdout + done.stderr

    return push


def test_a_push_is_judged_by_its_commit_and_not_by_the_checkout(project, push):
    assert not push("broken")[0], "all of its history is new"
    assert push("main")[0]
    went_through, shown = push("broken")
    assert not went_through
    assert "Tanh active" in shown
    project.git("checkout", "broken")
    went_through, shown = push("fine")
    assert went_through, shown


def test_a_push_has_no_verdict_where_an_editable_install_leads_back_to_the_checkout(project, push):
    (packages,) = project.folder.glob(".venv/lib/python*/site-packages")
    (packages / "editable.pth").write_text(str(project.folder))
    went_through, shown = push("fine")
    assert not went_through
    assert "Check that commit out" in shown


EXPORT = """
    import torch

    class Net(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x).tanh()

    torch.manual_seed(0)
    torch.onnx.export(Net(64, 32).eval(), (torch.ones(2, 64),), "net.onnx", verbose=False)
"""


def test_a_committed_export_blocks_commits_only_while_it_is_stale(project, gate_repository):
    project.write("export.py", EXPORT)
    environment(project.folder / ".venv")
    subprocess.run([sys.executable, "export.py"], cwd=project.folder, check=True, capture_output=True)
    adopt(project, gate_repository)
    first = (project.folder / "net.onnx").read_bytes()

    project.write("export.py", "\n    # This moves each line of the stack traces in the file." + EXPORT)
    went_through, shown = commit(project)
    assert went_through, shown
    assert (project.folder / "net.onnx").read_bytes() == first

    project.write("export.py", EXPORT.replace("manual_seed(0)", "manual_seed(1)"))
    project.git("add", "export.py")
    for attempt in range(2):
        done = project.git("commit", "--message", "Retrain", check=False, env=NOT_ACTIVATED)
        assert done.returncode and "what is staged for net.onnx is stale" in done.stderr, attempt
        assert "M net.onnx.data" in project.git("status", "--porcelain").stdout
    done = project.git("commit", "--all", "--message", "Retrain", check=False, env=NOT_ACTIVATED)
    assert (done.returncode, project.git("status", "--porcelain").stdout) == (0, ""), done.stderr
