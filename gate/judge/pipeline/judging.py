"""Judge a model's export, and the result of each of its steps, in every runtime."""

import copy
import time
from collections.abc import Sequence
from typing import NamedTuple

from gate.judge.check import Checker, RuntimeCheck
from gate.judge.execute.processes import Workers
from gate.judge.execute.runner import RunFailure, Runner
from gate.judge.explain import advice, experiments
from gate.judge.graph import checker, description, policy, versions
from gate.judge.graph.output_pairs import Naming
from gate.judge.inputs.sampler import Sampler, Unusable
from gate.judge.numerics import signal
from gate.judge.numerics.tolerance import Rules
from gate.judge.pipeline import file_run, interface, mending, metrics, paths, rules, steps
from gate.judge.pipeline.export import Obtained
from gate.judge.pipeline.file_run import Runs
from gate.judge.pipeline.runtimes import Runtimes
from gate.judge.pipeline.searching import Searching
from gate.judge.pipeline.source import Built
from gate.judge.results import ResultBuilder
from gate.judge.search.choice import Found
from gate.judge.stop import Progress, Stop
from gate.judge.verdict.baseline import Baseline
from gate.judge.verdict.candidate import Candidate
from gate.judge.verdict.outputs import Outcome
from gate.model.plan import KnownFailure, Step
from gate.model.result import Finding, Source
from gate.process.job import Job
from gate.worker import values


class _Begun(NamedTuple):
    complaint: str | None  # onnx.checker's
    checking: Checker
    found: list[Found]  # by the search, for any runtime
    runs: Runs


