"""What every format for people says, worded once. All of it is plain text that the format must escape."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from gate import pasted
from gate.model.result import (
    Finding,
    Layer,
    Measured,
    ModelResult,
    Op,
    OpStatus,
    Output,
    Phase,
    Report,
    Source,
    Status,
)
from gate.report import coverage

DetailLabel = Literal["in", "within", "what", "values", "cause", "next", "or", "repro"]
VariantOutcome = Literal[Status, "known"]

# A report from a newer version may hold other layers and statuses, so each look-up has a default.
LAYERS: dict[Layer, str] = {
    "capture": "the exporter does not record what the model's code does",
    "translation": "the exporter translates this op wrongly",
    "exporter-optimizer": "the exporter's optimizer changes the result",
    "step": "a conversion after the export changes the result",
    "runtime-optimizer": "the runtime's graph optimizer changes the result",
    "runtime": "the runtime lacks this op, or computes it wrongly",
}
WHEN_REFUSED: dict[Layer, str] = {
    "capture": "the exporter cannot follow this code",
    "translation": "the exporter has no translation for this op",
}
STATUS_WORDS: dict[OpStatus, str] = {"pass": "pass", "fail": "fail", "known": "known", "unchecked": "not verified"}
WORST_FIRST: dict[Status, int] = {"error": 0, "fail": 1, "pass": 2}
NOT_RIGHT: dict[VariantOutcome, str] = {"fail": "failed", "error": "without a verdict", "known": "known to fail"}
STAGES_OF_FAILED_OPS: tuple[Phase, ...] = ("ops", "optimizer")
MOST_NODE_TYPES = 4  # in an op's title
MOST_SOURCE_OPS = 3
MOST_NAMES = 6
MOST_UNJUDGED = 3  # reasons, for one model
PREFIXES = (("T", 1e12), ("G", 1e9), ("M", 1e6))
FIGURES = re.compile(r"\b\d[\d.]*(e[+-]?\d+)?|[\s,-]")
# Nodes that only move data say little about what an op is.
PLUMBING = {"Constant", "Cast", "CastLike", "Identity", "Reshape", "Shape", "Squeeze", "Unsqueeze", "Transpose"}
PLUMBING |= {"QuantizeLinear", "DequantizeLinear"}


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
    def status(self) -> Status:
        return worst_first(self.variants)[0].status


def count(number: int, noun: str) -> str:
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def listed(names: Sequence[str]) -> str:
    rest = names[MOST_NAMES:]
    return ", ".join(names[:MOST_NAMES]) + (f" and {len(rest):,} more" if rest else "")


def figure(number: float | None) -> str:
    """Two or three significant digits. Thousands and millions are written out."""
    if number is None:
        return "-"
    if abs(number) < 10:
        return f"{number:.2g}"
    rounded = f"{number:.3g}"
    if 999.5 <= abs(number) < 1e7:
        return f"{float(rounded):,.0f}"
    return rounded


def amount(number: int) -> str:
    for prefix, scale in PREFIXES:
        if number >= scale:
            return f"{number / scale:.3g} {prefix}"
    return f"{number:,}"


def headline(report: Report) -> str:
    return "; ".join([tally(report), *caveats(report)])


def caveats(report: Report) -> list[str]:
    """What a reader of nothing but the verdict must know besides."""
    parts = coverage.caveats(report.models, "model")
    if breaking := sum(change.breaking for model in report.models for change in model.changes):
        parts.append(count(breaking, "breaking change"))
    return [*parts, *dict.fromkeys(filter(None, map(_unenforced, report.models)))]


def _unenforced(model: ModelResult) -> str | None:
    return model.unenforced and f"stable_interface not enforced, as {model.unenforced}"


def tally(report: Report) -> str:
    models = Counter(model.status for model in report.models)
    total = count(len(report.models), "model")
    if report.status == "pass":
        known = sum(op.status == "known" for model in report.models for op in model.ops)
        return f"{total} passed" + (f", with {count(known, 'known failure')}" if known else "")
    parts = []
    if models["error"]:
        parts.append(f"no verdict on {models['error']:,} of {total}")
    if models["fail"]:
        parts.append(f"{models['fail']:,} of {total} failed")
    return "; ".join(parts) or "no verdict"


def is_unremarkable(entry: ModelResult | Matrix) -> bool:
    """Whether it passed, and there is nothing else to say of it."""
    models = entry.variants if isinstance(entry, Matrix) else (entry,)
    has_news = any(model.changes or model.metrics or model.unenforced or remarks(model) for model in models)
    return entry.status == "pass" and not has_news and not coverage.caveats(models, "model")


def worst_first(models: Iterable[ModelResult]) -> list[ModelResult]:
    return sorted(models, key=_rank)


def _rank(entry: ModelResult | Matrix) -> int:
    return WORST_FIRST.get(entry.status, WORST_FIRST["error"])


def fold(models: Iterable[ModelResult]) -> list[ModelResult | Matrix]:
    """Worst first, with the variants of each matrix as one entry. A variant that ran alone stays as it is."""
    groups: dict[tuple[str, bool], list[ModelResult]] = {}
    for model in models:
        key = (model.name, False)
        if model.base and not model.name.startswith(f"{model.base}/"):  # the files of a command stand alone
            key = (model.base, True)
        groups.setdefault(key, []).append(model)
    entries: list[ModelResult | Matrix] = []
    for (name, _), group in groups.items():
        if len(group) > 1:
            entries.append(Matrix(name, tuple(group)))
        else:
            entries.append(group[0])
    return sorted(entries, key=_rank)


def matrix_line(matrix: Matrix) -> str:
    """What follows its name: "27/30 variants right, 3 failed". One that needs a known failure is not right."""
    outcomes = Counter(map(_outcome, matrix.variants))
    parts = [f"{outcomes['pass']:,}/{len(matrix.variants):,} variants right"]
    parts += [f"{outcomes[outcome]:,} {words}" for outcome, words in NOT_RIGHT.items() if outcomes[outcome]]
    ops = Counter(op.status for model in matrix.variants for op in model.ops)
    if ops["unchecked"]:
        parts.append(f"{count(ops['unchecked'], 'op')} not verified")
    return "; ".join([", ".join(parts), *coverage.caveats(matrix.variants, "variant")])


def _outcome(model: ModelResult) -> VariantOutcome:
    if model.status == "pass" and any(op.status == "known" for op in model.ops):
        return "known"
    return model.status


def faults(matrix: Matrix) -> list[Fault]:
    """The variants that did not pass, grouped by where and how."""
    groups: dict[object, list[ModelResult]] = {}
    for model in worst_first(matrix.variants):
        if model.status != "pass":
            groups.setdefault((model.status, _symptoms(model)), []).append(model)
    universal = _shared_settings(matrix.variants)
    found = []
    for group in groups.values():
        shared = []
        if len(group) > 1:
            shared = [setting for setting in _shared_settings(group) if setting not in universal]
        found.append(Fault(tuple(group), tuple(shared)))
    return found


def _symptoms(model: ModelResult) -> tuple[tuple[str, str, str], ...]:
    """What failed, where and why. Equal for two variants that went wrong in the same way."""
    if failed := failed_ops(model):
        return tuple((op_title(op), context(op), gist(op.reason or "")) for op in failed)
    return tuple((finding.stage, context(finding), gist(finding.message)) for finding in model.findings[:1])


def gist(message: str) -> str:
    """How it starts, without the figures, which differ among variants."""
    return FIGURES.sub("", _first_line(message))[:80]


def _first_line(message: str) -> str:
    return message.partition("\n")[0]


def combination(model: ModelResult) -> str:
    """The settings of a variant, as its name has them."""
    if not model.base:
        return model.name
    return model.name.removeprefix(f"{model.base}[").removesuffix("]")


def _shared_settings(models: Sequence[ModelResult]) -> list[str]:
    first, *rest = (re.split(r",(?=[\w.-]+=)", combination(model)) for model in models)
    return [setting for setting in first if all(setting in other for other in rest)]


def failed_ops(model: ModelResult) -> list[Op]:
    return [op for op in model.ops if op.status == "fail"]


def other_findings(model: ModelResult) -> list[Finding]:
    """Those that the failed ops do not already tell."""
    reasons = {op.reason for op in failed_ops(model)}
    if not reasons:
        return list(model.findings)
    return [
        finding
        for finding in model.findings
        if finding.stage not in STAGES_OF_FAILED_OPS and _first_line(finding.message) not in reasons
    ]


def model_line(model: ModelResult) -> str:
    if not model.ops:
        return "no op was compared"
    statuses = Counter(op.status for op in model.ops)
    line = count(len(model.ops), "op")
    if statuses["fail"]:
        line = f"{statuses['fail']:,} of {line} failed"
    if statuses["known"]:
        line += f", {count(statuses['known'], 'known failure')}"
    if statuses["unchecked"] and not coverage.has_gaps(model):
        line += f", {statuses['unchecked']:,} not verified"
    line = "; ".join([line, *coverage.caveats([model], "model")])
    if model.compared_with and model.name.startswith(f"{model.base}/"):  # the config does not say, for a command's file
        line += f"; against {model.compared_with}"
    if model.unenforced:
        line += "; stable_interface not enforced"
    return line


def remarks(model: ModelResult) -> list[str]:
    """Its notes, and why ops are not verified."""
    found = list(model.notes)
    for reason, ops in list(coverage.unjudged(model).items())[:MOST_UNJUDGED]:
        first, *others = ops
        title = located_title(first)
        if others:
            title += f" and {count(len(others), 'more op')}"
        found.append(f"{title} is not verified: {reason}")
    return found


def inside(op: Op) -> str:
    if not op.within:
        return ""
    return f"within {op.within}"


def how_judged(op: Op) -> str:
    if op.evidence is None:
        return ""
    return coverage.HOW_JUDGED.get(op.evidence, op.evidence)


def op_title(op: Op) -> str:
    types = list(dict.fromkeys(node.op_type for node in op.nodes))
    types = [name for name in types if name not in PLUMBING] or types
    nodes = "+".join(types[:MOST_NODE_TYPES])
    if len(types) > MOST_NODE_TYPES:
        nodes += "+..."
    if len(op.nodes) == 1:
        nodes += f" {op.nodes[0].name}"
    source_ops = dict.fromkeys(source.op for source in op.sources)
    origins = [name for name in source_ops if name not in types][:MOST_SOURCE_OPS]
    if nodes and origins:
        return f"{nodes}, from {', '.join(origins)}"
    return nodes or ", ".join(origins) or "an op"


def located_title(op: Op) -> str:
    title = " ".join(filter(None, (op_title(op), inside(op))))
    for place in places(op)[:1]:
        title += f" ({location(place.file, place.line)})"
    return title


def places(op: Op) -> list[Source]:
    """Its distinct source lines, the likeliest first."""
    found: dict[tuple[str, int | None], Source] = {}
    for source in op.sources:
        if source.file:
            found.setdefault((source.file, source.line), source)
    return list(found.values())


def location(file: str | None, line: int | None) -> str:
    if line:
        return f"{file}:{line}"
    return file or ""


def context(item: Op | Output | Finding | Measured) -> str:
    """The step and runtime, where they are not the usual ones."""
    parts = []
    if item.step:
        parts.append(f"after {item.step}")
    if item.runtime and item.runtime != "onnxruntime":
        parts.append(f"in {item.runtime}")
    return ", ".join(parts)


def finding_label(finding: Finding) -> str:
    return " ".join(filter(None, (finding.stage, context(finding))))


def values(item: Op | Output) -> str:
    """Where it is furthest off; empty where no magnitude was compared."""
    found = item.mismatch
    if found is None:
        return f"off by up to {figure(item.max_abs_error)}" if item.status != "pass" and item.max_abs_error else ""
    where = f" at {list(found.position)}" if found.position else ""
    if found.expected is None or found.actual is None:
        return f"off by up to {figure(item.max_abs_error)}{where}"
    digits = next((each for each in range(3, 17) if f"{found.expected:.{each}g}" != f"{found.actual:.{each}g}"), 17)
    return f"expected {found.expected:.{digits}g}, got {found.actual:.{digits}g}{where}"


def measurements(model: ModelResult) -> list[tuple[Output, str]]:
    """Of its failed outputs. Their values say no more than those of a failed op."""
    has_values = any(op.mismatch for op in failed_ops(model))
    parts = [(each, ("" if has_values else values(each), _way_out(each))) for each in model.outputs]
    return [(output, ". ".join(filter(None, texts))) for output, texts in parts if any(texts)]


def _way_out(item: Op | Output) -> str:
    """The tolerance that covers it. The model's `tolerance` reaches no step, and its `atol` no op."""
    if not item.would_pass:
        return ""
    bound = {"rtol": float(f"{item.would_pass.rtol or 0:.3g}"), "atol": float(f"{item.would_pass.atol or 0:.3g}")}
    if isinstance(item, Output):
        keys = {"outputs": {item.name: bound}}
    else:
        types = [node.op_type for node in item.nodes if node.op_type != "Constant"]
        telling = [name for name in types if name not in PLUMBING] or types
        if not telling:
            return ""
        keys = {"ops": {telling[-1]: bound}}
    is_of_a_step = item.step and item.step != "final"  # a command's own edit goes by the model's tolerance
    where = f" under the step {item.step}" if is_of_a_step else ""
    return f"If so small an error will do, set {pasted.keys(tolerance=keys)}{where}"


