"""Untrusted text as GitHub Markdown that shows it and does nothing else.

A backslash does not stop GitHub from acting on an @mention, a #reference or a URL. Only a code span does, so every
word that is not plainly harmless goes into one.
"""

import re

from gate.report.terminal import plain

LONGEST_LINE, MOST_LINES = 600, 20
TOKEN = re.compile(r"(?:`[^`]+`|\{[^{}]*\})[.,;:]?(?!\S)|\S+")
WORD = re.compile(r"\(?(?:[^\W_]|(?<=\d)[.+](?=\d)|(?<=[^\W_])[-'=,+](?=[^\W_]))+%?\)?[.,;:]?")
LINKED_BY_GITHUB = re.compile(r"(?i)\bgh-\d|\b[0-9a-f]{7,}\b|\bwww\.")


def clip(text: str, most: int = LONGEST_LINE) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def code(text: str) -> str:
    text = _line(text).strip() or "-"
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"{fence}{text}{fence}"


def cell(text: str) -> str:
    """For a table, where a pipe ends the cell even inside a code span."""
    return code(clip(text, 200).replace("|", "\u2223"))


def prose(text: str) -> str:
    """Not for the start of a line, where `1.` would begin a list."""
    return " ".join(map(_word, TOKEN.findall(_line(text))))


def block(lines: list[str], indent: str) -> list[str]:
    rest = [f"({len(lines) - MOST_LINES:,} more lines)"] if len(lines) > MOST_LINES else []
    return [indent + line for line in ("```text", *map(_line, lines[:MOST_LINES]), *rest, "```")]


def _line(text: str) -> str:
    # Short runs of backticks can close no fence, and stay within what GitHub's parser takes for a delimiter.
    return re.sub("`{3,}", "``", plain(clip(text)))


def _word(word: str) -> str:
    if WORD.fullmatch(word) and not LINKED_BY_GITHUB.search(word):
        return word
    body, end = (word[:-1], word[-1]) if len(word) > 1 and word[-1] in ".,;:" else (word, "")
    return code(body[1:-1] if re.fullmatch(r"`[^`]+`", body) else body) + end
