"""The ways in which a model's check ends early, and how it says how far it has come."""

from collections.abc import Callable

from gate.model.result import Op, Phase, Status

# The host shows the text, and names the phase if time runs out or the judge dies.
Progress = Callable[[Phase, str], None]
Note = Callable[[str], None]


class Stop(Exception):
    """Nothing more can be checked. `status` is `fail` for the model's fault, `error` where there is no verdict."""

    def __init__(self, phase: Phase, message: str, status: Status = "fail", ops: tuple[Op, ...] = ()) -> None:
        super().__init__(message)
        self.phase: Phase = phase
        self.status: Status = status
        self.ops = ops  # the failed ones that it is about
