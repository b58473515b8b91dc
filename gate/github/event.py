"""What the runner's variables and the event's payload say about this run. Nothing here comes from the report."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gate.report.markdown import Links


@dataclass(frozen=True)
class Event:
    repository: str
    api: str
    graphql: str
    links: Links
    pull: int | None = None
    head: tuple[str, str] | None = None  # under workflow_run, the repository and branch of a pull request to look up


def dig(data: Any, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def read(environment: Mapping[str, str]) -> Event:
    try:
        with open(environment.get("GITHUB_EVENT_PATH", ""), "rb") as file:
            payload = json.load(file)
    except (OSError, ValueError):
        payload = None
    repository = environment.get("GITHUB_REPOSITORY", "")
    api = (environment.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/")
    home = f"{(environment.get('GITHUB_SERVER_URL') or 'https://github.com').rstrip('/')}/{repository}"
    earlier = dig(payload, "workflow_run")
    # For a pull request GITHUB_SHA is a merge commit that nobody wrote, and under workflow_run the default branch.
    commit = dig(payload, "pull_request", "head", "sha") or dig(earlier, "head_sha") or environment.get("GITHUB_SHA")
    commit = commit if re.fullmatch(r"\w+", str(commit or "")) else None
    run = dig(earlier, "id") or environment.get("GITHUB_RUN_ID")
    links = Links(commit, commit and f"{home}/blob/{commit}", run and f"{home}/actions/runs/{run}")
    head = dig(earlier, "head_repository", "full_name"), dig(earlier, "head_branch")
    return Event(
        repository,
        api,
        environment.get("GITHUB_GRAPHQL_URL") or f"{api.removesuffix('/v3')}/graphql",
        links if repository else Links(),
        dig(payload, "pull_request", "number") or (dig(payload, "pull_request") and dig(payload, "number")) or None,
        head if all(head) and dig(earlier, "event") == "pull_request" else None,
    )
