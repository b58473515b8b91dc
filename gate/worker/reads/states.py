"""The state of a path, told in the same way by the process that reads it and by the host that checks it."""

from __future__ import annotations

import fnmatch
import hashlib
import os
import re
import stat
import time

ABSENT, FOLDER, FILE, SPECIAL = "absent", "folder", "file", "special"
DEFAULT_CACHE = ".onnx-gate-cache"
NEVER_INPUTS = frozenset({"__pycache__", ".git", ".pytest_cache", DEFAULT_CACHE})
# Variables that differ between two runs of one job, or in a hook. Reading the whole environment does not count them.
PER_RUN = re.compile(
    r"""_|PWD|OLDPWD|SHLVL|HOSTNAME|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|MEMORY_PRESSURE_WATCH|ImageVersion
    |(GITHUB|RUNNER|ACTIONS|CI|GITLAB|GIT|PRE_COMMIT|SSH)_\w+|BUILD_(ID|NUMBER|TAG|URL)
    |TERM_SESSION_ID|WINDOWID|PATH|VIRTUAL_ENV|PRE_COMMIT|PIP_DISABLE_PIP_VERSION_CHECK""",
    re.VERBOSE,
)
# How coarse a file system's timestamps may be. One that gives whole seconds may be FAT, which has two.
FINE_TICK_NS, COARSE_TICK_NS = 20_000_000, 2_000_000_000
_stat, _readlink = os.stat, os.readlink  # as they are before `hooks` wraps them


def status(path: str) -> os.stat_result | None:
    try:
        return _stat(path)
    except (OSError, ValueError):
        return None


def kind(found: os.stat_result | None) -> str:
    if found is None:
        return ABSENT
    if stat.S_ISREG(found.st_mode):
        return FILE
    if stat.S_ISDIR(found.st_mode):
        return FOLDER
    return SPECIAL


def signature(found: os.stat_result | None) -> str:
    """Changes with every write: a program can put a file's size and mtime back, but not its ctime."""
    if found is None or not stat.S_ISREG(found.st_mode):
        return kind(found)
    if found.st_size == 0:  # all empty files are alike
        return "0"
    return f"{found.st_size}:{found.st_mtime_ns}:{found.st_ctime_ns}:{found.st_ino}"


def is_racy(found: os.stat_result, now_ns: int) -> bool:
    """Whether the file is so fresh that another write could still get the same timestamps."""
    has_whole_seconds = found.st_ctime_ns % 1_000_000_000 == 0
    tick = COARSE_TICK_NS if has_whole_seconds else FINE_TICK_NS
    return found.st_size > 0 and abs(now_ns - found.st_ctime_ns) < tick


def sighting(found: os.stat_result | None) -> tuple[str, bool]:
    """What to note when a file is first read: its signature, and whether that is too fresh to trust."""
    return signature(found), found is not None and is_racy(found, time.time_ns())


def listing(path: str) -> str:
    """The last part of `path` is a pattern for the names that count."""
    folder, pattern = os.path.split(path)
    try:
        names = sorted(fnmatch.filter(set(os.listdir(folder)) - NEVER_INPUTS, pattern))
    except (OSError, ValueError):
        return ABSENT
    marked = (_marked(folder, name) for name in names)
    return hashlib.sha256(os.fsencode("\0".join(marked))).hexdigest()


def names(folder: str) -> set[str]:
    try:
        return set(os.listdir(folder)) - NEVER_INPUTS
    except (OSError, ValueError):
        return set()


def _marked(folder: str, name: str) -> str:
    if kind(status(os.path.join(folder, name))) == FOLDER:
        return f"{name}/"
    return name


def link(path: str) -> str:
    try:
        return _readlink(path)
    except (OSError, ValueError):
        return ABSENT
