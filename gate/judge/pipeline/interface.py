"""What is held against a file as a whole: its opset, its inputs and its outputs."""

from collections.abc import Sequence
from dataclasses import replace

from gate.judge.execute.runner import Runner
from gate.judge.graph import checker, portability, versions
from gate.judge.graph.load import Graph
from gate.judge.observe.outputs import Outcome
from gate.judge.observe.stage import Stage
from gate.judge.pipeline import lost_inputs, swaps
from gate.judge.results import ResultBuilder
from gate.judge.stop import Note, Stop
from gate.model.result import Finding, Output, Phase
from gate.worker import edits


def admit(stage: Stage, note: Note) -> None:
    """Before the file runs. Raises Stop."""
    graph = stage.graph
    require_imports(graph, stage.label)
    for text in edits.recorded(graph.model):
        note(text)
    if own_ops := portability.own_ops(graph.model):
        note(f"{stage.label} is not portable: it has onnxruntime's own {', '.join(own_ops)}")


def require_imports(graph: Graph, label: str) -> None:
    """Without one, every node of that domain would fail alone."""
    if missing := versions.missing_import(graph):
        raise Stop("checker", f"{label} {missing}")


def refuse_swaps(stage: Stage, runner: Runner, outcomes: Sequence[Outcome], results: ResultBuilder) -> None:
    """Raises Stop, as judging the ops would blame each that touches a swapped tensor."""
    phase: Phase = "outputs"
    swapped = swaps.of_outputs(stage, outcomes)
    if not swapped:
        phase = _phase(stage)
        swapped = swaps.of_inputs(stage, runner, outcomes)
    if not swapped:
        return
    for place, output in enumerate(stage.outputs):
        failed = Output(output.name, "fail", reason=swapped, runtime=runner.runtime.id, step=stage.step)
        if any(outcome.failure or not outcome.differences[place].ok for outcome in outcomes):
            results.outputs.append(failed)
        else:
            results.outputs.append(replace(failed, status="pass", reason=None))
    raise Stop(phase, swapped)


def breaches(stage: Stage, opset: int | None) -> list[Finding]:
    """Of the inputs, dynamic axes and opset that were asked for."""
    graph, sampler = stage.graph, stage.sampler
    messages = list(checker.fixed_axes(graph, stage.answers.samples[0].feed, sampler.axes))
    if opset and graph.opset != opset:
        messages.append(f"opset {opset} was asked for, but {stage.label} has opset {graph.opset}")
    messages += lost_inputs.lacking(stage, sampler.inputs)
    return [Finding(_phase(stage), message, step=stage.step) for message in messages]


def _phase(stage: Stage) -> Phase:
    return "step" if stage.step else "export"
