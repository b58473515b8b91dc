"""Apply one of a model's steps to the file before it."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gate.judge.execute.onnx_original import OnnxOriginal
from gate.judge.execute.original import Rejected
from gate.judge.execute.processes import Worker, Workers
from gate.judge.graph import binding
from gate.judge.graph.load import Graph
from gate.judge.graph.refs import size_of
from gate.judge.inputs import generated, real
from gate.judge.inputs.sampler import Sampler
from gate.judge.pipeline import paths
from gate.judge.stop import Note, Stop
from gate.judge.verdict.baseline import Baseline
from gate.judge.verdict.candidate import Candidate
from gate.model.plan import Step
from gate.model.result import Source
from gate.process.job import Job
from gate.worker import protocol
from gate.worker.protocol import Feed
from gate.worker.steps import CALIBRATED

NOISE_SAMPLES, NOISE_ELEMENTS = 128, 1 << 20  # a new sample then seldom exceeds the extremes of these


def baseline_for(step: Step, before: Candidate, sources: Mapping[str, Source]) -> Baseline:
    """The file before the step as its original. `sources` says where that file's nodes came from."""
    original = OnnxOriginal(before.graph, before.reference_runtime, sources)
    names: list[str | None] = [None] * len(before.graph.outputs)
    for output in before.outputs:
        names[output.in_file] = output.name
    try:
        with original.running() as run:
            samples = [replace(sample, outputs=run(sample.feed)) for sample in before.baseline.samples]
    except Rejected as rejected:
        raise Stop("step", f"{step.id} cannot be judged, as the file before it does not run: {rejected}") from None
    return Baseline(original, samples, names)


def calibration_set(job: Job, step: Step, before: Candidate, sampler: Sampler, note: Note) -> list[Feed]:
    """Nothing for a step that needs none. Generated samples are too few to find a range, so more are drawn."""
    if step.name not in CALIBRATED:
        return []
    feeds = [sample.feed for sample in before.baseline.samples]
    if not job.model.samples:
        note(f"{step.id} was calibrated on noise, which says little about real data. Give the model 'samples'")
        generator = np.random.default_rng([job.model.seed, 1])
        sizes = real.sizes_of(feeds[0], sampler.axes)
        count = min(NOISE_SAMPLES, NOISE_ELEMENTS // max(1, sum(map(size_of, feeds[0].values()))))
        for _ in range(count):
            arrays = generated.feed(sampler.inputs, sizes, generator, 0)
            feeds.append({name: before.graph.store.save(array) for name, array in arrays.items()})
    return [binding.feed_for(before.graph, feed, convert=True) for feed in feeds]


def apply(
    job: Job,
    workers: Workers,
    source_worker: Worker | None,
    step: Step,
    before: Graph,
    calibration: Sequence[Feed] = (),
    target: str | None = None,
) -> Graph:
    target = target or os.path.join(paths.out_folder(job), f"model.{step.id}.onnx")
    if step.call and source_worker:
        own: protocol.UserStep = {"call": step.call, "source": before.path, "target": target, "options": step.options}
        source_worker.insist(protocol.USER_STEP, own, "step", f"the step {step.call} fails")
    else:
        options = {"target_version": step.opset} if step.opset else step.options
        request: protocol.BuiltInStep = {
            "name": step.name,
            "source": before.path,
            "target": target,
            "options": options,
            "samples": list(calibration),
        }
        with contextlib.closing(workers.start("steps")) as worker:
            worker.insist(protocol.STEP, request, "step", f"the step {step.id} fails")
    return paths.open_graph(job, target, "step", f"the result of {step.id}")
