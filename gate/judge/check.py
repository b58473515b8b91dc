"""One file in one runtime: judge its ops, and pursue each failing sample to a cause or a pardon."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from gate.judge.execute.runner import Runner
from gate.judge.graph import checker, versions
from gate.judge.graph.refs import shape_of
from gate.judge.inputs.sample import Sample
from gate.judge.stop import Progress
from gate.judge.verdict import across_samples, control_flow, fusion, known
from gate.judge.verdict.across_samples import Judged
from gate.judge.verdict.candidate import Aligned, Candidate
from gate.judge.verdict.op_verdict import Verdict
from gate.judge.verdict.ops import judge_ops
from gate.judge.verdict.outputs import Outcome
from gate.judge.verdict.pardons import OutputPardons, Pardon
from gate.model.plan import KnownFailure

# Ops are judged on the first sample and on failing ones; on a few more where an alignment costs milliseconds.
CHEAP_NODES, CHEAP_ELEMENTS, CHEAP_SAMPLES = 100, 1 << 20, 3
FAILING_SAMPLES = 3  # with a failed op each; the verdict is settled after the first
MANY_FAILURES = 10  # on one sample; others would only say the same, slowly


@dataclass(frozen=True)
class RuntimeCheck:
    candidate: Candidate
    runner: Runner
    outcomes: Sequence[Outcome]  # for each sample, after pardons
    ops: Sequence[Judged] = ()
    pardons: Sequence[Pardon] = ()
    invalid: frozenset[int] = frozenset()  # the nodes that the checker rejects
    known: Sequence[KnownFailure] = ()  # the entries that matched a failure
    too_new: str | None = None  # why the runtime refuses the file as a whole


@dataclass(frozen=True)
class _Inspection:
    aligned: Aligned
    verdicts: list[Verdict]

    @property
    def failures(self) -> int:
        return sum(verdict.status == "fail" for verdict in self.verdicts)


class Checker:
    def __init__(
        self,
        candidate: Candidate,
        runner: Runner,
        *,
        complaint: str | None,
        known_failures: Sequence[KnownFailure],
        progress: Progress,
    ) -> None:
        """`complaint` is onnx.checker's."""
        self._candidate = candidate
        self._runner = runner
        self._complaint = complaint
        self._known_failures = known_failures
        self._progress = progress
        self._outcomes: dict[str, Outcome] = {}  # these two by the sample's label
        self._inspections: dict[str, _Inspection] = {}
        self._pardons: list[Pardon] = []
        self._invalid: Mapping[int, str] = {}

    def check(self, outcomes: Sequence[Outcome]) -> RuntimeCheck:
        """`outcomes` are those of the file as it is, on every sample."""
        failure = outcomes[0].failure
        if failure and (too_new := versions.too_new(self._candidate.graph, str(failure))):
            return RuntimeCheck(self._candidate, self._runner, outcomes, too_new=too_new)  # so would each node alone
        self._outcomes = {outcome.sample.label: outcome for outcome in outcomes}
        first = self._inspect(outcomes[0].sample)
        self._pursue_failures(outcomes)
        if self._is_cheap(first) and all(outcome.ok for outcome in self._outcomes.values()):
            for outcome in outcomes[:CHEAP_SAMPLES]:
                self._inspect(outcome.sample)
        return self._result()

    def locate(self, outcome: Outcome) -> RuntimeCheck:
        """Only the ops, for a sample on which not even the original has outputs."""
        self._outcomes = {outcome.sample.label: outcome}
        self._inspect(outcome.sample)
        return self._result()

    def _result(self) -> RuntimeCheck:
        judged = [Judged(verdict, each.aligned) for each in self._inspections.values() for verdict in each.verdicts]
        return RuntimeCheck(
            self._candidate,
            self._runner,
            list(self._outcomes.values()),
            across_samples.combine(judged),
            list(dict.fromkeys(self._pardons)),
            frozenset(self._invalid),
            [entry for each in judged for entry in each.verdict.known_as],
        )

    def _is_cheap(self, inspection: _Inspection) -> bool:
        is_small = len(self._candidate.graph.nodes) <= CHEAP_NODES
        return (
            is_small and inspection.aligned.alignment.trace.elements <= CHEAP_ELEMENTS and self._runner.backend.generic
        )

    def _pursue_failures(self, outcomes: Sequence[Outcome]) -> None:
        symptoms: list[object] = []
        for outcome in outcomes:
            # A sample that looks like one whose fault is found would only find it again.
            shapes = [shape_of(ref) for ref in outcome.sample.feed.values()]
            symptom = shapes, [difference.ok for difference in outcome.differences]
            if outcome.ok or symptom in symptoms:
                continue
            self._pursue(outcome)
            if self._outcomes[outcome.sample.label].ok:
                continue
            symptoms.append(symptom)
            is_hopeless = outcome.does_not_load or self._inspect(outcome.sample).failures >= MANY_FAILURES
            if is_hopeless or len(symptoms) == FAILING_SAMPLES:
                return

    def _pursue(self, outcome: Outcome) -> None:
        label = outcome.sample.label
        inspection = self._inspect(outcome.sample)
        if inspection.failures or not self._candidate.outputs:
            return
        pardons = OutputPardons(inspection.aligned)
        pardoned = pardons.grant(outcome, inspection.verdicts)
        if not pardoned and not pardons.is_right_by_default(outcome):
            self._progress("optimizer", "looking for ops that fail only together")
            if located := fusion.locate(pardons, inspection.verdicts):
                inspection = self._inspections[label] = self._with_known(replace(inspection, verdicts=located))
                if not inspection.failures:
                    pardoned = pardons.grant(outcome, inspection.verdicts)
        if pardoned:
            self._outcomes[label] = pardoned.outcome
            self._pardons.append(pardoned.pardon)

    def _inspect(self, sample: Sample) -> _Inspection:
        if sample.label not in self._inspections:
            self._inspections[sample.label] = inspection = self._judge_ops(sample)
            self._inspections[sample.label] = self._with_known(self._with_control_flow(inspection))
        return self._inspections[sample.label]

    def _judge_ops(self, sample: Sample) -> _Inspection:
        graph = self._candidate.graph
        self._progress("ops", f"judging {len(graph.nodes):,} nodes in {self._runner.runtime.id}")
        aligned = Aligned(self._candidate, self._runner, sample, self._candidate.align(sample, self._runner))
        if self._complaint and not self._inspections:
            self._invalid = checker.invalid_nodes(graph, aligned.alignment.fed)
        return _Inspection(aligned, judge_ops(aligned, self._invalid))

    def _with_control_flow(self, inspection: _Inspection) -> _Inspection:
        """Where the outputs are right on another sample, what differs between the two may be the cause."""
        sample = inspection.aligned.sample
        good = next((outcome.sample for outcome in self._outcomes.values() if outcome.ok), None)
        if good is None or not inspection.failures or self._outcomes[sample.label].ok:
            return inspection
        passing = [verdict for verdict in self._inspect(good).verdicts if verdict.status == "pass"]
        healthy = {index for verdict in passing for index in verdict.nodes}
        return replace(inspection, verdicts=control_flow.blame(inspection.aligned, inspection.verdicts, good, healthy))

    def _with_known(self, inspection: _Inspection) -> _Inspection:
        graph, runtime = self._candidate.graph, self._runner.runtime
        return replace(inspection, verdicts=known.mark(self._known_failures, graph, runtime, inspection.verdicts))
