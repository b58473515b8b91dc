import time

import pytest

from gate.github.api import Api, ApiError, Refused
from tests.github.standin import TOKEN

COMMENTS = "/repos/o/r/issues/7/comments"


@pytest.fixture
def waits():
    return []


@pytest.fixture
def api(github, waits):
    return Api(github.url, TOKEN, waits.append)


@pytest.mark.parametrize("status", [403, 429])
def test_a_rate_limit_is_waited_out_for_as_long_as_it_asks(github, api, waits, status, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1000.0)
    spent = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1030"}
    github.scripted = [("POST", status, {"Retry-After": "7"}), ("POST", status, spent)]
    api.request("POST", COMMENTS, {"body": "text"})
    assert (waits, len(github.comments)) == ([7, 30], 1)


@pytest.mark.parametrize(("seconds", "expected"), [("1", [1, 1, 1]), ("60", [60]), ("3600", [])])
def test_waiting_is_bounded_and_a_rate_limit_is_not_taken_for_a_fork(github, api, waits, seconds, expected):
    github.scripted = [("GET", 403, {"Retry-After": seconds})] * 10
    with pytest.raises(ApiError, match="rate limit") as raised:
        api.request("GET", COMMENTS)
    assert (waits, type(raised.value)) == (expected, ApiError)


def test_a_refusal_is_not_retried_though_it_carries_rate_limit_headers(github, api, waits):
    github.scripted = [("POST", 403, {"x-ratelimit-remaining": "900", "x-ratelimit-reset": "99999999999"})]
    with pytest.raises(Refused):
        api.request("POST", COMMENTS, {"body": "text"})
    assert waits == []


@pytest.mark.parametrize("status", [502, 0])
def test_after_a_server_fault_a_read_is_retried_but_a_post_is_not(github, api, status):
    github.scripted = [("GET", status, {}), ("POST", status, {})]
    assert list(api.listing(COMMENTS)) == []
    with pytest.raises(ApiError):
        api.request("POST", COMMENTS, {"body": "text"})
    assert github.writes == ["POST"]


def test_a_renamed_repository_is_followed_with_the_same_method(github, api):
    github.scripted = [("POST", 307, {"Location": "/repositories/1/issues/7/comments"})]
    api.request("POST", COMMENTS, {"body": "text"})
    assert [comment["body"] for comment in github.comments] == ["text"]
