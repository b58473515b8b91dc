"""What is held against a file as a whole: its opset, its inputs and its outputs."""

from collections.abc import Sequence
from dataclasses import replace

from gate.judge.execute.runner import Runner
from gate.judge.graph import checker, portability, versions
from gate.judge.graph.load import Graph
from gate.judge.inputs.sampler import Sampler
from gate.judge.pipeline import lost_inputs, swaps
from gate.judge.results import ResultBuilder
from gate.judge.stop import Note, Stop
from gate.judge.verdict.candidate import Candidate
from gate.judge.verdict.outputs import Outcome
from gate.model.plan import Model
from gate.model.result import Finding, Output, Stage
from gate.worker import edits


def admit(candidate: Candidate, note: Note) -> None:
    """Before the file runs. Raises Stop."""
    graph = candidate.graph
    require_imports(graph, candidate.label)
    for text in edits.recorded(graph.model):
        note(text)
    if own_ops := portability.own_ops(graph.model):
        note(f"{candidate.label} is not portable: it has onnxruntime's own {', '.join(own_ops)}")


def require_imports(graph: Graph, label: str) -> None:
    """Without one, every node of that domain would fail alone."""
    if missing := versions.missing_import(graph):
        raise Stop("checker", f"{label} {missing}")


def is_named_by_user(model: Model, candidate: Candidate) -> bool:
    """The gate's own export and steps cannot mix names up: what looks like that is the fault of an op."""
    if candidate.step:
        return any(step.call for step in model.steps if step.id == candidate.step)
    return bool(model.exported or model.export.call or model.command)


def refuse_swaps(candidate: Candidate, runner: Runner, outcomes: Sequence[Outcome], results: ResultBuilder) -> None:
    """Raises Stop, as judging the ops would blame each that touches a swapped tensor."""
    stage: Stage = "outputs"
    swapped = swaps.of_outputs(candidate, outcomes)
    if not swapped:
        stage = _stage(candidate)
        swapped = swaps.of_inputs(candidate, runner, outcomes)
    if not swapped:
        return
    for place, output in enumerate(candidate.outputs):
        failed = Output(output.name, "fail", reason=swapped, runtime=runner.runtime.id, step=candidate.step)
        if any(outcome.failure or not outcome.differences[place].ok for outcome in outcomes):
            results.outputs.append(failed)
        else:
            results.outputs.append(replace(failed, status="pass", reason=None))
    raise Stop(stage, swapped)


def breaches(candidate: Candidate, sampler: Sampler, opset: int | None) -> list[Finding]:
    """Of the inputs, dynamic axes and opset that were asked for."""
    graph = candidate.graph
    messages = list(checker.fixed_axes(graph, candidate.baseline.samples[0].feed, sampler.axes))
    if opset and graph.opset != opset:
        messages.append(f"opset {opset} was asked for, but {candidate.label} has opset {graph.opset}")
    messages += lost_inputs.lacking(candidate, sampler.inputs)
    return [Finding(_stage(candidate), message, step=candidate.step) for message in messages]


def _stage(candidate: Candidate) -> Stage:
    return "step" if candidate.step else "export"
