"""Which files are the user's own, and where in them something happened."""

from __future__ import annotations

import functools
import linecache
import os
import re
import sys
import sysconfig
from typing import Any, Iterable

from .protocol import OpSource, Place

LONGEST_CODE = 200  # characters of a source line
_WORKER = os.path.realpath(os.path.dirname(__file__)) + os.sep
_LIBRARIES = (_WORKER, *(os.path.realpath(sysconfig.get_path(name)) + os.sep for name in ("stdlib", "platstdlib")))
_CHANNEL = f"{__package__}.channel"
INSTALLED = "site-packages/"  # starts the file of a line that is in a library, not in the repository
# A line in one of these is never what the model's author wrote.
MACHINERY = (
    *("torch", "onnx", "onnx_ir", "onnxscript", "numpy", "sympy", "mxnet", "tvm", "typing_extensions.py"),
    *("keras", "tensorflow", "optree", "jax", "jax2onnx", "flax"),
)
_project: list[str] = []  # the config's folder, then the repository's root
_cells: dict[str, str] = {}


def set_project(folder: str, root: str, cells: dict[str, str] | None = None) -> None:
    """`cells` has a name for the file of each cell of a notebook."""
    _cells.clear()
    _cells.update(cells or {})
    _project[:] = os.path.realpath(folder), os.path.realpath(root)
    in_repo.cache_clear()
    in_library.cache_clear()


def is_library(path: str) -> bool:
    """Installed packages, the standard library and the gate itself."""
    return bool(re.search(r"[\\/](site|dist)-packages[\\/]", path)) or os.path.realpath(path).startswith(_LIBRARIES)


@functools.lru_cache(maxsize=None)
def in_repo(path: str) -> str | None:
    """The path from the config's folder, or None for a file that is not the repository's own."""
    if path in _cells:
        return _cells[path]
    if not _project or not os.path.isabs(path) or is_library(path):
        return None
    real = os.path.realpath(path)
    if not real.startswith(_project[1].rstrip(os.sep) + os.sep) or not os.path.isfile(real):
        return None
    return os.path.relpath(real, _project[0]).replace(os.sep, "/")


@functools.lru_cache(maxsize=None)
def in_library(path: str) -> str | None:
    """The same on every machine. None for the repository, the standard library, the gate and the frameworks."""
    if not os.path.isabs(path) or in_repo(path) or os.path.realpath(path).startswith(_WORKER):
        return None
    parts = _import_path(path)
    if not parts or parts[0] in MACHINERY or not os.path.isfile(path):
        return None
    return INSTALLED + "/".join(parts)


def _import_path(path: str) -> list[str]:
    """From the folder that it was imported from; nothing for the standard library."""
    *before, inside = re.split(r"[\\/](?:site|dist)-packages[\\/]", path)
    if before:
        return re.split(r"[\\/]", inside)
    if is_library(path):
        return []
    folders = [folder for folder in sys.path if folder and path.startswith(os.path.join(folder, ""))]
    if not folders:
        return []
    return os.path.relpath(path, max(folders, key=len)).split(os.sep)


def place(path: str, line: int) -> Place | None:
    """Only in the repository."""
    return _place(in_repo(path), path, line)


def place_anywhere(path: str, line: int) -> Place | None:
    """In the repository, or in a library that holds models."""
    return _place(in_repo(path) or in_library(path), path, line)


def _place(file: str | None, path: str, line: int) -> Place | None:
    if not file:
        return None
    return {"file": file, "line": line, "code": linecache.getline(path, line).strip()[:LONGEST_CODE]}


def innermost(stack: Iterable[tuple[str, int]]) -> Place:
    """The first place inside the repository, of (path, line) pairs given innermost first; or an empty one."""
    for path, line in stack:
        if found := place(path, line):
            return found
    return {}


def innermost_anywhere(stack: Iterable[tuple[str, int]]) -> Place:
    """As `innermost`, but where the repository has no place, the first in a library that holds models."""
    in_a_library = None
    for path, line in stack:
        if found := place(path, line):
            return found
        in_a_library = in_a_library or place_anywhere(path, line)
    return in_a_library or {}


def op_at(op: str, where: Place) -> OpSource:
    source: OpSource = {"op": op}
    source.update(where)  # type: ignore[typeddict-item]  # mypy fears that a Place may hold other keys
    return source


def calling(frame: Any) -> Iterable[tuple[str, int]]:
    """Up to the judge's request. In a command, the script that called the exporter lies beyond that."""
    while frame is not None and frame.f_globals.get("__name__") != _CHANNEL:
        yield frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back


def in_text(trace: str) -> list[tuple[str, int]]:
    """The frames of a printed Python traceback, innermost first."""
    return [(path, int(line)) for path, line in re.findall(r'File "([^"]+)", line (\d+)', trace)][::-1]
