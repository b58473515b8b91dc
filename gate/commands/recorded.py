"""Between the ops of a report and the entries of `onnx-gate.accepted.yaml`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gate.config import accepted
from gate.config.accepted import Accepted
from gate.model import known
from gate.model.plan import Model, Runtime
from gate.model.result import ModelResult, Op, Source, results_of
from gate.report.summary import count, places
from gate.worker.protocol import FROZEN_CONDITION

NO_OP_OF_THE_MODELS = ("python", FROZEN_CONDITION)  # a line that the gate blames, for what Python did there


def covered_by(entry: Accepted, results: Sequence[ModelResult], folder: str) -> list[Op]:
    """The wrong ops that it speaks of, whatever their error."""
    as_known = accepted.as_known_failure(entry, folder)
    ops = [op for result in results_of(entry.model, results) for op in result.ops if op.status in ("fail", "known")]
    in_its_runtime = [op for op in ops if entry.runtime in (None, op.runtime)]
    return [op for op in in_its_runtime if known.speaks_of(as_known, op.nodes, op.sources, op.step)]


def unmatched(entries: Sequence[Accepted], results: Sequence[ModelResult], folder: str) -> list[Accepted]:
    """Only of models that passed: a failure ends the search, before it may have come to an accepted op."""
    found = []
    for entry in entries:
        own = results_of(entry.model, results)
        if own and all(each.status == "pass" for each in own) and not covered_by(entry, results, folder):
            found.append(entry)
    return found


def with_notes(results: Sequence[ModelResult], entries: Sequence[Accepted], folder: str) -> list[ModelResult]:
    stale, noted = unmatched(entries, results, folder), list(results)
    for name in dict.fromkeys(entry.model for entry in stale):
        ops = [entry.op for entry in stale if entry.model == name]
        first = results_of(name, noted)[0]
        text = f"no longer failing: {count(len(ops), 'accepted op')}, such as {ops[0]}. Run: onnx-gate accept --prune"
        noted[noted.index(first)] = replace(first, notes=(*first.notes, text))
    return noted


def entries_for(model: Model, op: Op, reason: str, folder: str) -> Iterator[Accepted]:
    """Ways to name a failed op, the one that is likeliest to outlive an upgrade of the exporter first."""
    source_ops = list(dict.fromkeys(source.op for source in op.sources if source.op not in NO_OP_OF_THE_MODELS))
    types = list(dict.fromkeys(node.op_type for node in op.nodes if node.op_type != "Constant"))
    titles = [source_ops, [*types, *source_ops]] if source_ops else [types, [source.op for source in op.sources[:1]]]
    runtime = None if op.runtime in (None, Runtime().id) else op.runtime
    lines: Sequence[Source | None] = places(op)
    for place in lines or [None]:
        for words in filter(None, titles):
            title = ", ".join(dict.fromkeys(words if place else [*words, *_names(op)]))
            yield replace(_at(place, folder), model=model.name, op=title, reason=reason, step=op.step, runtime=runtime)


def _names(op: Op) -> list[str]:
    """For an op without a line: of its module, step or node."""
    names = [source.name for source in op.sources if source.name] or [node.name for node in op.nodes]
    return [name for name in names[:1] if not set(name) & set(" ,+")]


def _at(place: Source | None, folder: str) -> Accepted:
    if place is None or not place.file:
        return Accepted("", "", "")
    code = (place.code or "").strip() or None
    lines = accepted.lines_with(code, place.file, folder) if code else []
    return Accepted("", "", "", place.file, code, lines.index(place.line) + 1 if place.line in lines else 1)
