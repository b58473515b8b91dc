"""Which ops an entry of `known_failures`, or one that `accept` has recorded, speaks of."""

import re
from collections.abc import Iterable, Sequence

from gate.model.patterns import any_matches
from gate.model.plan import KnownFailure
from gate.model.result import Node, Source


def patterns_of(entry: KnownFailure) -> list[str]:
    """Its `op` as a whole, and then each name in it. It may be a title, as `Add+Mul, from aten.addcmul.default`."""
    return [entry.op, *(word for word in re.split(r", from |[\s,+]+", entry.op) if word not in ("", "..."))]


def source_names(sources: Iterable[Source]) -> list[str]:
    return [name for source in sources for name in (source.op, source.name) if name]


def speaks_of(entry: KnownFailure, nodes: Sequence[Node], sources: Sequence[Source], step: str | None) -> bool:
    if entry.is_recorded and entry.step != step:
        return False
    if (entry.at or entry.code) and not any(_is_at(entry, source) for source in sources):
        return False
    whole, *words = patterns_of(entry)
    names = [*(node.op_type for node in nodes), *source_names(sources)]
    with_nodes_names = [*names, *(node.name for node in nodes)]
    is_a_title = len(words) > 1 and all(any_matches([word], with_nodes_names) for word in words)
    return is_a_title or any_matches([whole], names)


def _is_at(entry: KnownFailure, source: Source) -> bool:
    is_in_place = entry.at in (None, source.file, f"{source.file}:{source.line}")
    return is_in_place and entry.code in (None, (source.code or "").strip())
