"""The verdict on one op, while it is being worked out."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gate.judge.align.regions import Region
from gate.judge.execute.trace import SourceOp, Trace
from gate.judge.numerics.compare import Difference
from gate.judge.numerics.signal import Tally
from gate.model.plan import KnownFailure
from gate.model.result import Evidence, OpStatus, Source
from gate.worker.protocol import Feed

Cause = Literal[
    "values",  # its result differs
    "load",
    "run",
    "checker",
    "dropped",  # the export lacks it
    "branch",  # the export holds only one of the paths that Python takes
    "condition",  # an If takes the wrong branch
    "read",  # the export froze a value that Python took from a tensor
    "fusion",  # it is right alone, and wrong when the runtime optimizes it with its neighbours
    "magnified",  # it is right alone, and what follows magnifies its rounding
    "weights",  # the samples do not use those that differ
    "bound",  # the samples do not reach the one that differs
    "distribution",  # it is random, and its draws are not like the original's
    "lossy",  # these four are of a quantized op: its error is not that of rounding,
    "weights",  # its weights are not the original's,
    "clipping",  # its range is too narrow,
    "coarse",  # or its steps are too wide
    "random",  # no failure: why it is unchecked
    "hidden",  # no failure: why it is unchecked
    "tie",  # no failures: these three say why it passes although it differs
    "rounding",
    "outliers",
]


class MadeUp(NamedTuple):
    """Values made for one op."""

    given: Feed
    expected: Feed  # the original's results for them


@dataclass(frozen=True, eq=False)
class Verdict:
    status: OpStatus
    cause: Cause | None
    region: Region  # what was run, and what a reproducer needs
    nodes: list[int]  # those that it answers for: each node is in one verdict
    sources: tuple[Source, ...]
    difference: Difference
    right_on: str | None = None  # a sample of another size on which it passes
    shown_by: Region | None = None  # where it takes other nodes than `region` to show the failure
    shown_on: MadeUp | None = None  # where it takes other values than the sample's
    known_as: tuple[KnownFailure, ...] = ()
    evidence: Evidence | None = None  # None until it is weighed
    shows_data: bool = False  # it agrees in more than arithmetic on sizes and weights
    matched: Tally = field(default_factory=Counter)  # labels, where it is weak because they are too few
    if_shown: "Verdict | None" = None  # what it becomes if other samples add enough of them

    @property
    def agrees(self) -> bool:
        """Whether its results were compared and found equal, whatever that shows."""
        was_compared = self.evidence == "weak" and bool(self.region.results) and self.cause != "random"
        return self.status == "pass" or (self.status == "unchecked" and was_compared)


def sources_of(trace: Trace, ops: Iterable[int], *, failed: bool = False) -> tuple[Source, ...]:
    """Last first, and views after the rest. For a failure, those that changed nothing are left out, unless all did."""
    chosen = [trace.ops[op] for op in sorted(ops, reverse=True)]
    if failed:
        chosen = [op for op in chosen if not _is_idle(trace, op)] or chosen
    return tuple(dict.fromkeys(op.source for op in sorted(chosen, key=lambda op: op.view)))


def _is_idle(trace: Trace, op: SourceOp) -> bool:
    return any(trace.same(result, given) for result in op.outputs[:1] for given in op.inputs)


def namesake_first(sources: tuple[Source, ...], op_type: str) -> tuple[Source, ...]:
    """Where one node of several is known to be wrong, put the source that is named like it first."""
    namesakes = [source for source in sources if op_type.lower() in source.op.lower().replace("_", "")]
    return tuple(dict.fromkeys([*namesakes, *sources]))
