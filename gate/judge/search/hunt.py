"""One model's search: choose samples within its allowance, and follow a difference to its smallest witness."""

import contextlib
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gate.judge.check import Checker
from gate.judge.execute.runner import Run, Runner
from gate.judge.graph.refs import dtype_of, is_float, shape_of
from gate.judge.inputs.recipes import Recipe
from gate.judge.inputs.sample import Sample
from gate.judge.inputs.sampler import Sampler
from gate.judge.search import domain, shrink
from gate.judge.search.choice import Choice, Found
from gate.judge.search.work import Allowance
from gate.judge.verdict import outputs
from gate.judge.verdict.candidate import Candidate
from gate.judge.verdict.extremes import CLEARLY
from gate.judge.verdict.outputs import Outcome
from gate.worker import values

ROUNDING = "on {} the outputs differ, but by rounding alone, which is no failure"
UNUSUAL = "on {} the outputs differ. The model was fitted on no such data: if it gets any, put some in 'samples'"
GROSS = 10  # times the tolerance: a witness is made no milder than this, so that it stays beyond doubt
SHRINKING_SAMPLES = 120
# Each costs an alignment. A model that draws random numbers differs on every sample.
EXAMINED, EXAMINED_WHEN_CHEAP = 3, 40


@dataclass(frozen=True)
class Witness:
    sample: Sample
    ruled_out_by: str | None = None  # a line of config
    is_plain: bool = False  # it took no search


class Hunt:
    """For one file in one runtime."""

    def __init__(self, choice: Choice, candidate: Candidate, runner: Runner, checker: Checker) -> None:
        self.notes: dict[str, str] = {}  # one of each kind
        self._choice = choice
        self._sampler: Sampler = choice.sampler
        self._candidate = candidate
        self._runner = runner
        self._checker = checker
        self._allowance = Allowance(choice.units, SHRINKING_SAMPLES)

    def follow(self, found: Sequence[Found], outcomes: Sequence[Outcome]) -> Witness | None:
        """`outcomes` are the file's on those samples. Its plain samples have shown no fault."""
        differing = [(each, outcome) for each, outcome in zip(found, outcomes, strict=True) if _differs(each, outcome)]
        for each, outcome in differing:
            if each.recipe.is_unusual:
                self.notes["unusual"] = UNUSUAL.format(outcome.sample.label)
        differing = [(each, outcome) for each, outcome in differing if not each.recipe.is_unusual]
        differing.sort(key=lambda pair: not _is_gross(pair[1]))
        most = EXAMINED_WHEN_CHEAP if self._checker.is_cheap else EXAMINED
        for each, outcome in differing[:most]:
            if witness := self._pursue(each.recipe, outcome):
                return witness
        if len(differing) > most:
            self._choice.leave_out(f"the ops on {len(differing) - most} more samples whose outputs differ")
        self._checker.compare_weights(functools.partial(domain.reachable_rows, self._sampler))
        if domain.has_open_floats(self._sampler):
            self._checker.compare_bounds()
        failing = self._checker.seek_evidence([outcome for outcome in outcomes if outcome.ok])
        return Witness(failing) if failing else None

    def _pursue(self, recipe: Recipe, outcome: Outcome) -> Witness | None:
        smallest, ruled_out_by = outcome, None
        if _is_gross(outcome) and not self._checker.needs_pins:
            with self._runner.session(self._candidate.graph.path, optimize=True) as run:
                shrunk, ruled_out_by = shrink.shrink(recipe, self._sampler, functools.partial(self._fails, run))
                is_the_same = (shrunk.sizes, shrunk.pattern, shrunk.scale) == (
                    recipe.sizes,
                    recipe.pattern,
                    recipe.scale,
                )
                if not is_the_same and (again := self._outcome(run, shrunk, None)):
                    smallest = replace(again, sample=self._choice.with_own_label(again.sample))
        for each in [smallest] if smallest is outcome else [smallest, outcome]:
            if not each.ok and self._checker.examine(each):
                return Witness(each.sample, ruled_out_by)
        if not self._checker.needs_pins:
            self.notes.setdefault("rounding", ROUNDING.format(outcome.sample.label))
        return None

    def _outcome(self, run: Run, recipe: Recipe, float_range: shrink.Range | None) -> Outcome | None:
        feed = self._sampler.following(recipe, float_range)
        if feed is None:
            return None
        sample = self._choice.answered(self._candidate.baseline.original, recipe, feed)
        return outputs.run_sample(self._candidate, run, sample) if sample else None

    def _fails(self, run: Run, recipe: Recipe, float_range: shrink.Range | None) -> bool | None:
        if not self._allowance.take(self._choice.meter.work(recipe.sizes)):
            return None
        outcome = self._outcome(run, recipe, float_range)
        if outcome is None:
            return False if float_range else None
        discard([outcome])
        if float_range:  # its plain samples would be held to the tolerance itself
            return _is_gross(outcome, 1 if recipe.pattern == "plain" else CLEARLY)
        return _is_gross(outcome)


def _is_gross(outcome: Outcome, ratio: float = GROSS) -> bool:
    return bool(outcome.failure) or any(each.ratio is None or each.ratio > ratio for each in outcome.failed)


def _differs(found: Found, outcome: Outcome) -> bool:
    if outcome.ok or not found.recipe.least_share or outcome.failure:
        return not outcome.ok
    for got, want in zip(outcome.got, outcome.sample.outputs, strict=False):
        if is_float(dtype_of(got)) and shape_of(got):
            ours = values.load(got).reshape((shape_of(got) or ())[0], -1)
            with contextlib.suppress(ValueError):  # another shape, which is a difference in every row
                is_close = np.isclose(ours, values.load(want).reshape(ours.shape), 1e-4, 1e-6).all(axis=1)
                return bool(1 - is_close.mean() >= found.recipe.least_share)
    return False


def discard(outcomes: Iterable[Outcome]) -> None:
    """Free the scratch files of outputs that have been compared."""
    for outcome in outcomes:
        for ref in (*outcome.got, *outcome.sample.outputs):
            values.discard(ref)
