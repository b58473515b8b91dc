"""What the user's own code spells out, where its use cannot be seen as it happens."""

from __future__ import annotations

import re

from . import journal
from .states import PER_RUN

FILE_TIMES = re.compile(rb"st_[mc]time|st_birthtime|get[mc]time|ST_[MC]TIME")
CAPITALS = re.compile(rb"\b[A-Z][A-Z0-9_]+\b")
_has_file_times = False


def look_at(source: bytes) -> None:
    global _has_file_times
    if FILE_TIMES.search(source):
        _has_file_times = True
    for word in set(CAPITALS.findall(source)):
        if PER_RUN.fullmatch(word.decode()):
            journal.note("mentioned", word.decode())


def file_times() -> bool:
    return _has_file_times
