"""The cache's folder. Whatever is unreadable counts as absent, and only what has one of our names is ever removed.

format-1/SLOT-KEY.entry    a verdict and its facts; a slot is one model of one config
format-1/SLOT-KEY.files/   its exported files
format-1/SLOT.log          what the model printed when it last failed
format-1/digests           see gate/cache/digests.py
"""

import contextlib
import hashlib
import json
import os
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from gate.process import artifacts

FORMAT = "format-1"
OURS = re.compile(r"[0-9a-f]{16}(-[0-9a-f]{16}\.(entry|files)|\.log|\.tmp)")
SLOT_LETTERS = KEY_LETTERS = 16
ENTRIES_PER_SLOT, FILES_PER_SLOT = 8, 2  # for other branches, and for undoing an edit
ABANDONED_SECONDS = 3600
TAGS = {".gitignore": "*\n", "CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55\n"}


class CacheFolder:
    def __init__(self, folder: str) -> None:
        self.top, self.folder = folder, os.path.join(folder, FORMAT)
        self._slots: dict[str, list[str]] | None = None

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    def entries(self, slot: str) -> list[str]:
        """As they were when first asked for, the last used first."""
        if self._slots is None:
            self._slots = {}
            for name, _ in self._newest_first():
                if name.endswith(".entry"):
                    self._slots.setdefault(name.partition("-")[0], []).append(name.removesuffix(".entry"))
        return self._slots.get(slot, [])

    def read(self, name: str) -> list[bytes] | None:
        """The JSON documents of a file, if its checksum is right."""
        try:
            with open(self.path(name), "rb") as file:
                checksum, _, body = file.read().partition(b"\n")
        except OSError:
            return None
        if checksum != hashlib.sha256(body).hexdigest().encode():
            return None
        return body.split(b"\n")

    def write(self, name: str, documents: Sequence[Any]) -> None:
        """Raises OSError."""
        body = b"\n".join(json.dumps(document, separators=(",", ":")).encode() for document in documents)
        self.write_bytes(name, hashlib.sha256(body).hexdigest().encode() + b"\n" + body)

    def write_bytes(self, name: str, content: bytes) -> None:
        with self.staging(name) as path, open(path, "xb") as file:
            file.write(content)

    @contextlib.contextmanager
    def staging(self, name: str) -> Iterator[str]:
        """A path to fill with a file or a folder, which then takes the place of `name`, whole. Raises OSError."""
        self._create()
        staged = self._temporary()
        try:
            yield staged
            if os.path.isdir(staged):
                self.remove(name)
            os.replace(staged, self.path(name))
        finally:
            _delete(staged)

    def touch(self, name: str) -> None:
        with contextlib.suppress(OSError):
            os.utime(self.path(name))

    def remove(self, name: str) -> None:
        """Renamed first, so that another gate never sees half a folder."""
        doomed = self._temporary()
        with contextlib.suppress(OSError):
            os.rename(self.path(name), doomed)
            _delete(doomed)

    def remove_files(self) -> None:
        """Those of every entry, and what a killed run was storing."""
        for name, _ in self._newest_first():
            if name.endswith((".files", ".tmp")) and os.path.isdir(self.path(name)):
                self.remove(name)

    def prune(self, most_bytes: int) -> None:
        """Verdicts are small and save the most, so exported files go first; the least recently used of each."""
        found = self._newest_first()
        for name, used in found:
            if name.endswith(".tmp") and time.time() - used > ABANDONED_SECONDS:
                _delete(self.path(name))
        names = [name for name, _ in found]
        room = most_bytes - _size(self.path("digests"))
        for ending, most in ((".entry", ENTRIES_PER_SLOT), (".log", 1), (".files", FILES_PER_SLOT)):
            kept: Counter[str] = Counter()
            for name in (name for name in names if name.endswith(ending)):
                slot = name[:SLOT_LETTERS]
                if kept[slot] < most and (size := _size(self.path(name))) <= room:
                    kept[slot] += 1
                    room -= size
                else:
                    self.remove(name)

    def _newest_first(self) -> list[tuple[str, float]]:
        found = []
        with contextlib.suppress(OSError):
            for name in filter(OURS.fullmatch, os.listdir(self.folder)):
                with contextlib.suppress(OSError):
                    found.append((name, os.lstat(self.path(name)).st_mtime))
        return sorted(found, key=lambda pair: -pair[1])

    def _temporary(self) -> str:
        return self.path(f"{os.urandom(8).hex()}.tmp")

    def _create(self) -> None:
        os.makedirs(self.folder, exist_ok=True)
        # --cache-dir may name a folder that holds the user's files too, and git must go on seeing those.
        tagged = [self.folder]
        if set(os.listdir(self.top)) <= {FORMAT, *TAGS}:
            tagged.append(self.top)
        for folder in tagged:
            for name, text in TAGS.items():
                path = os.path.join(folder, name)
                if not _size(path):
                    with open(path, "w", encoding="utf-8") as file:
                        file.write(text)


def _size(path: str) -> int:
    if os.path.isdir(path):
        return sum(_size(os.path.join(folder, name)) for folder, _, names in os.walk(path) for name in names)
    try:
        return os.path.getsize(path)
    except OSError:
        return 0


def _delete(path: str) -> None:
    with contextlib.suppress(OSError):
        artifacts.remove(path)
