"""Write a file whole or not at all."""

import contextlib
import os


def write_atomically(path: str, text: str) -> None:
    """Raises OSError."""
    if os.path.exists(path) and not os.path.isfile(path):  # /dev/stdout or a pipe, which cannot be replaced
        _write(path, text)
        return
    path = os.path.realpath(path)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    temporary = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        _write(temporary, text)
        os.replace(temporary, path)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(temporary)


def _write(path: str, text: str) -> None:
    with open(path, "w", encoding="utf-8", errors="replace", newline="\n") as file:
        file.write(text)
