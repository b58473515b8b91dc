"""Which files are the user's own, and where in them something happened."""

from __future__ import annotations

import functools
import linecache
import os
import re
import sysconfig
from typing import Any, Iterable

from .protocol import OpSource, Place

LONGEST_CODE = 200  # characters of a source line
_LIBRARIES = tuple(
    os.path.realpath(folder) + os.sep
    for folder in (sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"), os.path.dirname(__file__))
)
_project: list[str] = []  # the config's folder, then the repository's root


def set_project(folder: str, root: str) -> None:
    _project[:] = os.path.realpath(folder), os.path.realpath(root)
    in_repo.cache_clear()


def is_library(path: str) -> bool:
    """Installed packages, the standard library and the gate itself."""
    return bool(re.search(r"[\\/](site|dist)-packages[\\/]", path)) or os.path.realpath(path).startswith(_LIBRARIES)


@functools.lru_cache(maxsize=None)
def in_repo(path: str) -> str | None:
    """The path from the config's folder, or None for a file that is not the repository's own."""
    if not _project or not os.path.isabs(path) or is_library(path):
        return None
    real = os.path.realpath(path)
    if not real.startswith(_project[1].rstrip(os.sep) + os.sep) or not os.path.isfile(real):
        return None
    return os.path.relpath(real, _project[0]).replace(os.sep, "/")


def place(path: str, line: int) -> Place | None:
    file = in_repo(path)
    if not file:
        return None
    return {"file": file, "line": line, "code": linecache.getline(path, line).strip()[:LONGEST_CODE]}


def innermost(stack: Iterable[tuple[str, int]]) -> Place:
    """The first place inside the repository, of (path, line) pairs given innermost first; or an empty one."""
    for path, line in stack:
        if found := place(path, line):
            return found
    return {}


def op_at(op: str, where: Place) -> OpSource:
    source: OpSource = {"op": op}
    source.update(where)  # type: ignore[typeddict-item]  # mypy fears that a Place may hold other keys
    return source


def calling(frame: Any) -> Iterable[tuple[str, int]]:
    while frame is not None:
        yield frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back


def in_text(trace: str) -> list[tuple[str, int]]:
    """The frames of a printed Python traceback, innermost first."""
    return [(path, int(line)) for path, line in re.findall(r'File "([^"]+)", line (\d+)', trace)][::-1]
