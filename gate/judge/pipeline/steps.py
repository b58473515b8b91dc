"""The config's steps: convert the file before each, and advise on one that fails."""

import contextlib
import functools
import os
from collections.abc import Sequence

from gate.judge.check import RuntimeCheck
from gate.judge.execute.processes import Worker, Workers
from gate.judge.graph import binding
from gate.judge.graph.load import Graph
from gate.judge.graph.refs import size_of
from gate.judge.observe.answers import Answers
from gate.judge.observe.reach import open_floats
from gate.judge.pipeline import calibrated, float_nodes, paths, rules, stages
from gate.judge.pipeline.pipeline import Link, Pipeline
from gate.judge.pipeline.stages import Earlier, Task
from gate.judge.results import ResultBuilder
from gate.judge.stop import Stop
from gate.model.plan import Step
from gate.process.job import Job
from gate.worker import protocol, values
from gate.worker.protocol import Feed
from gate.worker.steps import CALIBRATED

NO_DATA = "{} has nothing to calibrate on, and made-up data would ruin the file. Give 'samples', or '{}' a 'range'"
NOISE_SAMPLES, NOISE_ELEMENTS = 128, 1 << 20  # a new sample then seldom exceeds the extremes of these


def links(pipeline: Pipeline) -> list[Link]:
    found = []
    for step in pipeline.model.steps:
        on_failure = functools.partial(_advise, pipeline, step) if step.name in float_nodes.OPTIONS else None
        found.append(Link(step.id, functools.partial(_task, pipeline, step), on_failure))
    return found


def _task(pipeline: Pipeline, step: Step, answers: Answers | None = None, target: str | None = None) -> Task:
    """Convert the file before the step. Raises Stop."""
    before = pipeline.earlier
    assert before
    answers = answers or before.answers(pipeline.reference, step.id)
    pipeline.progress("step", f"converting: {step.id}")
    label, calibration = f"the result of {step.id}", _calibration_set(step, before)
    graph, batches = _convert(pipeline.job, pipeline.workers, pipeline.worker, step, before.graph, calibration, target)
    earlier = calibrated.domain_for(pipeline, before, graph, batches, label, step.id)
    if earlier is not before:
        answers = earlier.answers(pipeline.reference, step.id)
    return stages.after(
        earlier,
        answers,
        graph,
        label,
        rules.for_step(pipeline.model, step, answers, earlier.graph, graph),
        pipeline.reference,
        step=step.id,
        maker="step",
        is_named_by_user=bool(step.call),
        opset=step.opset,
    )


def _advise(pipeline: Pipeline, step: Step, failed: Task, checks: Sequence[RuntimeCheck], seconds: float) -> None:
    """Look for nodes to leave in float. Each attempt is judged as the step was, into results of its own."""
    assert pipeline.earlier

    def attempt(changed: Step) -> float_nodes.Attempt:
        store = values.Store(pipeline.job.scratch)
        results = ResultBuilder(store.folder)
        task = _task(pipeline, changed, failed.stage.answers, store.new_path(".onnx"))
        found = pipeline.stage_judge(results).judge(task, [check.runner for check in checks])
        return float_nodes.Attempt(found, not results.findings)

    deadline = pipeline.started + float_nodes.SHARE_OF_TIMEOUT * pipeline.model.timeout
    finder = float_nodes.Finder(step, pipeline.earlier.graph, attempt, seconds, deadline)
    if text := finder.advice(checks):
        pipeline.results.add_to_next_step(step.id, text)
    elif finder.conversions:
        pipeline.results.explain(f"{step.id} was converted again with a few nodes left in float, and failed still")


def _calibration_set(step: Step, before: Earlier) -> list[Feed]:
    """Nothing for a step that needs none. Plain samples are too few to find a range, so more are drawn. Raises Stop."""
    if step.name not in CALIBRATED:
        return []
    sampler = before.sampler
    feeds = [sample.feed for sample in sampler.samples]
    if not sampler.has_real:
        has_a_range = any(spec.range or spec.values for spec in sampler.inputs.values())
        if unbounded := open_floats(sampler) or ([] if has_a_range else list(sampler.inputs)):
            raise Stop("step", NO_DATA.format(step.id, unbounded[0]), "error")
        count = min(NOISE_SAMPLES, NOISE_ELEMENTS // max(1, sum(map(size_of, feeds[0].values()))))
        feeds += sampler.more_like(sampler.samples[0], count)
    return [binding.feed_for(before.graph, feed, convert=True) for feed in feeds]


def _convert(
    job: Job,
    workers: Workers,
    source_worker: Worker | None,
    step: Step,
    before: Graph,
    calibration: Sequence[Feed] = (),
    target: str | None = None,
) -> tuple[Graph, list[Feed]]:
    """The result, and the batches on which a step of the user's own has calibrated."""
    batches = []
    target = target or os.path.join(paths.out_folder(job), f"model.{step.id}.onnx")
    if step.call and source_worker:
        own: protocol.UserStep = {"call": step.call, "source": before.path, "target": target, "options": step.options}
        batches = source_worker.insist(protocol.USER_STEP, own, "step", f"the step {step.call} fails")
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
    return paths.open_graph(job, target, "step", f"the result of {step.id}"), batches
