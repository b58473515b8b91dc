"""The SHA-256 of files, remembered for as long as nothing has written to them."""

import hashlib
import io
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator

from gate.worker.reads import states

CHUNK_BYTES = 1 << 22
MOST_UNUSED = 10_000  # remembered, besides the files of this run


class Unsettled(Exception):
    """There is no telling what the model read; the message says why."""


class Digests:
    def __init__(self, remembered: dict[str, str]) -> None:
        """`remembered` maps a path to its signature and digest, the most recently used last."""
        self._unused = remembered
        self._used: dict[str, str] = {}
        self._hashing: dict[str, threading.Lock] = {}
        self.changed = self.cancelled = False

    def of(self, path: str, *, installed: bool = False, essence: Callable[[bytes], bytes] | None = None) -> str:
        """`SIZE:DIGEST` of a file or of its `essence`, or else what kind of thing is there. Raises Unsettled."""
        found = states.status(path)
        kind = states.kind(found)
        if found is None or kind != states.FILE:
            return kind
        key, signature = path, states.signature(found)
        if essence:
            key += "\0"  # remembered apart from the digest of the whole file
        if known := self._recall(key, signature, installed):
            return known
        with self._hashing.setdefault(key, threading.Lock()):  # the variants of a matrix share their weights
            if known := self._recall(key, signature, installed):
                return known
            is_racy = states.is_racy(found, time.time_ns())
            digest = self._hash(path, essence)
            if states.signature(states.status(path)) != signature:
                raise Unsettled(f"the {kind} {path} changed during the run")
            if not is_racy:
                self._used[key], self.changed = f"{signature} {digest}", True
        return digest

    def forget(self, folder: str) -> None:
        for key in [key for key in list(self._used) if key.startswith(folder + os.sep)]:
            self._used.pop(key, None)

    def worth_keeping(self) -> dict[str, str]:
        unused = [pair for pair in self._unused.items() if pair[0] not in self._used]
        return dict(unused[-MOST_UNUSED:]) | self._used

    def _recall(self, key: str, signature: str, installed: bool) -> str | None:
        if sys.platform == "win32" and not installed:  # its ctime is the time of creation
            return None
        known = self._used.get(key) or self._unused.get(key, "")
        recorded, _, digest = known.partition(" ")
        if recorded != signature:
            return None
        self._used[key] = known
        return digest

    def _hash(self, path: str, essence: Callable[[bytes], bytes] | None) -> str:
        hashed, size = hashlib.sha256(), 0
        try:
            with open(path, "rb", buffering=0) as file:
                for chunk in _chunks(file, essence):
                    if self.cancelled:
                        raise Unsettled("the run was stopped")
                    hashed.update(chunk)
                    size += len(chunk)
        except OSError as error:
            raise Unsettled(f"{path} cannot be read: {error.strerror}") from None
        return f"{size}:{hashed.hexdigest()[:32]}"


def _chunks(file: io.FileIO, essence: Callable[[bytes], bytes] | None) -> Iterator[bytes]:
    if essence:
        yield essence(file.readall())
        return
    while chunk := file.read(CHUNK_BYTES):
        yield chunk


def size_in(digest: str) -> int | None:
    """The size of the file that `Digests.of` gave this for; None where it found no file."""
    size = digest.partition(":")[0]
    if not size.isdecimal():
        return None
    return int(size)


def of_text(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
