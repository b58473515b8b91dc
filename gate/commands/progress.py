"""What the user sees on stderr while models run."""

import os
import shutil
import sys
import threading
import time

from gate.text import one_line

ERASE_LINE = "\r\x1b[K"
QUIET_SECONDS = 10  # in a pipe, between lines


class Progress:
    """On a terminal, one line that is redrawn. In a pipe, a line now and then."""

    def __init__(self, total: int, *, verbose: bool = False, brief: bool = False) -> None:
        self.total, self.verbose, self.brief = total, verbose, brief
        self.redraws = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._active: dict[str, str] = {}
        self._done = 0
        self._last_line = time.monotonic()
        self._lock = threading.Lock()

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

    def finished(self, model: str, log: str) -> None:
        with self._lock:
            self._active.pop(model, None)
            self._done += 1
            if self.verbose and log:
                lines = [f"--- log of {one_line(model)}", log.rstrip("\n")]
                if os.environ.get("GITHUB_ACTIONS"):  # a model's output must not be read as workflow commands
                    token = os.urandom(16).hex()
                    lines = [f"::stop-commands::{token}", *lines, f"::{token}::"]
                self._say("\n".join(lines))
            self._draw()

    def close(self) -> None:
        if self.redraws:
            print(ERASE_LINE, end="", file=sys.stderr, flush=True)

    def _draw(self) -> None:
        doing = "; ".join(f"{name}: {text}" for name, text in self._active.items())
        line = one_line(f"[{self._done}/{self.total}] {doing}")
        if self.redraws:
            width = shutil.get_terminal_size().columns - 1  # a line that wraps cannot be erased
            print(ERASE_LINE + line[:width], end="", file=sys.stderr, flush=True)
        elif self._active and not self.brief and time.monotonic() - self._last_line > QUIET_SECONDS:
            self._say(line)

    def _say(self, text: str) -> None:
        self.close()
        print(text, file=sys.stderr, flush=True)
        self._last_line = time.monotonic()
