"""The judge's requests about a process's journal."""

from __future__ import annotations

from ..protocol import Empty, Follow
from . import functions, journal


class JournalService:
    def follow(self, request: Follow) -> None:
        journal.follow(request["path"])

    def settle(self, request: Empty) -> None:
        journal.observe(functions.settle)
