"""An op with all that has been observed of it."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gate.judge.align.regions import Region
from gate.judge.decide import rule
from gate.judge.decide.observation import Fault, Observation, Tally
from gate.judge.decide.rule import Verdict
from gate.judge.execute.trace import Trace
from gate.judge.graph.outline import Member
from gate.judge.observe.aligned import Aligned
from gate.model.plan import KnownFailure
from gate.model.result import Node, Source

MOST_NEIGHBOURS = 4  # on each side


@dataclass(frozen=True)
class Diagnosis:
    """What `locate` has found out about a failure."""

    fault: Fault | None = None
    preface: str = ""  # to the reason
    right_on: str | None = None  # a sample of another size on which it passes


@dataclass(frozen=True)
class Acceptance:
    """The entries of `known_failures` that name a failed op."""

    entries: tuple[KnownFailure, ...]
    gap: str | None  # what they do not cover


@dataclass(frozen=True, eq=False)
class ObservedOp:
    """One region on one sample."""

    aligned: Aligned
    region: Region  # what was run, and what a reproducer needs
    observations: tuple[Observation, ...]
    is_merged: bool
    nodes: list[int] = field(default_factory=list)  # those that it answers for: each node is in one op
    blamed: tuple[Source, ...] | None = None  # where better lines are known than those of its region
    diagnosis: Diagnosis = Diagnosis()
    acceptance: Acceptance | None = None

    @classmethod
    def of(cls, aligned: Aligned, region: Region, *observations: Observation) -> "ObservedOp":
        return cls(aligned, region, observations, aligned.variation.is_merged(region))

    def plus(self, *observations: Observation) -> "ObservedOp":
        return replace(self, observations=(*self.observations, *observations))

    def decided(self, other_labels: Tally | None = None) -> Verdict:
        is_accepted = self.acceptance is not None and self.acceptance.gap is None
        return rule.decide(
            self.observations, is_merged=self.is_merged, is_accepted=is_accepted, other_labels=other_labels
        )

    @functools.cached_property
    def verdict(self) -> Verdict:
        """On this sample alone."""
        return self.decided()

    @property
    def fault(self) -> Fault | None:
        if not self.verdict.is_failure:
            return None
        return self.diagnosis.fault or self.verdict.basis.about

    @property
    def sources(self) -> tuple[Source, ...]:
        if self.blamed is not None:
            return self.blamed
        return sources_of(self.aligned.alignment.trace, self.region.ops, failed=self.verdict.is_failure)

    @property
    def is_random(self) -> bool:
        return self.observations[0].doubt == "random"

    @property
    def agrees(self) -> bool:
        """Whether its results were compared and found equal, whatever that shows."""
        was_compared = bool(self.region.results) and self.verdict.evidence != "none" and not self.is_random
        return was_compared and not self.verdict.is_failure

    @property
    def must_be_pinned(self) -> bool:
        """Whether it differs without failing, so that the outputs can be right only given the original's value."""
        first = self.observations[0]
        chooses_otherwise = first.is_pardoned and first.retry is not None and first.retry.pardon in ("tie", "flip")
        return self.verdict.status == "known" or self.is_random or chooses_otherwise


class Neighbours(NamedTuple):
    before: tuple[Node, ...]
    after: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class FileOp:
    """An op as the report has it: nodes of the file itself, with the verdict that counts over all samples."""

    op: ObservedOp
    members: tuple[Member, ...]
    other_labels: Tally | None = None  # that the same nodes have matched on other samples
    providers: Mapping[Member, str] = field(default_factory=dict)  # where its nodes ran, if they could run elsewhere

    @functools.cached_property
    def verdict(self) -> Verdict:
        return self.op.decided(self.other_labels) if self.other_labels else self.op.verdict

    @property
    def aligned(self) -> Aligned:
        return self.op.aligned

    @property
    def shows_data(self) -> bool:
        """Whether it agrees in more than arithmetic on sizes and weights."""
        varies = not self.aligned.variation.in_export.isdisjoint(self.op.region.results)
        return varies and (self.verdict.status == "pass" or self.verdict.doubt == "draws alike")

    @functools.cached_property
    def neighbours(self) -> Neighbours:
        """The nodes of the file that feed it and that read it, constants aside."""
        graph, members, own = self.aligned.alignment.graph, self.aligned.unrolled.members, self.op.region.nodes

        def labels(indices: Iterable[int]) -> tuple[Node, ...]:
            nodes = [members[index].label for index in indices if index not in own]
            return tuple(dict.fromkeys(node for node in nodes if node.op_type != "Constant"))[:MOST_NEIGHBOURS]

        before = [graph.producer[name] for name in graph.needs(own) if name in graph.producer]
        after = [reader for index in own for name in graph.writes[index] for reader in graph.consumers.get(name, ())]
        return Neighbours(labels(before), labels(after))

    @property
    def position(self) -> tuple[tuple[int, ...], bool]:
        """In the file. An op without nodes stands before the nodes that follow the gap."""
        if self.members:
            return self.members[-1].position, True
        return self.aligned.unrolled.members[self.op.region.nodes[-1]].position, False


def without_region(aligned: Aligned, members: Iterable[Member], observation: Observation) -> FileOp:
    """For nodes that were not compared with anything of their own."""
    op = ObservedOp(aligned, Region([], [], []), (observation,), is_merged=True)
    return FileOp(op, tuple(members))


def sources_of(trace: Trace, ops: Iterable[int], *, failed: bool = False) -> tuple[Source, ...]:
    """Last first, and views after the rest. For a failure, those that changed nothing are left out, unless all did."""
    chosen = [trace.ops[op] for op in sorted(ops, reverse=True)]
    if failed:
        chosen = [op for op in chosen if not trace.is_idle(op)] or chosen
    return tuple(dict.fromkeys(op.source for op in sorted(chosen, key=lambda op: op.view)))


def blaming_node(op: ObservedOp, index: int) -> ObservedOp:
    """Where one node of several is known to be wrong, put the source that is named like it first."""
    op_type = op.aligned.alignment.graph.nodes[index].op_type.lower()
    namesakes = [source for source in op.sources if op_type in source.op.lower().replace("_", "")]
    return replace(op, blamed=tuple(dict.fromkeys([*namesakes, *op.sources])))
