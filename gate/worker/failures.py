"""An exception as data that the judge can report: its cause, the user's frames, and whose fault it is."""

from __future__ import annotations

import errno
import re
import shutil
import tempfile
import traceback
from typing import Any, Iterator

from . import frames, redaction, registry
from .protocol import Error, ExportLayer, Fault, OpSource
from .reads import journal

PACKAGES = registry.packages()  # where one of these cannot be imported, the environment is at fault
OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
MOST_FRAMES = 8
MESSAGE_HEAD, MESSAGE_TAIL = 450, 150  # characters kept of a long one; onnxruntime ends with what would work
LEAST_ROOM = 1 << 16  # bytes
DISK_FULL = "the disk is full ({}). Free some room, or set TMPDIR"


class Unavailable(Exception):
    """The environment lacks something, so there can be no verdict."""


class Misconfigured(Exception):
    """The config does not fit the model, so there can be no verdict."""


class ExportError(Exception):
    """Raised from the exporter's own exception, with the ops that it is about."""

    def __init__(self, sources: list[OpSource], layer: ExportLayer | None = None) -> None:
        self.sources, self.layer = sources, layer


def chain(error: BaseException | None) -> Iterator[BaseException]:
    """The error and its causes, outermost first."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        if error.__cause__ or error.__suppress_context__:
            error = error.__cause__
        else:
            error = error.__context__


def frames_of(error: BaseException) -> list[tuple[Any, int]]:
    """(frame, line) through the whole chain, innermost first."""
    return [pair for link in chain(error) for pair in traceback.walk_tb(link.__traceback__)][::-1]


def describe(error: BaseException) -> Error:
    # An exporter wraps the telling error in pages of advice; in the user's own code the outer error is the one meant.
    if isinstance(error, ExportError):
        cause, sources, layer = list(chain(error))[-1], error.sources, error.layer
    else:
        cause, sources, layer = error, [], None
    kind, message = _fault(error, cause)
    places = [frames.place(frame.f_code.co_filename, line) for frame, line in frames_of(error)]
    own = [place for place in places if place]
    return {"kind": kind, "message": message, "frames": own[:MOST_FRAMES], "sources": sources, "layer": layer}


def _fault(error: BaseException, cause: BaseException) -> tuple[Fault, str]:
    """Whose fault it is, and what to say."""
    for link in reversed(list(chain(error))):
        if isinstance(link, ModuleNotFoundError) and link.name in PACKAGES and link in (error, cause):
            return "environment", f"the package {PACKAGES[link.name].installed_as} is not installed"
        if isinstance(link, OSError) and link.errno in OUT_OF_ROOM:
            return "disk", DISK_FULL.format(link.strerror)
    if isinstance(error, Unavailable):
        return "environment", str(error)
    if isinstance(error, Misconfigured):
        return "config", str(error)
    message = _summary(cause)
    if broken := _failed_import(error):
        return "environment", f"the package {PACKAGES[broken].installed_as} cannot be imported: {message}"
    if _has_no_room():  # native code reports a failed write in words of its own
        return "disk", DISK_FULL.format(message)
    return "model", message


def _has_no_room() -> bool:
    try:
        usage = shutil.disk_usage(tempfile.gettempdir())
    except OSError:
        return False
    return usage.total > 0 and usage.free < LEAST_ROOM


def _failed_import(error: BaseException) -> str | None:
    """The installed framework whose own `__init__.py` was running, if any."""
    if isinstance(error, ExportError) and error.__cause__:
        error = error.__cause__
    for frame, _ in traceback.walk_tb(error.__traceback__):
        name, code = frame.f_globals.get("__name__"), frame.f_code
        if name in PACKAGES and code.co_name == "<module>" and not frames.in_repo(code.co_filename):
            return str(name)
    return None


def _summary(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"the code called sys.exit({error.code!r})"
    try:
        text = re.sub(r"\x1b\[[0-9;]*m", "", str(error)).strip()
    except Exception:
        text = ""
    with journal.unobserved():
        redaction.forget_environment()
        text = redaction.redact(text)
    if isinstance(error, EOFError) and "reading a line" in text:
        text += " (the code reads stdin, and the gate gives it none)"
    if text.startswith("Traceback (most recent call last):"):  # MXNet and TVM put their native stack first
        text = re.sub(r"\A.*\n(?:[ \t].*\n|\n)*(?:\w+Error: )?", "", text)
    text = text.partition("\nStack trace:")[0]
    if isinstance(error, MemoryError):
        text = f"out of memory. {text}"
    text = " ".join(text.split("\n\n")[0].split())
    if len(text) > MESSAGE_HEAD + MESSAGE_TAIL:
        text = f"{text[:MESSAGE_HEAD]} ... {text[-MESSAGE_TAIL:]}"
    return f"{type(error).__name__}: {text}".rstrip(": ")
