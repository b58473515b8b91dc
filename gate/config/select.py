"""Which models a run covers."""

from collections.abc import Sequence
from typing import TypeVar

from gate.errors import GateError, suggest
from gate.model.patterns import matches
from gate.model.plan import Model

T = TypeVar("T")


def by_name(models: Sequence[Model], patterns: Sequence[str]) -> list[Model]:
    chosen: set[str] = set()
    for pattern in patterns:
        found = {m.name for m in models if matches(pattern, m.name) or matches(pattern, m.base or m.name)}
        if not found:
            names = dict.fromkeys(model.base or model.name for model in models)
            hint = suggest(pattern, names) or f" The config has: {', '.join(list(names)[:20])}."
            raise GateError(f"--model {pattern} matches no model.{hint}")
        chosen |= found
    return [model for model in models if not patterns or model.name in chosen]


def of_shard(items: Sequence[T], index: int, count: int) -> list[T]:
    """Dealt out in turn, so that the variants of a costly matrix spread over all shards."""
    return list(items[index - 1 :: count])