def op_details(op: Op) -> list[tuple[DetailLabel, str]]:
    """Labelled lines about a failed op, without its source lines."""
    details: dict[DetailLabel, str | None] = {
        "in": _source_name(op),
        "within": op.within,
        "what": _reason(op),
        "values": values(op),
        "cause": _layer(op),
        "next": op.next_step,
        "or": _way_out(op),
        "repro": op.repro,
    }
    return [(label, text) for label, text in details.items() if text]


def _source_name(op: Op) -> str | None:
    """The module or symbol that it is in, unless that only repeats the name of a node."""
    name = next((source.name for source in op.sources if source.name), None)
    if any(node.name == name for node in op.nodes):
        return None
    return name


def _reason(op: Op) -> str:
    reason = op.reason or ""
    if op.sample and op.sample not in reason:
        return f"{reason.rstrip('.')}, on {op.sample}"
    return reason


def _layer(op: Op) -> str | None:
    if op.layer is None:
        return None
    return (LAYERS if op.nodes or op.sample else LAYERS | WHEN_REFUSED).get(op.layer, op.layer)


def made_with(report: Report) -> list[str]:
    """For a footer: the gate's version, then those of the frameworks and runtimes."""
    parts = []
    if report.version:
        parts.append(f"onnx-gate {report.version}")
    if others := versions(report):
        parts.append(others)
    return parts


def versions_of(model: ModelResult) -> dict[str, str]:
    """Of its frameworks and runtimes."""
    return model.versions | {runtime.id: runtime.version or "?" for runtime in model.runtimes}


def versions(report: Report) -> str:
    found = [pair for model in report.models for pair in model.versions.items()]
    found += [(runtime.name, runtime.version or "?") for model in report.models for runtime in model.runtimes]
    parts = [f"{name} {version}" for name, version in sorted(set(found))]
    parts += sorted({f"the {model.exporter} exporter" for model in report.models if model.exporter and model.ops})
    return ", ".join(parts)
