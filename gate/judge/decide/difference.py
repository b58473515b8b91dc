"""The result of comparing a value with the original's."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from gate.model.result import Applied, Mismatch, ToleranceKind


@dataclass(frozen=True)
class Difference:
    ok: bool  # it is within the tolerance
    reason: str | None = None  # for people; no code reads it
    max_abs_error: float | None = None
    ratio: float | None = None  # the worst error as a multiple of the tolerance
    applied: Applied | None = None
    would_pass: Applied | None = None  # set when only magnitudes differ
    vacuous: bool = False  # all NaN on both sides: this comparison could not have failed on a number
    non_finite: bool = False  # one side has NaN or an infinity where the other has a number
    loss: float | None = None  # of a quantized op: its typical error, as a share of its scale
    mismatch: Mismatch | None = None
    share: float | None = None  # by how much of the tensor's scale it is past an elementwise tolerance

    @property
    def severity(self) -> tuple[bool, float]:
        """Sorts failures after passes, and among those the ones without a size last."""
        if self.ratio is not None:
            return not self.ok, self.ratio
        if self.ok:
            return False, 0.0
        return True, math.inf

    @property
    def kind(self) -> ToleranceKind | None:
        return self.applied.kind if self.applied else None


AGREES = Difference(True)


def worst(differences: Iterable[Difference], default: Difference = AGREES) -> Difference:
    return max(differences, key=lambda difference: difference.severity, default=default)
