"""What every format for people says, worded once. All of it is plain text that the format must escape."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from gate.model.result import Applied, Finding, ModelResult, Op, Output, Report, Source

LAYERS = {
    "capture": "graph capture",
    "translation": "translation to ONNX",
    "exporter-optimizer": "the exporter's optimizer",
    "step": "a conversion step",
    "runtime-optimizer": "the runtime's optimizer",
    "runtime": "the runtime",
}
WORST_FIRST = {"error": 0, "fail": 1, "pass": 2}
FIGURES = re.compile(r"\b\d[\d.]*(e[+-]?\d+)?|[\s,-]")
# Nodes that only move data say little about what an op is.
PLUMBING = {"Constant", "Cast", "CastLike", "Identity", "Reshape", "Shape", "Squeeze", "Unsqueeze", "Transpose"}


@dataclass
class TypeRow:
    op_type: str
    counts: Counter[str] = field(default_factory=Counter)  # nodes by status
    worst: float | None = None  # the largest absolute error


@dataclass(frozen=True)
class Fault:
    """The variants of a matrix that went wrong in the same way. The first stands for them all."""

    variants: tuple[ModelResult, ...]
    shared: tuple[str, ...]  # the settings that all of them have and some other variant lacks, as `key=value`


@dataclass(frozen=True)
class Matrix:
    """The variants of one entry of the config, which in an operator suite is one operator."""

    name: str
    variants: tuple[ModelResult, ...]

    @property
    def status(self) -> str:
        return worst_first(self.variants)[0].status


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def figure(number: float | None) -> str:
    if number is not None and 999.5 <= abs(number) < 1e7:
        return f"{float(f'{number:.3g}'):,.0f}"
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


def fold(models: Iterable[ModelResult]) -> list[ModelResult | Matrix]:
    """Worst first, with the variants of each matrix as one entry. A variant that ran alone stays as it is."""
    groups: dict[tuple[str, bool], list[ModelResult]] = {}
    for model in models:
        groups.setdefault((model.base or model.name, bool(model.base)), []).append(model)
    entries = [Matrix(name, tuple(group)) if len(group) > 1 else group[0] for (name, _), group in groups.items()]
    return sorted(entries, key=lambda entry: WORST_FIRST.get(entry.status, 0))


def matrix_line(matrix: Matrix) -> str:
    """What follows its name: "27/30 variants right, 3 failed". One that needs a known failure is not right."""
    kinds = Counter(
        "known" if model.status == "pass" and any(op.status == "known" for op in model.ops) else model.status
        for model in matrix.variants
    )
    words = {"fail": "failed", "error": "without a verdict", "known": "known to fail"}
    parts = [f"{kinds['pass']:,}/{len(matrix.variants):,} variants right"]
    parts += [f"{kinds[kind]:,} {text}" for kind, text in words.items() if kinds[kind]]
    if unchecked := sum(op.status == "unchecked" for model in matrix.variants for op in model.ops):
        parts.append(f"{count(unchecked, 'op')} unchecked")
    return ", ".join(parts)


def faults(matrix: Matrix) -> list[Fault]:
    """The variants that did not pass, by where and how. Figures, which differ among them, do not count."""
    groups: dict[object, list[ModelResult]] = {}
    for model in worst_first(matrix.variants):
        if model.status != "pass":
            ops = [(op_title(op), context(op), op.reason or "") for op in failed_ops(model)]
            signs = ops or [(each.stage, context(each), each.message) for each in model.findings[:1]]
            key = tuple((what, where, FIGURES.sub("", why.partition("\n")[0])[:80]) for what, where, why in signs)
            groups.setdefault((model.status, key), []).append(model)
    universal = _shared_settings(matrix.variants)
    return [
        Fault(tuple(group), tuple(each for each in _shared_settings(group) if each not in universal and len(group) > 1))
        for group in groups.values()
    ]


def combination(model: ModelResult) -> str:
    """The settings of a variant, as its name has them."""
    return model.name[len(model.base) + 1 : -1] if model.base else model.name


def _shared_settings(models: Sequence[ModelResult]) -> list[str]:
    first, *rest = (re.split(r",(?=[\w.-]+=)", combination(model)) for model in models)
    return [setting for setting in first if all(setting in other for other in rest)]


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
    reason = op.reason or ""
    lines = [
        ("in", named if named not in {node.name for node in op.nodes} else None),
        ("what", f"{reason.rstrip('.')}, on {op.sample}" if op.sample and op.sample not in reason else reason),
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
