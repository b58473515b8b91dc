"""What a check has seen of one op. An observation is never edited or deleted: a later check adds another."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gate.judge.decide.difference import AGREES, Difference
from gate.worker.protocol import Feed

# What is wrong with an op, if an observation differs.
Fault = Literal[
    "values",  # its result differs
    "load",
    "run",
    "checker",  # onnx.checker rejects it
    "export",  # the exporter refuses it, or no file can hold it
    "condition",  # an If takes the wrong branch
    "fusion",  # it is right alone, and wrong when the runtime optimizes it with its neighbours
    "run in file",  # it runs alone, and not within the file
    "run when optimized",  # the same, but only with the runtime's optimizer on
    "magnified",  # it is right alone, and what follows magnifies its rounding
    "weights",
    "bounds",  # it has other bounds, which the samples do not reach
    "distribution",  # it is random, and its draws are not like the original's
    "arithmetic",  # it is quantized, and its error is not that of rounding
    "clipping",  # it is quantized to a range that is too narrow
    "coarse",  # it is quantized in steps that are too wide
    # These three are found by `locate`, for an op that has failed already.
    "dropped",  # the export lacks it
    "branch",  # the export holds only one of the paths that Python takes
    "read",  # the export froze a value that Python took from a tensor
]

Blank = Literal["empty", "constant", "zero", "not finite"]  # results that many wrong ops would give too

# Why an observation cannot tell right from wrong.
Doubt = (
    Blank
    | Literal[
        "all rounding",  # the room for rounding is so wide that a fault fits too
        "zero input",
        "saturated",
        "bound not reached",
        "few labels",  # until enough of them have matched, over all observations
        "hidden",  # a later node hides its values
        "cut short",  # the alignment gave up inside it
        "paired by chance",  # its tensors are so plain that they may stand for other tensors of the original
        "unconfirmed",  # it differs on made-up values, and the domain may or may not reach them
        "random",  # it draws, or reads a draw that cannot be paired with the original's
        "draws alike",  # its draws have the original's distribution, which would not show a small fault
        "overflow on entry",
        "unpaired",  # nothing in the original compares with its result
        "other shape",  # it was exported for the shape that a missing op would have changed
        "beside a failure",
        "one way",  # an If or a Loop that went the same way on every sample
        "no input",
        "blocked",  # a node before it cannot run
        "path not taken",
        "inside a whole",  # it is in a body that was run as one op
        "added",  # by a command, around its export
        "too new",  # for the runtime
        "fell back",  # to another provider
        "only in file",  # the runtime loads it only within the whole file
    ]
)

# Why a value past its tolerance is no fault.
Pardon = Literal[
    "rounding",
    "flip",  # rounding tips it over a threshold
    "tie",
    "outliers",  # of a quantized op's input
    # These are for outputs alone.
    "random",
    "known",
    "approximation",
    "accumulation",  # on an extreme input, errors that are within each op's tolerance add up
]

Origin = Literal["sample", "search", "made up"]  # where the values came from
Reach = Literal["reachable", "unreachable", "unknown"]  # whether an input of the domain can give them
Tally = Counter[object]  # how often each label, truth value or small whole number has matched


class Retry(NamedTuple):
    """The same values compared again, with room for what was measured to be no fault."""

    pardon: Pardon
    difference: Difference


@dataclass(frozen=True)
class Proof:
    """What a reproducer needs, where that is not the op itself on the sample."""

    results: list[str]
    nodes: list[int]
    given: Feed = field(default_factory=dict)  # in place of the sample's tensors
    expected: Feed | None = None  # the original's results for those


@dataclass(frozen=True, eq=False)
class Observation:
    about: Fault = "values"
    difference: Difference = AGREES  # against the tolerance
    retry: Retry | None = None
    doubt: Doubt | None = None
    detail: str = ""  # a name or a count, for the sentence about the doubt
    origin: Origin = "sample"
    reach: Reach = "reachable"
    labels: Tally = field(default_factory=Counter)  # that matched, where the doubt is that they are few
    hidden: frozenset[int] = frozenset()  # the nodes that the results would not show even so
    is_unmatched: bool = False  # its nodes made real data that equals none of the original's
    proof: Proof | None = None

    @property
    def is_pardoned(self) -> bool:
        return not self.difference.ok and self.retry is not None and self.retry.difference.ok

    @property
    def differs(self) -> bool:
        """Whether it is past both its tolerance and its measured rounding."""
        return not self.difference.ok and not self.is_pardoned
