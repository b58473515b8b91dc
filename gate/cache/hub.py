"""Models from the Hugging Face hub. A commit's files never change, so a verdict holds where they are not downloaded."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = re.compile(r"(.*[\\/](?:models|datasets)--[\w.-]+)(?:[\\/]|$)")
COMMIT = re.compile(r"[0-9a-f]{40}")
# What the hub's client keeps beside the repositories.
BOOKKEEPING = re.compile(r"(CACHEDIR\.TAG|version\w*\.txt|\.locks|blobs)([\\/]|$)")
BESIDE_THE_CACHE = re.compile(
    r"token|stored_tokens|\.(agent|check|last|update)\w*(\.json)?"
)  # in HF_HOME, whose folder `hub` is the cache
TIMEOUT = 30
ON = ("1", "ON", "YES", "TRUE")


@dataclass(frozen=True)
class Branch:
    """One that a model followed, by its file in the hub's local cache: REPOSITORY/refs/NAME."""

    path: str

    @property
    def repository(self) -> str:
        """As in the hub's addresses."""
        return os.path.basename(repository_of(self.path) or "").removeprefix("models--").replace("--", "/")

    @property
    def name(self) -> str:
        refs = os.path.join(repository_of(self.path) or "", "refs")
        return os.path.relpath(self.path, refs).replace(os.sep, "/")

    def local_commit(self) -> str | None:
        try:
            with open(self.path, encoding="ascii") as file:
                return file.read().strip()
        except (OSError, ValueError):
            return None


class Folders:
    """The repositories in the hub's local cache that one run has touched."""

    def __init__(self, paths: Iterable[str]) -> None:
        named = {repository_of(path) for path in paths}
        self._repositories = {each for each in named if each and os.path.isdir(os.path.join(each, "snapshots"))}
        self._caches = set(map(os.path.dirname, self._repositories))

    def holds(self, path: str) -> bool:
        if repository_of(path) in self._repositories:
            return True
        home, name = os.path.split(path)
        if os.path.join(home, "hub") in self._caches and BESIDE_THE_CACHE.fullmatch(name):
            return True
        return any(path.startswith(top + os.sep) and BOOKKEEPING.match(path, len(top) + 1) for top in self._caches)

    def lie_under(self, folder: str) -> bool:
        return any((top + os.sep).startswith(folder + os.sep) for top in self._caches)


def repository_of(path: str) -> str | None:
    found = REPOSITORY.match(path)
    return found[1] if found else None


def is_in(part: str, path: str) -> bool:
    """Whether that is a file under a repository's `snapshots` or `refs`."""
    return path.startswith(os.path.join(repository_of(path) or "?", part, "")) and os.path.isfile(path)


def ask(branch: Branch, file: str, python: str, variables: Mapping[str, str]) -> str | None:
    """The commit that the branch has on the hub, asked for by the project's own client. None without an answer."""
    if any(variables.get(name, "").upper() in ON for name in ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")):
        return None
    import subprocess  # most cache hits start no process

    question = Path(__file__).with_name("hub_question.py").read_text("utf-8")
    command = [python, "-B", "-c", question, branch.repository, branch.name, file]
    try:
        # Away from the project, whose own modules would come first.
        done = subprocess.run(command, cwd=os.sep, env=variables, capture_output=True, timeout=TIMEOUT, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    commit = COMMIT.search(os.fsdecode(done.stdout))
    return commit[0] if commit else None


def unasked_note(branch: Branch, commit: str) -> str:
    return (
        f"this cached verdict is of commit {commit[:12]} of {branch.repository}, whose branch {branch.name} "
        "may have moved on the hub since. Pin revision= to a commit"
    )
