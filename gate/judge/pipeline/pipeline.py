"""The path of one model: a loop over its stages, and their results as one."""

import os
import shutil
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import onnx

from gate.errors import disk_full
from gate.judge import privacy
from gate.judge.check import RuntimeCheck
from gate.judge.execute.processes import Worker, Workers
from gate.judge.execute.runner import Runner
from gate.judge.graph import description, policy
from gate.judge.graph.load import Graph
from gate.judge.pipeline import arithmetic, losses, paths
from gate.judge.pipeline.runtimes import Runtimes
from gate.judge.pipeline.stage_judge import StageJudge
from gate.judge.pipeline.stages import Earlier, Task
from gate.judge.results import ResultBuilder
from gate.judge.stop import Progress, Stop
from gate.model.plan import Budget, KnownFailure, Model
from gate.model.result import Finding, ModelResult, Status, Tried
from gate.process.job import Job
from gate.worker import protocol, values
from gate.worker.reads import journal


@dataclass(frozen=True)
class Link:
    """One link of the path: how to get its stage, once the one before it has been judged."""

    step: str | None
    make: Callable[[], Task]
    on_failure: Callable[[Task, Sequence[RuntimeCheck], float], None] | None = None  # is also told the seconds it took


class Pipeline:
    """A command's export is judged while its model lives, and its later files afterwards, so this can be resumed."""

    def __init__(self, job: Job, workers: Workers, progress: Progress) -> None:
        os.makedirs(paths.out_folder(job), exist_ok=True)
        self.job = job
        self.workers = workers
        self.progress = progress
        self.store = values.Store(job.tensors)
        self.results = ResultBuilder(paths.out_folder(job))
        self.results.versions["onnx"] = onnx.__version__
        self.note = self.results.note
        self.started = time.monotonic()
        self.private: list[protocol.Feed] = []  # the user's own samples
        self.input_names: set[str] = set()  # by which the config may speak of an input of a command's export
        self.worker: Worker | None = None  # which holds the user's code
        self.compared_with: str | None = None  # in words
        self.handed_on: list[Earlier] = []  # by each stage
        self.budget: Budget | None = None  # of the lossiest stage so far
        self.stopped: Status | None = None
        self._runtimes = Runtimes(job, workers)
        self.step: str | None = None  # the one being judged
        self._deployed: Graph | None = None
        self._settled: ModelResult | None = None

    @property
    def model(self) -> Model:
        return self.job.model

    @model.setter
    def model(self, model: Model) -> None:
        """For what is known only once a command's files are open, such as the names of their outputs."""
        self.job = replace(self.job, model=model)

    @property
    def reference(self) -> Runner:
        return self._runtimes.reference

    @property
    def runners(self) -> list[Runner]:
        """Of the configured runtimes."""
        return self._runtimes.configured

    @property
    def has_failed(self) -> bool:
        """Or has no verdict."""
        return bool(self.results.findings)

    @property
    def earlier(self) -> Earlier | None:
        """What the next stage starts from."""
        return self.handed_on[-1] if self.handed_on else None

    def attempt(self, work: Callable[[], None]) -> None:
        """Do the work with the runtimes started. Whatever stops it becomes a finding."""
        try:
            with self.workers.for_one_file(), self._runtimes.started(self.progress):
                work()
        except Stop as stop:
            self.stop(stop)
        except Exception as error:
            traceback.print_exc()
            self._stop("error", Finding("environment", _own_fault(error), step=self.step))
        self.worker = None

    def stop(self, stop: Stop) -> None:
        journal.doubt(f"it stopped at the stage '{stop.phase}', which may not happen again")
        self.results.ops += stop.ops
        self._stop(stop.status, Finding(stop.phase, str(stop), step=self.step))

    def judge(self, links: Sequence[Link], *, ends_deployed: bool = True) -> None:
        """Judge each stage in turn. Only the file that is deployed must run in every runtime. Raises Stop."""
        for link in links:
            self.step = link.step
            start, findings = time.monotonic(), len(self.results.findings)
            task = link.make()
            is_deployed = ends_deployed and link is links[-1]
            runners = self.begin_file(task.stage.graph, is_deployed=is_deployed)
            ops = len(self.results.ops)
            checks = self.judge_task(task, runners)
            if task.as_declared and len(self.results.findings) == findings:
                self.try_also(task.as_declared)
            if link.on_failure and len(self.results.findings) > findings:
                link.on_failure(task, checks, time.monotonic() - start)
            self.handed_on.append(Earlier.of(task, self.results.ops[ops:]))
            if not is_deployed and not task.stage.outputs:
                return

    def begin_file(self, graph: Graph, *, is_deployed: bool) -> list[Runner]:
        """Returns the runtimes in which that file must be right."""
        if self._deployed:  # a command has changed it since
            self.results.keep_only(self.reference.runtime.id)
        self._deployed = graph if is_deployed else None
        if not is_deployed:
            return [self.reference]
        self.results.file = description.describe(graph)
        return self.runners

    def judge_task(self, task: Task, runners: Sequence[Runner]) -> list[RuntimeCheck]:
        """Raises Stop."""
        self.budget = "int8" if self.budget == "int8" else task.stage.rules.budget or self.budget
        checks = self.stage_judge().judge(task, runners)
        if self._deployed and self.results.file:
            counts = [self.results.file.multiply_adds, arithmetic.of_first_sample(checks[0])]
            largest = max((count for count in counts if count is not None), default=None)  # of a merged file's graphs
            self.results.file = replace(self.results.file, multiply_adds=largest)
        if not self.results.findings:
            losses.require_a_metric(checks)
        return checks

    def try_also(self, task: Task) -> None:
        """Judge a file that has been judged on other samples already, and keep only what fails. Raises Stop."""
        more = ResultBuilder(paths.out_folder(self.job))
        self.stage_judge(more).judge(task, self.runners if self._deployed else [self.reference])
        self.results.add_failures(more)
        tried, also = self.results.tried[-1], more.tried[-1]
        if task.stage.answers.every is not task.stage.sampler.samples:  # they are none of the domain's own
            labels = tuple(sample.label for sample in task.stage.answers.samples)
            also = Tried(len(labels), values=labels)
        sizes = {axis: tuple(sorted({*own, *also.sizes.get(axis, ())})) for axis, own in tried.sizes.items()}
        kinds = tuple(dict.fromkeys([*tried.values, *also.values]))
        self.results.tried[-1] = replace(tried, samples=tried.samples + also.samples, sizes=sizes, values=kinds)

    def stage_judge(self, results: ResultBuilder | None = None) -> StageJudge:
        """By default, one that adds to this model's results."""
        return StageJudge(self.job, results or self.results, self.progress, self.worker)

    def free(self) -> None:
        """Settle the result of a file that has passed, and remove its tensors."""
        self._settled = self.result(holds_known_failures=False)
        self.handed_on, self.private, self._deployed = [], [], None
        shutil.rmtree(self.job.tensors, ignore_errors=True)

    def result(self, *, holds_known_failures: bool = True) -> ModelResult:
        """A command holds its known failures against all its files together, and not against each."""
        results, model = self.results, self.model
        if self._settled:  # only its staged twin can have been looked at since
            status = self.stopped or ("fail" if results.findings else self._settled.status)
            return replace(self._settled, status=status, findings=(*self._settled.findings, *results.findings))
        findings = list(results.findings)
        if not self.stopped:
            findings += self._policy_breaches()
            findings += stale_known_failures(model, results.matched) if holds_known_failures else []
        launch = self.job.launches.get("source") or self.job.launches["reference"]
        result = ModelResult(
            model.name,
            self.stopped or ("fail" if findings else "pass"),
            base=model.base,
            python=launch.python,
            versions=results.versions,
            runtimes=self._runtimes.used,
            coverage=results.coverage,
            isolation=results.isolation,
            tried=results.tried[-1] if results.tried else None,
            tried_earlier=tuple(results.tried[:-1]),
            metrics=tuple(results.metrics),
            app=results.app,
            findings=tuple(findings),
            notes=tuple(results.notes),
            background=tuple(results.background),
            outputs=tuple(results.outputs),
            ops=tuple(results.ops),
            compared_with=self.compared_with if results.outputs else None,
            exporter=results.exporter,
            file=results.file,
            stable_interface=model.policy.stable_interface,
        )
        return privacy.without_samples(result, self.private)

    def _stop(self, status: Status, finding: Finding) -> None:
        self.stopped = "error" if self.stopped == "error" else status
        self.results.findings.append(finding)

    def _policy_breaches(self) -> list[Finding]:
        rules, coverage = self.model.policy, self.results.coverage
        breaches = policy.breaches(rules, self._deployed) if self._deployed else ()
        findings = [Finding("policy", text, step=self.step) for text in breaches]
        if rules.min_coverage is not None and coverage < rules.min_coverage:
            message = f"{coverage:.1%} of the nodes were judged, below the min_coverage of {rules.min_coverage:.1%}"
            findings.append(Finding("policy", message))
        return findings


def stale_known_failures(model: Model, matched: Sequence[KnownFailure]) -> list[Finding]:
    advice = "If it is mended, remove the entry"
    stale = [entry for entry in model.known_failures if entry not in matched and not entry.is_recorded]
    return [
        Finding("known_failures", f"the known failure '{each.op}' matches no failed op. {advice}") for each in stale
    ]


def _own_fault(error: Exception) -> str:
    if message := disk_full(error):
        return message
    last = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{os.path.basename(last.filename)}:{last.lineno}"
    return f"the gate itself failed ({type(error).__name__}: {error}, at {where}). Please report it, with the log."
