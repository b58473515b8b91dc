"""Run a file as it is deployed, and compare its outputs with the original's."""

import contextlib
import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gate.judge.decide import thresholds
from gate.judge.decide.difference import Difference
from gate.judge.execute.original import Rejected
from gate.judge.execute.runner import Run, RunFailure, Runner
from gate.judge.graph import op_kinds
from gate.judge.graph.load import Graph
from gate.judge.graph.refs import Shape, shape_of, size_of
from gate.judge.inputs.sample import Sample
from gate.judge.numerics import masks
from gate.judge.numerics.compare import by_channel, compare
from gate.judge.observe.comparison import Comparison
from gate.judge.observe.stage import PairedOutput, Stage
from gate.judge.stop import Stop
from gate.worker import values
from gate.worker.protocol import Ref


@dataclass(frozen=True)
class Outcome:
    """Of running a file on one sample."""

    sample: Sample
    got: Sequence[Ref] = ()  # these two follow `Stage.outputs`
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
        return self.failure is not None and self.failure.phase == "load"


def run_file(stage: Stage, runner: Runner, samples: Sequence[Sample], path: str | None = None) -> list[Outcome]:
    """The saved file, or another at `path`, untouched: cutting it would prevent the fusions that deployment gets."""
    with runner.session(path or stage.graph.path, optimize=True) as run:
        return run_samples(stage, run, samples)


def one_by_one(stage: Stage, runner: Runner, samples: Sequence[Sample]) -> Generator[Outcome, None, None]:
    """As `run_file`, for samples that may be set aside. One that the original no longer answers is left out."""
    with contextlib.ExitStack() as stack:
        run = stack.enter_context(runner.session(stage.graph.path, optimize=True))
        answer = stack.enter_context(stage.original.running())
        for sample in samples:
            try:
                answered = replace(sample, outputs=answer(sample.feed)) if sample.is_set_aside else sample
            except Rejected:
                continue
            yield run_sample(stage, run, answered)


def freed(outcome: Outcome) -> Outcome:
    """Remove its tensors from the scratch folder, but for the answers that its sample holds. The differences stay."""
    sample = outcome.sample
    for ref in (*outcome.got, *(sample.outputs if sample.is_set_aside else ())):
        values.discard(ref)
    return replace(outcome, got=(), sample=replace(sample, outputs=[]) if sample.is_set_aside else sample)


def run_samples(stage: Stage, run: Run, samples: Sequence[Sample]) -> list[Outcome]:
    outcomes: list[Outcome] = []
    for sample in samples:
        if outcomes and outcomes[0].does_not_load:
            outcomes.append(Outcome(sample, failure=outcomes[0].failure))
        else:
            outcomes.append(run_sample(stage, run, sample))
    return outcomes


def run_sample(stage: Stage, run: Run, sample: Sample) -> Outcome:
    try:
        got = run(stage.feed(sample))
    except RunFailure as failure:
        return Outcome(sample, failure=failure)
    if len(got) != len(stage.graph.outputs):
        message = f"it gave {len(got)} outputs of {len(stage.graph.outputs)}"
        return Outcome(sample, failure=RunFailure("run", message))
    return compared(stage, sample, [got[each.in_file] for each in stage.outputs], sample.outputs)


def compared(
    stage: Stage, sample: Sample, got: Sequence[Ref], want: Sequence[Ref], *, configured: bool = True
) -> Outcome:
    """Without `configured`, by the rules that would apply if the config set none."""
    differences = []
    for output, ref in zip(stage.outputs, got, strict=True):
        expected = want[output.in_original] if output.in_original < len(want) else None
        ours, theirs, rule = comparison_of(stage, sample, output, ref, expected, configured=configured)
        difference = compare(ours, theirs, rule)
        if _is_joined(stage.graph, stage.graph.outputs[output.in_file]):
            difference = by_channel(ours, theirs, replace(rule, atol=thresholds.APPROXIMATION), difference)
        if difference.mismatch and theirs.shape != shape_of(expected):
            difference = _placed_in_the_whole(difference, stage, sample, output.name, shape_of(expected) or ())
        differences.append(difference)
    return Outcome(sample, got, differences)


def _placed_in_the_whole(found: Difference, stage: Stage, sample: Sample, output: str, shape: Shape) -> Difference:
    """Its position is among those that a mask has left."""
    assert found.mismatch
    flat = np.arange(math.prod(shape)).reshape(shape)
    left, _ = unmasked(stage, sample, output, flat, flat)
    position = tuple(map(int, np.unravel_index(left[found.mismatch.position], shape)))
    return replace(found, mismatch=replace(found.mismatch, position=position))


def comparison_of(
    stage: Stage, sample: Sample, output: PairedOutput, got: Ref, want: Ref, *, configured: bool = True
) -> Comparison:
    graph = stage.graph
    producer = graph.producer.get(graph.outputs[output.in_file])
    made_by = None if producer is None else graph.nodes[producer].op_type
    rule = stage.rules.for_output(output.name if configured else None, [got, want], made_by)
    if rule.typical and size_of(want) < thresholds.FEW_VALUES:
        rule = replace(rule, least_scale=stage.output_scales.get(output.name, 0.0))
    return Comparison(*unmasked(stage, sample, output.name, values.load(got), values.load(want)), rule)


def unmasked(stage: Stage, sample: Sample, output: str, got: Any, want: Any) -> tuple[Any, Any]:
    """Without the positions that the output's mask in the config, or else the sample's padding, hides. Raises Stop."""
    if not (isinstance(got, np.ndarray) and isinstance(want, np.ndarray)) or got.shape != want.shape:
        return got, want
    name = stage.rules.tolerance.masks.get(output)
    if name is None:
        kept = masks.visible(stage.hidings(sample), want.shape)
        return (got, want) if kept is None else (masks.select(got, kept), masks.select(want, kept))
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
