"""The state of a path, told in the same way by the process that reads it and by the host that checks it."""

from __future__ import annotations

import fnmatch
import hashlib
import os
import stat

ABSENT, FOLDER, FILE, SPECIAL = "absent", "folder", "file", "special"
DEFAULT_CACHE = ".onnx-gate-cache"
NEVER_INPUTS = frozenset({"__pycache__", ".git", DEFAULT_CACHE})
_stat, _readlink = os.stat, os.readlink  # as they are before `hooks` wraps them


def status(path: str) -> os.stat_result | None:
    try:
        return _stat(path)
    except (OSError, ValueError):
        return None


def kind(found: os.stat_result | None) -> str:
    if found is None:
        return ABSENT
    return FILE if stat.S_ISREG(found.st_mode) else FOLDER if stat.S_ISDIR(found.st_mode) else SPECIAL


def signature(found: os.stat_result | None) -> str:
    """Changes with every write: a program can put a file's size and mtime back, but not its ctime."""
    if found is None or not stat.S_ISREG(found.st_mode):
        return kind(found)
    return f"{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}:{found.st_ino}" if found.st_size else "0"


def is_racy(found: os.stat_result, now_ns: int) -> bool:
    """Whether the file is so fresh that another write could still get the same timestamps."""
    tick = 20_000_000 if found.st_ctime_ns % 1_000_000_000 else 2_000_000_000
    return found.st_size > 0 and abs(now_ns - found.st_ctime_ns) < tick


def listing(path: str) -> str:
    """The last part of `path` is a pattern for the names that count."""
    folder, pattern = os.path.split(path)
    try:
        names = sorted(fnmatch.filter(set(os.listdir(folder)) - NEVER_INPUTS, pattern))
    except (OSError, ValueError):
        return ABSENT
    marked = (name + "/" * (kind(status(os.path.join(folder, name))) == FOLDER) for name in names)
    return hashlib.sha256(os.fsencode("\0".join(marked))).hexdigest()


def link(path: str) -> str:
    try:
        return _readlink(path)
    except (OSError, ValueError):
        return ABSENT
