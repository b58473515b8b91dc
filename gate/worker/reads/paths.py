"""Files opened, probed and written, and folders listed."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import time
from typing import Any

from . import askers, journal, states

MACHINE = ("/proc/", "/sys/", "/dev/")
# They list each folder of sys.path. What matters of that is kept by `imports`, so that other files can come and go.
FINDERS = re.compile(r"importlib[._](_bootstrap|metadata)|_frozen_importlib|zipimport")
# These ask only whether something is there. Any other stat may be after the size.
EXISTENCE = {"exists", "lexists", "_lexists", "isfile", "isdir", "islink", "is_file", "is_dir", "is_symlink"}
RESOLVING = {"realpath", "_joinrealpath", "resolve"}
ABOVE_MODULES = {
    top[:end] for top in askers.SITES + askers.STDLIB for end, letter in enumerate(top) if letter == os.sep and end
}


def _located(path: Any) -> str | None:
    """The absolute path; None for what is no input, or is covered by the versions of Python and the gate."""
    if not isinstance(path, (str, bytes, os.PathLike)):
        return None
    name = os.fsdecode(path)
    if not os.path.isabs(name):
        name = os.path.join(os.getcwd(), name)
    plain = os.path.normpath(name) + os.sep
    if plain.startswith(askers.OURS + journal.scratch) or (plain.startswith(MACHINE) and "/dev/shm/" not in plain):
        return None
    if plain.startswith(askers.SITES):
        return plain[:-1]
    return None if plain.startswith(askers.STDLIB) else name


def _outside_installation(path: Any) -> str | None:
    name = _located(path)
    return None if name is None or (name + os.sep).startswith(askers.SETTLED) else name


def _is_finder_looking() -> bool:
    """The caller, or the caller of the standard library's function, searches the folders of sys.path."""
    for owner, frame in askers.stack():
        if FINDERS.match(askers.module_of(frame)):
            return frame.f_code.co_name != "get_data"
        if askers.module_of(frame) == "pkg_resources":
            return askers.is_importing()
        if owner != askers.STANDARD or frame.f_code.co_name == "<module>":
            break
    return False


def read(path: Any) -> None:
    name = _located(path)
    if name is None:
        return
    folder, base = os.path.split(name)
    if folder.endswith("__pycache__"):
        name = os.path.join(os.path.dirname(folder), base.partition(".")[0] + ".py")
    if name.startswith(askers.SITES):
        journal.note("installed", name)
    elif not journal.has("file", name):
        found = states.status(name)
        if states.kind(found) != states.FILE and _is_finder_looking():
            return
        journal.note("file", name, [states.signature(found), bool(found and states.is_racy(found, time.time_ns()))])


def opened(path: Any, mode: Any, flags: int) -> None:
    if isinstance(path, int):  # native code may have opened it
        path = states.link(f"/proc/self/fd/{path}")
        if not os.path.isabs(path) or states.kind(states.status(path)) != states.FILE:
            return
    if flags & os.O_EXCL and flags & os.O_CREAT:  # it fails where the file is there, and so asks that too
        if name := _outside_installation(path):
            journal.note("exists", name, states.kind(found := states.status(name)))
            if not found:
                wrote(name)
    elif flags & os.O_TRUNC:
        wrote(path)
    elif not flags & os.O_WRONLY:
        read(path)


def wrote(path: Any) -> None:
    if (name := _outside_installation(path)) and "__pycache__" not in name:
        journal.note("wrote", name)


def moved(source: Any, target: Any, *folders: Any) -> None:
    """A rename or a hard link: the content goes on under another name."""
    if "__pycache__" not in os.fsdecode(source):
        read(source)
        wrote(target)


def linked(source: Any, target: Any, *folder: Any) -> None:
    path = os.path.join(os.path.dirname(os.fsdecode(target)), os.fsdecode(source))
    if states.kind(states.status(path)) == states.FOLDER:
        journal.unfollowed(f"it links to the folder {path}")
    moved(path, target)


def made(path: Any, *details: Any) -> None:
    if (name := _outside_installation(path)) and not states.status(name):
        journal.note("made", name)


def listed(path: Any) -> None:
    folder = _outside_installation("." if path is None else path)
    if folder and not _is_finder_looking() and not journal.has("listing", name := os.path.join(folder, _sought())):
        journal.note("listing", name, states.listing(name))


def _sought() -> str:
    """The names that the caller cares for: all of them, unless it is `glob` and its pattern can be seen."""
    for _, frame in itertools.islice(askers.stack(), 3):
        if askers.module_of(frame) != "glob":
            break
        if frame.f_code.co_name == "_glob1":
            return os.fsdecode(frame.f_locals.get("pattern") or "*")
    return "*"


def probed(path: Any) -> None:
    # `inspect` resolves the path of every module, one part at a time: tens of thousands of calls in an export.
    if isinstance(path, str) and (path in ABOVE_MODULES or (path.startswith(askers.SETTLED) and ".." not in path)):
        return
    name = _outside_installation(path)
    if name is None or journal.has("file", name):
        return
    callers = list(itertools.takewhile(lambda pair: pair[0] == askers.STANDARD, askers.stack()))
    functions = {frame.f_code.co_name for _, frame in callers}
    if functions & {"makedirs", "mkdir"} or _is_finder_looking():
        return
    asker, kind = askers.direct(), states.kind(states.status(name))
    # A library that makes sure of a file is about to hand it to native code, as transformers does.
    is_used = asker in (askers.LIBRARY, askers.FRAMEWORK) or (asker == askers.OWN and not functions & EXISTENCE)
    if kind == states.FILE and is_used and not functions & RESOLVING:
        read(name)
    elif asker == askers.OWN or not (functions & RESOLVING or (kind == states.FOLDER and askers.is_importing())):
        journal.note("exists", name, kind)


def followed_link(path: Any) -> None:
    if name := _outside_installation(path):
        journal.note("link", name, states.link(name))


def database(path: Any) -> None:
    with contextlib.suppress(TypeError):
        name = os.fsdecode(path)
        if name.startswith("file:"):
            journal.unfollowed(f"it opens the database {name}")
        elif name not in ("", ":memory:"):
            read(name)
            read(f"{name}-wal")
