"""Which of the names that are given goes with which of those that are wanted: the one rule for binding inputs."""

from __future__ import annotations

from typing import Iterable


def pair_names(wanted: Iterable[str], given: Iterable[str]) -> dict[str, str] | None:
    """Each wanted name to a given one. Equal names always pair; None where the others cannot be told apart."""
    wanted, given = list(wanted), list(given)
    if set(wanted) <= set(given):
        return {name: name for name in wanted}
    if len(wanted) != len(given):
        return None
    if not is_crosswise(wanted, given):
        return dict(zip(wanted, given))
    leftovers = [name for name in given if name not in wanted]
    if len(leftovers) != 1:
        return None
    paired = dict.fromkeys(wanted, leftovers[0])
    paired.update((name, name) for name in wanted if name in given)
    return paired


def is_crosswise(wanted: list[str], given: list[str]) -> bool:
    """Whether both have a name at different places, so that their order says nothing."""
    return any(name in given and given.index(name) != place for place, name in enumerate(wanted))
