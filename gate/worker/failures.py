"""An exception as data that the judge can report: its cause, the user's frames, and whose fault it is."""

from __future__ import annotations

import errno
import re
import shutil
import tempfile
import traceback
from typing import Any, Iterator

from . import frames

FRAMEWORKS = {"torch", "onnxscript", "onnx", "onnxruntime", "numpy", "sklearn", "skl2onnx", "mxnet", "tvm"}
PACKAGES = {"sklearn": "scikit-learn", "tvm": "apache-tvm"}
LEAST_ROOM = 1 << 16  # bytes
DISK_FULL = "the disk is full ({}). Free some room, or set TMPDIR"


class Unavailable(Exception):
    """The environment lacks something, so there can be no verdict."""


class Misconfigured(Exception):
    """The config does not fit the model, so there can be no verdict."""


class ExportError(Exception):
    """Raised from the exporter's own exception, with the ops that it is about."""

    def __init__(self, sources: list[frames.Json], layer: str | None = None) -> None:
        self.sources, self.layer = sources, layer


def chain(error: BaseException | None) -> Iterator[BaseException]:
    """The error and its causes, outermost first."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def frames_of(error: BaseException) -> list[tuple[Any, int]]:
    """(frame, line) through the whole chain, innermost first."""
    return [pair for link in chain(error) for pair in traceback.walk_tb(link.__traceback__)][::-1]


def describe(error: BaseException) -> frames.Json:
    export = error if isinstance(error, ExportError) else ExportError([])
    # An exporter wraps the telling error in pages of advice; in the user's own code the outer error is the one meant.
    cause = list(chain(error))[-1] if error is export else error
    places = [frames.place(frame.f_code.co_filename, line) for frame, line in frames_of(error)]
    kind, message = "model", _summary(cause)
    if isinstance(error, (Unavailable, Misconfigured)):
        kind, message = "environment" if isinstance(error, Unavailable) else "config", str(error)
    elif broken := _failed_import(error):
        kind, message = "environment", f"the package {PACKAGES.get(broken, broken)} cannot be imported: {message}"
    for link in chain(error):
        if isinstance(link, ModuleNotFoundError) and link.name in FRAMEWORKS and link in (error, cause):
            kind, message = "environment", f"the package {PACKAGES.get(link.name, link.name)} is not installed"
        elif isinstance(link, OSError) and link.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            kind, message = "disk", DISK_FULL.format(link.strerror)
    if kind == "model" and _has_no_room():  # native code reports a failed write in words of its own
        kind, message = "disk", DISK_FULL.format(message)
    own = [place for place in places if place][:8]
    return {"kind": kind, "message": message, "frames": own, "sources": export.sources, "layer": export.layer}


def _has_no_room() -> bool:
    try:
        usage = shutil.disk_usage(tempfile.gettempdir())
    except OSError:
        return False
    return usage.total > 0 and usage.free < LEAST_ROOM


def _failed_import(error: BaseException) -> str | None:
    """The installed framework whose own `__init__.py` was running, if any."""
    raised = error.__cause__ if isinstance(error, ExportError) and error.__cause__ else error
    for frame, _ in traceback.walk_tb(raised.__traceback__):
        name, code = frame.f_globals.get("__name__"), frame.f_code
        if name in FRAMEWORKS and code.co_name == "<module>" and not frames.in_repo(code.co_filename):
            return str(name)
    return None


def _summary(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"the code called sys.exit({error.code!r})"
    try:
        text = re.sub(r"\x1b\[[0-9;]*m", "", str(error)).strip()
    except Exception:
        text = ""
    if isinstance(error, EOFError) and "reading a line" in text:
        text += " (the code reads stdin, and the gate gives it none)"
    if text.startswith("Traceback (most recent call last):"):  # MXNet and TVM put their native stack first
        text = re.sub(r"\A.*\n(?:[ \t].*\n|\n)*(?:\w+Error: )?", "", text)
    text = text.partition("\nStack trace:")[0]
    if isinstance(error, MemoryError):
        text = f"out of memory. {text}"
    text = " ".join(text.split("\n\n")[0].split())
    if len(text) > 600:  # onnxruntime ends a long message with what would work
        text = f"{text[:450]} ... {text[-150:]}"
    return f"{type(error).__name__}: {text}".rstrip(": ")
