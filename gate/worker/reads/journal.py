"""The file that all processes of one model append to. Each line is a JSON list of [kind, name, detail] events."""

from __future__ import annotations

import contextlib
import json
import os
import threading
from typing import Any, Callable, Iterator, Literal, Tuple

NAME = "reads.jsonl"  # in the model's scratch folder

Kind = Literal[
    "file",  # read; the detail is its signature, and whether that is too fresh to trust
    "code",  # a Python file was read only to be run, or to show a line of it; the detail is as for "file"
    "ran",  # LINE:PATH of a function that has run; the line of a module is 0
    "running",  # these two bracket a process that runs such code
    "settled",
    "installed",  # a file of an installed package was read
    "model",  # native code read an ONNX file, and so its external data
    "exists",  # probed; the detail is what was there
    "listing",  # FOLDER/PATTERN was listed; the detail is a digest of the names
    "timed",  # its time may have been compared with another's
    "link",  # the detail is its target
    "import",  # FOLDER/MODULE was looked for
    "variable",
    "environment",  # all variables were read
    "mentioned",  # the user's code spells out the name of a variable that differs from run to run
    "wrote",
    "product",  # a command's ONNX file or its external data, whatever was there before
    "made",  # a folder
    "doubt",
    "unfollowed",
]
Event = Tuple[Kind, str, Any]

active = True
scratch: tuple[str, ...] = ()
_path: str | None = None
_backlog: list[Event] = []  # from before the process knew its model
_seen: set[tuple[Kind, str]] = set()
_local = threading.local()


def follow(path: str | None) -> None:
    """Without a path, nothing is noted from now on."""
    global _path, active, scratch
    _path, active = path, path is not None
    if path:
        scratch = (os.path.dirname(path) + os.sep,)
        _append(_backlog)


def has(kind: Kind, name: str) -> bool:
    return (kind, name) in _seen


def note(kind: Kind, name: str, detail: Any = None) -> None:
    if active and (kind, name) not in _seen:
        _seen.add((kind, name))
        if _path:
            _append([(kind, name, detail)])
        else:
            _backlog.append((kind, name, detail))


def doubt(why: str) -> None:
    """The verdict must not be cached."""
    note("doubt", why)


def unfollowed(why: str) -> None:
    """Files may be read out of sight, so the verdict is cached only if `watch` names them."""
    note("unfollowed", why)


def observe(observer: Callable[..., None], *args: Any) -> None:
    """The observed code must never notice: not through an exception, and not by the observer's own reads."""
    if active and not getattr(_local, "busy", False):
        _local.busy = True
        try:
            observer(*args)
        except Exception as error:
            doubt(f"what it reads could not be followed ({type(error).__name__}: {error})")
        finally:
            _local.busy = False


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """For what the gate itself does in a process that runs the user's code."""
    was_busy = getattr(_local, "busy", False)
    _local.busy = True
    try:
        yield
    finally:
        _local.busy = was_busy


def named(path: str, wanted: Kind) -> list[str]:
    """The names of one kind of event, from all processes."""
    with open(path, "rb") as file:
        lines = [line for line in file if f'["{wanted}",'.encode() in line]
    return [name for line in lines for kind, name, _ in json.loads(line) if kind == wanted]


def _append(events: list[Event]) -> None:
    """Opened for each line, as the user's code may close descriptors. A journal with a gap is removed."""
    assert _path
    line = json.dumps(events).encode() + b"\n"
    with contextlib.suppress(OSError):
        file = os.open(_path, os.O_WRONLY | os.O_APPEND)
        try:
            if os.write(file, line) == len(line):
                return
        finally:
            os.close(file)
    with contextlib.suppress(OSError):
        os.unlink(_path)
