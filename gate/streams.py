"""Standard streams that cannot end a run: a reader that has gone away changes neither the verdict nor the reports."""

import errno
import io
import os
import sys
from typing import Any


class Output(io.FileIO):
    """Drops what cannot be written, and remembers why unless the reader has only stopped listening."""

    failure: OSError | None = None

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EINVAL, errno.EIO):  # EINVAL is Windows' EPIPE
                self.failure = error
            return len(data)


def prepare() -> Output | None:
    """Returns what now stands under stdout, if it is this process's own."""
    # A closed standard descriptor would be handed out again, as one end of a child's pipe.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    _replace("stderr", 2)
    return _replace("stdout", 1)


def _replace(name: str, descriptor: int) -> Output | None:
    old = getattr(sys, name)
    is_console = sys.platform == "win32" and os.isatty(descriptor)  # it has its own class, and never breaks
    is_redirected = old is not getattr(sys, f"__{name}__")  # by a program that calls `main`
    if is_redirected or is_console:
        return None
    raw = Output(descriptor, "w", closefd=False)
    encoding = getattr(old, "encoding", "utf-8")
    setattr(sys, name, io.TextIOWrapper(io.BufferedWriter(raw), encoding, "backslashreplace", line_buffering=True))
    return raw
