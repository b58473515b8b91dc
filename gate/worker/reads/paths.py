"""Files opened, probed and written, and folders listed."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from typing import Any

from . import callers, functions, journal, mentions, states

MACHINE = ("/proc/", "/sys/", "/dev/")
# They list each folder of sys.path. What matters of that is kept by `imports`, so that other files can come and go.
FINDERS = re.compile(r"importlib[._](_bootstrap|metadata)|_frozen_importlib|zipimport")
# These ask only whether something is there. Any other stat may be after the size.
EXISTENCE = {"exists", "lexists", "_lexists", "isfile", "isdir", "islink", "is_file", "is_dir", "is_symlink"}
STATING = {"stat", "lstat", "getmtime", "getctime"}
RESOLVING = {"realpath", "_joinrealpath", "resolve"}
OF_LINECACHE = {"checkcache", "updatecache"}
# zipimport looks whether a script is an archive.
CODE_LOADERS = {"linecache", "zipimport", f"{__name__.rsplit('.', 2)[0]}.usercode"}
ABOVE_MODULES = {
    top[:end] for top in callers.SITES + callers.STDLIB for end, letter in enumerate(top) if letter == os.sep and end
}
follows_packages = True  # the judge's own are known by their versions


def _located(path: Any) -> str | None:
    """The absolute path; None for what is no input, or is covered by the versions of Python and the gate."""
    if not isinstance(path, (str, bytes, os.PathLike)):
        return None
    name = os.fsdecode(path)
    if name.lower() == os.devnull:  # on Windows it is `nul`, in any folder
        return None
    if not os.path.isabs(name):
        name = os.path.join(os.getcwd(), name)
    plain = os.path.normpath(name) + os.sep
    is_machine = plain.startswith(MACHINE) and "/dev/shm/" not in plain
    if is_machine or plain.startswith(callers.OURS + journal.scratch):
        return None
    if plain.startswith(callers.SITES):
        return plain[:-1]
    if plain.startswith(callers.STDLIB):
        return None
    return name


def _outside_installation(path: Any) -> str | None:
    name = _located(path)
    if name is None or (name + os.sep).startswith(callers.SETTLED):
        return None
    return name


def _is_finder_looking() -> bool:
    """The caller, or the caller of the standard library's function, searches the folders of sys.path."""
    for owner, frame in callers.stack():
        if FINDERS.match(callers.module_of(frame)):
            return frame.f_code.co_name != "get_data"
        if callers.module_of(frame) == "pkg_resources":
            return callers.is_importing()
        if owner != callers.STANDARD or frame.f_code.co_name == "<module>":
            break
    return False


def read(path: Any, *, is_a_probe: bool = False) -> None:
    name = _located(path)
    if name is None:
        return
    folder, base = os.path.split(name)
    if folder.endswith("__pycache__"):
        name = os.path.join(os.path.dirname(folder), base.partition(".")[0] + ".py")
    if name.startswith(callers.SITES):
        if follows_packages or not name.endswith(".py"):
            journal.note("installed", name)
    elif not journal.has("file", name):
        found = states.status(name)
        if states.kind(found) != states.FILE and _is_finder_looking():
            return
        is_code = name.endswith(".py") and (is_a_probe or _is_loading_code())
        journal.note("code" if is_code else "file", name, states.sighting(found))


def _is_loading_code() -> bool:
    """Whether the interpreter reads the file to run it, or `linecache` does, whose own readers are watched."""
    modules = [callers.module_of(frame) for _, frame in itertools.islice(callers.stack(), 3)]
    return not modules or any(module in CODE_LOADERS for module in modules[:2])


def executed(code: Any) -> None:
    is_a_module = getattr(code, "co_name", None) == "<module>"
    if is_a_module and (name := _located(code.co_filename)) and journal.has("code", name):
        functions.loaded(code, name)


