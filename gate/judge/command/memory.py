"""What is kept of an exported model once the command has gone on, to judge later files against."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from gate.judge.command.wider import Probe
from gate.judge.graph.load import Graph
from gate.judge.pipeline import rules
from gate.judge.pipeline.pipeline import Pipeline
from gate.judge.pipeline.stage_judge import StageJudge
from gate.judge.pipeline.stages import Task
from gate.judge.results import ResultBuilder
from gate.judge.stop import Stop
from gate.model.result import Op
from gate.process.job import Job

CANNOT_TELL = (
    "{} is made from an export that fails, and the model's kept answers would not show whether that was mended. "
    "Give the model as 'source'"
)


@dataclass(eq=False)
class Memory:
    job: Job  # as the export was judged
    task: Task  # the export's
    results: ResultBuilder  # of that task, and of the stages after it
    signs: Sequence[Op] = ()  # that it is the wrong model, which no later file can mend
    probes: Sequence[Probe] = ()
    has_failed: bool = False
    _shows_the_fault: bool | None = field(default=None, repr=False)

    def task_for(
        self, pipeline: Pipeline, graph: Graph, label: str, step: str | None, kept: Collection[str] | None = None
    ) -> Task:
        """Judge that file against the model. `kept` are those of the export's outputs that it has, if not all."""
        stage = self.task.stage
        in_export: list[str | None] = [None] * len(stage.answers.names)
        for output in stage.outputs:
            in_export[output.in_original] = stage.graph.outputs[output.in_file]
        answers = stage.answers
        if kept is not None:
            names = [name if own in kept else None for name, own in zip(answers.names, in_export, strict=True)]
            answers = replace(answers, names=names)
        later = replace(
            stage,
            graph=graph,
            label=label,
            answers=answers,
            rules=rules.for_later_file(pipeline.model, answers, stage.graph, graph),
            reference_runtime=pipeline.reference,
            step=step,
            own_names=(*stage.own_names, in_export),
        )
        search = self.task.search and self.task.search.for_later_file(stage.sampler)
        return replace(self.task, stage=later, search=search, exporter=None)

    def require_proof(self, pipeline: Pipeline, label: str) -> None:
        """For a file that has passed against these answers: the export, which is wrong, must not. Raises Stop."""
        if self.has_failed and self._shows_the_fault is None:
            self._shows_the_fault = self._fails_again(pipeline)
        if self.has_failed and not self._shows_the_fault:
            raise Stop("outputs", CANNOT_TELL.format(label), "error")

    def _fails_again(self, pipeline: Pipeline) -> bool:
        again = ResultBuilder(pipeline.store.folder)
        stage = self.task.stage
        task = self.task_for(pipeline, stage.graph, stage.label, None)
        task = replace(task, stage=replace(task.stage, rules=stage.rules))
        try:
            StageJudge(self.job, again, pipeline.progress, pipeline.worker).judge(task, pipeline.runners)
        except Stop:
            return True
        found = [op for op in again.ops if op.status == "fail"]
        expected = [op for op in self.results.ops if op.status == "fail" and op not in self.signs]
        return bool(again.findings) and all(any(is_same_place(op, other) for other in found) for op in expected)


def is_same_place(one: Op, other: Op) -> bool:
    return bool(set(one.nodes) & set(other.nodes) or set(one.sources[:1]) & set(other.sources))
