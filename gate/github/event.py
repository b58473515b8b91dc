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
        if not isinstance(data, dict):
            return None
        data = data.get(key)
    return data


def read(environment: Mapping[str, str]) -> Event:
    sent = payload(environment)
    api = (environment.get("GITHUB_API_URL") or "https://api.github.com").rstrip("/")
    return Event(
        repository=environment.get("GITHUB_REPOSITORY", ""),
        api=api,
        graphql=environment.get("GITHUB_GRAPHQL_URL") or f"{api.removesuffix('/v3')}/graphql",
        links=_links(environment, sent),
        pull=_pull(sent),
        head=_head(dig(sent, "workflow_run")),
    )


def payload(environment: Mapping[str, str]) -> Any:
    try:
        with open(environment.get("GITHUB_EVENT_PATH", ""), "rb") as file:
            return json.load(file)
    except (OSError, ValueError):
        return None


def _links(environment: Mapping[str, str], payload: Any) -> Links:
    repository = environment.get("GITHUB_REPOSITORY")
    if not repository:
        return Links()
    server = (environment.get("GITHUB_SERVER_URL") or "https://github.com").rstrip("/")
    home = f"{server}/{repository}"
    earlier = dig(payload, "workflow_run")
    # For a pull request GITHUB_SHA is a merge commit that nobody wrote, and under workflow_run the default branch.
    commit = dig(payload, "pull_request", "head", "sha") or dig(earlier, "head_sha") or environment.get("GITHUB_SHA")
    if not re.fullmatch(r"\w+", str(commit or "")):
        commit = None
    run = dig(earlier, "id") or environment.get("GITHUB_RUN_ID")
    return Links(commit, files=commit and f"{home}/blob/{commit}", run=run and f"{home}/actions/runs/{run}")


def _pull(payload: Any) -> int | None:
    if not dig(payload, "pull_request"):
        return None
    return dig(payload, "pull_request", "number") or dig(payload, "number") or None


def _head(workflow_run: Any) -> tuple[str, str] | None:
    repository = dig(workflow_run, "head_repository", "full_name")
    branch = dig(workflow_run, "head_branch")
    if repository and branch and dig(workflow_run, "event") == "pull_request":
        return repository, branch
    return None
