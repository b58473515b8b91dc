"""A model's time limit.

It counts from when the process that holds the model has started. Models share that start, importing a framework, so
counting it would make a verdict depend on --jobs and on which model came first. The process marks the moment by
creating `stack_file`, and writes its stack there when the time is up.
"""

import os
import threading
import time
from collections.abc import Callable

START_SECONDS = 600
GRACE_SECONDS = 0.25  # to finish writing the stack


class Clock:
    def __init__(self, timeout: float, stack_file: str, on_expiry: Callable[[], None]) -> None:
        self._timeout, self._stack_file, self._on_expiry = timeout, stack_file, on_expiry
        self._created = time.monotonic()
        self._stopped = threading.Event()
        self._fired = False
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def began(self) -> bool:
        return os.path.exists(self._stack_file)

    @property
    def expired(self) -> bool:
        return self._fired or (self.began and os.path.getsize(self._stack_file) > 0)

    def stop(self) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        left = longest = self._timeout + GRACE_SECONDS
        while left > 0:
            if self._stopped.wait(min(left, longest)):
                return
            left = self._left()
        self._fired = True
        self._on_expiry()

    def _left(self) -> float:
        try:
            marked = os.stat(self._stack_file)
        except OSError:
            return self._created + START_SECONDS - time.monotonic()
        deadline = marked.st_mtime + self._timeout
        if marked.st_size:  # the process is writing its stack, so its time is up already
            deadline = marked.st_mtime
        return deadline + GRACE_SECONDS - time.time()
