"""Measure a file by the task metrics that its tolerance sets."""

import math
from collections.abc import Iterator

import numpy as np

from gate.judge.execute.processes import Worker
from gate.judge.execute.runner import Runner
from gate.judge.numerics import agreement
from gate.judge.observe import outputs
from gate.judge.observe.outputs import Outcome
from gate.judge.observe.stage import Stage
from gate.judge.stop import Stop
from gate.model.plan import Metric
from gate.model.result import Measured, OutputStatus
from gate.process.child import Raised
from gate.worker import protocol, values


def measure(stage: Stage, runner: Runner, worker: Worker | None) -> list[Measured]:
    """On a run of its own, as a pardon changes what the outputs count as. Raises Stop."""
    if not (stage.rules.tolerance.metrics and stage.outputs):
        return []
    scores: dict[tuple[Metric, str | None], list[float | None]] = {}
    for outcome in outputs.one_by_one(stage, runner, stage.typical_samples):
        for metric in stage.rules.tolerance.metrics:
            for output, score in _scores(stage, metric, outcome, worker):
                scores.setdefault((metric, output), []).append(score)
        outputs.freed(outcome)
    measured = []
    for (metric, output), found in scores.items():
        numbers = [score for score in found if score is not None]
        value = float(np.mean(numbers)) if numbers else math.nan
        status: OutputStatus = "pass" if math.isfinite(value) and value >= metric.min else "fail"
        name, shown = metric.name or metric.call or "", value if math.isfinite(value) else None
        measured.append(Measured(name, shown, metric.min, status, stage.step, output, runner.runtime.id))
    return measured


def _scores(
    stage: Stage, metric: Metric, outcome: Outcome, worker: Worker | None
) -> Iterator[tuple[str | None, float | None]]:
    if metric.call:
        assert worker
        yield None, _by_call(stage, metric.call, outcome, worker)
        return
    for position, output in enumerate(stage.outputs):
        if metric.output in (None, output.name):
            yield output.name, _built_in(stage, metric.name or "", outcome, position)


def _built_in(stage: Stage, name: str, outcome: Outcome, position: int) -> float | None:
    if outcome.failure:
        return math.nan
    output, sample = stage.outputs[position], outcome.sample
    got, want = values.load(outcome.got[position]), values.load(sample.outputs[output.in_original])
    try:
        if not isinstance(want, np.ndarray):
            raise ValueError("it is no tensor")
        if not isinstance(got, np.ndarray) or got.size != want.size:
            return math.nan
        return agreement.BY_NAME[name](*outputs.unmasked(stage, sample, output.name, got.reshape(want.shape), want))
    except ValueError as error:
        advice = "Name another 'output', or use 'call'"
        raise Stop("outputs", f"the metric {name} cannot measure {output.name}: {error}. {advice}", "error") from None


def _by_call(stage: Stage, call: str, outcome: Outcome, worker: Worker) -> float:
    if outcome.failure:
        return math.nan
    sample = outcome.sample
    request: protocol.Score = {
        "call": call,
        "got": {output.name: ref for output, ref in zip(stage.outputs, outcome.got, strict=True)},
        "want": {output.name: sample.outputs[output.in_original] for output in stage.outputs},
        "sample": sample.feed,
    }
    try:
        score = worker.call(protocol.SCORE, request)
    except Raised as raised:
        raise worker.stop_for(raised, "outputs", f"the metric {call} fails on {sample.label}") from None
    return math.nan if score is None else score
