"""What a child process is, and what it may see. Kept apart from child.py, which a cache hit need not import."""

import os
import re
from dataclasses import dataclass
from typing import Literal

Role = Literal["judge", "source", "runtime"]

# The user's code must not get GitHub's tokens, write to the job's files, or act on the commit in progress.
TOKENS = {
    *("GITHUB_TOKEN", "GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "INPUT_TOKEN"),
    *("ACTIONS_RUNTIME_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_URL"),
}
TOKEN_FORM = re.compile(r"(?<![A-Za-z0-9])(gh[pousr]_|github_pat_)[A-Za-z0-9_]{36}")
SHORTEST_TOKEN = 20  # a placeholder such as "x" would be found in every other variable
WITHHELD = {
    *TOKENS,
    *("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE", "GITHUB_STEP_SUMMARY"),
    *("GIT_INDEX_FILE", "GIT_DIR", "GIT_WORK_TREE", "GIT_PREFIX"),
}


@dataclass(frozen=True)
class Need:
    """A kind of child process. Models with equal needs share a server."""

    python: str
    role: Role
    preload: tuple[str, ...] = ()  # modules; one that starts with a dot is the role's own
    paths: tuple[str, ...] = ()


def child_environment() -> dict[str, str]:
    """Without a GitHub token, under whichever name a workflow has put it."""
    tokens = [value for name in TOKENS if len(value := os.environ.get(name, "")) >= SHORTEST_TOKEN]

    def holds_a_token(value: str) -> bool:
        return bool(TOKEN_FORM.search(value)) or any(token in value for token in tokens)

    kept = {name: value for name, value in os.environ.items() if name not in WITHHELD and not holds_a_token(value)}
    return _with_whole_git_settings(kept)


def _with_whole_git_settings(variables: dict[str, str]) -> dict[str, str]:
    """git takes settings as numbered pairs, and refuses to run where a key or a value below the count is missing."""
    count = variables.get("GIT_CONFIG_COUNT", "")
    if not count.isdecimal():
        return variables
    pairs = []
    for number in range(min(int(count), len(os.environ))):
        key = variables.pop(f"GIT_CONFIG_KEY_{number}", None)
        value = variables.pop(f"GIT_CONFIG_VALUE_{number}", None)
        if key is not None and value is not None:
            pairs.append((key, value))
    for number, (key, value) in enumerate(pairs):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables | {"GIT_CONFIG_COUNT": str(len(pairs))}
