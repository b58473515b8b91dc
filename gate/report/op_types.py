"""The table of node types."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from gate.model.result import ModelResult, OpStatus
from gate.report import summary


@dataclass
class TypeRow:
    op_type: str
    counts: Counter[OpStatus] = field(default_factory=Counter)  # nodes by status
    worst: float | None = None  # the largest absolute error


def type_rows(models: Iterable[ModelResult]) -> list[TypeRow]:
    """Nodes by type, failures first. An op without nodes counts once, under its source's name."""
    rows: dict[str, TypeRow] = {}
    for op in (op for model in models for op in model.ops):
        for op_type in [node.op_type for node in op.nodes] or [source.op for source in op.sources[:1]]:
            row = rows.setdefault(op_type, TypeRow(op_type))
            row.counts[op.status] += 1
            if op.max_abs_error is not None:
                row.worst = max(row.worst or 0.0, op.max_abs_error)
    return sorted(rows.values(), key=lambda row: (-row.counts["fail"], -row.counts["known"], row.op_type))


def type_table(models: Iterable[ModelResult]) -> list[list[str]]:
    """With its header; empty where no op was judged."""
    rows = type_rows(models)
    if not rows:
        return []
    statuses: list[OpStatus] = ["pass", "fail", "known", "unchecked"]
    if not any(row.counts["known"] for row in rows):
        statuses.remove("known")
    body = [
        [row.op_type, *(f"{row.counts[status]:,}" for status in statuses), summary.figure(row.worst)] for row in rows
    ]
    return [["op type", *(summary.STATUS_WORDS[status] for status in statuses), "worst error"], *body]
