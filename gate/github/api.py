"""A small client for GitHub's API. The token goes to the API's own origin and nowhere else."""

import http.client
import json
import re
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from email.message import Message
from typing import Any, Literal
from urllib.parse import urljoin, urlsplit

from gate import __version__
from gate.github.event import dig

Method = Literal["GET", "POST", "PATCH", "DELETE"]

ATTEMPTS = 4
TIMEOUT = 20
REDIRECTS = (301, 302, 307, 308)
MOST_WAITING = 75.0  # seconds over all requests; enough for the minute that a secondary rate limit asks for
MOST_PAGES = 300
NEXT = re.compile(r'<([^>]+)>\s*;\s*rel="next"')


class ApiError(Exception):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Refused(ApiError):
    """The token may not do this, as a fork's may not write."""


@dataclass(frozen=True)
class Response:
    status: int  # 0 where there was no answer
    headers: Message
    data: Any


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would carry the token to any host, and turn a POST into a GET."""

    def redirect_request(self, *_: object) -> None:
        return None


class Api:
    def __init__(self, base: str, token: str, sleep: Callable[[float], None] = time.sleep) -> None:
        self._base, self._token, self._sleep = base, token, sleep
        self._opener = urllib.request.build_opener(_NoRedirects)
        self._waited = 0.0

    def request(self, method: Method, path: str, body: object = None) -> Response:
        """`path` is appended to the base, which has a path of its own on Enterprise Server; or it is a whole URL."""
        url = self._base + path if path.startswith("/") else path
        for attempt in range(1, ATTEMPTS + 1):
            response = self._send(method, url, body)
            if 200 <= response.status < 300:
                return response
            if response.status in REDIRECTS and "location" in response.headers:  # a renamed repository
                url = urljoin(url, response.headers["location"])
                continue
            wait = _wait_before_retry(method, response, attempt)
            if wait is None or attempt == ATTEMPTS or self._waited + wait > MOST_WAITING:
                break
            self._waited += wait
            self._sleep(wait)
        raise _error(response)

    def listing(self, path: str) -> Iterator[Any]:
        separator = "&" if "?" in path else "?"
        url = f"{self._base}{path}{separator}per_page=100"
        for _ in range(MOST_PAGES):
            response = self.request("GET", url)
            if not isinstance(response.data, list):
                raise ApiError("GitHub's answer is not a list")
            yield from response.data
            if not (following := NEXT.search(response.headers.get("link", ""))):
                return
            url = urljoin(url, following[1])
        raise ApiError(f"the list goes on past {MOST_PAGES} pages")

    def _send(self, method: Method, url: str, body: object) -> Response:
        headers = {
            "Accept": "application/vnd.github+json",
            "Authorization": f"Bearer {self._token}",
            "Content-Type": "application/json",
            "User-Agent": f"onnx-gate/{__version__}",
        }
        try:
            if _origin(url) != _origin(self._base):
                raise ApiError(f"the token is not sent to {urlsplit(url).netloc}, which is not the API's origin")
            data = None if body is None else json.dumps(body).encode()
            try:
                answer = self._opener.open(urllib.request.Request(url, data, headers, method=method), timeout=TIMEOUT)
            except urllib.error.HTTPError as error:
                answer = error
            with answer:
                return Response(answer.status, answer.headers, _json(answer.read()))
        except ValueError:  # its text could quote the header
            raise ApiError("the API's address or the token is malformed") from None
        except (OSError, http.client.HTTPException) as error:
            return Response(0, Message(), {"message": getattr(error, "reason", error)})


def _wait_before_retry(method: Method, response: Response, attempt: int) -> float | None:
    """In seconds; None where the request must not be sent again."""
    if (seconds := _rate_limit(response)) is not None:
        return seconds
    is_passing_trouble = response.status == 0 or response.status >= 500
    if is_passing_trouble and method != "POST":  # a POST may have gone through
        return attempt / 2
    return None


def _error(response: Response) -> ApiError:
    reason = str(dig(response.data, "message") or "no reason given")[:200]
    if _rate_limit(response) is not None:
        return ApiError(f"GitHub's rate limit was reached ({reason})", response.status)
    if not response.status:
        return ApiError(f"GitHub did not answer ({reason})", response.status)
    message = f"GitHub answered {response.status} ({reason})"
    if response.status in (403, 404):
        return Refused(message, response.status)
    return ApiError(message, response.status)


def _origin(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    default_port = 443 if parts.scheme == "https" else 80
    return parts.scheme, parts.hostname, parts.port or default_port


def _json(data: bytes) -> Any:
    try:
        return json.loads(data)
    except ValueError:
        return None


def _rate_limit(response: Response) -> float | None:
    """The seconds to wait; None where the answer is no rate limit, as a 403 may also be a refusal."""
    if response.status not in (403, 429):
        return None
    after = response.headers.get("retry-after", "")
    reset = response.headers.get("x-ratelimit-reset", "")
    if after.isdecimal():
        return float(after)
    if reset.isdecimal() and response.headers.get("x-ratelimit-remaining", "0") == "0":
        return max(1.0, int(reset) - time.time())
    if response.status == 429 or "rate limit" in str(dig(response.data, "message")).lower():
        return 60.0  # GitHub asks for a minute where it names no time
    return None
