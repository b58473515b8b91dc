"""Which commit of the base branch a pull request's changes were applied to."""

import subprocess
from collections.abc import Mapping

from gate.github import event


def of_checkout(folder: str, variables: Mapping[str, str]) -> str | None:
    """None where the checkout cannot tell, as at depth 1 on the pull request's own head.

    The event's `base.sha` alone will not do: it can be older than the commit that GitHub merged with.
    """
    pull = event.dig(event.payload(variables), "pull_request")
    header = _git(folder, "cat-file", "commit", "HEAD").partition("\n\n")[0]  # names parents that were not fetched
    parents = [line.removeprefix("parent ") for line in header.splitlines() if line.startswith("parent ")]
    if len(parents) == 2 and parents[1] == event.dig(pull, "head", "sha"):
        return parents[0]
    for base in (f"refs/remotes/origin/{variables.get('GITHUB_BASE_REF')}", event.dig(pull, "base", "sha")):
        if common := _git(folder, "merge-base", "--end-of-options", "HEAD", str(base)):
            return common
    return None


def _git(folder: str, *words: str) -> str:
    """What it prints; nothing where it fails."""
    command = ["git", "-c", "safe.directory=*", *words]  # in a container job, the checkout is another user's
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", errors="replace", check=True)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.strip()
