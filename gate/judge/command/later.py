"""The stages that follow a command's exports: ONNX against ONNX, which needs no live model."""

import functools
import os
from collections.abc import Sequence
from dataclasses import replace

from gate.judge.command import example
from gate.judge.command.exports import File, for_outputs_of
from gate.judge.command.lineage import Event, calibration_of
from gate.judge.execute.onnx_original import OnnxOriginal
from gate.judge.execute.runner import RunFailure
from gate.judge.graph import checker, description
from gate.judge.inputs import generated
from gate.judge.inputs.domain import Domain
from gate.judge.pipeline import calibrated, given, paths, rules, source, stages, steps
from gate.judge.pipeline.first import FirstStage
from gate.judge.pipeline.pipeline import Link, Pipeline
from gate.judge.pipeline.source import Built
from gate.judge.pipeline.stages import Earlier, Task
from gate.judge.stop import Stop
from gate.model.plan import is_callable
from gate.worker import protocol

FINAL = "final"


def judge_changes(pipeline: Pipeline, changed: str | None, events: Sequence[Event]) -> None:
    """Go on with an export's path: the file at `changed`, if the command has changed it, and the config's steps."""
    _start_user_code(pipeline)
    links = [Link(FINAL, functools.partial(_task, pipeline, changed, FINAL, events))] if changed else []
    pipeline.judge([*links, *steps.links(pipeline)])


def judge_new(pipeline: Pipeline, parent: File, path: str, events: Sequence[Event]) -> None:
    """The path of a second file, which starts from the one that it was made from."""
    pipeline.note(f"compared with {os.path.basename(parent.shipped or parent.path)}, which it was made from")
    if parent.pipeline and parent.pipeline.handed_on:
        pipeline.inherited = parent.pipeline.handed_on[0]  # the config's steps, which follow, are not the command's
        pipeline.private = parent.pipeline.private
    else:
        pipeline.inherited = _without_a_model(pipeline, parent)
    _start_user_code(pipeline)
    pipeline.judge([Link(None, functools.partial(_task, pipeline, path, None, events)), *steps.links(pipeline)])


def inspect(pipeline: Pipeline, path: str) -> None:
    """The checker and a load: all that can be done for a file whose origin is not known."""
    label = paths.label(pipeline.job, path)
    pipeline.progress("checker", f"checking {os.path.basename(path)}")
    graph = paths.open_graph(pipeline.job, path, "checker", label)
    pipeline.results.file = description.describe(graph)
    if complaint := checker.check(graph):
        raise Stop("checker", f"onnx.checker rejects {label}: {complaint}")
    try:
        with pipeline.reference.session(path, optimize=True) as session:
            session({})
    except RunFailure as failure:  # with no inputs, it never runs
        if failure.phase == "load":
            raise Stop("load", f"{label} does not load in onnxruntime: {failure}") from None


def _task(pipeline: Pipeline, path: str, step: str | None, events: Sequence[Event]) -> Task:
    assert pipeline.earlier
    label = paths.label(pipeline.job, path)
    graph = paths.open_graph(pipeline.job, path, "step", label)
    earlier = pipeline.earlier.with_own_inputs()
    earlier = calibrated.domain_for(pipeline, earlier, graph, calibration_of(path, events), label, step)
    if step is None:
        earlier = earlier.for_sizes_of(graph)
    answers = earlier.answers(pipeline.reference, label)
    judged_by = rules.for_later_file(pipeline.model, answers, earlier.graph, graph)
    return stages.after(
        earlier, answers, graph, label, judged_by, pipeline.reference, step=step, maker="command", is_named_by_user=True
    )


def _without_a_model(pipeline: Pipeline, parent: File) -> Earlier:
    """For a parent that was there before the command, or that could not be judged: the file declares the domain."""
    job = pipeline.job
    graph = paths.open_graph(job, parent.held_at, "step", "the file that it was made from")
    samples = []
    if not is_callable(job.model.samples or ""):
        samples = given.read(job, None, pipeline.store, list(graph.inputs), pipeline.note, graph)
    declared = generated.declared_by(graph)
    if declared is None and not samples:
        raise Stop("build", "the file does not declare the shapes of its inputs. Give 'samples'", "error")
    if len(job.model.outputs or ()) != len(graph.outputs):  # they are the live model's
        pipeline.model = replace(job.model, outputs=None)
    pipeline.model = for_outputs_of(graph, pipeline.model)
    about: protocol.Description = {"framework": "onnx", "path": graph.path}
    built = Built(OnnxOriginal(graph, pipeline.reference, {}), about, None, graph)
    pipeline.input_names |= graph.inputs.keys()
    inputs = example.with_config(declared or {}, job.model.inputs, {})
    return FirstStage(pipeline, built, Domain({}, inputs, job.model.dims, samples)).as_earlier()


def _start_user_code(pipeline: Pipeline) -> None:
    """The command's own process has ended by now."""
    model = pipeline.model
    if model.metric_calls or any(step.call for step in model.steps):
        pipeline.worker = source.start_worker(pipeline.job, pipeline.workers)
