"""The path of one model: build and export it, then judge the export and the result of each step."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from gate.judge.check import Checker, RuntimeCheck
from gate.judge.execute.live_original import LiveOriginal
from gate.judge.execute.processes import Workers
from gate.judge.execute.runner import RunFailure, Runner
from gate.judge.execute.runtime_worker import RuntimeWorker
from gate.judge.explain import advice, experiments
from gate.judge.graph import checker, policy, versions
from gate.judge.graph.output_pairs import Naming
from gate.judge.inputs.sampler import WHEN_VALUES_STEER, Sampler, Unusable
from gate.judge.numerics.tolerance import Rules
from gate.judge.pipeline import export, interface, lost_inputs, names, paths, refusal, source, steps
from gate.judge.pipeline.export import ExportFailed, Obtained
from gate.judge.pipeline.source import Built
from gate.judge.results import ResultBuilder
from gate.judge.stop import Progress, Stop
from gate.judge.verdict import known, outputs
from gate.judge.verdict.baseline import Baseline
from gate.judge.verdict.candidate import Candidate
from gate.judge.verdict.outputs import Outcome
from gate.model.plan import KnownFailure, Runtime, Step
from gate.model.result import Finding, Op, RuntimeUsed, Source
from gate.process.job import Job
from gate.worker import values


class Pipeline:
    def __init__(self, job: Job, workers: Workers, results: ResultBuilder, progress: Progress) -> None:
        self.step: str | None = None  # the one being judged
        self._job = job
        self._model = job.model
        self._workers = workers
        self._results = results
        self._progress = progress
        self._store = values.Store(job.scratch)
        self._matched: list[KnownFailure] = []
        self._frozen: tuple[Source, ...] = ()
        self._own_names: tuple[Naming, ...] = ()
        self._unread: list[str] = []  # inputs, by the original
        self._backends: dict[Runtime, RuntimeWorker] = {}
        self._runners = [self._runner(runtime, f"runtime:{runtime.id}") for runtime in job.model.runtimes]
        shared = [runner for runner in self._runners if runner.runtime == Runtime()]
        self._reference_runtime = shared[0] if shared else self._runner(Runtime(), "reference")

    def _runner(self, runtime: Runtime, launch: str) -> Runner:
        self._backends[runtime] = RuntimeWorker(runtime, self._workers, launch, self._job.threads, self._job.scratch)
        return Runner(runtime, self._backends[runtime])

    @property
    def runtimes_used(self) -> tuple[RuntimeUsed, ...]:
        return tuple(backend.used for backend in self._backends.values() if backend.used.version)

    def run(self) -> None:
        """Raises Stop."""
        self._progress("environment", "starting")
        for runtime in self._model.runtimes:
            self._backends[runtime].start()
        self._progress("build", "building")
        built = source.build(self._job, self._workers, self._reference_runtime, self._store, self._results.note)
        domain = source.domain(self._job, built, self._store)
        sampler = Sampler(domain, self._model.seed, self._store, self._results.note)
        try:
            baseline = self._baseline(built, sampler)
            obtained = export.obtain(self._job, built, baseline, sampler.axes, self._progress)
            self._frozen = obtained.frozen
            if obtained.frozen:
                _look_for_branches(built, sampler)
        except Unusable as unusable:
            self._locate_source_failure(built, unusable)
        except ExportFailed as failed:
            self._add_export_failure(failed)
        else:
            self._results.versions |= built.versions()
            self._judge_all(built, baseline, sampler, obtained)
        finally:
            self._results.versions |= built.versions()
        self._hold_to_own_rules()

    def _baseline(self, built: Built, sampler: Sampler) -> Baseline:
        """Raises Unusable."""
        self._progress("build", "running the original")
        with built.original.running() as run:
            sampler.draw(run)
        named = names.of_outputs(self._model, built, sampler.samples, self._results.note)
        self._own_names = named.own
        baseline = Baseline(built.original, sampler.samples, named.reported, built.about.get("lenient", False))
        reads_values = any(read.kind != "length" for read in baseline.trace(sampler.samples[0]).reads)
        if reads_values and (self._model.exported or self._model.export.call):  # no tracer will warn us
            _look_for_branches(built, sampler)
        if isinstance(built.original, LiveOriginal):
            self._unread = list(lost_inputs.unread(baseline, sampler.inputs, self._store))
        for name in self._unread:
            self._results.note(lost_inputs.never_read(name, built.about["framework"]))
        return baseline

    def _judge_all(self, built: Built, baseline: Baseline, sampler: Sampler, obtained: Obtained) -> None:
        model, graph = self._model, obtained.graph
        rules = Rules(model.tolerance, model.tolerance.budget, baseline.lenient)
        label = paths.label_of(self._job, graph)
        candidate = Candidate(graph, label, baseline, rules, self._reference_runtime, own_names=self._own_names)
        if model.export.opset and obtained.opset == graph.opset != model.export.opset:
            self._results.note(f"export.opset is {model.export.opset}, and the exporter wrote opset {graph.opset}")
        self._judge(candidate, built, sampler, obtained.opset, self._exporter(built, obtained))
        for step in model.steps:
            if not candidate.outputs:
                return
            candidate = self._after(step, candidate, built)
            self._judge(candidate, built, sampler, step.opset, None)
        for text in policy.breaches(model.policy, candidate.graph):
            self._results.findings.append(Finding("policy", text, step=self.step))

    def _after(self, step: Step, before: Candidate, built: Built) -> Candidate:
        earlier = [op for op in self._results.ops if op.sources and op.step == self.step]
        sources = {node.name: op.sources[0] for op in earlier for node in op.nodes}
        self.step = step.id
        baseline = steps.baseline_for(step, before, sources)
        self._progress("step", f"converting: {step.id}")
        graph = steps.apply(self._job, self._workers, built.worker, step, before.graph)
        rules = Rules(step.tolerance, steps.budget(step, before.graph, graph))
        label = f"the result of {step.id}"
        return Candidate(graph, label, baseline, rules, self._reference_runtime, step.id, (before.graph.outputs,))

    def _judge(
        self,
        candidate: Candidate,
        built: Built,
        sampler: Sampler,
        opset: int | None,
        exporter: experiments.Exporter | None,
    ) -> None:
        """`opset` is the one that the file must have."""
        interface.admit(candidate, self._results.note)
        # Only the final file is deployed. Those before it need not run anywhere but in the reference runtime.
        all_steps = [None, *(step.id for step in self._model.steps)]
        first, *others = self._runners if candidate.step == all_steps[-1] else [self._reference_runtime]
        samples = candidate.baseline.samples
        with ThreadPoolExecutor(1) as pool:  # the runtime loads the file meanwhile
            running = pool.submit(outputs.run_file, candidate, first, samples)
            self._progress("checker", f"checking {candidate.label}")
            complaint = checker.check(candidate.graph)
            self._progress("run", f"running {candidate.label}")
            outcomes = running.result()
        if interface.is_named_by_user(self._model, candidate):
            interface.refuse_swaps(candidate, first, outcomes, self._results)
        self._results.findings += interface.breaches(candidate, sampler, opset)
        checks = [self._checker(candidate, first, complaint).check(outcomes)]
        for runner in others:
            self._progress("run", f"running {candidate.label} in {runner.runtime.id}")
            outcomes = outputs.run_file(candidate, runner, samples)
            checks.append(self._checker(candidate, runner, complaint).check(outcomes))
        self._add_checks(built, complaint, checks, exporter)

    def _checker(self, candidate: Candidate, runner: Runner, complaint: str | None) -> Checker:
        known_failures = self._model.known_failures
        return Checker(candidate, runner, complaint=complaint, known_failures=known_failures, progress=self._progress)

    def _add_checks(
        self, built: Built, complaint: str | None, checks: Sequence[RuntimeCheck], exporter: experiments.Exporter | None
    ) -> None:
        origin = advice.Origin(built.about.get("remedies", {}), bool(self._model.exported), self._frozen)
        self._results.add_complaint(complaint, checks)
        for check in checks:
            self._matched += check.known
            self._results.add(check, origin, experiments.find_clue(check, exporter))

    def _exporter(self, built: Built, obtained: Obtained) -> experiments.Exporter | None:
        """None unless the framework's own exporter made the file."""
        worker, request = built.worker, obtained.request
        if worker is None or request is None or request["call"] or not isinstance(built.original, LiveOriginal):
            return None

        def export_unoptimized() -> str | None:
            if not obtained.optimized:
                return None
            self._progress("optimizer", "exporting again without the optimizer")
            try:
                return export.export(worker, {**request, "path": self._store.new_path(".onnx"), "unoptimized": True})[
                    "path"
                ]
            except ExportFailed:
                return None

        return experiments.Exporter(built.original.run_captured, export_unoptimized)

    def _add_export_failure(self, failed: ExportFailed) -> None:
        reason, newline, frames = str(failed.stop).partition("\n")
        if remedy := refusal.wrong_option(self._model.export, reason) or refusal.lost_input(self._unread, reason):
            raise Stop(failed.stop.stage, f"{reason.rstrip('.')}. {remedy}{newline}{frames}", failed.stop.status)
        if failed.stop.status == "error" or not failed.sources:
            raise failed.stop
        entries = known.matching(self._model.known_failures, (), failed.sources, None)
        next_step = refusal.higher_opset(reason) or advice.for_refused_export(failed.layer)
        op = Op("fail", (), failed.sources, reason=reason, layer=failed.layer, next_step=next_step, evidence="none")
        if not entries:
            self._results.ops.append(op)
            raise failed.stop
        self._matched += entries
        self._results.ops.append(replace(op, status="known", reason=f"{reason} (known: {entries[0].reason})"))
        self._results.note("nothing was compared: a known failure stops the export")

    def _locate_source_failure(self, built: Built, unusable: Unusable) -> None:
        """Where an ONNX source does not run in the reference runtime, say at which node."""
        graph = built.graph
        if graph is None:
            raise unusable.stop
        label = paths.label_of(self._job, graph)
        interface.require_imports(graph, label)
        if too_new := versions.too_new(graph, str(unusable.stop)):
            raise Stop("load", f"{label} {too_new}")
        baseline = Baseline(built.original, [unusable.sample], list(graph.outputs))
        candidate = Candidate(graph, label, baseline, Rules(self._model.tolerance), self._reference_runtime)
        complaint = checker.check(graph)
        failure = RunFailure("load" if unusable.stop.stage == "load" else "run", unusable.reason)
        check = self._checker(candidate, self._reference_runtime, complaint).locate(
            Outcome(unusable.sample, failure=failure)
        )
        self._add_checks(built, complaint, [check], None)

    def _hold_to_own_rules(self) -> None:
        findings = self._results.findings
        for entry in self._model.known_failures:
            if entry not in self._matched:
                message = f"the known failure '{entry.op}' matches no failed op. If it is mended, remove the entry"
                findings.append(Finding("known_failures", message))
        coverage, least = self._results.coverage, self._model.policy.min_coverage
        if least is not None and coverage < least:
            message = f"{coverage:.1%} of the nodes were judged, below the min_coverage of {least:.1%}"
            findings.append(Finding("policy", message))


def _look_for_branches(built: Built, sampler: Sampler) -> None:
    with built.original.running() as run:
        sampler.add_generated(run, WHEN_VALUES_STEER)
