"""Find the project's interpreter, and learn what an interpreter has installed."""

import ast
import contextlib
import functools
import glob
import itertools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gate.errors import GateError
from gate.process.needs import child_environment
from gate.worker import registry

# It runs on every cache hit, where importing json would take a third of its time.
PROBE = """
import sys
sys.path[:] = [folder for folder in sys.path if folder]
import importlib.util
def has(name):
    try:
        spec = importlib.util.find_spec(name)
    except Exception:
        return False
    return bool(spec and spec.origin)
print("\\n" + ascii([sys.executable, list(sys.version_info[:3]), sys.path, list(filter(has, sys.argv[1:]))]))
"""
ALWAYS_PROBED = frozenset({registry.NUMPY.name, registry.ONNX.name, registry.DEFAULT_RUNTIME.package.name})
OLDEST = (3, 8)
HOOK_MARKERS = (".install_state_v1", ".install_state_v2", ".prek-hook.json")  # in the venv that each makes for a hook


@dataclass(frozen=True)
class Interpreter:
    path: str
    version: tuple[int, ...]
    search_path: tuple[str, ...]
    packages: frozenset[str]  # those that it has, of the ones asked about


def in_prefix(prefix: str) -> str | None:
    """The interpreter of a venv or a conda environment."""
    paths = (os.path.join(prefix, *parts) for parts in (("bin", "python"), ("Scripts", "python.exe"), ("python.exe",)))
    return next(filter(os.path.isfile, paths), None)


@functools.cache
def probe(python: str, packages: frozenset[str] = frozenset(), *, isolated: bool = False) -> Interpreter | None:
    """None for anything but a working Python that the worker can run on. `isolated` leaves PYTHONPATH out."""
    command = [python]
    if isolated:
        command.append("-I")
    command += ["-c", PROBE, *sorted(packages | ALWAYS_PROBED)]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, env=child_environment(), timeout=60, check=True
        )
        path, version, search_path, found = ast.literal_eval(done.stdout.splitlines()[-1].decode())
    except (OSError, ValueError, TypeError, SyntaxError, IndexError, subprocess.SubprocessError):
        return None
    if tuple(version) < OLDEST:
        return None
    return Interpreter(path, tuple(version), tuple(search_path), frozenset(found))


def own() -> Interpreter:
    interpreter = probe(sys.executable)
    if interpreter is None:
        raise GateError(f"the gate cannot start its own interpreter, {sys.executable}")
    return interpreter


def is_version(python: str) -> bool:
    return bool(re.fullmatch(r"\d+(\.\d+){0,2}", python))


def named(python: str, folder: str, packages: frozenset[str] = frozenset(), root: str | None = None) -> Interpreter:
    """What a `python` key means: an interpreter's path, an environment's folder, a command or a version."""
    if is_version(python):
        return _of_version(python, folder, root or folder, packages)
    remedy = "Create it, or change the 'python' key."
    path = _locate(python, folder)
    if not path:
        raise GateError(f"the interpreter '{python}' was not found. {remedy}")
    interpreter = probe(path, packages)
    if interpreter is None:
        raise GateError(f"the interpreter '{python}' is not a working Python 3.8 or newer. {remedy}")
    return interpreter


def _locate(python: str, folder: str) -> str | None:
    path = os.path.normpath(os.path.join(folder, os.path.expanduser(python)))
    if os.path.isfile(path):
        return path
    return in_prefix(path) or shutil.which(python, path=_project_path())


def of_project(folder: str, root: str, packages: frozenset[str]) -> Interpreter:
    return _best(_candidates(folder, root), packages, ()) or own()


def _of_version(version: str, folder: str, root: str, packages: frozenset[str]) -> Interpreter:
    numbers = _numbers(version)
    if numbers < OLDEST[: len(numbers)]:
        raise GateError(f"Python {version} is too old: the gate runs models in 3.8 or newer.")
    interpreter = _best(itertools.chain(_candidates(folder, root), _installed(version)), packages, numbers)
    if interpreter is None:
        raise GateError(
            f"no working Python {version} was found on PATH, in pyenv or in uv. Get one with "
            f"`uv python install {version}` or `pyenv install {version}`, or in a workflow with actions/setup-python."
        )
    return interpreter


def _best(paths: Iterable[str | None], packages: frozenset[str], version: tuple[int, ...]) -> Interpreter | None:
    """The first of that version that has `packages`, or else the one that has most of them."""
    found = []
    for path in filter(None, paths):
        if (interpreter := probe(path, packages)) and interpreter.version[: len(version)] == version:
            if packages <= interpreter.packages:
                return interpreter
            found.append(interpreter)
    return max(found, key=lambda interpreter: len(packages & interpreter.packages), default=None)


def _installed(version: str) -> Iterator[str | None]:
    """Where that version may be. A pyenv shim is on PATH even when it leads nowhere, so every match counts."""
    command = "python" + ".".join(version.split(".")[:2])
    yield from (shutil.which(command, path=folder) for folder in _project_path().split(os.pathsep) if folder)
    pyenv = os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv")
    yield from _in_versions_folder(os.path.join(pyenv, "versions"), version, "")
    if tools := os.environ.get("RUNNER_TOOL_CACHE"):  # GitHub's runners have several that are not on PATH
        yield from _in_versions_folder(os.path.join(tools, "Python"), version, "*")
    finders = {
        "uv": ["python", "find", "--system", "--no-python-downloads", version],
        "py": [f"-{command.removeprefix('python')}", "-c", "import sys; print(sys.executable)"],
    }
    for finder, words in finders.items():
        if tool := shutil.which(finder):
            with contextlib.suppress(OSError, subprocess.SubprocessError):
                done = subprocess.run([tool, *words], stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
                if done.returncode == 0:
                    yield os.fsdecode(done.stdout).strip()


def _in_versions_folder(folder: str, version: str, inner: str) -> Iterator[str | None]:
    """The newest first. `inner` is a glob that leads from a version's own folder to its prefix."""
    if not os.path.isdir(folder):
        return
    names = [name for name in os.listdir(folder) if is_version(name) and f"{name}.".startswith(f"{version}.")]
    for name in sorted(names, key=_numbers, reverse=True):
        yield from map(in_prefix, glob.glob(os.path.join(glob.escape(folder), name, inner)))


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def _project_path() -> str:
    """PATH without the private venv that pre-commit or prek has put in front."""
    folders = os.environ.get("PATH", "").split(os.pathsep)
    if any(os.path.exists(os.path.join(sys.prefix, marker)) for marker in HOOK_MARKERS):
        ours = os.path.realpath(os.path.dirname(sys.executable))
        folders = [folder for folder in folders if os.path.realpath(folder) != ours]
    return os.pathsep.join(folders)


def _candidates(folder: str, root: str) -> Iterator[str | None]:
    for parent in (folder, root):
        yield from (in_prefix(os.path.join(parent, name)) for name in (".venv", "venv"))
    yield shutil.which("python", path=_project_path()) or shutil.which("python3", path=_project_path())
    if prefix := os.environ.get("CONDA_PREFIX"):
        yield in_prefix(prefix)
    yield sys.executable
