"""Untrusted text as GitHub Markdown that shows it and does nothing else.

A backslash does not stop GitHub from acting on an @mention, a #reference or a URL. Only a code span does, so every
word that is not plainly harmless goes into one.
"""

import re

from gate.text import one_line

LONGEST_LINE = 600
MOST_LINES = 20
# A code span, a YAML mapping, a position, or else whatever stands between spaces.
TOKEN = re.compile(r"(?:`[^`]+`|\{[^{}]*\}|\[[\d, ]+\])[.,;:]?(?!\S)|\S+")
# Letters and digits, with only the punctuation of ordinary prose and numbers.
HARMLESS_WORD = re.compile(r"\(?(?:-(?=\d))?(?:[^\W_]|(?<=\d)[.+](?=\d)|(?<=[^\W_])[-'=,+](?=[^\W_]))+%?\)?[.,;:]?")
LINKED_BY_GITHUB = re.compile(r"(?i)\bgh-\d|\b[0-9a-f]{7,}\b|\bwww\.")


def clip(text: str, most: int = LONGEST_LINE) -> str:
    if len(text) <= most:
        return text
    return text[: most - 3] + "..."


def code(text: str) -> str:
    text = _line(text).strip() or "-"
    if "`" not in text:
        return f"`{text}`"
    longest_run = max(map(len, re.findall("`+", text)))
    fence = "`" * (longest_run + 1)
    return f"{fence} {text} {fence}"


def cell(text: str) -> str:
    """For a table, where a pipe ends the cell even inside a code span."""
    return code(clip(text, 200).replace("|", "\u2223"))


def prose(text: str) -> str:
    """Not for the start of a line, where `1.` would begin a list."""
    return " ".join(map(_word, TOKEN.findall(_line(text))))


def block(lines: list[str], indent: str) -> list[str]:
    shown = [_line(line) for line in lines[:MOST_LINES]]
    if len(lines) > MOST_LINES:
        shown.append(f"({len(lines) - MOST_LINES:,} more lines)")
    return [indent + line for line in ("```text", *shown, "```")]


def _line(text: str) -> str:
    # Short runs of backticks can close no fence, and stay within what GitHub's parser takes for a delimiter.
    return re.sub("`{3,}", "``", one_line(clip(text)))


def _word(word: str) -> str:
    if HARMLESS_WORD.fullmatch(word) and not LINKED_BY_GITHUB.search(word):
        return word
    punctuation = ""
    if len(word) > 1 and word[-1] in ".,;:":
        word, punctuation = word[:-1], word[-1]
    if quoted := re.fullmatch(r"`([^`]+)`", word):
        word = quoted[1]
    return code(word) + punctuation
