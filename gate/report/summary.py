"""What every format for people says, worded once. All of it is plain text that the format must escape."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from gate.report.result import Applied, Finding, ModelResult, Op, Output, Report, Source

LAYERS = {
    "capture": "graph capture",
    "translation": "translation to ONNX",
    "exporter-optimizer": "the exporter's optimizer",
    "step": "a conversion step",
    "runtime-optimizer": "the runtime's optimizer",
    "runtime": "the runtime",
}
WORST_FIRST = {"error": 0, "fail": 1, "pass": 2}
# Nodes that only move data say little about what an op is.
PLUMBING = {"Constant", "Cast", "CastLike", "Identity", "Reshape", "Shape", "Squeeze", "Unsqueeze", "Transpose"}


@dataclass
class TypeRow:
    op_type: str
    counts: Counter[str] = field(default_factory=Counter)  # nodes by status
    worst: float | None = None  # the largest absolute error


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def figure(number: float | None) -> str:
    return "-" if number is None else f"{number:.2g}" if abs(number) < 10 else f"{number:.3g}"


def headline(report: Report) -> str:
    statuses, total = Counter(model.status for model in report.models), count(len(report.models), "model")
    if report.status == "pass":
        ops = sum(op.status == "pass" for model in report.models for op in model.ops)
        known = sum(op.status == "known" for model in report.models for op in model.ops)
        return f"{total} passed, {count(ops, 'op')} judged right" + (
            f", {count(known, 'known failure')}" if known else ""
        )
    failed = sum(len(failed_ops(model)) for model in report.models)
    parts = [f"no verdict on {statuses['error']:,} of {total}"] if statuses["error"] else []
    if statuses["fail"]:
        parts.append(f"{statuses['fail']:,} of {total} failed" + (f", in {count(failed, 'op')}" if failed else ""))
    return "; ".join(parts) or "no verdict"


def worst_first(models: Iterable[ModelResult]) -> list[ModelResult]:
    return sorted(models, key=lambda model: WORST_FIRST.get(model.status, 0))


def failed_ops(model: ModelResult) -> list[Op]:
    return [op for op in model.ops if op.status == "fail"]


def other_findings(model: ModelResult) -> list[Finding]:
    """Those that the failed ops do not already tell."""
    told = {"ops", "optimizer"} if failed_ops(model) else set()
    reasons = {op.reason for op in failed_ops(model)}
    return [f for f in model.findings if f.stage not in told and f.message.partition("\n")[0] not in reasons]


def model_line(model: ModelResult) -> str:
    statuses = Counter(op.status for op in model.ops)
    parts = [
        f"{statuses['fail']:,} of {count(len(model.ops), 'op')} failed"
        if statuses["fail"]
        else count(len(model.ops), "op")
    ]
    parts += [f"{statuses[status]:,} {status}" for status in ("known", "unchecked") if statuses[status]]
    if any(op.nodes for op in model.ops):
        parts.append(f"{int(model.coverage * 100 + 1e-9)}% of nodes judged")
    return ", ".join(parts) if model.ops else "no op was judged"


def op_title(op: Op) -> str:
    types = list(dict.fromkeys(node.op_type for node in op.nodes))
    types = [name for name in types if name not in PLUMBING] or types
    nodes = "+".join(types[:4]) + ("+..." if len(types) > 4 else "")
    if len(op.nodes) == 1:
        nodes += f" {op.nodes[0].name}"
    origins = [name for name in dict.fromkeys(source.op for source in op.sources) if name not in types][:3]
    if not (nodes and origins):
        return nodes or ", ".join(origins) or "an op"
    return f"{nodes}, from {', '.join(origins)}"


def places(op: Op) -> list[Source]:
    """Its distinct source lines, the likeliest first."""
    found: dict[tuple[str, int | None], Source] = {}
    for source in op.sources:
        if source.file:
            found.setdefault((source.file, source.line), source)
    return list(found.values())


def context(item: Op | Output | Finding) -> str:
    """The step and runtime, where they are not the usual ones."""
    runtime = item.runtime if item.runtime != "onnxruntime" else None
    return ", ".join(filter(None, (item.step and f"after {item.step}", runtime and f"in {runtime}")))


def bounds(applied: Applied) -> str:
    return f"{{rtol: {applied.rtol or 0:.3g}, atol: {applied.atol or 0:.3g}}}"


def measurement(item: Op | Output) -> str:
    """The error against the tolerance, and what would have passed; empty where no magnitude was compared."""
    if not (item.tolerance and item.max_abs_error and item.would_pass):
        return ""
    times = f"{figure(item.error_ratio)} times" if item.error_ratio and item.error_ratio < 1e30 else "past"
    applied = f"{item.tolerance.kind} tolerance {bounds(item.tolerance)}"
    return f"error {figure(item.max_abs_error)}, {times} the {applied}; would pass with {bounds(item.would_pass)}"


def op_details(op: Op) -> list[tuple[str, str]]:
    """Labelled lines about a failed op, without its source lines."""
    named = next((source.name for source in op.sources if source.name), None)
    lines = [
        ("in", named if named not in {node.name for node in op.nodes} else None),
        ("what", f"{op.reason}, on {op.sample}" if op.sample and op.sample not in (op.reason or "") else op.reason),
        ("size", measurement(op)),
        ("layer", LAYERS.get(op.layer or "", op.layer)),
        ("next", op.next_step),
        ("repro", op.repro),
    ]
    return [(label, text) for label, text in lines if text]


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
    statuses = ["pass", "fail", *(["known"] if any(row.counts["known"] for row in rows) else []), "unchecked"]
    body = [[row.op_type, *(f"{row.counts[status]:,}" for status in statuses), figure(row.worst)] for row in rows]
    return [["op type", *statuses, "worst error"], *body] if body else []


def versions(report: Report) -> str:
    found = [pair for model in report.models for pair in model.versions.items()]
    found += [(runtime.name, runtime.version or "?") for model in report.models for runtime in model.runtimes]
    return ", ".join(f"{name} {version}" for name, version in sorted(set(found)))
