"""Judge a model's export, and the result of each of its steps, in every runtime."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from gate.judge.check import Checker, RuntimeCheck
from gate.judge.execute.processes import Workers
from gate.judge.execute.runner import RunFailure, Runner
from gate.judge.explain import advice, experiments
from gate.judge.graph import checker, policy, versions
from gate.judge.graph.output_pairs import Naming
from gate.judge.graph.refs import shape_of
from gate.judge.inputs.sampler import Sampler, Unusable
from gate.judge.numerics import signal
from gate.judge.numerics.tolerance import Rules
from gate.judge.pipeline import interface, paths, steps
from gate.judge.pipeline.export import Obtained
from gate.judge.pipeline.runtimes import Runtimes
from gate.judge.pipeline.source import Built
from gate.judge.results import ResultBuilder
from gate.judge.search import witnesses
from gate.judge.search.choice import Choice, Found, tried_plainly
from gate.judge.search.hunt import Hunt, Witness
from gate.judge.stop import Progress, Stop
from gate.judge.verdict import outputs
from gate.judge.verdict.baseline import Baseline
from gate.judge.verdict.candidate import Candidate
from gate.judge.verdict.outputs import Outcome
from gate.model.plan import KnownFailure, Step
from gate.model.result import Finding, Source
from gate.process.job import Job
from gate.worker import values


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
        self._choice: Choice | None = None  # None without a search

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
        found = self._searched(candidate)
        with ThreadPoolExecutor(1) as pool:  # the runtime loads the file meanwhile
            running = pool.submit(_run_file, candidate, first, found)
            self._progress("checker", f"checking {candidate.label}")
            complaint = checker.check(candidate.graph)
            self._progress("run", f"running {candidate.label}")
            runs = running.result()
        if interface.is_named_by_user(self._model, candidate):
            interface.refuse_swaps(candidate, first, runs.plain, self._results)
        self._results.findings += interface.breaches(candidate, self._sampler, opset)
        hunted = [self._check(candidate, first, complaint, runs)]
        for runner in others:
            self._progress("run", f"running {candidate.label} in {runner.runtime.id}")
            hunted.append(self._check(candidate, runner, complaint, _run_file(candidate, runner, found)))
        self._add_checks(complaint, [check for check, _ in hunted], exporter)
        self._require_a_result(hunted[0][0])
        for check, witness in hunted:
            self._add_witness(check, witness)
        self._results.tried = self._choice.tried() if self._choice else tried_plainly(self._sampler)

    def prepare_search(self, baseline: Baseline) -> None:
        """Before the export, during which the original can answer on the second core."""
        if self._model.search == "off" or self._model.tolerance.budget:
            return
        self._choice = Choice(self._model.search, self._sampler, baseline)
        if self._job.threads > 1 and not self._model.exported:
            self._choice.start()

    def _searched(self, candidate: Candidate) -> list[Found]:
        """Not a lossy file: it is made for data like the samples, and may overflow or clip on any other."""
        if self._choice is None or candidate.rules.budget or not candidate.outputs:
            return []
        self._progress("run", "running the original on samples of the search")
        return self._choice.for_candidate(candidate)

    def _check(
        self, candidate: Candidate, runner: Runner, complaint: str | None, runs: "_Runs"
    ) -> tuple[RuntimeCheck, Witness | None]:
        checking = self._checker(candidate, runner, complaint)
        check = checking.check(runs.plain)
        if checking.failing:
            witnesses.save(checking.failing, paths.out_folder(self._job))
        if self._choice is None or candidate.rules.budget or checking.failing or not candidate.outputs:
            return check, None
        hunt = Hunt(self._choice, candidate, runner, checking)
        witness = hunt.follow(runs.found, runs.searched)
        if hunt.rounded:
            self._results.note(f"on {hunt.rounded[0]} the outputs differ, but by rounding alone, which is no failure")
        return checking.result(), witness

    def _require_a_result(self, check: RuntimeCheck) -> None:
        """A file of nothing but constants has no op that could be called weak."""
        has_other_ops = any(each.verdict.shows_data or each.verdict.status != "pass" for each in check.ops)
        if has_other_ops or self._results.findings or self._sampler.fixed == self._sampler.inputs.keys():
            return
        if all(signal.blank(values.load(ref)) == "empty" for each in check.outcomes for ref in each.got):
            message = f"nothing was shown of {check.candidate.label}: its outputs are empty on every sample"
            self._results.findings.append(Finding("outputs", message, step=check.candidate.step))

    def _add_witness(self, check: RuntimeCheck, witness: Witness | None) -> None:
        if witness is None:
            return
        witnesses.save(witness.sample, paths.out_folder(self._job))
        way_out = f"set {witness.ruled_out_by}" if witness.ruled_out_by else "give 'samples' that leave it out"
        message = (
            f"the search found this with {witness.sample.label}, which --out keeps as {witnesses.NAME}. "
            f"If the model never gets such input, {way_out}"
        )
        runtime, step = check.runner.runtime.id, check.candidate.step
        self._results.findings.append(Finding("outputs", message, runtime, step, witness.sample.label))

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


class _Runs(NamedTuple):
    plain: list[Outcome]
    found: list[Found]
    searched: list[Outcome]  # for each of `found`


def _run_file(candidate: Candidate, runner: Runner, found: list[Found]) -> _Runs:
    """In one session. A runtime that compiles for each size gets no other sizes."""
    plain = candidate.baseline.samples
    if not runner.backend.generic:
        compiled = [list(map(shape_of, sample.feed.values())) for sample in plain]
        found = [each for each in found if list(map(shape_of, each.sample.feed.values())) in compiled]
    outcomes = outputs.run_file(candidate, runner, [*plain, *(each.sample for each in found)])
    return _Runs(outcomes[: len(plain)], found, outcomes[len(plain) :])
