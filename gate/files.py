"""Write a file whole or not at all."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator

DESCRIPTOR = re.compile(r"/dev/(stdout|stderr|fd/\d+)|/proc/\w+/fd/\d+")


def is_stream(path: str) -> bool:
    """Whether it is a device, a pipe or an open descriptor, which can be written to but not replaced."""
    return bool(DESCRIPTOR.fullmatch(path)) or (os.path.exists(path) and not os.path.isfile(path))


def is_among(path: str, others: Iterable[str | None]) -> bool:
    """Whether one of them names the same file, which need not exist."""
    return os.path.realpath(path) in [os.path.realpath(other) for other in others if other]


def write_atomically(path: str, text: str) -> None:
    """Raises OSError."""
    if is_stream(path):
        _append(path, text)
        return
    with _replacing(path) as temporary:
        _append(temporary, text)


def replace_contents(path: str, data: bytes) -> None:
    """Of a file of the user's, which keeps its mode. Raises OSError."""
    with _replacing(path) as temporary:
        with open(temporary, "wb") as file:
            file.write(data)
        shutil.copymode(path, temporary)


@contextlib.contextmanager
def _replacing(path: str) -> Iterator[str]:
    path = os.path.realpath(path)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    temporary = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        yield temporary
        os.replace(temporary, path)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(temporary)


def _append(path: str, text: str) -> None:
    with open(path, "a", encoding="utf-8", errors="replace", newline="\n") as file:
        file.write(text)
