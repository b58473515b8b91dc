"""Which samples the search of one model tries, with the original's answers, and what it has left out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gate.judge.execute.original import Original
from gate.judge.graph import binding
from gate.judge.graph.refs import dtype_of, is_float
from gate.judge.inputs import sizes
from gate.judge.inputs.recipes import Recipe
from gate.judge.inputs.sample import Sample
from gate.judge.inputs.sampler import Sampler
from gate.judge.search import leads, plan, work
from gate.judge.search.tables import Tables
from gate.judge.search.work import Allowance, Meter
from gate.judge.verdict.baseline import Baseline
from gate.judge.verdict.candidate import Candidate
from gate.model.plan import Search
from gate.model.result import Tried
from gate.worker import protocol, values
from gate.worker.protocol import Feed, Ref

SAMPLES, TABLE_ROWS = 32, 2048  # times the factor of the search
SHARE_OF_LEADS = 0.5  # of the work, besides what the general samples leave
LONGER_RUNS = 200  # times the ops of a plain run; past that, a loop is taken not to end
FEWEST_OPS = 50_000


class Found(NamedTuple):
    recipe: Recipe
    sample: Sample


class Choice:
    def __init__(self, search: Search, sampler: Sampler, baseline: Baseline, *, knows_nan: bool) -> None:
        """`knows_nan` is for a fitted model that has met missing values."""
        self._knows_nan = knows_nan
        self.sampler = sampler
        self._search = search
        self._baseline = baseline
        first = baseline.first_for_ops
        trace = baseline.trace(first)
        self.meter = Meter(trace, baseline.original.weights(trace), sampler.sizes_of(first.feed))
        self.units = work.units_for(search, self.meter, plan.smallest(sampler))
        self._sizes = plan.roomy(sampler, self.meter, self.units)
        self._most_ops = max(FEWEST_OPS, LONGER_RUNS * len(trace.ops))
        self._left_out: dict[str, None] = {}
        self._labels = {sample.label: sample.feed for sample in sampler.samples}
        self._tried: list[Found] = []
        self._numbers: protocol.Numbers = {"limits": [], "compared": {}}
        allowance = Allowance(self.units, SAMPLES * work.FACTORS[search])
        recipes = plan.recipes(sampler, self._sizes, thorough=search == "thorough")
        self._general = self._afford(((recipe, None) for recipe in recipes), allowance)
        self._spare = allowance.units

    def start(self) -> None:
        """Have the original answer while it is exported, if it can."""
        self._baseline.original.start_attempt(self._request(self._general, is_first=True))

    def for_candidate(self, candidate: Candidate) -> list[Found]:
        """Leads come first: they are likelier to show something."""
        original = candidate.baseline.original
        is_export = candidate.step is None
        general = self._found(original, self._general, is_first=is_export)
        allowance = Allowance(self._spare + SHARE_OF_LEADS * self.units, SAMPLES * work.FACTORS[self._search])
        found = self._found(original, self._afford(self._leads(candidate), allowance)) + general
        original.end_attempts()  # the file needs the memory next
        self._tried += found
        return found

    def leave_out(self, text: str) -> None:
        self._left_out[text] = None

    def _leads(self, candidate: Candidate) -> Iterator[tuple[Recipe, str | None]]:
        """Each with what to call it if it is left out."""
        sampler, graph = self.sampler, candidate.graph
        names = binding.input_names(graph, sampler.samples[0].feed)
        found = leads.Leads(graph, names)
        for name, numbers in self._numbers["compared"].items():
            found.compared.setdefault(name, []).extend(numbers)
        knows_nan = self._knows_nan or not candidate.baseline.lenient
        tables = Tables(sampler, graph, names, TABLE_ROWS * work.FACTORS[self._search], knows_nan=knows_nan)
        yield from ((recipe, None) for recipe in tables.recipes())
        for text in tables.left_out:
            self.leave_out(text)
        inputs = sampler.open_inputs
        yield from ((recipe, None) for recipe in leads.spanning(inputs, found.table_rows, self._sizes, sampler.seed))
        yield from ((recipe, None) for recipe in leads.at_constants(inputs, found.compared, self._sizes))
        first = sampler.sizes_of(sampler.samples[0].feed)
        for group in plan.groups(sampler):
            limits = [limit for size, limit in self._numbers["limits"] if size == first[group[0]]]
            for size, limit in leads.sizes_around([*found.limits, *limits]).items():
                recipe = plan.at_size(sampler, group, size)
                if recipe.sizes not in sampler.accepted:
                    yield recipe, f"the limit of {limit} on {' and '.join(group)}"

    def _afford(self, recipes: Iterable[tuple[Recipe, str | None]], allowance: Allowance) -> list[tuple[Recipe, Feed]]:
        chosen = []
        for recipe, called in recipes:
            feed = None
            if allowance.take(self.meter.work(recipe.sizes)):
                feed = self.sampler.following(recipe)
            if feed is not None:
                chosen.append((recipe, feed))
            else:
                self.leave_out(called or self._called(recipe))
        return chosen

    def _called(self, recipe: Recipe) -> str:
        if recipe.pattern != "plain" or recipe.about:
            return recipe.kind(self.sampler.open_inputs)
        base = plan.smallest(self.sampler)
        return sizes.spell({axis: size for axis, size in recipe.sizes.items() if size != base[axis]})

    def _request(self, chosen: Sequence[tuple[Recipe, Feed]], *, is_first: bool) -> protocol.Attempt:
        watched = self.sampler.samples[0].feed if is_first else None
        return {"feeds": [feed for _, feed in chosen], "most_ops": self._most_ops, "watched": watched}

    def _found(
        self, original: Original, chosen: Sequence[tuple[Recipe, Feed]], *, is_first: bool = False
    ) -> list[Found]:
        if not chosen and not is_first:
            return []
        attempted = original.attempt(self._request(chosen, is_first=is_first))
        if is_first:
            self._numbers = attempted["numbers"]
        found = []
        for (recipe, feed), answers in zip(chosen, attempted["outputs"], strict=True):
            if sample := self._sample(original, recipe, feed, answers):
                found.append(Found(recipe, self.with_own_label(sample)))
        return found

    def answered(self, original: Original, recipe: Recipe, feed: Feed) -> Sample | None:
        """None where the original does not accept it."""
        (answers,) = original.attempt(self._request([(recipe, feed)], is_first=False))["outputs"]
        return self._sample(original, recipe, feed, answers)

    def _sample(self, original: Original, recipe: Recipe, feed: Feed, answers: list[Ref] | None) -> Sample | None:
        """What makes the original overflow is no ordinary data."""
        plain = self.sampler.samples[0].outputs
        if answers is None or (original is self._baseline.original and len(answers) != len(plain)):
            return None
        if recipe.pattern != "plain" and not _is_finite(answers) and _is_finite(plain):
            return None
        kind = recipe.kind(self.sampler.open_inputs)
        label = f"{kind} ({sizes.spell(recipe.sizes)})" if recipe.sizes else kind
        return Sample(label, feed, answers, self.sampler.fixed)

    def with_own_label(self, sample: Sample) -> Sample:
        """Ops and recordings are kept by the label, so another feed needs another."""
        label, number = sample.label, 1
        while self._labels.setdefault(label, sample.feed) != sample.feed:
            number += 1
            label = f"{sample.label} #{number}"
        return replace(sample, label=label)

    def tried(self) -> Tried:
        plain = tried_plainly(self.sampler)
        every = [*self.sampler.accepted, *(each.recipe.sizes for each in self._tried)]
        inputs = self.sampler.open_inputs
        kinds = [
            each.recipe.kind(inputs) for each in self._tried if each.recipe.pattern != "plain" or each.recipe.about
        ]
        left_out = sorted(self._left_out, key=lambda text: not text.startswith("the limit"))
        return Tried(
            plain.samples + len({id(each.recipe) for each in self._tried}),
            {axis: tuple(sorted({each[axis] for each in every})) for axis in plain.sizes},
            tuple(dict.fromkeys([*plain.values, *kinds])),
            tuple(text for text in left_out if text not in kinds),
        )


def tried_plainly(sampler: Sampler) -> Tried:
    by_axis = {axis: tuple(sorted({each[axis] for each in sampler.accepted})) for axis in sampler.choices.axes}
    return Tried(len(sampler.samples), by_axis, ("real samples" if sampler.has_real else "plain values",))


def _is_finite(outputs: list[Ref]) -> bool:
    floats = (values.load(ref) for ref in outputs if is_float(dtype_of(ref)))
    return all(np.isfinite(array.astype(np.float32, copy=False)).all() for array in floats)
