"""Where the hook and the action can fetch this gate from: the repository that it was installed from."""

import json
import os
import re
from dataclasses import dataclass
from importlib import metadata
from urllib.parse import urlsplit
from urllib.request import url2pathname

from gate import __version__
from gate.scaffold.code import git

HOSTED = re.compile(r"(?:https://|(?:ssh://)?git@)[^/:]*github[^/:]*[/:]([\w.-]+/[\w.-]+?)(?:\.git)?/?")


@dataclass(frozen=True)
class Origin:
    repository: str  # a URL, or a folder
    revision: str

    @property
    def slug(self) -> str | None:
        """OWNER/NAME, where it is on GitHub."""
        match = HOSTED.fullmatch(self.repository)
        return match[1] if match else None

    @property
    def is_local(self) -> bool:
        return os.path.isdir(self.repository) or self.repository.startswith("file:")

    @property
    def fixed_revision(self) -> str:
        """For the hook: pre-commit never fetches a revision twice, so it warns of one that can move, such as `v1`."""
        if not can_move(self.revision):
            return self.revision
        if os.path.isdir(self.repository):
            return git(self.repository, "rev-parse", "--verify", f"{self.revision}^{{commit}}") or self.revision
        if f"v{__version__}".startswith(f"{self.revision}."):
            return f"v{__version__}"
        return self.revision


def can_move(revision: str) -> bool:
    """By pre-commit's own rule: it is neither a commit nor a version with a dot."""
    return "." not in revision and not re.fullmatch(r"[0-9a-fA-F]+", revision)


def named(text: str) -> Origin | None:
    """From REPOSITORY@REVISION, where a bare OWNER/NAME is on github.com."""
    repository, _, revision = text.rpartition("@")
    if not repository or not re.fullmatch(r"\w[\w./-]*", revision):
        return None
    if os.path.isdir(repository):
        return Origin(os.path.abspath(repository), revision)
    if re.fullmatch(r"[\w.-]+/[\w.-]+", repository):
        return Origin(f"https://github.com/{repository}", revision)
    return Origin(_public(repository), revision)


def installed() -> Origin | None:
    """From pip's record of the install. None for a wheel, which does not say where it came from."""
    try:
        record = json.loads(metadata.distribution("onnx-export-gate").read_text("direct_url.json") or "{}")
    except (metadata.PackageNotFoundError, ValueError):
        return None
    if "vcs_info" in record:
        return Origin(_public(record["url"]), record["vcs_info"]["commit_id"])
    if "dir_info" in record:
        return _of_checkout(url2pathname(urlsplit(record["url"]).path))
    return None


def _of_checkout(folder: str) -> Origin | None:
    """Its remote if that has this commit, and otherwise the folder itself."""
    if not folder or not os.path.exists(os.path.join(folder, ".git")):
        return None
    head = git(folder, "rev-parse", "HEAD")
    if not head:
        return None
    is_pushed = git(folder, "branch", "--remotes", "--list", "origin/*", "--contains", head)
    if is_pushed and (remote := git(folder, "remote", "get-url", "origin")):
        return Origin(_public(remote), head)
    return Origin(folder, head)


def _public(url: str) -> str:
    """A clone's URL may hold a token."""
    return re.sub(r"^(https?://)[^/]*@", r"\1", url)
