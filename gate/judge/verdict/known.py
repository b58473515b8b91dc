"""The failures that a team has accepted under `known_failures`. An entry covers the op that it names, and no more."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from gate.judge.align.alignment import Alignment
from gate.judge.execute.runner import RunFailure
from gate.judge.graph.refs import dtype_of, is_float, shape_of
from gate.judge.verdict import alone
from gate.judge.verdict.op_verdict import Verdict
from gate.judge.verdict.variation import Variation
from gate.model.patterns import any_matches
from gate.model.plan import KnownFailure, Runtime
from gate.model.result import Node, Source
from gate.worker import values
from gate.worker.protocol import Feed, Ref

MOST_NODES = 32  # of one op, each of which is left out in turn
MUCH_LESS = 0.5  # of the error


def matching(
    entries: Sequence[KnownFailure], nodes: Iterable[Node], sources: Iterable[Source], runtime: Runtime | None
) -> tuple[KnownFailure, ...]:
    """`runtime` is None for a failure of the export itself."""
    runtimes: list[str | None] = [None]
    if runtime:
        runtimes += [runtime.id, runtime.name]
    names = [*(node.op_type for node in nodes), *_names(sources)]
    found = (entry for entry in entries if entry.runtime in runtimes and any_matches([entry.op], names))
    return tuple(entry for entry in found if runtime or entry.max_error is None)


def _names(sources: Iterable[Source]) -> list[str]:
    return [name for source in sources for name in (source.op, source.name) if name]


def mark(entries: Sequence[KnownFailure], variation: Variation, runtime: Runtime, verdict: Verdict) -> Verdict:
    if verdict.status != "fail" or verdict.known_as:
        return verdict
    found = matching(entries, map(variation.alignment.graph.label, verdict.nodes), verdict.sources, runtime)
    if not found:
        return verdict
    reason = verdict.difference.reason
    excess = _past_ceiling(found, verdict) or _more_than_named(variation, [entry.op for entry in found], verdict)
    if excess:
        difference = replace(verdict.difference, reason=f"{reason}; the known failure '{found[0].op}' {excess}")
        return replace(verdict, difference=difference, known_as=found)
    difference = replace(verdict.difference, reason=f"{reason} (known: {found[0].reason})")
    evidence = "none" if verdict.cause in ("load", "run") else verdict.evidence
    return replace(verdict, status="known", difference=difference, known_as=found, evidence=evidence)


def _past_ceiling(entries: Sequence[KnownFailure], verdict: Verdict) -> str | None:
    ceilings = [entry.max_error for entry in entries if entry.max_error is not None]
    error = verdict.difference.max_abs_error
    if len(ceilings) < len(entries) or (error is not None and error <= max(ceilings)):
        return None
    return f"covers only errors of up to {max(ceilings):g}"


def _more_than_named(variation: Variation, patterns: list[str], verdict: Verdict) -> str | None:
    """Two faults in a row are one failed op."""
    alignment, region = variation.alignment, verdict.region
    graph, trace = alignment.graph, alignment.trace
    computing = variation.computing_nodes(verdict.nodes)
    others = [index for index in computing if not any_matches(patterns, [graph.nodes[index].op_type])]
    if verdict.cause != "values" or len(computing) < 2 or not others:
        return None
    sources = [trace.ops[op].source for op in variation.computing_ops(region.ops)]
    unnamed = [source for source in sources if not any_matches(patterns, _names([source]))]
    if len(sources) > 1 and unnamed:
        return f"does not cover the rest of {', '.join(dict.fromkeys(source.op for source in sources))}"
    names_the_source = len(unnamed) < len(sources)
    for index in others[:MOST_NODES]:
        if _is_a_fault_of_its_own(alignment, verdict, index, may_be_the_named=names_the_source):
            label = graph.label(index)
            return f"does not cover {label.op_type} {label.name}, without which it errs much less"
    return None


def _is_a_fault_of_its_own(alignment: Alignment, verdict: Verdict, index: int, *, may_be_the_named: bool) -> bool:
    result = verdict.region.results[0]
    if not alignment.fits(result) or not is_float(dtype_of(alignment.made[result])):
        return False
    made = _without(alignment, verdict.region.nodes, index).get(result)
    if shape_of(made) != shape_of(alignment.made[result]):
        return False
    if alone.compare_result(alignment, verdict.region, result, made).ok:  # there is one fault, and this is it
        return not may_be_the_named
    want = alignment.trace.load(alignment.pairs[result].tensor)
    before, after = _errors(alignment.made[result], want), _errors(made, want)
    return any(new < MUCH_LESS * old for new, old in zip(after, before, strict=True))


def _without(alignment: Alignment, nodes: list[int], left_out: int) -> Feed:
    """What the nodes give if one of them hands its input on. Nothing where it cannot."""
    graph = alignment.graph
    written = graph.writes[left_out][0]
    form = shape_of(alignment.made.get(written)), dtype_of(alignment.made.get(written))
    data = [name for name in graph.reads[left_out] if alignment.frontier.get(name)]
    if len(data) != 1 or (shape_of(alignment.fed[data[0]]), dtype_of(alignment.fed[data[0]])) != form:
        return {}
    known = {**alignment.fed, written: alignment.fed[data[0]]}
    try:
        for index in (each for each in nodes if each > left_out):
            known |= alignment.run(index, known)
    except RunFailure:
        return {}
    return known


def _errors(made: Ref, want: np.ndarray) -> tuple[float, float]:
    """As it is, and apart from a factor, which may be the known fault."""
    ours = np.nan_to_num(values.load(made).astype(np.float64).reshape(-1), posinf=0, neginf=0)
    theirs = np.nan_to_num(want.astype(np.float64).reshape(-1), posinf=0, neginf=0)
    factor = ours @ theirs / (ours @ ours or 1)
    rounding = 1e-3 * np.linalg.norm(theirs)
    return float(np.linalg.norm(ours - theirs)), float(np.linalg.norm(factor * ours - theirs) + rounding)
