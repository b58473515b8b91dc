"""What an export is judged against."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from gate.judge.execute.nudging import Noise
from gate.judge.execute.runner import Draw, Run
from gate.judge.execute.trace import Trace
from gate.judge.stop import Stop
from gate.model.result import Source
from gate.worker.protocol import Attempt, Attempted, Feed, InputUse, PathEvent, Ref

Given = Mapping[int, Ref]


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

    def replay(self, trace: Trace, ops: list[int], given: Given, wanted: list[int], draw: int = 0) -> list[Ref] | None:
        """Call these recorded ops again, with `given` in place of some tensors. None where they cannot be.

        Random ops draw anew for each number `draw`.
        """

    def drawing(self, feed: Feed) -> contextlib.AbstractContextManager[Draw]:
        """A function that gives the outputs for this sample, with new random numbers each time."""

    def uses(self, feed: Feed) -> Mapping[str, InputUse]:
        """How it uses each input, as far as it can tell. It need not accept the sample."""

    def state_writes(self, feed: Feed) -> Mapping[str, Source]:
        """What a run leaves in the model that changes the next run's result, with the line that writes it."""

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
