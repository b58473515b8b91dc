"""Which of the names that are given goes with which of those that are wanted: the one rule for binding inputs."""

from __future__ import annotations

from typing import Iterable


def pair_names(wanted: Iterable[str], given: Iterable[str]) -> dict[str, str] | None:
    """Each wanted name to a given one: by name if all are there, otherwise by order. None where the counts differ."""
    wanted, given = list(wanted), list(given)
    if set(wanted) <= set(given):
        return {name: name for name in wanted}
    if len(wanted) != len(given):
        return None
    return dict(zip(wanted, given))
