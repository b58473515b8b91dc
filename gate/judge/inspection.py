"""Observe every op of one file, in one runtime, on one sample."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from gate.judge.align.alignment import Alignment
from gate.judge.decide.difference import Difference
from gate.judge.decide.observation import Observation
from gate.judge.execute.runner import Runner
from gate.judge.execute.unroll import Unrolled, Unroller
from gate.judge.graph import checker
from gate.judge.graph.outline import Member
from gate.judge.inputs.sample import Sample
from gate.judge.locate import across_samples, control_flow, dropped, ownership
from gate.judge.observe import alone, bodies, known
from gate.judge.observe.aligned import Aligned, align
from gate.judge.observe.draws import DrawPairing
from gate.judge.observe.leads import MadeUpTrials
from gate.judge.observe.op import ObservedOp, blaming_node
from gate.judge.observe.stage import Stage
from gate.judge.stop import Progress
from gate.model.plan import KnownFailure

BRANCHES_TURNED = 4  # each costs an alignment
# Comparing one op's draws costs up to a second. The outputs' draws are compared whatever these leave out.
DRAWN_WHEN_DIFFERING = 3  # samples, for one op
MOST_DRAWN = 12


@dataclass(frozen=True)
class Inspection:
    """All ops on one sample."""

    aligned: Aligned
    ops: list[ObservedOp]

    @property
    def failures(self) -> list[ObservedOp]:
        """Without the known ones."""
        return [op for op in self.ops if op.verdict.status == "fail"]


class Inspector:
    def __init__(
        self,
        stage: Stage,
        runner: Runner,
        complaint: str | None,
        known_failures: Sequence[KnownFailure],
        progress: Progress,
    ) -> None:
        """`complaint` is onnx.checker's."""
        self.unroller = Unroller(stage.graph)
        self.invalid: dict[Member, str] = {}  # its complaints about single nodes
        self._stage = stage
        self._runner = runner
        self._complaint = complaint
        self._known_failures = known_failures
        self._progress = progress
        self._ordinary: Alignment | None = None
        self._wrong: set[str] = set()  # the samples whose outputs differ. Their padding may be why, so it is compared
        self._shown: set[Member] = set()  # nodes that need no more made-up values
        self._drawn: Counter[tuple[object, ...]] = Counter()
        self._prepared: dict[str, Inspection] = {}  # by the sample's label

    def prepare(self, sample: Sample) -> None:
        """Do most of the work of `inspect` ahead of it."""
        self._prepared[sample.label] = self._observe_unrolled(sample)

    def inspect(self, sample: Sample, good: Callable[[], Inspection | None], *, is_right: bool) -> Inspection:
        """`good` gives a sample on which the outputs are right, if they are wrong on this one."""
        if not is_right and self._stage.hidings(sample):
            self._wrong.add(sample.label)
            self._prepared.pop(sample.label, None)
        inspection = self._prepared.pop(sample.label, None) or self._observe_unrolled(sample)
        if inspection.failures:
            inspection = self._with_another_branch(inspection) or _with_control_flow(inspection, good())
        passed = [op for op in inspection.ops if op.verdict.status == "pass"]
        self._shown.update(member for op in passed for member in across_samples.members_of(op))
        return self.with_ops(inspection, inspection.ops)

    def inspect_whole(self, sample: Sample) -> Inspection:
        """With each If, Loop and Scan as one node."""
        inspection = self._observe(sample, self.unroller.whole)
        return self.with_ops(inspection, inspection.ops)

    def with_ops(self, inspection: Inspection, ops: Iterable[ObservedOp]) -> Inspection:
        """The same sample after further checks. New failures are matched with the known ones."""
        return Inspection(inspection.aligned, [known.with_acceptance(self._known_failures, op) for op in ops])

    def _observe_unrolled(self, sample: Sample) -> Inspection:
        return self._observe(sample, self.unroller.unroll(self._stage.feed(sample), self._runner))

    def _observe(self, sample: Sample, unrolled: Unrolled) -> Inspection:
        self._progress("ops", f"judging {len(unrolled.graph.nodes):,} nodes in {self._runner.runtime.id}")
        aligned = align(
            self._stage, self._runner, sample, unrolled, self._ordinary, hides_padding=sample.label not in self._wrong
        )
        self._ordinary = aligned.ordinary
        draws = DrawPairing(aligned)
        ops = [part for op in alone.observe(aligned, draws) for part in dropped.separate(op)]
        ops = ownership.share_out(aligned, self._with_further_runs(aligned, draws, ops))
        self._find_invalid_nodes(aligned)
        return Inspection(aligned, list(map(self._with_complaint, ops)))

    def _with_further_runs(self, aligned: Aligned, draws: DrawPairing, ops: list[ObservedOp]) -> list[ObservedOp]:
        """Run those ops again that the sample does not show: for many draws, or on made-up values."""
        trials = MadeUpTrials(aligned)
        observed = []
        for op in ops:
            if op.is_random:
                op = draws.observe(op) if self._takes_draws(op) else op
            elif op.verdict.status == "unchecked" and op.agrees and not self._shown.issuperset(_region_members(op)):
                op = trials.observe(op)
            observed.append(op)
        return observed

    def _takes_draws(self, op: ObservedOp) -> bool:
        """Count one comparison of its draws. An op that differs in values may be wrong at some sizes alone."""
        differs = op.observations[0].differs
        key = _region_members(op), op.sources, differs, all(map(op.aligned.alignment.fits, op.region.results))
        has_had_its_share = self._drawn[key] >= (DRAWN_WHEN_DIFFERING if differs else 1)
        if has_had_its_share or self._drawn.total() >= MOST_DRAWN:
            return False
        self._drawn[key] += 1
        return True

    def _find_invalid_nodes(self, aligned: Aligned) -> None:
        if not self._complaint:
            return
        unrolled = aligned.unrolled
        found = checker.invalid_nodes(unrolled.graph, aligned.alignment.fed)
        self.invalid = {unrolled.members[index]: text for index, text in found.items() if index not in unrolled.glue}
        self._complaint = None

    def _with_complaint(self, op: ObservedOp) -> ObservedOp:
        members = op.aligned.unrolled.members
        rejected = [index for index in op.nodes if members[index] in self.invalid]
        if not rejected or op.verdict.is_failure:
            return op
        difference = Difference(False, f"onnx.checker rejects it: {self.invalid[members[rejected[0]]]}")
        return blaming_node(op.plus(Observation("checker", difference)), rejected[0])

    def _with_another_branch(self, inspection: Inspection) -> Inspection | None:
        """The nodes of a branch are not at fault where the file should not have taken it."""
        sample = inspection.aligned.sample
        deciding = dict.fromkeys(decision.member for decision in inspection.aligned.unrolled.decisions)
        for member in [each for each in deciding if each.node.op_type == "If"][:BRANCHES_TURNED]:
            unrolled = self.unroller.unroll(self._stage.feed(sample), self._runner, member)
            if not any(decision.member is member for decision in unrolled.decisions):
                continue
            turned = self._observe(sample, unrolled)
            if not turned.failures:
                return Inspection(turned.aligned, bodies.with_wrong_condition(turned.aligned, member, turned.ops))
        return None


def _region_members(op: ObservedOp) -> tuple[Member, ...]:
    return tuple(op.aligned.unrolled.members[index] for index in op.region.nodes)


def _with_control_flow(inspection: Inspection, good: Inspection | None) -> Inspection:
    """What differs between the two samples may be the cause."""
    if good is None:
        return inspection
    agreeing = {member for op in good.ops if op.agrees or op.is_random for member in across_samples.members_of(op)}
    healthy = {index for index, member in enumerate(inspection.aligned.unrolled.members) if member in agreeing}
    return Inspection(
        inspection.aligned, control_flow.blame(inspection.aligned, inspection.ops, good.aligned.sample, healthy)
    )
