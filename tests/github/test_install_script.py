"""The action's first step, in jobs whose pip or Python is not the plain one."""

import os
import subprocess
import sys

import pytest

from tests.run.test_environments import wheel
from tests.support import REPOSITORY

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform == "win32", reason="its stand-in for a Python is a shell script"),
]
BACKEND = """
    import os, shutil

    def build_wheel(folder, *args, **kwargs):
        import tiny
        return os.path.basename(shutil.copy(os.environ["WHEEL"], folder))
"""


@pytest.fixture
def install(project, tmp_path):
    """A tiny package stands where the gate would. Building it needs `tiny`, from the job's index."""
    project.write("gate/github/pip_install.py", (REPOSITORY / "gate/github/pip_install.py").read_bytes())
    project.write("backend.py", BACKEND)
    project.write("pyproject.toml", '[build-system]\nrequires=["tiny"]\nbuild-backend="backend"\nbackend-path=["."]')
    links = wheel(tmp_path / "links").parent
    env = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    env |= {"RUNNER_TEMP": tmp_path, "GITHUB_ACTION_PATH": project.folder, "GITHUB_OUTPUT": tmp_path / "output"}
    env |= {"WHEEL": wheel(tmp_path / "built", "ours"), "PIP_CONFIG_FILE": tmp_path / "pip.conf", "PIP_NO_INDEX": "1"}

    def install(python=sys.executable, settings="", **variables):
        (tmp_path / "pip.conf").write_text(f"[global]\nfind-links = {links}\n{settings}")
        subprocess.run(["bash", REPOSITORY / "gate/github/install.sh", python], env=env | variables, check=True)
        started = (tmp_path / "output").read_text().strip().removeprefix("python=")
        code = "import os, ours; print(os.environ.get('LD_LIBRARY_PATH'))"
        return subprocess.run([started, "-I", "-c", code], capture_output=True, text=True, check=True).stdout

    return install


def test_the_jobs_index_is_used_but_not_its_constraints_or_its_target(install, tmp_path):
    constraints = tmp_path / "constraints.txt"
    constraints.write_text("tiny==9\nours==9\n")
    settings = f"[install]\nconstraint = {constraints}\nrequire-hashes = true\n"
    install(settings=settings, PIP_CONSTRAINT=constraints, PIP_TARGET=tmp_path / "theirs", PIP_USER="1", PIP_QUIET="1")
    assert not (tmp_path / "theirs").exists()


def test_a_python_that_cannot_find_its_library_is_shown_it_then_and_later(install, project):
    script = f'#!/bin/sh\ncase "$LD_LIBRARY_PATH" in *spare/bin/../lib) exec {sys.executable} "$@";; esac\nexit 127\n'
    python = project.write("spare/bin/python", script)
    python.chmod(0o755)
    project.write("spare/lib/libpython3.so", b"")
    assert install(python).strip().endswith("spare/bin/../lib")
