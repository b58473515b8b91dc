"""The failures that a team has accepted under `known_failures`. An entry covers the op that it names, and no more."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gate.judge.align.alignment import Alignment
from gate.judge.decide import thresholds
from gate.judge.execute.runner import RunFailure
from gate.judge.graph.refs import dtype_of, is_float, shape_of
from gate.judge.observe import comparison
from gate.judge.observe.op import Acceptance, ObservedOp
from gate.model.known import patterns_of, source_names, speaks_of
from gate.model.patterns import any_matches
from gate.model.plan import KnownFailure, Runtime
from gate.model.result import Node, Source
from gate.worker import values
from gate.worker.protocol import Feed, Ref

MOST_NODES = 32  # of one op, each of which is left out in turn


def matching(
    entries: Sequence[KnownFailure],
    nodes: Sequence[Node],
    sources: Sequence[Source],
    runtime: Runtime | None,
    step: str | None = None,
) -> tuple[KnownFailure, ...]:
    """`runtime` is None for a failure of the export itself."""
    runtimes: list[str | None] = [None]
    if runtime:
        runtimes += [runtime.id, runtime.name]
    found = (entry for entry in entries if entry.runtime in runtimes and speaks_of(entry, nodes, sources, step))
    return tuple(entry for entry in found if runtime or entry.max_error is None)


def with_acceptance(entries: Sequence[KnownFailure], op: ObservedOp) -> ObservedOp:
    """A failed op with the entries that name it, and with what those do not cover."""
    if not entries or op.acceptance or not op.verdict.is_failure:
        return op
    aligned = op.aligned
    nodes = list(map(aligned.alignment.graph.label, op.nodes))
    found = matching(entries, nodes, op.sources, aligned.runner.runtime, aligned.stage.step)
    if not found:
        return op
    gap = _past_ceiling(found, op) or _more_than_named([word for entry in found for word in patterns_of(entry)], op)
    return replace(op, acceptance=Acceptance(found, gap))


def _past_ceiling(entries: Sequence[KnownFailure], op: ObservedOp) -> str | None:
    ceilings = [entry.max_error for entry in entries if entry.max_error is not None]
    error = op.verdict.difference.max_abs_error
    if len(ceilings) < len(entries) or (error is not None and error <= max(ceilings)):
        return None
    return f"covers only errors of up to {max(ceilings):g}"


def _more_than_named(patterns: list[str], op: ObservedOp) -> str | None:
    """Two faults in a row are one failed op."""
    variation = op.aligned.variation
    alignment, region = variation.alignment, op.region
    graph, trace = alignment.graph, alignment.trace
    computing = variation.computing_nodes(op.nodes)
    others = [index for index in computing if not any_matches(patterns, [graph.nodes[index].op_type])]
    if op.fault != "values" or len(computing) < 2 or not others:
        return None
    sources = [trace.ops[each].source for each in variation.computing_ops(region.ops)]
    unnamed = [source for source in sources if not any_matches(patterns, source_names([source]))]
    if len(sources) > 1 and unnamed:
        return f"does not cover the rest of {', '.join(dict.fromkeys(source.op for source in sources))}"
    names_the_source = len(unnamed) < len(sources)
    for index in others[:MOST_NODES]:
        if _is_a_fault_of_its_own(alignment, op, index, may_be_the_named=names_the_source):
            label = graph.label(index)
            return f"does not cover {label.op_type} {label.name}, without which it errs much less"
    return None


def _is_a_fault_of_its_own(alignment: Alignment, op: ObservedOp, index: int, *, may_be_the_named: bool) -> bool:
    result = op.region.results[0]
    if not alignment.fits(result) or not is_float(dtype_of(alignment.made[result])):
        return False
    made = _without(alignment, op.region.nodes, index).get(result)
    if shape_of(made) != shape_of(alignment.made[result]):
        return False
    if comparison.compare_result(alignment, op.region, result, made).ok:  # there is one fault, and this is it
        return not may_be_the_named
    want = alignment.trace.load(alignment.pairs[result].tensor)
    before, after = _errors(alignment.made[result], want), _errors(made, want)
    return any(new < thresholds.MUCH_LESS * old for new, old in zip(after, before, strict=True))


def _without(alignment: Alignment, nodes: list[int], left_out: int) -> Feed:
    """What the nodes give if one of them hands its input on. Nothing where it cannot."""
    graph = alignment.graph
    written = graph.writes[left_out][0]
    form = shape_of(alignment.made.get(written)), dtype_of(alignment.made.get(written))
    data = [name for name in graph.reads[left_out] if alignment.frontier.get(name)]
    if len(data) != 1 or (shape_of(alignment.fed[data[0]]), dtype_of(alignment.fed[data[0]])) != form:
        return {}
    handed_on = {written: alignment.fed[data[0]]}
    try:
        return handed_on | alignment.rerun([index for index in nodes if index > left_out], handed_on)
    except RunFailure:
        return {}


def _errors(made: Ref, want: np.ndarray) -> tuple[float, float]:
    """As it is, and apart from a factor, which may be the known fault."""
    ours = np.nan_to_num(values.load(made).astype(np.float64).reshape(-1), posinf=0, neginf=0)
    theirs = np.nan_to_num(want.astype(np.float64).reshape(-1), posinf=0, neginf=0)
    factor = ours @ theirs / (ours @ ours or 1)
    rounding = 1e-3 * np.linalg.norm(theirs)
    return float(np.linalg.norm(ours - theirs)), float(np.linalg.norm(factor * ours - theirs) + rounding)
