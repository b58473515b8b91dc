"""Judge a model's export, and the result of each of its steps, in every runtime."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from gate.judge.check import Checker, RuntimeCheck
from gate.judge.execute.processes import Workers
from gate.judge.execute.runner import RunFailure, Runner
from gate.judge.explain import advice, experiments
from gate.judge.graph import checker, policy, versions
from gate.judge.graph.output_pairs import Naming
from gate.judge.inputs.sampler import Sampler, Unusable
from gate.judge.numerics.tolerance import Rules
from gate.judge.pipeline import interface, paths, steps
from gate.judge.pipeline.export import Obtained
from gate.judge.pipeline.runtimes import Runtimes
from gate.judge.pipeline.source import Built
from gate.judge.results import ResultBuilder
from gate.judge.stop import Progress, Stop
from gate.judge.verdict import outputs
from gate.judge.verdict.baseline import Baseline
from gate.judge.verdict.candidate import Candidate
from gate.judge.verdict.outputs import Outcome
from gate.model.plan import KnownFailure, Step
from gate.model.result import Finding, Source
from gate.process.job import Job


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
        rules = Rules(model.tolerance, model.tolerance.budget, baseline.lenient)
        label = paths.label_of(self._job, graph)
        candidate = Candidate(graph, label, baseline, rules, self._runtimes.reference, own_names=own_names)
        if model.export.opset and obtained.opset == graph.opset != model.export.opset:
            self._results.note(f"export.opset is {model.export.opset}, and the exporter wrote opset {graph.opset}")
        self._judge(candidate, obtained.opset, exporter)
        for step in model.steps:
            if not candidate.outputs:
                return
            candidate = self._after(step, candidate)
            self._judge(candidate, step.opset, None)
        for text in policy.breaches(model.policy, candidate.graph):
            self._results.findings.append(Finding("policy", text, step=self.step))

    def _after(self, step: Step, before: Candidate) -> Candidate:
        earlier = [op for op in self._results.ops if op.sources and op.step == self.step]
        sources = {node.name: op.sources[0] for op in earlier for node in op.nodes}
        self.step = step.id
        baseline = steps.baseline_for(step, before, sources)
        self._progress("step", f"converting: {step.id}")
        graph = steps.apply(self._job, self._workers, self._built.worker, step, before.graph)
        rules = Rules(step.tolerance, steps.budget(step, before.graph, graph))
        label = f"the result of {step.id}"
        return Candidate(graph, label, baseline, rules, self._runtimes.reference, step.id, (before.graph.outputs,))

    def _judge(
        self,
        candidate: Candidate,
        opset: int | None,
        exporter: experiments.Exporter | None,
    ) -> None:
        """`opset` is the one that the file must have."""
        interface.admit(candidate, self._results.note)
        # Only the final file is deployed. Those before it need not run anywhere but in the reference runtime.
        all_steps = [None, *(step.id for step in self._model.steps)]
        first, *others = self._runtimes.configured if candidate.step == all_steps[-1] else [self._runtimes.reference]
        samples = candidate.baseline.samples
        with ThreadPoolExecutor(1) as pool:  # the runtime loads the file meanwhile
            running = pool.submit(outputs.run_file, candidate, first, samples)
            self._progress("checker", f"checking {candidate.label}")
            complaint = checker.check(candidate.graph)
            self._progress("run", f"running {candidate.label}")
            outcomes = running.result()
        if interface.is_named_by_user(self._model, candidate):
            interface.refuse_swaps(candidate, first, outcomes, self._results)
        self._results.findings += interface.breaches(candidate, self._sampler, opset)
        checks = [self._checker(candidate, first, complaint).check(outcomes)]
        for runner in others:
            self._progress("run", f"running {candidate.label} in {runner.runtime.id}")
            outcomes = outputs.run_file(candidate, runner, samples)
            checks.append(self._checker(candidate, runner, complaint).check(outcomes))
        self._add_checks(complaint, checks, exporter)

    def _checker(self, candidate: Candidate, runner: Runner, complaint: str | None) -> Checker:
        known_failures = self._model.known_failures
        return Checker(candidate, runner, complaint=complaint, known_failures=known_failures, progress=self._progress)

    def _add_checks(
        self, complaint: str | None, checks: Sequence[RuntimeCheck], exporter: experiments.Exporter | None
    ) -> None:
        model = self._model
        origin = advice.Origin(
            self._built.about.get("remedies", {}), bool(model.exported), self._frozen, model.export.call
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
