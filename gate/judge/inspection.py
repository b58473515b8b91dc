"""Judge every op of one file on one sample."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from gate.judge.execute.runner import Runner
from gate.judge.execute.unroll import Unrolled, Unroller
from gate.judge.graph import checker
from gate.judge.graph.outline import Member
from gate.judge.inputs.sample import Sample
from gate.judge.stop import Progress
from gate.judge.verdict import across_samples, bodies, control_flow, evidence, known, variation
from gate.judge.verdict.across_samples import Judged
from gate.judge.verdict.aligned import Aligned, align
from gate.judge.verdict.candidate import Candidate
from gate.judge.verdict.op_verdict import Verdict
from gate.judge.verdict.ops import judge_ops
from gate.judge.verdict.variation import Variation
from gate.model.plan import KnownFailure

BRANCHES_TURNED = 4  # each costs an alignment


@dataclass(frozen=True)
class Inspection:
    aligned: Aligned
    variation: Variation
    verdicts: list[Verdict]

    @property
    def judged(self) -> list[Judged]:
        return [across_samples.in_file(self.aligned, verdict) for verdict in self.verdicts]

    @property
    def failures(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if verdict.status == "fail"]


class Inspector:
    def __init__(
        self,
        candidate: Candidate,
        runner: Runner,
        complaint: str | None,
        known_failures: Sequence[KnownFailure],
        progress: Progress,
    ) -> None:
        """`complaint` is onnx.checker's."""
        self.unroller = Unroller(candidate.graph)
        self.invalid: dict[Member, str] = {}  # its complaints about single nodes
        self._candidate = candidate
        self._runner = runner
        self._complaint = complaint
        self._known_failures = known_failures
        self._progress = progress
        self._shown: set[tuple[Member, ...]] = set()  # regions that need no more made-up values, and no more draws
        self._prepared: dict[str, Inspection] = {}  # by the sample's label

    def prepare(self, sample: Sample) -> None:
        """Most of the work of `inspect`, ahead of it."""
        self._prepared[sample.label] = self._judge_unrolled(sample)

    def inspect(self, sample: Sample, good: Callable[[], Inspection | None]) -> Inspection:
        """`good` gives a sample on which the outputs are right, if they are wrong on this one."""
        inspection = self._prepared.pop(sample.label, None) or self._judge_unrolled(sample)
        if inspection.failures:
            inspection = self._with_another_branch(inspection) or _with_control_flow(inspection, good())
        return self.with_verdicts(inspection, inspection.verdicts)

    def inspect_whole(self, sample: Sample) -> Inspection:
        """With each If, Loop and Scan as one node."""
        inspection = self._judge_ops(sample, self.unroller.whole)
        return self.with_verdicts(inspection, inspection.verdicts)

    def with_verdicts(self, inspection: Inspection, verdicts: Iterable[Verdict]) -> Inspection:
        """Failures among them get their evidence, and are matched with the known ones."""
        marked = []
        for verdict in verdicts:
            if verdict.status == "fail":
                verdict = replace(verdict, evidence=evidence.isolation(inspection.variation, verdict))
            marked.append(known.mark(self._known_failures, inspection.variation, self._runner.runtime, verdict))
        return replace(inspection, verdicts=marked)

    def keep(self, inspection: Inspection) -> None:
        """What it has shown need not be shown again."""
        members = inspection.aligned.unrolled.members
        for verdict in inspection.verdicts:
            if verdict.status == "pass" or verdict.shows_data:
                self._shown.add(tuple(members[index] for index in verdict.region.nodes))

    def _judge_unrolled(self, sample: Sample) -> Inspection:
        return self._judge_ops(sample, self.unroller.unroll(self._candidate.feed(sample), self._runner))

    def _judge_ops(self, sample: Sample, unrolled: Unrolled) -> Inspection:
        self._progress("ops", f"judging {len(unrolled.graph.nodes):,} nodes in {self._runner.runtime.id}")
        aligned = align(self._candidate, self._runner, sample, unrolled)
        unrolled = aligned.unrolled
        graph, members = unrolled.graph, unrolled.members
        if self._complaint:
            found = checker.invalid_nodes(graph, aligned.alignment.fed)
            self.invalid = {members[index]: text for index, text in found.items() if index not in unrolled.glue}
            self._complaint = None
        invalid = {index: self.invalid[member] for index, member in enumerate(members) if member in self.invalid}

        def is_shown(nodes: Sequence[int]) -> bool:
            return tuple(members[index] for index in nodes) in self._shown

        varying = variation.of(aligned.alignment, sample.fixed)
        return Inspection(aligned, varying, judge_ops(aligned, varying, invalid, is_shown))

    def _with_another_branch(self, inspection: Inspection) -> Inspection | None:
        """The nodes of a branch are not at fault where the file should not have taken it."""
        sample = inspection.aligned.sample
        deciding = dict.fromkeys(decision.member for decision in inspection.aligned.unrolled.decisions)
        for member in [each for each in deciding if each.node.op_type == "If"][:BRANCHES_TURNED]:
            unrolled = self.unroller.unroll(self._candidate.feed(sample), self._runner, member)
            if not any(decision.member is member for decision in unrolled.decisions):
                continue
            turned = self._judge_ops(sample, unrolled)
            if not turned.failures:
                return replace(turned, verdicts=bodies.blame_condition(turned.aligned, member, turned.verdicts))
        return None


def _with_control_flow(inspection: Inspection, good: Inspection | None) -> Inspection:
    """What differs between the two samples may be the cause."""
    if good is None:
        return inspection
    agreeing = {member for each in good.judged if each.verdict.agrees for member in each.members}
    healthy = {index for index, member in enumerate(inspection.aligned.unrolled.members) if member in agreeing}
    verdicts = control_flow.blame(inspection.aligned, inspection.verdicts, good.aligned.sample, healthy)
    return replace(inspection, verdicts=verdicts)