class Judging:
    def __init__(
        self,
        job: Job,
        workers: Workers,
        runtimes: Runtimes,
        results: ResultBuilder,
        progress: Progress,
        built: Built,
        sampler: Sampler,
    ) -> None:
        self.step: str | None = None  # the one being judged
        self.matched: list[KnownFailure] = []
        self._job = job
        self._model = job.model
        self._workers = workers
        self._runtimes = runtimes
        self._results = results
        self._progress = progress
        self._built = built
        self._sampler = sampler
        self._frozen: tuple[Source, ...] = ()
        self._searching = Searching(job, sampler, progress)
        self._mend_by = time.monotonic() + mending.SHARE_OF_TIMEOUT * job.model.timeout

    def judge_all(
        self,
        baseline: Baseline,
        obtained: Obtained,
        own_names: tuple[Naming, ...],
        exporter: experiments.Exporter | None,
    ) -> None:
        """Raises Stop."""
        self._frozen = obtained.frozen
        model, graph = self._model, obtained.graph
        judged_by = rules.for_export(model, baseline, graph)
        label = paths.label_of(self._job, graph)
        candidate = Candidate(graph, label, baseline, judged_by, self._runtimes.reference, own_names=own_names)
        if model.export.opset and obtained.opset == graph.opset != model.export.opset:
            self._results.note(f"export.opset is {model.export.opset}, and the exporter wrote opset {graph.opset}")
        self._judge(candidate, obtained.opset, exporter)
        for step in model.steps:
            if not candidate.outputs:
                return
            before, findings, start = candidate, len(self._results.findings), time.monotonic()
            candidate = self._after(step, before)
            checks = self._judge(candidate, step.opset, None)
            if step.name in mending.OPTIONS and len(self._results.findings) > findings:
                self._mend(step, before, checks, time.monotonic() - start)
        for text in policy.breaches(model.policy, candidate.graph):
            self._results.findings.append(Finding("policy", text, step=self.step))

    def _after(self, step: Step, before: Candidate) -> Candidate:
        earlier = [op for op in self._results.ops if op.sources and op.step == self.step]
        sources = {node.name: op.sources[0] for op in earlier for node in op.nodes}
        self.step = step.id
        baseline = steps.baseline_for(step, before, sources)
        return self._converted(step, before, baseline)

    def _converted(self, step: Step, before: Candidate, baseline: Baseline, target: str | None = None) -> Candidate:
        self._progress("step", f"converting: {step.id}")
        calibration = steps.calibration_set(self._job, step, before, self._sampler, self._results.note)
        graph = steps.apply(self._job, self._workers, self._built.worker, step, before.graph, calibration, target)
        judged_by = rules.for_step(self._model, step, baseline, before.graph, graph)
        label = f"the result of {step.id}"
        return Candidate(graph, label, baseline, judged_by, self._runtimes.reference, step.id, (before.graph.outputs,))

    def _mend(self, step: Step, before: Candidate, failed: Sequence[RuntimeCheck], seconds: float) -> None:
        """Each attempt is judged as the step was, into results of its own."""

        def attempt(changed: Step) -> mending.Attempt:
            store = values.Store(self._job.scratch)
            trial = copy.copy(self)
            trial.matched, trial._results = [], ResultBuilder(store.folder)
            candidate = trial._converted(changed, before, failed[0].candidate.baseline, store.new_path(".onnx"))
            return mending.Attempt(trial._judge(candidate, None, None), not trial._results.findings)

        search = mending.Search(step, before.graph, attempt, seconds, self._mend_by)
        if text := search.advice(failed):
            self._results.add_mending(step.id, text)
        elif search.conversions:
            self._results.note(f"{step.id} was converted again with a few nodes left in float, and failed still")

    def _judge(
        self,
        candidate: Candidate,
        opset: int | None,
        exporter: experiments.Exporter | None,
    ) -> list[RuntimeCheck]:
        """`opset` is the one that the file must have."""
        all_steps = [None, *(step.id for step in self._model.steps)]
        is_final = candidate.step == all_steps[-1]
        if is_final:
            self._results.file = description.describe(candidate.graph)
        interface.admit(candidate, self._results.note)
        # Only the final file is deployed. Those before it need not run anywhere but in the reference runtime.
        first, *others = self._runtimes.configured if is_final else [self._runtimes.reference]
        complaint, checking, found, runs = self._begin(candidate, first)
        if interface.is_named_by_user(self._model, candidate):
            interface.refuse_swaps(candidate, first, runs.plain, self._results)
        self._results.findings += interface.breaches(candidate, self._sampler, opset)
        hunted = [self._searching.check(checking, runs, self._results.note)]
        for runner in others:
            self._progress("run", f"running {candidate.label} in {runner.runtime.id}")
            runs = file_run.run(candidate, runner, found)
            hunted.append(self._searching.check(self._checker(candidate, runner, complaint), runs, self._results.note))
        checks = [check for check, _ in hunted]
        self._add_checks(complaint, checks, exporter)
        self._require_a_result(checks[0])
        for check, witness in hunted:
            self._searching.report(check, witness, self._results)
            self._results.add_metrics(metrics.measure(candidate, check.runner, self._built.worker))
        return checks

    def prepare_search(self, baseline: Baseline) -> None:
        self._searching.prepare(baseline, knows_nan=self._built.about.get("knows_nan", False))

    def _begin(self, candidate: Candidate, runner: Runner) -> _Begun:
        """Run the file, and do meanwhile whatever need not wait for its outputs."""
        is_apart = self._job.threads > 1 and file_run.is_worth_running_apart(candidate, runner)
        if not is_apart:  # an ONNX original runs in the same process
            found = self._searching.samples_for(candidate)
        with file_run.started(candidate, runner, apart=is_apart) as finish:
            self._progress("checker", f"checking {candidate.label}")
            complaint = checker.check(candidate.graph)
            checking = self._checker(candidate, runner, complaint)
            if is_apart:
                checking.prepare()
                found = self._searching.samples_for(candidate)
            self._progress("run", f"running {candidate.label}")
            return _Begun(complaint, checking, found, finish(found))

    def _require_a_result(self, check: RuntimeCheck) -> None:
        """A file of nothing but constants has no op that could be called weak."""
        has_other_ops = any(each.verdict.shows_data or each.verdict.status != "pass" for each in check.ops)
        if has_other_ops or self._results.findings or self._sampler.fixed == self._sampler.inputs.keys():
            return
        if all(signal.blank(values.load(ref)) == "empty" for each in check.outcomes for ref in each.got):
            message = f"nothing was shown of {check.candidate.label}: its outputs are empty on every sample"
            self._results.findings.append(Finding("outputs", message, step=check.candidate.step))

    def _checker(self, candidate: Candidate, runner: Runner, complaint: str | None) -> Checker:
        known_failures = self._model.known_failures
        return Checker(candidate, runner, complaint=complaint, known_failures=known_failures, progress=self._progress)

    def _add_checks(
        self, complaint: str | None, checks: Sequence[RuntimeCheck], exporter: experiments.Exporter | None
    ) -> None:
        model = self._model
        origin = advice.Origin(
            self._built.about.get("remedies", {}),
            bool(model.exported),
            self._frozen,
            model.export.call,
            self._sampler.has_real,
        )
        self._results.add_complaint(complaint, checks)
        for check in checks:
            self.matched += check.known
            self._results.add(check, origin, experiments.find_clue(check, exporter))

    def locate_source_failure(self, unusable: Unusable) -> None:
        """Where an ONNX source does not run in the reference runtime, say at which node."""
        graph = self._built.graph
        if graph is None:
            raise unusable.stop
        label = paths.label_of(self._job, graph)
        interface.require_imports(graph, label)
        if too_new := versions.too_new(graph, str(unusable.stop)):
            raise Stop("load", f"{label} {too_new}")
        baseline = Baseline(self._built.original, [unusable.sample], list(graph.outputs))
        candidate = Candidate(graph, label, baseline, Rules(self._model.tolerance), self._runtimes.reference)
        complaint = checker.check(graph)
        failure = RunFailure("load" if unusable.stop.stage == "load" else "run", unusable.reason)
        check = self._checker(candidate, self._runtimes.reference, complaint).locate(
            Outcome(unusable.sample, failure=failure)
        )
        self._add_checks(complaint, [check], None)
