"""Write a file whole or not at all."""

import contextlib
import os


def write_atomically(path: str, text: str) -> None:
    """Raises OSError."""
    if os.path.exists(path) and not os.path.isfile(path):  # /dev/stdout or a pipe
        target = path
    else:
        path = os.path.realpath(path)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        target = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        with open(target, "w", encoding="utf-8", errors="replace", newline="\n") as file:
            file.write(text)
        if target != path:
            os.replace(target, path)
    finally:
        if target != path:
            with contextlib.suppress(OSError):
                os.unlink(target)
