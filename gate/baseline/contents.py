"""Changes that break no caller: metadata, op types, size, arithmetic, coverage and versions."""

from collections.abc import Iterator

from gate.model.result import Change, File, ModelResult
from gate.report import coverage, summary
from gate.report.markup import clip

LEAST_SIZE_CHANGE = 0.01  # exporters write paths and line numbers into a file, so its size drifts by itself
LEAST_ARITHMETIC_CHANGE = 0.1
LONGEST_VALUE = 60
MOST_OP_TYPES = 12
UNITS = (("GB", 1e9), ("MB", 1e6), ("kB", 1e3))


def changes(before: File, now: File) -> Iterator[Change]:
    yield from _arithmetic(before.multiply_adds, now.multiply_adds)
    yield from _metadata(before.metadata, now.metadata)
    yield from _op_types(before.op_types, now.op_types)
    growth = (now.bytes - before.bytes) / max(before.bytes, 1)
    if abs(growth) >= LEAST_SIZE_CHANGE:
        yield Change(f"the size went from {_size(before.bytes)} to {_size(now.bytes)} ({growth:+.0%})")


def coverage_changes(before: ModelResult, now: ModelResult) -> Iterator[Change]:
    old, new = coverage.percent(before.coverage), coverage.percent(now.coverage)
    if new != old:
        yield Change(f"coverage went from {old}% to {new}%")


def version_changes(before: ModelResult, now: ModelResult) -> Iterator[Change]:
    old, new = summary.versions_of(before), summary.versions_of(now)
    moved = [
        f"{name} from {clip(old[name], LONGEST_VALUE)} to {new[name]}"
        for name in new
        if old.get(name, new[name]) != new[name]
    ]
    if moved:
        yield Change(f"versions: {', '.join(moved)}")


def _arithmetic(before: int | None, now: int | None) -> Iterator[Change]:
    if before is None or now is None or now == before or abs(now - before) < LEAST_ARITHMETIC_CHANGE * before:
        return
    growth = ""
    if before > 0:
        growth = f" ({now / before:.1f} times as many)" if now >= 2 * before else f" ({now / before - 1:+.0%})"
    yield Change(f"multiply-adds went from {summary.amount(before)} to {summary.amount(now)}{growth}")


def _metadata(before: dict[str, str], now: dict[str, str]) -> Iterator[Change]:
    for key, value in now.items():
        if key not in before:
            yield Change(f"the metadata '{key}' is new")
        elif value != before[key]:
            message = f"the metadata '{key}' changed"
            if max(len(value), len(before[key])) <= LONGEST_VALUE:
                message += f" from '{before[key]}' to '{value}'"
            yield Change(message)
    for key in before:
        if key not in now:
            yield Change(f"the metadata '{key}' was removed")


def _op_types(before: dict[str, int], now: dict[str, int]) -> Iterator[Change]:
    """A type that is new comes first, as a runtime may lack it."""
    new = [f"{name} is new ({number:,})" for name, number in now.items() if name not in before]
    gone = [f"{clip(name, LONGEST_VALUE)} is gone" for name in before if name not in now]
    recounted = [
        f"{name} from {before[name]:,} to {number:,}"
        for name, number in now.items()
        if before.get(name, number) != number
    ]
    parts = [*new, *gone, *recounted]
    if rest := parts[MOST_OP_TYPES:]:
        parts[MOST_OP_TYPES:] = [f"and {len(rest):,} more"]
    if parts:
        yield Change(f"op types: {', '.join(parts)}")


def _size(number: int) -> str:
    for unit, scale in UNITS:
        if number >= scale:
            return f"{number / scale:,.2f} {unit}"
    return f"{number} bytes"
