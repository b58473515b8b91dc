"""The verdict on a file's outputs: as deployed, and with some of its ops pinned to the original's values."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gate.judge.execute.runner import Run, RunFailure, Runner
from gate.judge.graph import op_kinds
from gate.judge.graph.load import Graph
from gate.judge.inputs.sample import Sample
from gate.judge.numerics import masks
from gate.judge.numerics.compare import Difference, by_channel, compare
from gate.judge.numerics.tolerance import APPROXIMATION
from gate.judge.stop import Stop
from gate.judge.verdict.aligned import Aligned
from gate.judge.verdict.candidate import Candidate
from gate.judge.verdict.op_verdict import Verdict
from gate.worker import values
from gate.worker.protocol import Feed, Ref


@dataclass(frozen=True)
class Outcome:
    """Of running a file on one sample."""

    sample: Sample
    got: Sequence[Ref] = ()  # these two follow `Candidate.outputs`
    differences: Sequence[Difference] = ()
    failure: RunFailure | None = None

    @property
    def ok(self) -> bool:
        return not self.failure and all(difference.ok for difference in self.differences)

    @property
    def failed(self) -> list[Difference]:
        return [difference for difference in self.differences if not difference.ok]

    @property
    def does_not_load(self) -> bool:
        return self.failure is not None and self.failure.stage == "load"


def run_file(candidate: Candidate, runner: Runner, samples: Sequence[Sample], path: str | None = None) -> list[Outcome]:
    """The saved file, or another at `path`, untouched: cutting it would prevent the fusions that deployment gets."""
    with runner.session(path or candidate.graph.path, optimize=True) as run:
        return run_samples(candidate, run, samples)


def run_samples(candidate: Candidate, run: Run, samples: Sequence[Sample]) -> list[Outcome]:
    outcomes: list[Outcome] = []
    for sample in samples:
        if outcomes and outcomes[0].does_not_load:
            outcomes.append(Outcome(sample, failure=outcomes[0].failure))
        else:
            outcomes.append(run_sample(candidate, run, sample))
    return outcomes


def run_sample(candidate: Candidate, run: Run, sample: Sample) -> Outcome:
    try:
        got = run(candidate.feed(sample))
    except RunFailure as failure:
        return Outcome(sample, failure=failure)
    if len(got) != len(candidate.graph.outputs):
        message = f"it gave {len(got)} outputs of {len(candidate.graph.outputs)}"
        return Outcome(sample, failure=RunFailure("run", message))
    return compared(candidate, sample, [got[each.in_file] for each in candidate.outputs], sample.outputs)


def compared(
    candidate: Candidate, sample: Sample, got: Sequence[Ref], want: Sequence[Ref], *, configured: bool = True
) -> Outcome:
    """Without `configured`, by the rules that would apply if the config set none."""
    graph = candidate.graph
    differences = []
    for output, ref in zip(candidate.outputs, got, strict=True):
        producer = graph.producer.get(graph.outputs[output.in_file])
        made_by = None if producer is None else graph.nodes[producer].op_type
        expected = want[output.in_original] if output.in_original < len(want) else None
        rule = candidate.rules.for_output(output.name if configured else None, [ref, expected], made_by)
        if rule.typical:
            rule = replace(rule, least_scale=candidate.output_scales.get(output.name, 0.0))
        ours, theirs = unmasked(candidate, sample, output.name, values.load(ref), values.load(expected))
        difference = compare(ours, theirs, rule)
        if _is_joined(graph, graph.outputs[output.in_file]):
            difference = by_channel(ours, theirs, replace(rule, atol=APPROXIMATION), difference)
        differences.append(difference)
    return Outcome(sample, got, differences)


def unmasked(candidate: Candidate, sample: Sample, output: str, got: Any, want: Any) -> tuple[Any, Any]:
    """Without the positions that the output's mask leaves out. Raises Stop."""
    name = candidate.rules.tolerance.masks.get(output)
    if name is None or not (isinstance(got, np.ndarray) and isinstance(want, np.ndarray)) or got.shape != want.shape:
        return got, want
    key = f"tolerance.outputs.{output}.mask"
    if name not in sample.feed:
        raise Stop("outputs", f"{key} names '{name}', but the inputs are {', '.join(sample.feed)}", "error")
    mask = values.load(sample.feed[name])
    kept = masks.spread(mask, want.shape)
    if kept is None:
        shapes = f"'{name}' has the shape {list(np.shape(mask))}, and {output} has {list(want.shape)}"
        raise Stop("outputs", f"{key} must match the output's first axes, but {shapes}", "error")
    return masks.select(got, kept), masks.select(want, kept)