def lines_read(path: Any) -> None:
    """Through `linecache`. Only a traceback, a warning or a framework's message makes no use of them."""
    name = _outside_installation(path)
    if not name or not name.endswith(".py") or journal.has("file", name):
        return
    standard = itertools.takewhile(lambda pair: pair[0] == callers.STANDARD, callers.stack())
    on_the_way = {(callers.module_of(frame), frame.f_code.co_name) for _, frame in standard}
    is_a_message = any(module in ("traceback", "warnings", "_py_warnings") for module, _ in on_the_way)
    is_one_line = bool(on_the_way & {("linecache", "getline"), ("inspect", "getframeinfo")})
    if not (is_a_message or (is_one_line and callers.direct() in (callers.GATE, callers.FRAMEWORK))):
        journal.note("file", name, states.sighting(states.status(name)))


def opened(path: Any, mode: Any, flags: int) -> None:
    if isinstance(path, int):  # native code may have opened it
        path = states.link(f"/proc/self/fd/{path}")
        if not os.path.isabs(path) or states.kind(states.status(path)) != states.FILE:
            return
    if flags & os.O_EXCL and flags & os.O_CREAT:  # this fails if the file exists, so it is a probe as well
        if name := _outside_installation(path):
            found = states.status(name)
            journal.note("exists", name, states.kind(found))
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
    is_temporary = any(path.startswith(os.path.dirname(os.path.dirname(own)) + os.sep) for own in journal.scratch)
    if states.kind(states.status(path)) == states.FOLDER and not is_temporary:  # as pytest's `tmp_path` is
        journal.unfollowed(f"it links to the folder {path}")
    moved(path, target)


def made(path: Any, *details: Any) -> None:
    if (name := _outside_installation(path)) and not states.status(name):
        journal.note("made", name)


def listed(path: Any) -> None:
    if path is None:
        path = "."
    folder = _outside_installation(path)
    if not folder or _is_finder_looking():
        return
    if mentions.file_times() and next(callers.stack())[0] == callers.OWN:  # an entry of scandir is stat'ed unseen
        for entry in states.names(folder):
            journal.note("timed", os.path.join(folder, entry))
    name = os.path.join(folder, _sought())
    if not journal.has("listing", name):
        journal.note("listing", name, states.listing(name))


def _sought() -> str:
    """The names that the caller cares for: all of them, unless it is `glob` and its pattern can be seen."""
    for _, frame in itertools.islice(callers.stack(), 3):
        if callers.module_of(frame) != "glob":
            break
        if frame.f_code.co_name == "_glob1":
            return os.fsdecode(frame.f_locals.get("pattern") or "*")
    return "*"


def probed(path: Any) -> None:
    # `inspect` resolves the path of every module, one part at a time: tens of thousands of calls in an export.
    if isinstance(path, str) and (path in ABOVE_MODULES or (path.startswith(callers.SETTLED) and ".." not in path)):
        return
    name = _outside_installation(path)
    if name is None:
        return
    if _is_after_its_time():
        journal.note("timed", name)
    if journal.has("file", name):
        return
    standard = itertools.takewhile(lambda pair: pair[0] == callers.STANDARD, callers.stack())
    on_the_way = {frame.f_code.co_name for _, frame in standard}  # the standard library's functions
    if on_the_way & {"makedirs", "mkdir"} or _is_finder_looking():
        return
    caller, kind = callers.direct(), states.kind(states.status(name))
    is_resolving = bool(on_the_way & RESOLVING)
    if kind == states.FILE and not is_resolving and _may_use_content(caller, on_the_way):
        read(name, is_a_probe=caller != callers.OWN or bool(on_the_way & OF_LINECACHE))
        return
    if caller != callers.OWN:
        is_looking_around = kind == states.FOLDER and callers.is_importing()
        if is_resolving or is_looking_around:
            return
    journal.note("exists", name, kind)


def _is_after_its_time() -> bool:
    """Whether this stat is the user's own, and may be to tell which file is the newest."""
    if not mentions.file_times():
        return False
    for owner, frame in callers.stack():
        if owner != callers.STANDARD:
            return owner == callers.OWN
        if frame.f_code.co_name not in STATING:
            break
    return False


def _may_use_content(caller: callers.Owner, on_the_way: set[str]) -> bool:
    """Whether a probe of a file counts as reading it."""
    if caller == callers.OWN:
        return not on_the_way & EXISTENCE
    # A library that checks for a file is about to hand it to native code, as transformers does.
    return caller in (callers.LIBRARY, callers.FRAMEWORK)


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
