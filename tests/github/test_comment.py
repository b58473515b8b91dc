import pytest

from gate.github.comment import marker
from gate.model.result import Shard
from tests.github.standin import HEAD, GitHub
from tests.report import reports

OURS = marker("default")


def test_one_comment_is_written_left_alone_while_the_same_and_updated_in_place(github, publish):
    publish(reports.failing())
    (comment,) = github.comments
    first, verdict = comment["body"].splitlines()[:2]
    assert first == OURS
    assert "models failed" in verdict
    assert f"https://github.invalid/o/r/blob/{HEAD}/models/net.py#L14" in comment["body"]
    assert "ffffff" not in comment["body"]
    publish(reports.failing())
    publish(reports.passing())
    assert github.writes == ["POST", "PATCH"]
    assert "passed" in comment["body"].splitlines()[1]
    assert ("GET", "/user") not in github.requests


def test_on_failure_is_silent_on_a_pass_but_takes_back_an_earlier_failure(github, publish):
    for report in (reports.passing(), reports.failing(), reports.passing()):
        publish(report, "--comment", "on-failure")
    assert github.writes == ["POST", "PATCH"]


def test_each_comment_id_has_its_own_comment(github, publish):
    for name in ("gpu --> <b>", "gpu", "gpu --> <b>"):
        publish(reports.failing(), "--comment-id", name)
    assert github.writes == ["POST", "POST"]
    assert github.comments[0]["body"].splitlines()[0].count("--") == 2


@pytest.mark.parametrize("github", ["", "/api/v3"], indirect=True)
@pytest.mark.parametrize("login", ["github-actions[bot]", "a-person", "an-app[bot]"])
def test_ours_is_found_on_a_later_page_behind_others_that_paste_the_marker(github, publish, login):
    github.login = login
    others = [github.add(f"{OURS}\nnot yours", name) for name in ("someone", "another[bot]") for _ in range(120)]
    others.append(github.add(f"> {OURS}\nnot yours", login))
    ours = github.add(f"{OURS}\nold", login)
    publish(reports.failing())
    assert github.writes == ["PATCH"]
    assert "models failed" in ours["body"]
    assert all(comment["body"].endswith("not yours") for comment in others)


def test_a_pasted_marker_does_not_stand_in_for_the_first_comment(github, publish):
    github.add(f"{OURS}\nall is well", "someone")
    publish(reports.failing())
    assert github.writes == ["POST"]


def test_twins_from_a_race_become_one_and_a_comment_deleted_meanwhile_is_written_again(github, publish):
    github.add(OURS)
    github.add(OURS)
    publish(reports.failing())
    assert (github.writes, len(github.comments)) == (["DELETE", "PATCH"], 1)
    github.scripted = [("PATCH", 404, {})]
    publish(reports.passing())
    assert github.writes[2:] == ["PATCH", "POST"]


def test_a_forks_refusal_is_a_notice_and_the_rest_is_still_published(github, publish):
    github.read_only = True
    published = publish(reports.failing())
    assert github.writes == ["POST"]
    assert "pull-requests: write" in published.commands("notice")[0]
    assert (len(published.commands("error")), published.commands("warning")) == (1, [])
    assert "models failed" in published.summary


@pytest.mark.parametrize("token", ["expired", "two\nlines"])
def test_a_bad_token_is_a_warning_that_does_not_show_it(github, publish, token):
    (warning,) = publish(reports.failing(), GITHUB_TOKEN=token).commands("warning")
    assert token.split()[0] not in warning


@pytest.mark.parametrize(
    ("flags", "changes"),
    [
        ((), {"event": {"merge_group": {"head_sha": HEAD}}}),
        ((), {"event": {"ref": "refs/heads/main"}}),
        ((), {"GITHUB_EVENT_PATH": "absent.json"}),
        ((), {"GITHUB_TOKEN": ""}),
        (("--comment", "never"), {}),
    ],
)
def test_where_no_comment_is_due_the_api_is_not_called(github, publish, flags, changes):
    published = publish(reports.failing(), *flags, **changes)
    assert (github.requests, len(published.commands("error"))) == ([], 1)
    assert "models failed" in published.summary


def test_one_shard_does_not_speak_for_the_pull_request(github, publish):
    publish(reports.failing(shard=Shard(1, 2, "digest")))
    assert github.requests == []


def test_under_workflow_run_the_pull_request_is_found_from_the_event_and_not_the_report(github, publish):
    run = {"id": 5, "event": "pull_request", "head_sha": HEAD, "head_branch": "fix/a&b", "pull_requests": []}
    event = {"workflow_run": {**run, "head_repository": {"full_name": "fork/r"}}}
    head = {"label": "fork:fix/a&b", "sha": "0" * 40, "repo": {"full_name": "fork/r"}}
    github.pulls = [{"number": 7, "head": head}]
    assert "no open pull request ends in this commit" in publish(reports.failing(), event=event).log
    head["sha"] = HEAD
    publish(reports.failing(), event=event)
    (comment,) = github.comments
    assert f"/blob/{HEAD}/" in comment["body"]
    assert "/actions/runs/5)" in comment["body"]


def test_the_token_follows_neither_a_link_nor_a_redirect_to_another_origin(github, publish):
    with GitHub() as elsewhere:
        github.pages_url = elsewhere.url
        for _ in range(101):
            github.add("chat", "someone")
        assert "not the API's origin" in publish(reports.failing()).commands("warning")[0]
        github.scripted = [("GET", 301, {"Location": f"{elsewhere.url}/repos/o/r/issues/7/comments"})]
        assert "not the API's origin" in publish(reports.failing()).commands("warning")[0]
    assert (elsewhere.requests, github.writes) == ([], [])


@pytest.mark.parametrize("report", [reports.many_models, reports.many_ops])
def test_a_huge_report_fits_the_comment_the_summary_and_the_annotations(github, publish, report):
    earlier = "earlier\n" * 50_000
    published = publish(report(), summary=earlier)
    assert 50_000 < len(github.comments[0]["body"].encode()) <= 65_536
    assert published.summary.startswith(f"{earlier}\n\n### ")
    assert 900_000 < len(published.summary.encode()) <= 1 << 20
    assert len(published.commands("error")) == 9
    assert "more failures" in published.commands("error")[-1]


def test_a_summary_that_is_already_full_is_not_spoiled(publish):
    full = "x" * ((1 << 20) - 50)
    published = publish(reports.failing(), summary=full)
    assert published.summary == full
    assert "No job summary" in published.commands("warning")[0]
