"""Judge one stage, whatever made its file: the checker, the outputs, the ops, the search, the metrics."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from gate.judge.check import RuntimeCheck, RuntimeJudge
from gate.judge.execute.processes import Worker
from gate.judge.execute.runner import Runner
from gate.judge.explain import experiments
from gate.judge.graph import checker
from gate.judge.numerics import signal
from gate.judge.observe import outputs
from gate.judge.observe.empty_outputs import EmptyOutputs, holds_nothing
from gate.judge.observe.stage import Stage
from gate.judge.pipeline import file_run, interface, metrics, open_filters, paths
from gate.judge.pipeline.file_run import Runs
from gate.judge.pipeline.stages import Task
from gate.judge.results import ResultBuilder
from gate.judge.search import witnesses
from gate.judge.search.follow import Follower, Witness
from gate.judge.search.samples import Found, SearchSamples, tried_plainly
from gate.judge.stop import Progress, Stop
from gate.model.result import Finding
from gate.process.job import Job
from gate.worker import registry, values

NEVER_SHOWN = (
    "{} of {} is empty on every sample, so what it would hold was not compared. "
    "Give 'samples' on which the model finds something"
)
NEVER_VARIED = (
    "the axis '{}' is dynamic, and was tried only at {}. If the model takes other sizes, list them under 'dims'"
)


class _Begun(NamedTuple):
    complaint: str | None  # onnx.checker's
    judge: RuntimeJudge
    found: list[Found]  # by the search, for any runtime
    runs: Runs


class _Judged(NamedTuple):
    check: RuntimeCheck
    witness: Witness | None
    compared: list[Found]  # of the search's samples
    empty: EmptyOutputs | None = None


@dataclass(frozen=True)
class StageJudge:
    job: Job
    results: ResultBuilder
    progress: Progress
    worker: Worker | None  # which holds the user's code, for a metric of their own

    def judge(self, task: Task, runners: Sequence[Runner]) -> list[RuntimeCheck]:
        """Add all that is found of the file to the results. Raises Stop."""
        stage, results = task.stage, self.results
        interface.admit(stage, results.note)
        search = task.search if stage.outputs else None
        complaint, first, found, runs = self._begin(task, search, runners[0])
        if task.is_named_by_user:
            interface.refuse_swaps(stage, runners[0], runs.plain, results)
        results.findings += interface.breaches(stage, task.opset)
        judged = [self._in_runtime(first, search, runs)]
        for runner in runners[1:]:
            self.progress("run", f"running {stage.label} in {runner.runtime.id}")
            runs = file_run.run(stage, runner, found)
            judged.append(self._in_runtime(self.runtime_judge(stage, runner, complaint), search, runs))
        checks = [each.check for each in judged]
        self.add_checks(task, complaint, checks)
        self._require_a_result(checks[0])
        self._add_tried(stage, search, judged)
        for runner in runners:
            self._note_data_files(stage, runner)
        for each in judged:
            self._add_witness(each.check, each.witness)
            results.add_metrics(metrics.measure(stage, each.check.runner, self.worker))
        if judged[0].empty and not results.findings:
            self._show_what_it_would_find(task, judged[0].empty, runners)
        return checks

    def _show_what_it_would_find(self, task: Task, empty: EmptyOutputs, runners: Sequence[Runner]) -> None:
        """Raises Stop where that cannot be shown."""
        never_shown = NEVER_SHOWN.format(" and ".join(empty.names), task.stage.label)
        with open_filters.opened(empty) if not task.has_moved_thresholds else contextlib.nullcontext() as opened:
            if opened is None:
                if not empty.agree_on_made_up_values:
                    raise Stop("outputs", never_shown, "error")
                return
            stage, moves = opened
            found = ResultBuilder(paths.out_folder(self.job))
            again = replace(task, stage=stage, search=None, exporter=None, is_a_part=True, has_moved_thresholds=True)
            checks = replace(self, results=found).judge(again, runners)
        moved = ", ".join(f"{old:.3g} to {new:.3g}" for old, new in moves.items())
        condition = f"with its threshold moved from {moved} on both sides, so that it finds something"
        # Agreement on one sample with a find shows that the two sides were changed alike.
        is_changed_alike = any(each.ok and not holds_nothing(each.got) for each in checks[0].outcomes)
        # But a threshold among the scores of noise is within what a lossy file may err by.
        if found.findings and (stage.rules.budget or not is_changed_alike):
            raise Stop("outputs", f"{never_shown}. It differs {condition}: {found.findings[-1].message}", "error")
        self.results.note(f"{task.stage.label} finds nothing on any sample, and was also compared {condition}")
        self.results.add_failures(found, f" ({condition})")
        self.results.add_evidence(found)

    def runtime_judge(self, stage: Stage, runner: Runner, complaint: str | None) -> RuntimeJudge:
        known_failures = self.job.model.known_failures
        return RuntimeJudge(stage, runner, complaint=complaint, known_failures=known_failures, progress=self.progress)

    def add_checks(self, task: Task, complaint: str | None, checks: Sequence[RuntimeCheck]) -> None:
        self.results.add_complaint(complaint, checks)
        for check in checks:
            self.results.add(check, task.provenance, experiments.find_clue(check, task.exporter))

    def _begin(self, task: Task, search: SearchSamples | None, runner: Runner) -> _Begun:
        """Run the file, and do meanwhile whatever need not wait for its outputs."""
        stage = task.stage
        is_apart = self.job.threads > 1 and file_run.is_worth_running_apart(stage, runner)
        if not is_apart:  # an ONNX original runs in the same process
            found = self._search_samples(stage, search)
        with file_run.started(stage, runner, apart=is_apart) as finish:
            self.progress("checker", f"checking {stage.label}")
            complaint = None if task.is_a_part else checker.check(stage.graph)
            judge = self.runtime_judge(stage, runner, complaint)
            if is_apart:
                judge.prepare()
                found = self._search_samples(stage, search)
            self.progress("run", f"running {stage.label}")
            return _Begun(complaint, judge, found, finish(found))

    def _search_samples(self, stage: Stage, search: SearchSamples | None) -> list[Found]:
        if search is None:
            return []
        self.progress("run", "running the original on samples of the search")
        return search.for_stage(stage)

    def _in_runtime(self, judge: RuntimeJudge, search: SearchSamples | None, runs: Runs) -> _Judged:
        check = judge.judge(runs.plain)
        if not (judge.failing or check.too_new):
            self._on_samples_set_aside(judge)
        if judge.failing:
            return _Judged(judge.result(), Witness(judge.failing), [])
        follower = search and Follower(search, judge)
        witness = follower.follow(runs.found, runs.searched) if follower else None
        if follower and follower.note:
            self.results.explain(follower.note)
        empty = None if witness else judge.show_empty_outputs([*runs.plain, *runs.searched])
        return _Judged(
            check if check.too_new else judge.result(), witness, follower.compared if follower else [], empty
        )

    def _on_samples_set_aside(self, judge: RuntimeJudge) -> None:
        stage = judge.stage
        if not stage.outputs or not (samples := [each for each in stage.answers.every if each.is_set_aside]):
            return
        self.progress("run", f"running {stage.label} on {len(samples):,} more samples")
        with contextlib.closing(outputs.one_by_one(stage, judge.runner, samples)) as outcomes:
            for outcome in outcomes:
                judge.take_in_passing(outcome)
                if judge.failing:
                    return

    def _note_data_files(self, stage: Stage, runner: Runner) -> None:
        advice, graph = registry.runtime(runner.runtime.name).for_data_files, stage.graph
        if advice and (names := graph.data_names):
            each = " for each of them" if len(names) > 1 else ""
            kept_in = f"{len(names):,} other files" if each else names[0]
            problem = f"in {runner.runtime.name} it {advice.format(name=names[0])}{each}"
            self.results.note(f"{stage.label} keeps its weights in {kept_in}, so {problem}")

    def _require_a_result(self, check: RuntimeCheck) -> None:
        """A file of nothing but constants has no op that could be called weak."""
        sampler = check.stage.sampler
        has_other_ops = any(each.shows_data or each.verdict.status != "pass" for each in check.ops)
        if has_other_ops or self.results.findings or sampler.fixed >= sampler.inputs.keys():
            return
        if all(signal.blank(values.load(ref)) == "empty" for each in check.outcomes for ref in each.got):
            message = f"nothing was shown of {check.stage.label}: its outputs are empty on every sample"
            self.results.findings.append(Finding("outputs", message, step=check.stage.step))

    def _add_tried(self, stage: Stage, search: SearchSamples | None, judged: Sequence[_Judged]) -> None:
        """Only what the file was compared on in every runtime."""
        everywhere = set.intersection(*({found.recipe for found in each.compared} for each in judged))
        compared = [found for found in judged[0].compared if found.recipe in everywhere]
        tried = search.tried(compared) if search else tried_plainly(stage.sampler)
        left = {each.label for each in stage.answers.every if each.is_set_aside}
        left -= {outcome.sample.label for outcome in judged[0].check.outcomes}
        self.results.tried.append(replace(tried, samples=tried.samples - len(left), step=stage.step))
        for axis in stage.sampler.open_axes:
            if len(tried.sizes[axis]) == 1:
                self.results.note(NEVER_VARIED.format(axis, *tried.sizes[axis]))

    def _add_witness(self, check: RuntimeCheck, witness: Witness | None) -> None:
        if witness is None:
            return
        is_saved = witnesses.save(witness.sample, paths.out_folder(self.job))
        if witness.sample.origin != "search":
            return
        way_out = f"set {witness.ruled_out_by}" if witness.ruled_out_by else "give 'samples' that leave it out"
        kept = f", which --out keeps as {witnesses.NAME}" if is_saved else ""
        message = (
            f"the failing input is made up: {witness.sample.label}{kept}. If the model never gets such input, {way_out}"
        )
        runtime, step = check.runner.runtime.id, check.stage.step
        self.results.findings.append(Finding("outputs", message, runtime, step, witness.sample.label))