def _is_joined(graph: Graph, name: str) -> bool:
    """Only then has an output channels of their own scale. Elsewhere the large ones' errors have spread to all."""
    for index in reversed(range(graph.producer.get(name, -1) + 1)):
        node = graph.nodes[index]
        if name not in node.output:
            continue
        if node.op_type not in op_kinds.VIEWS or not node.input:
            return node.op_type == "Concat"
        name = node.input[0]
    return False


def recorded_outputs(aligned: Aligned) -> list[Ref]:
    trace = aligned.alignment.trace
    return [trace.values[tensor] for tensor in trace.outputs]


def pinned(aligned: Aligned, verdicts: Sequence[Verdict]) -> Outcome:
    """The outputs as deployed, when these ops give the original's values. What goes into them must be right too."""
    graph, alignment = aligned.alignment.graph, aligned.alignment
    pins = results_of(verdicts)
    inputs = dict.fromkeys(name for verdict in verdicts for name in graph.needs(verdict.region.nodes))
    guarded = [name for name in inputs if name in alignment.pairs and name in graph.producer and name not in pins]
    return _run_pinned(aligned, aligned.runner, pins, guarded, optimize=True)


def pinned_unoptimized(aligned: Aligned, verdicts: Sequence[Verdict]) -> Outcome:
    """The outputs in the reference runtime, with its optimizer off, when these ops give the original's values."""
    return _run_pinned(aligned, aligned.candidate.reference_runtime, results_of(verdicts), [], optimize=False)


def results_of(verdicts: Sequence[Verdict]) -> set[str]:
    return {name for verdict in verdicts for name in verdict.region.results}


def _run_pinned(aligned: Aligned, runner: Runner, pins: set[str], guarded: list[str], *, optimize: bool) -> Outcome:
    candidate, sample, fed = aligned.candidate, aligned.sample, aligned.alignment.fed
    outputs = [aligned.alignment.graph.outputs[each.in_file] for each in candidate.outputs]
    try:
        got = tensors(aligned, runner, [*outputs, *guarded], pins, optimize=optimize)
    except RunFailure as failure:
        return Outcome(sample, failure=failure)
    for name in guarded:
        rule = candidate.rules.for_output(None, [got[name], fed[name]])
        difference = compare(values.load(got[name]), values.load(fed[name]), rule)
        if not difference.ok:
            return Outcome(sample, failure=RunFailure("run", f"{name}: {difference.reason}"))
    return compared(candidate, sample, [got[name] for name in outputs], recorded_outputs(aligned))


def tensors(aligned: Aligned, runner: Runner, names: list[str], pins: Collection[str], *, optimize: bool) -> Feed:
    """These tensors, from one run of the graph in which only `pins` are the original's. Raises RunFailure."""
    graph, fed = aligned.alignment.graph, aligned.alignment.fed
    wanted = [name for name in dict.fromkeys(names) if name not in pins and name in graph.producer]
    given = [name for name in names if name not in wanted]
    nodes = graph.cone(wanted, pins)
    if not all(name in fed for name in [*graph.needs(nodes), *given]):
        raise RunFailure("run", "a tensor has no value")
    found = {name: fed[name] for name in given}
    if wanted:
        made = runner.run_nodes(graph, nodes, fed, wanted, optimize=optimize, pins=pins)
        found |= dict(zip(wanted, made, strict=True))
    return found
