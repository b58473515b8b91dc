"""Which samples the search tries on one file, with the original's answers, and what it has left out."""

import copy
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
from gate.judge.observe.answers import Answers
from gate.judge.observe.stage import Stage
from gate.judge.search import leads, plan, work
from gate.judge.search.tables import Tables
from gate.judge.search.work import Allowance, Meter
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


class Made(NamedTuple):
    recipe: Recipe
    feed: Feed


class SearchSamples:
    """The model's own original says which of them are in the domain. A later file inherits that."""

    def __init__(self, search: Search, sampler: Sampler, answers: Answers, *, knows_nan: bool) -> None:
        """`knows_nan` is for a fitted model that has met missing values."""
        self.sampler = sampler
        self._search = search
        self._knows_nan = knows_nan or not answers.lenient
        self._model: Original | None = answers.original  # None once it is gone
        first = answers.first_for_ops
        trace = answers.trace(first)
        self.meter = Meter(trace, answers.original.weights(trace), sampler.sizes_of(first.feed))
        self.units = work.units_for(search, self.meter, plan.smallest(sampler))
        self._sizes = plan.roomy(sampler, self.meter, self.units)
        self._most_ops = max(FEWEST_OPS, LONGER_RUNS * len(trace.ops))
        self._left_out: dict[str, None] = {}
        self._labels = {sample.label: sample.feed for sample in sampler.samples}
        self._numbers: protocol.Numbers = {"limits": [], "compared": {}}
        self._accepted: list[Recipe] | None = None  # by the model; None until it has been asked
        allowance = Allowance(self.units, SAMPLES * work.FACTORS[search])
        recipes = plan.recipes(sampler, self._sizes, thorough=search == "thorough")
        self._general = self._afford(((recipe, None) for recipe in recipes), allowance)
        self._spare = allowance.units

    def start(self) -> None:
        """Have the model answer while it is exported, if it can."""
        if self._model:
            self._model.start_attempt(self._request(self._general, is_first=True))

    def let_model_go(self) -> None:
        """From now on, only what it has accepted so far is in the domain."""
        self._model = None

    def for_later_file(self, sampler: Sampler) -> "SearchSamples":
        """The same search. `sampler` is ours, or one that fixes some axes or drops some inputs."""
        later = copy.copy(self)
        later._left_out = dict(self._left_out)
        if sampler is self.sampler:
            return later
        later.sampler = sampler
        later._model = None  # it takes other feeds
        later._sizes = sampler.own_sizes(self._sizes)
        later._labels = {sample.label: sample.feed for sample in sampler.samples}
        accepted = self._accepted if self._accepted is not None else [each.recipe for each in self._general]
        narrowed = [replace(recipe, sizes=sampler.own_sizes(recipe.sizes)) for recipe in accepted]
        distinct = {(recipe.kind(sampler.open_inputs), sizes.spell(recipe.sizes)): recipe for recipe in narrowed}
        later._accepted = list(distinct.values())
        feeds = [(recipe, sampler.following(recipe)) for recipe in later._accepted]
        later._general = [Made(recipe, feed) for recipe, feed in feeds if feed is not None]
        return later

    def for_stage(self, stage: Stage) -> list[Found]:
        """Leads come first: they are likelier to show something."""
        general = self._answered(stage, self._general, is_first=self._accepted is None)
        allowance = Allowance(self._spare + SHARE_OF_LEADS * self.units, SAMPLES * work.FACTORS[self._search])
        known = {_key(each.recipe) for each in general}
        new_leads = ((recipe, called) for recipe, called in self._leads(stage) if _key(recipe) not in known)
        found = self._answered(stage, self._in_domain(stage, self._afford(new_leads, allowance))) + general
        stage.original.end_attempts()  # the file needs the memory next
        if self._accepted is None:  # rows for trees are not handed on: they are made from each file's own splits
            self._accepted = [each.recipe for each in found if not each.recipe.is_table]
            self._general = [Made(each.recipe, each.sample.feed) for each in found if not each.recipe.is_table]
        return found

    def answered(self, stage: Stage, recipe: Recipe, feed: Feed) -> Sample | None:
        """None where it is not in the domain."""
        found = self._answered(stage, self._in_domain(stage, [Made(recipe, feed)]), has_own_labels=False)
        return found[0].sample if found else None

    def with_own_label(self, sample: Sample) -> Sample:
        """Ops and recordings are kept by the label, so another feed needs another."""
        label, number = sample.label, 1
        while self._labels.setdefault(label, sample.feed) != sample.feed:
            number += 1
            label = f"{sample.label} #{number}"
        return replace(sample, label=label)

    def leave_out(self, text: str) -> None:
        self._left_out[text] = None

    def tried(self, compared: Sequence[Found]) -> Tried:
        """For a file that was compared on the plain samples and on these."""
        plain = tried_plainly(self.sampler)
        every = [*self.sampler.accepted, *(each.recipe.sizes for each in compared)]
        varied = [each.recipe for each in compared if each.recipe.pattern != "plain" or each.recipe.about]
        kinds = [recipe.kind(self.sampler.open_inputs) for recipe in varied]
        left_out = sorted(self._left_out, key=lambda text: not text.startswith("the limit"))
        return Tried(
            plain.samples + len(compared),
            {axis: tuple(sorted({each[axis] for each in every})) for axis in plain.sizes},
            tuple(dict.fromkeys([*plain.values, *kinds])),
            tuple(text for text in left_out if text not in kinds),
        )

    def called(self, recipe: Recipe) -> str:
        """What sets it apart from the plain samples, in words."""
        if recipe.pattern != "plain" or recipe.about:
            return recipe.kind(self.sampler.open_inputs)
        base = plan.smallest(self.sampler)
        return sizes.spell({axis: size for axis, size in recipe.sizes.items() if size != base[axis]})

    def _leads(self, stage: Stage) -> Iterator[tuple[Recipe, str | None]]:
        """Each with what to call it if it is left out."""
        sampler, graph = self.sampler, stage.graph
        names = binding.input_names(graph, sampler.samples[0].feed)
        found = leads.Leads(graph, names)
        for name, numbers in self._numbers["compared"].items():
            found.compared.setdefault(name, []).extend(numbers)
        tables = Tables(sampler, graph, names, TABLE_ROWS * work.FACTORS[self._search], knows_nan=self._knows_nan)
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

    def _afford(self, recipes: Iterable[tuple[Recipe, str | None]], allowance: Allowance) -> list[Made]:
        chosen = []
        for recipe, called in recipes:
            feed = None
            if allowance.take(self.meter.work(recipe.sizes)):
                feed = self.sampler.following(recipe)
            if feed is not None:
                chosen.append(Made(recipe, feed))
            else:
                self.leave_out(called or self.called(recipe))
        return chosen

    def _in_domain(self, stage: Stage, chosen: list[Made]) -> list[Made]:
        """An ONNX file takes sizes that the model it came from rejects, so a later stage's original cannot tell."""
        if not chosen or stage.original is self._model:
            return chosen
        if self._model is None:
            taken = [*self.sampler.accepted, *(recipe.sizes for recipe in self._accepted or ())]
            return [each for each in chosen if each.recipe.sizes in taken or each.recipe.is_table]
        answers = self._model.attempt(self._request(chosen, is_first=False))["outputs"]
        self._model.end_attempts()
        return [each for each, outputs in zip(chosen, answers, strict=True) if outputs is not None]

    def _request(self, chosen: Sequence[Made], *, is_first: bool) -> protocol.Attempt:
        watched = self.sampler.samples[0].feed if is_first else None
        return {"feeds": [each.feed for each in chosen], "most_ops": self._most_ops, "watched": watched}

    def _answered(
        self, stage: Stage, chosen: Sequence[Made], *, is_first: bool = False, has_own_labels: bool = True
    ) -> list[Found]:
        """Those that the stage's original takes."""
        if not chosen and not is_first:
            return []
        attempted = stage.original.attempt(self._request(chosen, is_first=is_first))
        if is_first:
            self._numbers = attempted["numbers"]
        found = []
        for (recipe, feed), outputs in zip(chosen, attempted["outputs"], strict=True):
            if outputs is None or not _is_ordinary(recipe, outputs, stage.answers.samples[0].outputs):
                continue
            kind = recipe.kind(self.sampler.open_inputs)
            label = f"{kind} ({sizes.spell(recipe.sizes)})" if recipe.sizes else kind
            sample = Sample(label, feed, outputs, self.sampler.fixed, "search")
            found.append(Found(recipe, self.with_own_label(sample) if has_own_labels else sample))
        return found


def tried_plainly(sampler: Sampler) -> Tried:
    by_axis = {axis: tuple(sorted({each[axis] for each in sampler.accepted})) for axis in sampler.choices.axes}
    return Tried(len(sampler.samples), by_axis, ("real samples" if sampler.has_real else "plain values",))


def _key(recipe: Recipe) -> tuple[object, ...]:
    """Equal for two recipes of one sample."""
    return recipe.pattern, recipe.scale, recipe.about, sizes.spell(recipe.sizes)


def _is_ordinary(recipe: Recipe, outputs: list[Ref], plain: list[Ref]) -> bool:
    """Whether the outputs are like the `plain` ones. What makes the original overflow is no ordinary data."""
    overflows = recipe.pattern != "plain" and not _is_finite(outputs) and _is_finite(plain)
    return len(outputs) == len(plain) and not overflows


def _is_finite(outputs: list[Ref]) -> bool:
    floats = (values.load(ref) for ref in outputs if is_float(dtype_of(ref)))
    return all(np.isfinite(array.astype(np.float32, copy=False)).all() for array in floats)
