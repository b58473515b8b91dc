"""The one comment that a pull request gets, found again by its marker and its author."""

import contextlib
from typing import Any, Literal, get_args
from urllib.parse import quote

from gate.github.api import Api, ApiError, Refused
from gate.github.event import Event, dig
from gate.model.result import Report
from gate.report import markdown

When = Literal["always", "on-failure", "never"]

WHEN: tuple[When, ...] = get_args(When)
MOST_BYTES = 65_000  # GitHub counts 65,536 characters, and a character is at least a byte
ACTIONS = "github-actions[bot]"


def marker(name: str) -> str:
    quoted = quote(name[:200], safe="", errors="replace")
    quoted = quoted.replace("--", "-%2D")  # two dashes could end the HTML comment
    return f"<!-- onnx-export-gate:{quoted} -->"


def find_pull(api: Api, event: Event) -> int | None:
    """Under workflow_run the payload lists no pull request of a fork. One that has moved on since is left alone."""
    if event.pull or not event.head:
        return event.pull
    repository, branch = event.head
    owner = repository.partition("/")[0]
    head = quote(f"{owner}:{branch}", safe="")
    for pull in api.listing(f"/repos/{event.repository}/pulls?state=open&head={head}"):
        ends_in_our_commit = dig(pull, "head", "sha") == event.links.commit
        if ends_in_our_commit and dig(pull, "head", "repo", "full_name") == repository:
            return int(pull["number"])
    return None


def post(api: Api, event: Event, pull: int, report: Report, name: str, *, create: bool) -> str:
    """Says what was done. Without `create` an earlier comment is still brought up to date. Raises ApiError."""
    mark = marker(name)
    body = f"{mark}\n{markdown.render(report, event.links, MOST_BYTES - len(mark) - 1)}".rstrip()
    issues = f"/repos/{event.repository}/issues"
    comments = api.listing(f"{issues}/{pull}/comments")
    marked = [comment for comment in comments if str(dig(comment, "body")).startswith(mark)]
    ours = _ours(api, event, marked)
    for twin in ours[1:]:  # two runs raced to write the first one
        with contextlib.suppress(ApiError):
            api.request("DELETE", f"{issues}/comments/{twin['id']}")
    if ours:
        if ours[0]["body"].replace("\r\n", "\n").rstrip() == body:
            return "the comment is up to date"
        try:
            api.request("PATCH", f"{issues}/comments/{ours[0]['id']}", {"body": body})
            return "updated the comment"
        except Refused as error:
            was_deleted_meanwhile = error.status == 404
            if not was_deleted_meanwhile:
                raise
    if not create:
        return "no comment is needed"
    api.request("POST", f"{issues}/{pull}/comments", {"body": body})
    return "wrote the comment"


def _ours(api: Api, event: Event, marked: list[Any]) -> list[Any]:
    """Anyone can paste the marker. GitHub is asked for our login only where no such comment is by Actions."""
    logins = [str(dig(comment, "user", "login")) for comment in marked]
    login = ACTIONS
    if logins and ACTIONS not in logins:
        login = _login(api, event, logins)
    return [comment for comment, author in zip(marked, logins, strict=True) if author == login]


def _login(api: Api, event: Event, candidates: list[str]) -> str:
    try:
        return str(dig(api.request("GET", "/user").data, "login"))
    except Refused:  # the token of Actions or of an app, whose name only GraphQL tells
        if any(login.endswith("[bot]") for login in candidates):
            with contextlib.suppress(ApiError):
                answer = api.request("POST", event.graphql, {"query": "{ viewer { login } }"})
                app = str(dig(answer.data, "data", "viewer", "login"))
                return app.removesuffix("[bot]") + "[bot]"
        return ACTIONS
