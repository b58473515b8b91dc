"""A model's log: what its processes print, bounded however much that is."""

import contextlib
import os
import threading
from collections.abc import Sequence

from gate.model.plan import Model
from gate.model.result import ModelResult

HEAD_BYTES, TAIL_BYTES = 1 << 20, 1 << 16
WITHHELD = "This log is withheld, as it may show sample data. --out keeps it, and -v prints it outside CI.\n"


class Log:
    def __init__(self, path: str) -> None:
        self.path = path
        self.size = 0
        self._written = 0
        self._tail = b""
        self._lock = threading.Lock()

    def drain(self, pipe: int) -> None:
        """Read the pipe to its end, so that the writer never blocks."""
        with open(pipe, "rb", buffering=0) as stream:
            while chunk := stream.read(TAIL_BYTES):
                self.add(chunk)

    def add(self, chunk: bytes) -> None:
        with self._lock:
            if chunk and self.size < HEAD_BYTES:
                self._append(chunk)
                self._written += len(chunk)
            self.size += len(chunk)
            self._tail = (self._tail + chunk)[-TAIL_BYTES:]

    def last_words(self) -> str:
        return self._tail.decode(errors="replace")

    def finish(self) -> None:
        with self._lock:
            unwritten = self.size - self._written
            if unwritten > TAIL_BYTES:
                self._append(f"\n[{self.size:,} bytes were printed; only the start and the end are kept]\n".encode())
            if unwritten:
                self._append(self._tail[-unwritten:])

    def _append(self, chunk: bytes) -> None:
        with contextlib.suppress(OSError), open(self.path, "ab") as file:  # no verdict depends on the log
            file.write(chunk)


def read(path: str) -> str:
    if not os.path.exists(path):
        return ""
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read()


def without_sample_data(model: Model, results: Sequence[ModelResult], printed: str) -> str:
    """The log, or a notice in its place if the model had the user's data, which code may print in any form."""
    had_an_example = bool(model.command) and any(result.outputs for result in results)
    if printed and (had_an_example or any(each.data for each in model.with_entries)):
        return WITHHELD
    return printed
