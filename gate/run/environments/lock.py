"""A lock between processes, which the system lets go of when its holders die."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

if sys.platform == "win32":
    import msvcrt

    def _take(descriptor: int) -> bool:
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        return True
else:
    import fcntl

    def _take(descriptor: int) -> bool:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True


@contextlib.contextmanager
def hold(path: str, on_wait: Callable[[], None] | None) -> Iterator[int]:
    """Gives the descriptor; a child that inherits it holds the lock too. Without `on_wait`, raises rather than wait."""
    with open(path, "ab") as file:
        if not _take(file.fileno()):
            if on_wait is None:
                raise BlockingIOError(path)
            on_wait()
            while not _take(file.fileno()):
                time.sleep(0.1)
        yield file.fileno()
