"""One file in one runtime: judge its ops, and pursue each failing sample to a cause or a pardon."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gate.judge.execute.runner import Runner
from gate.judge.execute.unroll import Unrolled, Unroller
from gate.judge.graph import checker, versions
from gate.judge.graph.outline import Member
from gate.judge.graph.refs import shape_of
from gate.judge.inputs.sample import Sample
from gate.judge.stop import Progress
from gate.judge.verdict import (
    across_samples,
    bodies,
    control_flow,
    evidence,
    fusion,
    known,
    named_node,
    sight,
    variation,
)
from gate.judge.verdict.across_samples import Judged
from gate.judge.verdict.aligned import Aligned, align
from gate.judge.verdict.candidate import Candidate
from gate.judge.verdict.op_verdict import Verdict
from gate.judge.verdict.ops import judge_ops
from gate.judge.verdict.outputs import Outcome
from gate.judge.verdict.pardons import OutputPardons, Pardon
from gate.judge.verdict.variation import Variation
from gate.model.plan import KnownFailure

# Ops are judged on the first sample and on failing ones; on a few more where an alignment costs milliseconds.
CHEAP_NODES, CHEAP_ELEMENTS, CHEAP_SAMPLES = 100, 1 << 20, 3
# While nodes are left that no sample has shown, more samples are judged: on a large model, for this share of them.
UNSHOWN_SHARE, SAMPLES_FOR_EVIDENCE, CHEAP_SAMPLES_FOR_EVIDENCE = 0.02, 4, 32
FAILING_SAMPLES = 3  # with a failed op each; the verdict is settled after the first
BRANCHES_TURNED = 4  # each costs an alignment
MANY_FAILURES = 10  # on one sample; others would only say the same, slowly


@dataclass(frozen=True)
class RuntimeCheck:
    candidate: Candidate
    runner: Runner
    outcomes: Sequence[Outcome]  # for each sample, after pardons
    ops: Sequence[Judged] = ()
    pardons: Sequence[Pardon] = ()
    invalid: frozenset[Member] = frozenset()  # the nodes that the checker rejects
    known: Sequence[KnownFailure] = ()  # the entries that matched a failure
    too_new: str | None = None  # why the runtime refuses the file as a whole


@dataclass(frozen=True)
class _Inspection:
    aligned: Aligned
    variation: Variation
    verdicts: list[Verdict]

    @property
    def judged(self) -> list[Judged]:
        return [across_samples.in_file(self.aligned, verdict) for verdict in self.verdicts]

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
        self._invalid: dict[Member, str] = {}
        self._unroller = Unroller(candidate.graph)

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
        self._look_behind_outputs(outcomes, is_cheap=self._is_cheap(first))
        self._seek_evidence(outcomes, is_cheap=self._is_cheap(first))
        return self._result()

    def locate(self, outcome: Outcome) -> RuntimeCheck:
        """Only the ops, for a sample on which not even the original has outputs."""
        self._outcomes = {outcome.sample.label: outcome}
        self._inspect(outcome.sample)
        return self._result()

    def _result(self) -> RuntimeCheck:
        return RuntimeCheck(
            self._candidate,
            self._runner,
            list(self._outcomes.values()),
            self._ops(),
            list(dict.fromkeys(self._pardons)),
            frozenset(self._invalid),
            [entry for each in self._inspections.values() for verdict in each.verdicts for entry in verdict.known_as],
        )

    def _ops(self) -> list[Judged]:
        inspections = self._inspections.values()
        ops = across_samples.combine(judged for each in inspections for judged in each.judged)
        return bodies.complete(ops, [each.aligned for each in inspections], self._unroller.members)

    def _look_behind_outputs(self, outcomes: Sequence[Outcome], *, is_cheap: bool) -> None:
        """Right outputs say little where a threshold or an argmax hides what leads to them. Ops must say it instead."""
        label = outcomes[0].sample.label
        first = self._inspections[label]
        if self._has_failed() or not (hidden := sight.hidden_from_outputs(first.variation)):
            return
        if not self._candidate.rules.budget and (
            located := fusion.locate_hidden(first.aligned, first.verdicts, hidden)
        ):
            self._inspections[label] = self._with_known(replace(first, verdicts=located))
        for outcome in outcomes[: CHEAP_SAMPLES_FOR_EVIDENCE if is_cheap else SAMPLES_FOR_EVIDENCE]:
            if not self._has_failed():
                self._inspect(outcome.sample)

    def _has_failed(self) -> bool:
        return any(inspection.failures for inspection in self._inspections.values())

    def _seek_evidence(self, outcomes: Sequence[Outcome], *, is_cheap: bool) -> None:
        most = CHEAP_SAMPLES_FOR_EVIDENCE if is_cheap else SAMPLES_FOR_EVIDENCE
        for outcome in outcomes:
            if outcome.sample.label in self._inspections:
                continue
            if len(self._inspections) >= most or self._has_failed():
                return
            ops = self._ops()
            unshown = sum(len(each.members) for each in ops if _may_yet_be_shown(each.verdict))
            if unshown <= (0 if is_cheap else UNSHOWN_SHARE * sum(len(each.members) for each in ops)):
                return
            self._inspect(outcome.sample)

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
            if located := named_node.locate(pardons, inspection.verdicts, outcome):
                inspection = self._inspections[label] = self._with_known(replace(inspection, verdicts=located))
                if not inspection.failures:
                    pardoned = pardons.grant(outcome, inspection.verdicts)
        if not pardoned and not inspection.failures:
            self._try_whole(inspection)
        if pardoned:
            self._outcomes[label] = pardoned.outcome
            self._pardons.append(pardoned.pardon)

    def _try_whole(self, inspection: _Inspection) -> None:
        """Where the unrolled graph is right and the file is not, the fault is in how a node holds its bodies."""
        if inspection.aligned.unrolled.graph is self._candidate.graph:
            return
        whole = self._with_known(self._judge_ops(inspection.aligned.sample, self._unroller.whole))
        if whole.failures:
            self._inspections[inspection.aligned.sample.label] = whole

    def _inspect(self, sample: Sample) -> _Inspection:
        if sample.label not in self._inspections:
            unrolled = self._unroller.unroll(self._candidate.feed(sample), self._runner)
            self._inspections[sample.label] = inspection = self._judge_ops(sample, unrolled)
            inspection = self._with_another_branch(inspection) or self._with_control_flow(inspection)
            self._inspections[sample.label] = self._with_known(inspection)
        return self._inspections[sample.label]

    def _judge_ops(self, sample: Sample, unrolled: Unrolled) -> _Inspection:
        graph, members = unrolled.graph, unrolled.members
        self._progress("ops", f"judging {len(graph.nodes):,} nodes in {self._runner.runtime.id}")
        aligned = align(self._candidate, self._runner, sample, unrolled)
        if self._complaint and not self._inspections:
            found = checker.invalid_nodes(graph, aligned.alignment.fed)
            self._invalid = {members[index]: text for index, text in found.items() if index not in unrolled.glue}
        invalid = {index: self._invalid[member] for index, member in enumerate(members) if member in self._invalid}
        earlier = [judged for each in self._inspections.values() for judged in each.judged]
        shown = {member for judged in earlier if judged.verdict.status == "pass" for member in judged.members}
        settled = {index for index, member in enumerate(members) if member in shown}
        varying = variation.of(aligned.alignment, sample.fixed)
        return _Inspection(aligned, varying, judge_ops(aligned, varying, invalid, settled))

    def _with_another_branch(self, inspection: _Inspection) -> _Inspection | None:
        """The nodes of a branch are not at fault where the file should not have taken it."""
        if not inspection.failures:
            return None
        sample = inspection.aligned.sample
        deciding = dict.fromkeys(decision.member for decision in inspection.aligned.unrolled.decisions)
        for member in [each for each in deciding if each.node.op_type == "If"][:BRANCHES_TURNED]:
            unrolled = self._unroller.unroll(self._candidate.feed(sample), self._runner, member)
            if not any(decision.member is member for decision in unrolled.decisions):
                continue
            turned = self._judge_ops(sample, unrolled)
            if not turned.failures:
                return replace(turned, verdicts=bodies.blame_condition(turned.aligned, member, turned.verdicts))
        return None

    def _with_control_flow(self, inspection: _Inspection) -> _Inspection:
        """Where the outputs are right on another sample, what differs between the two may be the cause."""
        sample, members = inspection.aligned.sample, inspection.aligned.unrolled.members
        good = next((outcome.sample for outcome in self._outcomes.values() if outcome.ok), None)
        if good is None or not inspection.failures or self._outcomes[sample.label].ok:
            return inspection
        agreeing = {member for each in self._inspect(good).judged if each.verdict.agrees for member in each.members}
        healthy = {index for index, member in enumerate(members) if member in agreeing}
        return replace(inspection, verdicts=control_flow.blame(inspection.aligned, inspection.verdicts, good, healthy))

    def _with_known(self, inspection: _Inspection) -> _Inspection:
        """Also gives their evidence to failures that were put together since the ops were weighed."""
        verdicts = []
        for verdict in inspection.verdicts:
            if verdict.status == "fail":
                verdict = replace(verdict, evidence=evidence.isolation(inspection.variation, verdict))
            verdicts.append(known.mark(self._known_failures, inspection.variation, self._runner.runtime, verdict))
        return replace(inspection, verdicts=verdicts)


def _may_yet_be_shown(verdict: Verdict) -> bool:
    return verdict.status == "unchecked" and verdict.cause != "random"
