"""Programs that some tests need, and a copy of the gate as others fetch it."""

import os
import shutil

import pytest

from tests.support import REPOSITORY, Project


def need(*names):
    """The path of the first of these programs. In CI a missing one fails the test; elsewhere it is skipped."""
    path = os.pathsep.join([str(REPOSITORY / ".venv-tools" / "bin"), os.environ["PATH"]])
    found = next(filter(None, (shutil.which(name, path=path) for name in names)), None)
    if not found:
        missing(names[0])
    return found


def missing(what):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}; .ci/run installs it")


def release(folder):
    """The working tree's gate as a git repository, tagged v1."""
    copy = Project(folder)
    for package in ("gate", "onnx_gate"):
        shutil.copytree(REPOSITORY / package, copy.folder / package, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "action.yml", ".pre-commit-hooks.yaml"):
        shutil.copy(REPOSITORY / name, copy.folder)
    for command in (["init"], ["add", "."], ["commit", "-m", "Release"], ["tag", "v1"]):
        copy.git(*command)
    return copy.folder
