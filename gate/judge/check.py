"""One file in one runtime: which samples to judge op by op, and each failing one pursued to a cause or a pardon."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gate.judge.execute.runner import Runner
from gate.judge.graph import versions
from gate.judge.graph.outline import Member
from gate.judge.graph.refs import shape_of
from gate.judge.inputs.sample import Sample
from gate.judge.inspection import Inspection, Inspector
from gate.judge.stop import Progress
from gate.judge.verdict import across_samples, bodies, bounds, extremes, fusion, named_node, sight, weights
from gate.judge.verdict.across_samples import Judged
from gate.judge.verdict.candidate import Candidate
from gate.judge.verdict.op_verdict import Verdict
from gate.judge.verdict.outputs import Outcome
from gate.judge.verdict.pardons import OutputPardons, Pardon
from gate.model.plan import KnownFailure

# Ops are judged on one sample and on failing ones; on a few more where an alignment costs milliseconds.
CHEAP_NODES, CHEAP_ELEMENTS, CHEAP_SAMPLES = 100, 1 << 20, 3
# While nodes are left that no sample has shown, more samples are judged: on a large model, for this share of them.
UNSHOWN_SHARE, SAMPLES_FOR_EVIDENCE, CHEAP_SAMPLES_FOR_EVIDENCE = 0.02, 4, 24
KEPT_ELEMENTS = 300e6  # of recorded tensors in scratch files; past it no sample is recorded for evidence alone
FAILING_SAMPLES = 3  # with a failed op each; the verdict is settled after the first
MANY_FAILURES = 5  # on one sample; others would only say the same, slowly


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


class Checker:
    """`check` takes the plain samples. The search then goes on with the other public methods."""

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
        self.is_cheap = False
        self._candidate = candidate
        self._runner = runner
        self._progress = progress
        self._inspector = Inspector(candidate, runner, complaint, known_failures, progress)
        self._outcomes: dict[str, Outcome] = {}  # these three by the sample's label
        self._inspections: dict[str, Inspection] = {}
        self._pardons: dict[str, Pardon] = {}

    def prepare(self) -> None:
        """Do that part of `check` which needs no outcomes."""
        self._inspector.prepare(self._candidate.baseline.first_for_ops)

    def check(self, outcomes: Sequence[Outcome]) -> RuntimeCheck:
        """`outcomes` are those of the file as it is, on every sample."""
        self._outcomes = {outcome.sample.label: outcome for outcome in outcomes}
        failure = outcomes[0].failure
        if failure and (too_new := versions.too_new(self._candidate.graph, str(failure))):
            return RuntimeCheck(self._candidate, self._runner, outcomes, too_new=too_new)  # so would each node alone
        first = self._inspect(self._candidate.baseline.first_for_ops)
        self.is_cheap = self._is_cheap(first)
        self._pursue_failures(outcomes)
        if self.is_cheap and all(outcome.ok for outcome in self._outcomes.values()):
            for outcome in outcomes[:CHEAP_SAMPLES]:
                self._inspect(outcome.sample)
        self._look_behind_outputs(first, outcomes)
        for outcome in outcomes:
            if self._wants_evidence(len(self._inspections)):
                self._inspect(outcome.sample)
        return self.result()

    def locate(self, outcome: Outcome) -> RuntimeCheck:
        """Only the ops, for a sample on which not even the original has outputs."""
        self._outcomes = {outcome.sample.label: outcome}
        self._inspect(outcome.sample)
        return self.result()

    def result(self) -> RuntimeCheck:
        return RuntimeCheck(
            self._candidate,
            self._runner,
            list(self._outcomes.values()),
            self._ops(),
            list(dict.fromkeys(self._pardons.values())),
            frozenset(self._inspector.invalid),
            [entry for each in self._inspections.values() for verdict in each.verdicts for entry in verdict.known_as],
        )

    @property
    def failing(self) -> Sample | None:
        """The first sample that shows a fault."""
        for label, outcome in self._outcomes.items():
            failures = self._inspections[label].failures if label in self._inspections else []
            if not outcome.ok or any(verdict.shown_on is None for verdict in failures):
                return outcome.sample
        return None

    @property
    def needs_pins(self) -> bool:
        """Whether the outputs differ on any sample, as those of a model that draws random numbers do."""
        first = next(iter(self._inspections.values()))
        return any(verdict.status == "known" or verdict.cause == "random" for verdict in first.verdicts)

    def examine(self, outcome: Outcome) -> bool:
        """Whether a sample of the search shows a fault. If it shows only rounding, it is forgotten."""
        label = outcome.sample.label
        self._outcomes[label] = outcome
        if not outcome.ok:
            self._pursue(outcome)
        inspection = self._inspect(outcome.sample)
        aligned, variation = inspection.aligned, inspection.variation
        faults = [verdict for verdict in inspection.failures if extremes.is_fault(aligned, variation, verdict)]
        if faults:
            kept = [verdict for verdict in inspection.verdicts if verdict.status != "fail" or verdict in faults]
            self._inspections[label] = self._inspector.with_verdicts(inspection, kept)
            return True
        if self._outcomes[label].failure and not inspection.failures:
            return True
        # Zeros and the like pair by chance, so such a sample may add evidence, and casts no doubt on another's.
        trusting = [replace(each, cause=None) if each.cause == "hidden" else each for each in inspection.verdicts]
        self._inspections[label] = replace(inspection, verdicts=trusting)
        if inspection.failures or not self._outcomes[label].ok:
            del self._outcomes[label], self._inspections[label]
        if self._pardons.get(label) != "known":
            self._pardons.pop(label, None)
        return False

    def seek_evidence(self, outcomes: Sequence[Outcome]) -> Sample | None:
        """Judge the ops on these samples of the search while some are not shown. Returns one that shows a fault."""
        for number, outcome in enumerate(outcomes):
            if not self._wants_evidence(number + 1):
                break
            if self.examine(outcome):
                return outcome.sample
        return None

    def compare_weights(self, reachable: weights.Reachable) -> None:
        label, first = next(iter(self._inspections.items()))
        verdicts = weights.judge(first.aligned, first.variation, first.verdicts, reachable)
        self._inspections[label] = self._inspector.with_verdicts(first, verdicts)

    def compare_bounds(self) -> None:
        label, first = next(iter(self._inspections.items()))
        verdicts = bounds.judge(first.aligned, first.variation, first.verdicts)
        self._inspections[label] = self._inspector.with_verdicts(first, verdicts)

    def _ops(self) -> list[Judged]:
        inspections = self._inspections.values()
        ops = across_samples.combine(judged for each in inspections for judged in each.judged)
        return bodies.complete(ops, [each.aligned for each in inspections], self._inspector.unroller.members)

    def _is_cheap(self, inspection: Inspection) -> bool:
        alignment = inspection.aligned.alignment
        is_small = len(alignment.graph.nodes) <= CHEAP_NODES and alignment.trace.elements <= CHEAP_ELEMENTS
        return is_small and self._runner.backend.generic

    def _may_inspect_more(self, so_far: int) -> bool:
        inspections = self._inspections.values()
        if any(each.failures for each in inspections):
            return False
        if sum(each.aligned.alignment.trace.elements for each in inspections) > KEPT_ELEMENTS:
            return False
        return so_far < (CHEAP_SAMPLES_FOR_EVIDENCE if self.is_cheap else SAMPLES_FOR_EVIDENCE)

    def _wants_evidence(self, so_far: int) -> bool:
        if not self._may_inspect_more(so_far):
            return False
        ops = self._ops()
        unshown = sum(len(each.members) for each in ops if _may_yet_be_shown(each.verdict))
        return unshown > (0 if self.is_cheap else UNSHOWN_SHARE * sum(len(each.members) for each in ops))

    def _look_behind_outputs(self, first: Inspection, outcomes: Sequence[Outcome]) -> None:
        """Right outputs say little where a threshold or an argmax hides what leads to them. Ops must say it instead."""
        if any(each.failures for each in self._inspections.values()):
            return
        hidden = sight.hidden_from_outputs(first.variation)
        if not hidden:
            return
        label = first.aligned.sample.label
        first = self._inspections[label]
        if not self._candidate.rules.budget:
            located = fusion.locate_hidden(first.aligned, first.verdicts, hidden)
            self._inspections[label] = self._inspector.with_verdicts(first, located or first.verdicts)
        for outcome in outcomes:
            if self._may_inspect_more(len(self._inspections)):
                self._inspect(outcome.sample)

    def _pursue_failures(self, outcomes: Sequence[Outcome]) -> None:
        symptoms: list[object] = []
        # The one whose ops are judged already goes first.
        for outcome in sorted(outcomes, key=lambda each: each.sample.label not in self._inspections):
            # A sample that looks like one whose fault is found would only find it again.
            shapes = [shape_of(ref) for ref in outcome.sample.feed.values()]
            symptom = shapes, [difference.ok for difference in outcome.differences]
            if outcome.ok or symptom in symptoms:
                continue
            self._pursue(outcome)
            if self._outcomes[outcome.sample.label].ok:
                continue
            symptoms.append(symptom)
            failures = len(self._inspect(outcome.sample).failures)
            is_enough = failures >= MANY_FAILURES or (failures and not self.is_cheap)
            if outcome.does_not_load or is_enough or len(symptoms) == FAILING_SAMPLES:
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
                inspection = self._inspections[label] = self._inspector.with_verdicts(inspection, located)
                if not inspection.failures:
                    pardoned = pardons.grant(outcome, inspection.verdicts)
        if pardoned:
            self._outcomes[label] = pardoned.outcome
            self._pardons[label] = pardoned.pardon
        elif not inspection.failures and inspection.aligned.unrolled.decisions:
            whole = self._inspector.inspect_whole(outcome.sample)  # the fault may be in how a node holds its bodies
            self._inspections[label] = whole if whole.failures else inspection

    def _inspect(self, sample: Sample) -> Inspection:
        def good() -> Inspection | None:
            passing = [outcome.sample for outcome in self._outcomes.values() if outcome.ok]
            if not passing or self._outcomes[sample.label].ok:
                return None
            return self._inspect(min(passing, key=lambda each: each.label not in self._inspections))

        if sample.label not in self._inspections:
            self._inspections[sample.label] = self._inspector.inspect(sample, good)
            self._inspector.keep(self._inspections[sample.label])
        return self._inspections[sample.label]


def _may_yet_be_shown(verdict: Verdict) -> bool:
    return verdict.status == "unchecked" and verdict.cause != "random"
