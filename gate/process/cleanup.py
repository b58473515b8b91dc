"""Removes a run's scratch folder once the host has finished, or has been killed: `python cleanup.py FOLDER`.

The host writes the process group of each server that it starts, and holds the pipe open for as long as it lives.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time

ENDED = "ended"  # the host has stopped its processes itself
PATIENCE_SECONDS = 2


class Cleanup:
    """The host's end of that process."""

    def __init__(self, folder: str) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", os.path.abspath(__file__), folder],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def watch(self, group: int) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError):
            self._process.stdin.write(b"%d\n" % group)

    def close(self) -> None:
        """Returns when the folder is gone."""
        self._process.communicate(ENDED.encode())


def _send(groups: list[int], number: int) -> list[int]:
    """Returns the groups that still exist."""
    alive = []
    for group in groups:
        with contextlib.suppress(OSError):
            os.killpg(group, number)
            alive.append(group)
    return alive


def _end(groups: list[int]) -> None:
    """SIGTERM first, on which a server kills what it has forked."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    groups = _send(groups, signal.SIGTERM)
    while (groups := _send(groups, 0)) and time.monotonic() < deadline:
        time.sleep(0.02)
    if groups:
        _send(groups, signal.SIGKILL)


def _remove(folder: str) -> None:
    """A dying process may still add a file, and the user's code may have left a read-only folder."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    shutil.rmtree(folder, ignore_errors=True)
    while os.path.exists(folder) and time.monotonic() < deadline:
        for parent, folders, files in os.walk(folder):
            _make_writable(parent, folders)
            if sys.platform == "win32":  # only there does a read-only file resist removal
                _make_writable(parent, files)
        time.sleep(0.02)
        shutil.rmtree(folder, ignore_errors=True)


def _make_writable(parent: str, names: list[str]) -> None:
    for name in names:
        path = os.path.join(parent, name)
        with contextlib.suppress(OSError):
            if not os.path.islink(path):
                os.chmod(path, 0o700)


if __name__ == "__main__":
    words = sys.stdin.read().split()
    if ENDED not in words:
        _end([int(word) for word in words])
    _remove(sys.argv[1])
