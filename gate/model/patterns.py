"""The globs with which a config or a flag names models and ops."""

import re
from collections.abc import Iterable, Sequence


def matches(pattern: str, name: str) -> bool:
    """Only * and ? are special, since the names of variants hold brackets."""
    expression = re.escape(re.sub(r"\*+", "*", pattern)).replace(r"\*", ".*").replace(r"\?", ".")
    return re.fullmatch(expression, name, re.DOTALL) is not None


def any_matches(patterns: Iterable[str], names: Sequence[str]) -> bool:
    return any(matches(pattern, name) for pattern in patterns for name in names)
