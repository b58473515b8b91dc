"""What the workflow needs to know about the repository."""

import os
import posixpath
import re
import shlex
import sys
from collections.abc import Iterable

from gate.scaffold.code import git
from gate.scaffold.discover import Candidate
from gate.worker import registry

# A lock file, its tool, and the command that makes a .venv of exactly those versions. The gate looks there first.
LOCKS = {
    "uv.lock": ("uv", "uv sync --locked"),
    "poetry.lock": ("poetry", "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install"),
    "pdm.lock": ("pdm", "pdm sync"),
    "Pipfile.lock": ("pipenv", "PIPENV_VENV_IN_PROJECT=1 pipenv sync --dev"),
}


def default_branch(root: str) -> str:
    remote = git(root, "symbolic-ref", "--short", "refs/remotes/origin/HEAD")
    usual = git(root, "branch", "--list", "--format=%(refname:short)", "main", "master")
    current = git(root, "symbolic-ref", "--short", "HEAD")
    return (remote or "").removeprefix("origin/") or (usual or "").partition("\n")[0] or current or "main"


def python_version(root: str) -> str:
    if pinned := re.match(r"\d+\.\d+", read(root, ".python-version")):
        return pinned[0]
    return f"{sys.version_info.major}.{sys.version_info.minor}"


def uses_lfs(root: str) -> bool:
    return "filter=lfs" in read(root, ".gitattributes")


def install_commands(root: str, here: str, models: Iterable[Candidate]) -> list[str]:
    """The project's own requirements, then the exporters, which a project that never exported lacks."""
    used = [model.framework for model in models if not model.source.lower().endswith(".onnx")]
    if not used:
        return []
    packages = list(dict.fromkeys(package for name in used for package in _distributions(name)))
    for folder in (here, "."):
        if locked := _from_lock(root, folder, packages):
            return locked
    own = _requirements(root, here) or _requirements(root, ".")
    return [shlex.join(["python", "-m", "pip", "install", *words]) for words in (own, packages) if words]


def _from_lock(root: str, folder: str, packages: list[str]) -> list[str]:
    """So that CI judges the versions that the hook does. pip leaves a package alone that is already there."""
    for name, (tool, sync) in LOCKS.items():
        if not os.path.isfile(os.path.join(root, folder, name)):
            continue
        if folder != ".":
            sync = f"(cd {shlex.quote(folder)} && {sync})"
        commands = [f"python -m pip install {tool}", sync]
        if packages:
            venv = posixpath.normpath(f"{folder}/.venv")
            commands.append(shlex.join(["python", "-m", "pip", "--python", venv, "install", *packages]))
        return commands
    return []


def _distributions(name: str) -> list[str]:
    for framework in registry.FRAMEWORKS:
        if framework.name == name and framework.signs.pip_installs:
            return [each for package in framework.packages for each in (package.installed_as, *package.undeclared)]
    return []


def _requirements(root: str, folder: str) -> list[str] | None:
    prefix = "" if folder == "." else f"{folder}/"
    if read(root, f"{prefix}requirements.txt"):
        return ["-r", f"{prefix}requirements.txt"]
    is_package = re.search(r"(?m)^\[(project|tool\.poetry)\]", read(root, f"{prefix}pyproject.toml"))
    if is_package or read(root, f"{prefix}setup.py"):
        return ["-e", folder]  # editable, so that failures point into the repository and not at a copy of it
    return None


def read(folder: str, name: str) -> str:
    try:
        with open(os.path.join(folder, name), encoding="utf-8-sig", errors="replace") as file:
            return file.read()
    except OSError:
        return ""
