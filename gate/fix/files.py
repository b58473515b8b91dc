"""The user's files as `fix` has read them: their text, their diff, and writing them back in their own encoding."""

import difflib
import io
import os
import tokenize
from collections.abc import Mapping

import yaml

from gate import files
from gate.errors import GateError


class Files:
    def __init__(self, folder: str, root: str) -> None:
        """Names are relative to `folder`, the config's. `root` is the repository's."""
        self.folder, self.root = folder, root
        self.texts: dict[str, str] = {}
        self._encodings: dict[str, str] = {}

    def read(self, name: str) -> str | None:
        """With its own line endings. None for a file that the repository does not hold."""
        if name not in self.texts:
            if self.from_root(name).startswith("../") or not os.path.isfile(self._path(name)):
                return None
            data = self._bytes(name)
            self._encodings[name] = _encoding(name, data)
            self.texts[name] = data.decode(self._encodings[name])
        return self.texts[name]

    def encoded(self, texts: Mapping[str, str]) -> dict[str, bytes]:
        """By their paths from the repository's root."""
        return {self.from_root(name): text.encode(self._encodings[name]) for name, text in texts.items()}

    def from_root(self, name: str) -> str:
        return os.path.relpath(self._path(name), os.path.realpath(self.root)).replace(os.sep, "/")

    def diff(self, texts: Mapping[str, str]) -> bytes:
        """As `git apply` takes it."""
        lines = []
        before = self.encoded({name: self.texts[name] for name in texts})
        for path, data in sorted(self.encoded(texts).items()):
            old, new = os.fsencode(f"a/{path}"), os.fsencode(f"b/{path}")
            lines.append(b"diff --git %s %s\n" % (old, new))
            lines += difflib.diff_bytes(difflib.unified_diff, _lines(before[path]), _lines(data), old, new)
        return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)

    def write(self, texts: Mapping[str, str]) -> None:
        """Raises GateError."""
        for name in texts:
            if self._bytes(name) != self.texts[name].encode(self._encodings[name]):
                raise GateError(f"{name} has changed while the fix was tried, so nothing was written. Run it again.")
        for name, text in texts.items():
            try:
                files.replace_contents(self._path(name), text.encode(self._encodings[name]))
            except OSError as error:
                raise GateError(f"cannot write {name}: {error.strerror}.") from None

    def _path(self, name: str) -> str:
        return os.path.realpath(os.path.join(self.folder, name))

    def _bytes(self, name: str) -> bytes:
        try:
            with open(self._path(name), "rb") as file:
                return file.read()
        except OSError as error:
            raise GateError(f"cannot read {name}: {error.strerror}.") from None


def _encoding(name: str, data: bytes) -> str:
    if name.endswith(".py"):
        return tokenize.detect_encoding(io.BytesIO(data).readline)[0]
    return str(yaml.reader.Reader(data).encoding)


def _lines(data: bytes) -> list[bytes]:
    return io.BytesIO(data).readlines()
