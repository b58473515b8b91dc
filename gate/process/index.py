"""What git has staged."""

import functools
import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from gate.process.needs import child_environment

EMPTY_BLOBS = ("e69de29bb2d1", "473a0f4c3be8")  # by SHA-1 and SHA-256, as after `git add -N`


@dataclass(frozen=True)
class Index:
    root: str  # of the repository
    file: str | None = None  # `git commit -a` gives its hooks a temporary index

    @classmethod
    def of(cls, root: str) -> "Index":
        """With the index that the environment names, if that is this repository's."""
        named = os.environ.get("GIT_INDEX_FILE")
        if not named:
            return cls(root)
        path = os.path.realpath(os.path.join(root, named))
        own_folder = cls(root)._git("rev-parse", "--absolute-git-dir")
        is_ours = own_folder is not None and os.path.dirname(path) == os.path.realpath(own_folder.rstrip("\n"))
        return cls(root, path if is_ours else None)

    def entry(self, path: str) -> str:
        """The id of what is staged for that file. Empty where git does not track it, or knows no content of it."""
        return self._entries.get(self._name(path), "")

    @functools.cached_property
    def _entries(self) -> dict[str, str]:
        entries = {}
        for line in filter(None, (self._git("ls-files", "--stage", "-z") or "").split("\0")):
            mode, blob, stage, name = re.split("[ \t]", line, maxsplit=3)
            is_a_file, is_in_conflict = mode.startswith("100"), stage != "0"
            if is_a_file and not is_in_conflict and not blob.startswith(EMPTY_BLOBS):
                entries[name] = blob
        return entries

    def write_out(self, paths: Sequence[str], folder: str) -> list[str]:
        """Write these tracked files into `folder` as a checkout would, so also through Git LFS. Raises OSError."""
        names = [self._name(path) for path in paths]
        if self._git("checkout-index", "--force", f"--prefix={folder}/", "--", *names) is None:
            raise OSError(f"git cannot check out {', '.join(names)}")
        return [os.path.join(folder, name) for name in names]

    def _name(self, path: str) -> str:
        return os.path.relpath(os.path.realpath(path), os.path.realpath(self.root)).replace(os.sep, "/")

    def _git(self, *words: str) -> str | None:
        variables = child_environment() | ({"GIT_INDEX_FILE": self.file} if self.file else {})
        command = ["git", "--literal-pathspecs", "-c", f"core.hooksPath={os.devnull}", *words]
        try:
            done = subprocess.run(command, cwd=self.root, env=variables, capture_output=True, check=True)
        except (OSError, subprocess.SubprocessError):
            return None
        return os.fsdecode(done.stdout)
