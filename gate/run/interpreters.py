"""Find the project's interpreter, and learn what an interpreter has installed."""

import functools
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from gate.errors import GateError
from gate.run.servers import child_environment

PROBE = """
import importlib.util, json, sys
sys.path[:] = [folder for folder in sys.path if folder]
def has(name):
    try:
        spec = importlib.util.find_spec(name)
    except Exception:
        return False
    return bool(spec and spec.origin)
print("\\n" + json.dumps([sys.executable, sys.version_info[:3], sys.path, list(filter(has, sys.argv[1:]))]))
"""
ALWAYS_PROBED = frozenset({"numpy", "onnx", "onnxruntime"})
OLDEST = (3, 8)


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
def probe(python: str, packages: frozenset[str] = frozenset()) -> Interpreter | None:
    """None for anything but a working Python that the worker can run on."""
    command = [python, "-c", PROBE, *sorted(packages | ALWAYS_PROBED)]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, env=child_environment(), timeout=60, check=True
        )
        path, version, search_path, found = json.loads(done.stdout.splitlines()[-1])
    except (OSError, ValueError, IndexError, subprocess.SubprocessError):
        return None
    return Interpreter(path, tuple(version), tuple(search_path), frozenset(found)) if version >= list(OLDEST) else None


def own() -> Interpreter:
    interpreter = probe(sys.executable)
    if interpreter is None:
        raise GateError(f"the gate cannot start its own interpreter, {sys.executable}")
    return interpreter


def named(python: str, folder: str, packages: frozenset[str] = frozenset()) -> Interpreter:
    """What a `python` key means: an interpreter's path, an environment's folder, a command or a version."""
    path = os.path.normpath(os.path.join(folder, os.path.expanduser(python)))
    command = f"python{python}" if re.fullmatch(r"\d+(\.\d+)?", python) else python
    found = path if os.path.isfile(path) else in_prefix(path) or shutil.which(command, path=_project_path())
    interpreter = probe(found, packages) if found else None
    if interpreter is None:
        problem = "is not a working Python 3.8 or newer" if found else "was not found"
        raise GateError(f"the interpreter '{python}' {problem}. Create it, or change the 'python' key.")
    return interpreter


def of_project(folder: str, root: str, packages: frozenset[str]) -> Interpreter:
    """The first candidate that has `packages`, or else the one that has most of them."""
    found = []
    for path in dict.fromkeys(filter(None, _candidates(folder, root))):
        if interpreter := probe(path, packages):
            if packages <= interpreter.packages:
                return interpreter
            found.append(interpreter)
    return max(found, key=lambda interpreter: len(packages & interpreter.packages), default=None) or own()


def _project_path() -> str:
    """PATH without the private venv that pre-commit has put in front."""
    folders = os.environ.get("PATH", "").split(os.pathsep)
    if any(os.path.exists(os.path.join(sys.prefix, f".install_state_v{number}")) for number in (1, 2)):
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
