"""Work in a forked child while this process exports, so that the second core is not idle (Linux)."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import time
import warnings
from typing import Any, Callable

POLL_SECONDS = 0.005
STALLED_SECONDS = 2  # without using the CPU: a thread pool that did not survive the fork. The work is then done anew.


class Ahead:
    def __init__(self, work: Callable[[], Any], path: str) -> None:
        """`work` returns JSON, which the child leaves at `path`."""
        self._path = path
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # about threads, for which see STALLED_SECONDS
            self._pid = os.fork()
        if self._pid:
            return
        try:
            text = json.dumps(work())
            with open(path, "w", encoding="ascii") as file:
                file.write(text)
        finally:
            os._exit(0)

    def result(self) -> Any:
        """None where the child did not finish."""
        with contextlib.suppress(OSError):  # the user's code may have reaped it
            self._wait()
        try:
            with open(self._path, encoding="ascii") as file:
                return json.load(file)
        except (OSError, ValueError):
            return None

    def _wait(self) -> None:
        used, since = self._cpu_ticks(), time.monotonic()
        while not os.waitpid(self._pid, os.WNOHANG)[0]:
            time.sleep(POLL_SECONDS)
            if self._cpu_ticks() != used:
                used, since = self._cpu_ticks(), time.monotonic()
            elif time.monotonic() - since > STALLED_SECONDS:
                os.kill(self._pid, signal.SIGKILL)

    def _cpu_ticks(self) -> list[bytes]:
        with open(f"/proc/{self._pid}/stat", "rb") as file:
            return file.read().rpartition(b")")[2].split()[11:13]  # utime and stime
