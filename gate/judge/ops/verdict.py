"""The verdict on one op, while it is being worked out."""

from collections.abc import Iterable
from dataclasses import dataclass

from gate.judge.align.regions import Region
from gate.judge.align.walk import Walk
from gate.judge.compare import Difference
from gate.model.result import Source


@dataclass(frozen=True, eq=False)
class Verdict:
    status: str
    cause: str | None  # values, load, run, checker, dropped, path, read, fusion, magnified; random, tie; or None
    region: Region  # what was run, and what a reproducer needs
    nodes: list[int]  # those that it answers for: each node is in one verdict
    sources: tuple[Source, ...]
    difference: Difference
    right_on: str | None = None  # a sample of another size on which it passes
    shown_by: Region | None = None  # where it takes other nodes than `region` to show the failure


def sources_of(walk: Walk, ops: Iterable[int], failed: bool = False) -> tuple[Source, ...]:
    """Last first. For a failure, those that changed nothing are left out, unless all did."""
    chosen = [walk.trace.ops[op] for op in sorted(ops, reverse=True)]
    if failed:
        idle = [any(walk.trace.same(out, given) for out in op.outputs[:1] for given in op.inputs) for op in chosen]
        chosen = [op for op, is_idle in zip(chosen, idle, strict=True) if not is_idle] or chosen
    return tuple(dict.fromkeys(op.source for op in sorted(chosen, key=lambda op: op.view)))


def namesake_first(sources: tuple[Source, ...], op_type: str) -> tuple[Source, ...]:
    """Where one node of several is known to be wrong, put the source that is named like it first."""
    return tuple(sorted(sources, key=lambda source: op_type.lower() not in source.op.lower().replace("_", "")))
