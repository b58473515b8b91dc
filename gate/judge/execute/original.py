"""What an export is judged against."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from gate.judge.execute.rounding import Noise
from gate.judge.execute.runner import Run
from gate.judge.execute.trace import Trace
from gate.judge.stop import Stop
from gate.worker.protocol import Attempt, Attempted, Feed, PathEvent, Ref

Given = Mapping[int, Ref]
Draws = list[list[Ref]]  # for each time that the ops are called, the tensors that were asked for


class Weight(NamedTuple):
    shape: tuple[int, ...]
    rows: np.ndarray  # a checksum of each


class Rejected(Exception):
    """The original raised on a sample. `stop` gives what to report if the sample of that label cannot be skipped."""

    def __init__(self, stop: Callable[[str], Stop], reason: str) -> None:
        super().__init__(reason)
        self.stop = stop


class Original(Protocol):
    def running(self) -> contextlib.AbstractContextManager[Run]:
        """A function from a sample to all outputs. It raises Rejected."""

    def record(self, feed: Feed) -> Trace: ...

    def rounding(self, feed: Feed, trace: Trace, ops: list[int] | None, tensors: list[int]) -> Noise:
        """How far rounding alone moves these recorded tensors, within those ops (None: the whole model)."""

    def replay(self, trace: Trace, ops: list[int], given: Given, wanted: list[int], draws: int = 1) -> Draws | None:
        """Call these recorded ops again, with `given` in place of some tensors. None where they cannot be."""

    def weights(self, trace: Trace) -> Mapping[int, Sequence[Weight]]:
        """By op, the float32 ones that can be told."""

    def start_attempt(self, request: Attempt) -> None:
        """A hint that `attempt` will be called with this."""

    def attempt(self, request: Attempt) -> Attempted:
        """Run samples of the search, which it may well reject."""

    def end_attempts(self) -> None:
        """Free what it holds for further attempts. It can still make them."""

    def path(self, feed: Feed) -> list[PathEvent]:
        """The lines and ops that this sample goes through; empty where the original cannot tell."""
