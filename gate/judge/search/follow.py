"""Follow the search's samples on which one file differs, in one runtime, to the smallest input that shows a fault."""

import contextlib
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gate.judge.check import RuntimeJudge
from gate.judge.decide import thresholds
from gate.judge.execute.runner import Run
from gate.judge.graph.refs import dtype_of, is_float, shape_of
from gate.judge.inputs.recipes import Recipe
from gate.judge.inputs.sample import Sample
from gate.judge.observe import outputs
from gate.judge.observe.answers import is_tiny
from gate.judge.observe.outputs import Outcome
from gate.judge.search import shrink
from gate.judge.search.samples import Found, SearchSamples
from gate.judge.search.work import Allowance
from gate.worker import values

ROUNDING = "on {} the outputs differ, but by rounding alone, which is no failure"
GROSS = 10  # times the tolerance: a witness is made no milder than this, so that it stays beyond doubt
SHRINKING_SAMPLES = 120
EXAMINED, EXAMINED_WHEN_CHEAP = 3, 40  # each costs an alignment
SHARP = ("normal", 5)  # values on which a random choice among scores depends most on their scale


@dataclass(frozen=True)
class Witness:
    """An input on which the file is wrong."""

    sample: Sample
    ruled_out_by: str | None = None  # a line of config


class _Tried(NamedTuple):
    found: Found
    outcome: Outcome


class Follower:
    def __init__(self, samples: SearchSamples, judge: RuntimeJudge) -> None:
        self.note: str | None = None
        self.compared: list[Found] = []  # those on which the file is right, or is shown wrong
        self._samples = samples
        self._judge = judge
        self._stage = judge.stage
        self._allowance = Allowance(samples.units, SHRINKING_SAMPLES)

    def follow(self, found: Sequence[Found], outcomes: Sequence[Outcome]) -> Witness | None:
        """`outcomes` are the file's on those samples. Its plain samples have shown no fault."""
        tried = [_Tried(*pair) for pair in zip(found, outcomes, strict=True)]
        differing = self._differing(tried)
        to_follow = {each.found.recipe for each in differing}
        self.compared = [each.found for each in tried if each.found.recipe not in to_follow]
        most = EXAMINED_WHEN_CHEAP if self._judge.is_cheap else EXAMINED
        for each in differing[:most]:
            self.compared.append(each.found)
            if witness := self._pursue(each.found.recipe, each.outcome):
                return witness
        for each in differing[most:]:
            self._samples.leave_out(self._samples.called(each.found.recipe))
        if self._stage.rules.budget:  # it is not made for other values, and other sizes show no more of its ops
            return None
        self._judge.try_unused_values()
        failing = self._on_sharp_values(tried) or self._judge.seek_evidence([each for each in outcomes if each.ok])
        return Witness(failing) if failing else None

    def _differing(self, tried: list[_Tried]) -> list[_Tried]:
        """Those that need their ops observed, the gross and ordinary ones first."""
        differing = list(filter(_differs, tried))
        if self._judge.needs_pins and not self._judge.is_cheap:  # every sample differs, and few can be examined
            with self._judge.screening() as is_right_on:
                differing = [
                    each for each in differing if _has_another_form(each) or not is_right_on(each.found.sample)
                ]
        first = self._stage.answers.samples[0]
        return sorted(differing, key=lambda each: (not _is_gross(each.outcome), is_tiny(each.found.sample, first)))

    def _on_sharp_values(self, tried: list[_Tried]) -> Sample | None:
        """Compare a random model's draws once more. Returns the sample, if they differ on it."""
        for (recipe, sample), outcome in tried:
            if (recipe.pattern, recipe.scale) == SHARP and self._judge.is_random:
                if not self._judge.examine(outcome):
                    self._judge.compare_draws(sample)
                return self._judge.failing
        return None

    def _pursue(self, recipe: Recipe, outcome: Outcome) -> Witness | None:
        smallest, ruled_out_by = outcome, None
        if _is_gross(outcome) and not self._judge.needs_pins:
            with self._judge.runner.session(self._stage.graph.path, optimize=True) as run:
                shrunk, ruled_out_by = shrink.shrink(recipe, self._samples.sampler, functools.partial(self._fails, run))
                is_smaller = (shrunk.sizes, shrunk.pattern, shrunk.scale) != (
                    recipe.sizes,
                    recipe.pattern,
                    recipe.scale,
                )
                if is_smaller and (again := self._outcome(run, shrunk, None)):
                    smallest = replace(again, sample=self._samples.with_own_label(again.sample))
        for each in [smallest] if smallest is outcome else [smallest, outcome]:
            if not each.ok and self._judge.examine(each):
                return Witness(each.sample, ruled_out_by)
        if not self._judge.needs_pins:
            self.note = self.note or ROUNDING.format(outcome.sample.label)
        return None

    def _outcome(self, run: Run, recipe: Recipe, float_range: shrink.Range | None) -> Outcome | None:
        feed = self._samples.sampler.following(recipe, float_range)
        if feed is None:
            return None
        sample = self._samples.answered(self._stage, recipe, feed)
        return outputs.run_sample(self._stage, run, sample) if sample else None

    def _fails(self, run: Run, recipe: Recipe, float_range: shrink.Range | None) -> bool | None:
        if not self._allowance.take(self._samples.meter.work(recipe.sizes)):
            return None
        outcome = self._outcome(run, recipe, float_range)
        if outcome is None:
            return False if float_range else None
        discard([outcome])
        if float_range:  # its plain samples would be held to the tolerance itself
            return _is_gross(outcome, 1 if recipe.pattern == "plain" else thresholds.EXTREMES_FACTOR)
        return _is_gross(outcome)


def _is_gross(outcome: Outcome, ratio: float = GROSS) -> bool:
    return bool(outcome.failure) or any(each.ratio is None or each.ratio > ratio for each in outcome.failed)


def _has_another_form(tried: _Tried) -> bool:
    """Whether the file does not run, or differs in more than values, which pinning could hide."""
    outcome = tried.outcome
    return bool(outcome.failure) or any(each.applied is None for each in outcome.failed)


def _differs(tried: _Tried) -> bool:
    (recipe, _), outcome = tried
    if outcome.ok or not recipe.least_share or outcome.failure:
        return not outcome.ok
    for got, want in zip(outcome.got, outcome.sample.outputs, strict=False):
        if is_float(dtype_of(got)) and shape_of(got):
            ours = values.load(got).reshape((shape_of(got) or ())[0], -1)
            with contextlib.suppress(ValueError):  # another shape, which is a difference in every row
                is_close = np.isclose(ours, values.load(want).reshape(ours.shape), 1e-4, 1e-6).all(axis=1)
                return bool(1 - is_close.mean() >= recipe.least_share)
    return False


def discard(outcomes: Iterable[Outcome]) -> None:
    """Free the scratch files of outputs that have been compared."""
    for outcome in outcomes:
        for ref in (*outcome.got, *outcome.sample.outputs):
            values.discard(ref)
