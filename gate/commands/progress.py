"""What the user sees on stderr while models run."""

import contextlib
import os
import shutil
import sys
import threading
import time
from collections.abc import Sequence

from gate.model.result import ModelResult
from gate.text import one_line

ERASE_LINE = "\r\x1b[K"
QUIET_SECONDS = 10  # in a pipe, between lines
LONG_SECONDS = 5  # a shorter run has its report soon enough
TICK_SECONDS = 1


class Progress:
    """On a terminal, one line that is redrawn. In a pipe, a line now and then. In a long run, each verdict too."""

    def __init__(self, total: int, *, verbose: bool = False, brief: bool = False) -> None:
        self.total, self.verbose, self.brief = total, verbose, brief
        self.redraws = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._active: dict[str, str] = {}
        self._verdicts: list[str] = []  # that have not been shown
        self._done = 0
        self._started = self._last_line = time.monotonic()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._tick, daemon=True).start()

    def explain(self, model: str, text: str) -> None:
        if self.verbose:
            with self._lock:
                self._say(one_line(f"{model}: {text}"))

    def working(self, model: str, text: str) -> None:
        with self._lock:
            self._active[model] = text
            if self.verbose:
                self._say(one_line(f"{model}: {text}"))
            self._draw()

    def finished(self, model: str, results: Sequence[ModelResult], log: str) -> None:
        with self._lock:
            self._active.pop(model, None)
            self._done += 1
            if not self.brief and self._done < self.total:
                self._verdicts += [f"{each.status.upper():5} {each.name}" for each in results if not each.cached]
            if self.verbose and log:
                lines = [f"--- log of {one_line(model)}", log.rstrip("\n")]
                if os.environ.get("GITHUB_ACTIONS"):  # a model's output must not be read as workflow commands
                    token = os.urandom(16).hex()
                    lines = [f"::stop-commands::{token}", *lines, f"::{token}::"]
                self._say("\n".join(lines))
            self._draw()

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            self._erase()

    def _tick(self) -> None:
        while not self._closed.wait(TICK_SECONDS):
            with self._lock, contextlib.suppress(OSError):
                if not self._closed.is_set():
                    self._draw()

    def _erase(self) -> None:
        if self.redraws:
            print(ERASE_LINE, end="", file=sys.stderr, flush=True)

    def _draw(self) -> None:
        seconds = int(time.monotonic() - self._started)
        while self._verdicts and seconds >= LONG_SECONDS:
            self._say(one_line(self._verdicts.pop(0)))
        doing = "; ".join(f"{name}: {text}" for name, text in self._active.items())
        line = one_line(f"[{self._done}/{self.total}, {seconds // 60}:{seconds % 60:02}] {doing}")
        if self.redraws:
            width = shutil.get_terminal_size().columns - 1  # a line that wraps cannot be erased
            print(ERASE_LINE + line[:width], end="", file=sys.stderr, flush=True)
        elif self._active and not self.brief and time.monotonic() - self._last_line > QUIET_SECONDS:
            self._say(line)

    def _say(self, text: str) -> None:
        self._erase()
        print(text, file=sys.stderr, flush=True)
        self._last_line = time.monotonic()
