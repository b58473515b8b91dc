"""A lossy file that has passed its budgets, and has lost too much for the gate to say whether it will do."""

from collections.abc import Sequence

import numpy as np

from gate import pasted
from gate.judge.check import RuntimeCheck
from gate.judge.decide import rule, thresholds
from gate.judge.lossy.excess import percent
from gate.judge.observe.answers import is_tiny
from gate.judge.stop import Stop


def require_a_metric(checks: Sequence[RuntimeCheck]) -> None:
    """Raises Stop."""
    for check in checks:
        stage = check.stage
        if not stage.rules.budget or stage.rules.is_mirrored:
            continue
        labels = {sample.label for sample in stage.typical_samples}
        plain = [each for each in check.outcomes if each.sample.label in labels and each.differences]
        ordinary = [each for each in plain if not is_tiny(each.sample, stage.answers.samples[0])]
        for place, output in enumerate(stage.outputs):
            found = [outcome.differences[place] for outcome in ordinary]
            budgeted = [each for each in found if each.applied and each.applied.kind == stage.rules.budget]
            losses = [(each.ratio or 0.0) * thresholds.OUTPUT_BUDGET[stage.rules.budget] for each in budgeted]
            if losses and rule.needs_a_metric(loss := float(np.mean(losses))):
                lost = f"{output.name} of {stage.label} errs by {percent(loss)} of its scale"
                where = "under the step" if stage.maker == "step" else "for this file"
                metric = pasted.keys(tolerance={"metrics": [{"name": "cosine", "output": output.name, "min": 0.99}]})
                advice = f"Say what your task needs, as in {metric} {where}"
                raise Stop("outputs", f"{lost}, and nothing says that this will do. {advice}", "error")
