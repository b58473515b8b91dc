"""A second chance for int8 ops whose inputs have outliers: no correct conversion could do better there."""

from dataclasses import replace

import numpy as np

from gate.judge.align.walk import Walk
from gate.judge.ops.rounding import Measure
from gate.judge.ops.verdict import Verdict


def pardon(walk: Walk, verdicts: list[Verdict], unavoidable: Measure) -> list[Verdict]:
    """The budget grows by what the original's own op loses when only its inputs are rounded to 8 bits."""

    def settle(verdict: Verdict) -> Verdict:
        found, region = verdict.difference, verdict.region
        applied = found.applied
        if verdict.cause != "values" or not (applied and applied.kind == "int8" and applied.atol and found.ratio):
            return verdict
        if (
            len(region.results) > 1
            or (loss := unavoidable(region.ops, [walk.pairs[region.results[0]].tensor])[0]) is None
        ):
            return verdict
        allowed = applied.atol + float(np.sqrt(np.mean(np.square(loss))))
        if not (ratio := found.ratio * applied.atol / allowed) <= 1:
            return verdict
        reason = "past the usual budget, but no more than rounding its input to 8 bits explains"
        passed = replace(
            found, ok=True, reason=reason, ratio=ratio, applied=replace(applied, atol=allowed), would_pass=None
        )
        return replace(verdict, status="pass", cause=None, difference=passed)

    return list(map(settle, verdicts))
