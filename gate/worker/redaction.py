"""Take secrets out of text. Whatever the gate prints, reports or caches passes through `redact`.

A secret is the value of a variable that is named like one, or anything in a form that only credentials have.
An e-mail address counts too: it may come from data that never reached the gate as a sample.
This module is in the worker so that an exception's text is redacted before it is shortened.
"""

from __future__ import annotations

import functools
import json
import mmap
import os
import re
from typing import Iterable, Iterator, Mapping
from urllib.parse import quote, unquote

HIDDEN = "***"
SECRET_NAME = re.compile(
    r"(^|[_.-])(\w*(PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN|APIKEY)|KEY|PASS|PAT|AUTH|AUTHORIZATION|CREDENTIALS?|CREDS"
    r"|COOKIE|DSN|SAS|WEBHOOK|API_KEYS|CONNECTION_STRING)\d*($|[_.-])|_PWD$",
    re.IGNORECASE,
)
# These only point at a secret, or are a setting.
PLAIN_NAME = re.compile(r"_(FILE|PATH|DIR|SOCK|NAME|USER|USERNAME|TYPE|METHOD)$|^GIT_CONFIG_KEY_", re.IGNORECASE)
PLAIN_VALUE = re.compile(r"true|false|none|null|enabled|disabled|\d{1,7}", re.IGNORECASE)
SHORTEST = 4  # a shorter value is a placeholder, and would be found everywhere
TELLING = 12  # so many characters of a secret are hidden wherever they stand, as in a message that was cut short
PIECE = TELLING // 2  # any TELLING characters hold one whole piece

URL_PASSWORD = re.compile(r"://[^\s/:@'\"]*:([^\s/'\"]+)@")
# Unlike `x@self.fc` or `q@k.mul(`, which are code, and `git@host.org:team`.
E_MAIL = re.compile(
    r"(?<![\w./+-])([\w.+-]{1,64}@(?!self\.)[A-Za-z][\w.-]*\.(?:[a-z]{2,3}|info|email|example|invalid|local|test))"
    r"(?<!\.png)(?<!\.jpg)(?![\w(]|[:.]\w)"
)
# The one group of each is the secret.
FORMS = (
    URL_PASSWORD,
    re.compile(r"://([\w.~%+=-]{16,})@"),  # a token in the place of the user
    re.compile(r"[?&;](?:[\w-]*(?:token|secret|password|signature|credential|api_?key)|key|sig)=([^\s&'\"]+)", re.I),
    re.compile(r"--[\w-]*(?:token|secret|password|api[_-]?key)(?:=| (?=\S*\d)|', ')(?!-)([^\s'\",]{8,})", re.I),
    re.compile(r"\b[A-Z0-9_]*(?:_TOKEN|SECRET|PASSWORD|API_KEY|ACCESS_KEY)=([^\s'\",]{8,})"),
    E_MAIL,
    re.compile(r"(?:Bearer|Authorization['\"]?: ['\"]?(?:Basic|[Tt]oken)) ([\w.~+/=-]{12,})"),
    re.compile(r"\b((?:gh[pousr]_|github_pat_|glpat-|xox[abp]-|sk-)[\w-]{20,}|hf_[A-Za-z0-9]{30,}|AKIA[A-Z0-9]{16})"),
)
MAY_HAVE_A_FORM = re.compile(r"://|[=@]|--|Bearer|Authorization|gh._|github_|glpat-|xox|sk-|hf_|AKIA")
LONGEST_ADDRESS = 2000

_learned: set[str] = set()


def learn(variables: Mapping[str, str]) -> None:
    """Treat these as if they were in this process's environment."""
    _learned.update(_secrets_in(variables))
    forget_environment()


def forget_environment() -> None:
    """Read the environment again on the next call, for a process whose code may have set variables."""
    _spellings.cache_clear()
    redact.cache_clear()


@functools.lru_cache(maxsize=1 << 14)
def redact(text: str) -> str:
    """The text with each secret replaced by `HIDDEN`."""
    spans = [span for secret in _spellings() for span in _occurrences(secret, text)]
    spans += _in_secret_forms(text)
    return without_spans(text, spans, HIDDEN)


def without_spans(text: str, spans: Iterable[tuple[int, int]], replacement: str) -> str:
    """Replace each span of the text. Spans that overlap are replaced as one."""
    parts = []
    end = 0
    for start, stop in sorted(spans):
        if start >= end:
            parts += [text[end:start], replacement]
        end = max(end, stop)
    return "".join(parts) + text[end:]


def is_in_file(path: str) -> bool:
    """Whether the file holds a whole secret, as an ONNX file may in its metadata. Raises OSError."""
    if not os.path.getsize(path):
        return False
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if any(content.find(os.fsencode(secret)) >= 0 for secret in _spellings()):
            return True
        position = content.find(b"://")
        while position >= 0:
            address = re.match(rb"[!-~]*", content[position : position + LONGEST_ADDRESS])
            if address and _in_secret_forms(address[0].decode()):
                return True
            position = content.find(b"://", position + 1)
    return False


@functools.lru_cache(maxsize=1)
def _spellings() -> list[str]:
    """Each secret as it is, and as Python, JSON and URLs escape it."""
    found = set()
    for secret in {*_learned, *_secrets_in(os.environ)}:
        found |= {secret, repr(secret)[1:-1], json.dumps(secret)[1:-1], quote(os.fsencode(secret), safe="")}
    return sorted(found)


def _secrets_in(variables: Mapping[str, str]) -> Iterator[str]:
    for name, value in variables.items():
        candidates = URL_PASSWORD.findall(value)
        candidates += [unquote(password) for password in candidates]
        is_a_path = os.path.isabs(value) and os.path.exists(value)
        if SECRET_NAME.search(name) and not PLAIN_NAME.search(name) and not is_a_path:
            candidates.append(value.strip())
        yield from (each for each in candidates if len(each) >= SHORTEST and not PLAIN_VALUE.fullmatch(each))


def _in_secret_forms(text: str) -> list[tuple[int, int]]:
    if not MAY_HAVE_A_FORM.search(text):
        return []
    ends: dict[int, int] = {}
    for form in FORMS:
        for match in form.finditer(text):
            ends.setdefault(*match.span(1))  # the earlier form wins: `user:password@host.org` holds no e-mail address
    return list(ends.items())


def _occurrences(secret: str, text: str) -> Iterator[tuple[int, int]]:
    """Where the text has the secret, or a telling part of it."""
    if len(secret) < TELLING:
        # A short one may be part of an ordinary word.
        pattern = re.escape(secret) if len(secret) > PIECE else rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])"
        if secret in text:
            yield from (match.span() for match in re.finditer(pattern, text))
        return
    for offset in range(0, len(secret) - PIECE + 1, PIECE):
        piece = secret[offset : offset + PIECE]
        position = text.find(piece)
        while position >= 0:
            before = _common_length(secret[:offset][::-1], text[max(0, position - offset) : position][::-1])
            after = _common_length(secret[offset:], text[position : position + len(secret) - offset])
            if before + after >= TELLING:
                yield position - before, position + after
            position = text.find(piece, position + 1)


def _common_length(one: str, other: str) -> int:
    for position, (ours, theirs) in enumerate(zip(one, other)):
        if ours != theirs:
            return position
    return min(len(one), len(other))
