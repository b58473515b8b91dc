"""One file in one runtime: choose the samples on which to observe its ops, and follow outputs that differ."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from gate.judge.decide import rule
from gate.judge.decide.observation import Pardon
from gate.judge.execute.runner import Runner
from gate.judge.graph import versions
from gate.judge.graph.outline import Member
from gate.judge.graph.refs import shape_of
from gate.judge.inputs.sample import Sample
from gate.judge.inspection import Inspection, Inspector
from gate.judge.locate import across_samples
from gate.judge.observe import (
    bodies,
    bounds,
    deployed_draws,
    empty_outputs,
    outputs,
    pinning,
    together,
    visibility,
    weights,
)
from gate.judge.observe.answers import is_degenerate, is_tiny
from gate.judge.observe.empty_outputs import EmptyOutputs
from gate.judge.observe.op import FileOp, ObservedOp
from gate.judge.observe.output_retries import OutputRetries
from gate.judge.observe.outputs import Outcome
from gate.judge.observe.stage import Stage
from gate.judge.stop import Progress
from gate.model.plan import KnownFailure

# Ops are observed on one sample and on failing ones; on a few more where an alignment costs milliseconds.
CHEAP_NODES, CHEAP_ELEMENTS, CHEAP_SAMPLES = 100, 1 << 20, 3
# While nodes are left that no sample has shown, more samples are inspected: on a large model, for this share of them.
UNSHOWN_SHARE, SAMPLES_FOR_EVIDENCE, CHEAP_SAMPLES_FOR_EVIDENCE = 0.02, 4, 24
KEPT_ELEMENTS = 300e6  # of recorded tensors in scratch files; past it no sample is recorded for evidence alone
FAILING_SAMPLES = 3  # with a failed op each; the verdict is settled after the first
MANY_FAILURES = 5  # on one sample; others would only say the same, slowly


@dataclass(frozen=True)
class RuntimeCheck:
    """What was found of one file in one runtime."""

    stage: Stage
    runner: Runner
    outcomes: Sequence[Outcome]  # for each sample that counts, after pardons
    ops: Sequence[FileOp] = ()
    pardons: Sequence[Pardon] = ()  # of outputs, on the plain samples
    invalid: frozenset[Member] = frozenset()  # the nodes that the checker rejects
    known: Sequence[KnownFailure] = ()  # the entries that matched a failure
    too_new: str | None = None  # why the runtime refuses the file as a whole


class RuntimeJudge:
    """`judge` takes the plain samples. The search then goes on with the other public methods."""

    def __init__(
        self,
        stage: Stage,
        runner: Runner,
        *,
        complaint: str | None,
        known_failures: Sequence[KnownFailure],
        progress: Progress,
    ) -> None:
        """`complaint` is onnx.checker's."""
        self.stage = stage
        self.runner = runner
        self.is_cheap = False
        self._progress = progress
        self._inspector = Inspector(stage, runner, complaint, known_failures, progress)
        self._outcomes: dict[str, Outcome] = {}  # these three by the sample's label
        self._inspections: dict[str, Inspection] = {}
        self._pardons: dict[str, Pardon] = {}

    def prepare(self) -> None:
        """Do that part of `judge` which needs no outcomes."""
        self._inspector.prepare(self.stage.answers.first_for_ops)

    def judge(self, outcomes: Sequence[Outcome]) -> RuntimeCheck:
        """`outcomes` are those of the file as it is, on every plain sample."""
        self._outcomes = {outcome.sample.label: outcome for outcome in outcomes}
        failure = outcomes[0].failure
        if failure and (too_new := versions.too_new(self.stage.graph, str(failure))):
            return RuntimeCheck(self.stage, self.runner, outcomes, too_new=too_new)  # so would each node alone
        self.is_cheap = self._is_cheap(self._inspect(self.stage.answers.first_for_ops))
        self._follow_failures(outcomes)
        if self.is_cheap and all(outcome.ok for outcome in self._outcomes.values()):
            for outcome in outcomes[:CHEAP_SAMPLES]:
                self._inspect(outcome.sample)
        self._look_behind_outputs(outcomes)
        for outcome in outcomes:
            if self._wants_evidence(len(self._inspections)):
                self._inspect(outcome.sample)
        self.compare_draws(_roomiest([outcome.sample for outcome in outcomes]))
        return self.result()

    def judge_ops(self, outcome: Outcome) -> RuntimeCheck:
        """For a sample on which not even the original has outputs."""
        self._outcomes = {outcome.sample.label: outcome}
        self._inspect(outcome.sample)
        return self.result()

    def result(self) -> RuntimeCheck:
        """The search's samples count among the outcomes only where they are right, or show a fault."""
        counted = [each for label, each in self._outcomes.items() if self._pardons.get(label) != "accumulation"]
        pardons = [
            pardon
            for label, pardon in self._pardons.items()
            if self._outcomes[label].sample.origin == "sample" or pardon == "known"
        ]
        ops = [op for each in self._inspections.values() for op in each.ops]
        return RuntimeCheck(
            self.stage,
            self.runner,
            counted,
            self._file_ops(),
            list(dict.fromkeys(pardons)),
            frozenset(self._inspector.invalid),
            [entry for op in ops if op.acceptance for entry in op.acceptance.entries],
        )

    @property
    def failing(self) -> Sample | None:
        """The most ordinary sample that shows a fault."""
        outcomes = sorted(self._outcomes.values(), key=self._is_tiny)
        return next((each.sample for each in outcomes if self._shows_a_fault(each.sample)), None)

    @property
    def needs_pins(self) -> bool:
        """Whether the outputs differ on any sample, as those of a model that draws random numbers do."""
        return bool(self._always_pinned)

    @property
    def is_random(self) -> bool:
        """Whether the original draws random numbers."""
        return any(op.random for op in self._first.aligned.alignment.trace.ops)

    def take_in_passing(self, outcome: Outcome) -> None:
        """For a plain sample that is set aside. Its tensors are kept only if its ops are observed."""
        if outcome.ok and not self._wants_evidence(len(self._inspections)):
            self._outcomes[outcome.sample.label] = outputs.freed(outcome)
        else:
            self.examine(outcome)

    def examine(self, outcome: Outcome) -> bool:
        """Observe the ops on a sample of the search. Returns whether it shows a fault."""
        if outcome.sample.label not in self._outcomes:
            self._outcomes[outcome.sample.label] = outcome
            self._inspect(outcome.sample)
            if not outcome.ok:
                self._follow(outcome)
        return self._shows_a_fault(outcome.sample)

    @contextlib.contextmanager
    def screening(self) -> Iterator[Callable[[Sample], bool]]:
        """For a file that `needs_pins`: a cheap test of whether it is right on another sample."""
        with pinning.screening(self._first.aligned, self._always_pinned) as is_right_on:
            yield is_right_on

    def seek_evidence(self, outcomes: Sequence[Outcome]) -> Sample | None:
        """Examine these samples of the search while some ops are not shown. Returns one that shows a fault."""
        for number, outcome in enumerate(outcomes):
            if not self._wants_evidence(number + 1):
                break
            if self.examine(outcome):
                return outcome.sample
        return None

    def try_unused_values(self) -> None:
        """Compare the weights and the bounds that no sample may happen to use."""
        first = self._first
        self._extend(first, bounds.observe(weights.observe(first.aligned, first.ops)))

    def show_empty_outputs(self, outcomes: Sequence[Outcome]) -> EmptyOutputs | None:
        """For outputs that are empty in all these outcomes."""
        if self._has_failed_op() or not self._inspections:
            return None
        first = self._first
        names = empty_outputs.always_empty(first.aligned, outcomes)
        if not names:
            return None
        ops, are_shown = empty_outputs.observe(first.aligned, first.ops, names)
        self._extend(first, ops)
        return EmptyOutputs(names, first.aligned, are_shown)

    def compare_draws(self, sample: Sample) -> None:
        """Run a random model many times on a sample that it is right on, given the original's draws."""
        if not self.is_random or self._has_failed_op():
            return
        inspection, outcome = self._inspect(sample), self._outcomes[sample.label]
        if self._pardons.get(sample.label) == "flip":  # unpinned, the outputs differ by more than their draws
            return
        if outcome.ok and outcome.got and not any(op.verdict.is_failure for op in inspection.ops):
            self._progress("ops", "comparing random draws")
            self._extend(inspection, deployed_draws.observe(inspection.aligned, inspection.ops, outcome))

    @property
    def _first(self) -> Inspection:
        return self._inspections.get(self.stage.answers.first_for_ops.label) or next(iter(self._inspections.values()))

    @property
    def _always_pinned(self) -> list[ObservedOp]:
        return [op for op in self._first.ops if op.verdict.status == "known" or op.is_random]

    def _is_tiny(self, outcome: Outcome) -> bool:
        return is_tiny(outcome.sample, self.stage.answers.samples[0])

    def _has_failed_op(self) -> bool:
        return any(each.failures for each in self._inspections.values())

    def _shows_a_fault(self, sample: Sample) -> bool:
        """An op that fails on made-up values does not fail on the sample."""
        inspection = self._inspections.get(sample.label)
        if inspection and any(op.verdict.basis.origin != "made up" for op in inspection.failures):
            return True
        return not self._outcomes[sample.label].ok and sample.label not in self._pardons

    def _file_ops(self) -> list[FileOp]:
        inspections = self._inspections.values()
        ops = across_samples.combine(op for each in inspections for op in each.ops)
        return bodies.complete(ops, [each.aligned for each in inspections], self._inspector.unroller.members)

    def _is_cheap(self, inspection: Inspection) -> bool:
        alignment = inspection.aligned.alignment
        is_small = len(alignment.graph.nodes) <= CHEAP_NODES and alignment.trace.elements <= CHEAP_ELEMENTS
        return is_small and self.runner.backend.generic

    def _may_inspect_more(self, so_far: int) -> bool:
        kept = sum(each.aligned.alignment.trace.elements for each in self._inspections.values())
        if self._has_failed_op() or kept > KEPT_ELEMENTS:
            return False
        return so_far < (CHEAP_SAMPLES_FOR_EVIDENCE if self.is_cheap else SAMPLES_FOR_EVIDENCE)

    def _wants_evidence(self, so_far: int) -> bool:
        if not self._may_inspect_more(so_far):
            return False
        ops = self._file_ops()
        unshown = sum(len(each.members) for each in ops if each.verdict.status == "unchecked" and not each.op.is_random)
        return unshown > (0 if self.is_cheap else UNSHOWN_SHARE * sum(len(each.members) for each in ops))

    def _look_behind_outputs(self, outcomes: Sequence[Outcome]) -> None:
        """Right outputs say little where a threshold or an argmax hides what leads to them. Ops must say it instead."""
        first = self._first
        hidden = [] if self._has_failed_op() else visibility.hidden_from_outputs(first.aligned.variation)
        if not hidden:
            return
        if not self.stage.rules.budget:
            self._extend(first, together.observe_hidden(first.aligned, first.ops, hidden) or first.ops)
        for outcome in outcomes:
            if self._may_inspect_more(len(self._inspections)):
                self._inspect(outcome.sample)

    def _follow_failures(self, outcomes: Sequence[Outcome]) -> None:
        symptoms: list[object] = []
        # The one whose ops are observed already goes first. A tiny one is last, and only if no other shows a fault.
        for outcome in sorted(
            outcomes, key=lambda each: (self._is_tiny(each), each.sample.label not in self._inspections)
        ):
            if self._is_tiny(outcome) and self._has_failed_op():
                return
            # A sample that looks like one whose fault is found would only find it again.
            shapes = [shape_of(ref) for ref in outcome.sample.feed.values()]
            symptom = shapes, [difference.ok for difference in outcome.differences]
            if outcome.ok or symptom in symptoms:
                continue
            self._follow(outcome)
            if self._outcomes[outcome.sample.label].ok:
                continue
            symptoms.append(symptom)
            failures = len(self._inspect(outcome.sample).failures)
            is_enough = failures >= MANY_FAILURES or (failures and not self.is_cheap)
            if outcome.does_not_load or is_enough or len(symptoms) == FAILING_SAMPLES:
                return

    def _follow(self, outcome: Outcome) -> None:
        """Follow outputs that differ to a failed op, or to a pardon."""
        sample = outcome.sample
        inspection = self._inspect(sample)
        if inspection.failures or not self.stage.outputs:
            return
        retries = OutputRetries(inspection.aligned)
        retried = retries.first_right(outcome, inspection.ops)
        if not retried and not retries.is_right_by_default(outcome):
            self._progress("optimizer", "looking for ops that fail only together")
            if observed := together.observe(retries, inspection.ops, outcome):
                inspection = self._extend(inspection, observed)
                retried = None if inspection.failures else retries.first_right(outcome, inspection.ops)
        if retried:
            self._pardons[sample.label], self._outcomes[sample.label] = retried
            return
        if not inspection.failures and inspection.aligned.unrolled.decisions:
            whole = self._inspector.inspect_whole(sample)  # the fault may be in how a node holds its bodies
            if whole.failures:
                inspection = self._inspections[sample.label] = whole
        pardon = rule.pardon_for_outputs(
            sample.origin,
            has_failed_op=bool(inspection.failures),
            does_run=not outcome.failure,
            is_lossy=bool(self.stage.rules.budget),
        )
        if pardon:
            self._pardons[sample.label] = pardon

    def _inspect(self, sample: Sample) -> Inspection:
        def good() -> Inspection | None:
            passing = [outcome.sample for outcome in self._outcomes.values() if outcome.ok]
            if not passing or self._outcomes[sample.label].ok:
                return None
            return self._inspect(min(passing, key=lambda each: each.label not in self._inspections))

        if sample.label not in self._inspections:
            is_right = self._outcomes[sample.label].ok
            self._inspections[sample.label] = self._inspector.inspect(sample, good, is_right=is_right)
        return self._inspections[sample.label]

    def _extend(self, inspection: Inspection, ops: list[ObservedOp]) -> Inspection:
        """Keep the ops of that sample as a further check has left them."""
        extended = self._inspections[inspection.aligned.sample.label] = self._inspector.with_ops(inspection, ops)
        return extended


def _roomiest(samples: Sequence[Sample]) -> Sample:
    """The first without an axis of 1 that another has larger: only there can a shared draw show."""
    return next((each for each in samples if not any(is_degenerate(each, other) for other in samples)), samples[0])
