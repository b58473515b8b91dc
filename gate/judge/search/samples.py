"""Which samples the search tries on one file, with the original's answers, and what it has left out."""

import copy
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gate.judge.execute.onnx_original import OnnxOriginal
from gate.judge.execute.original import Original
from gate.judge.graph import binding, uses
from gate.judge.inputs import sizes
from gate.judge.inputs.inference import BOTH, padded_sides
from gate.judge.inputs.recipes import Recipe
from gate.judge.inputs.sample import Sample, is_finite
from gate.judge.inputs.sampler import EXAMPLE, Sampler
from gate.judge.observe.answers import Answers
from gate.judge.observe.stage import Stage
from gate.judge.search import leads, plan, state, work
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

    def __init__(self, search: Search, sampler: Sampler, answers: Answers, *, is_lossy: bool = False) -> None:
        """`is_lossy` is for a first file that is known to be, so that no values are tried in vain."""
        self.sampler = sampler
        self._search = search
        self._model: Original | None = answers.original  # None once it is gone
        first = answers.first_for_ops
        trace = answers.trace(first)
        self.meter = Meter(trace, answers.original.weights(trace), sampler.sizes_of(first.feed))
        self.units = work.units_for(search, self.meter, plan.smallest(sampler))
        self._sizes = plan.roomy(sampler, self.meter, self.units)
        self._most_ops = max(FEWEST_OPS, LONGER_RUNS * len(trace.ops))
        self._left_out: dict[str, None] = {}
        self._labels = {sample.label: sample.feed for sample in sampler.samples}
        self._uses: list[protocol.Uses] = []  # the model's own, if it can tell
        self._accepted: list[Recipe] | None = None  # by the model; None until it has been asked
        allowance = Allowance(self.units, SAMPLES * work.FACTORS[search])
        recipes = plan.recipes(sampler, self._sizes, thorough=search == "thorough")
        self._general = self._afford(
            ((each, None) for each in recipes if _is_of_sizes(each) or not is_lossy), allowance
        )
        self._spare = allowance.units

    def start(self) -> None:
        """Have the model answer while it is exported, if it can."""
        if self._model:
            self._model.start_attempt(self._request(self._general, is_first=True))

    def let_model_go(self) -> None:
        """From now on, only what it has accepted so far is in the domain."""
        self._model = None

    def for_later_file(self, sampler: Sampler) -> "SearchSamples":
        """The same search. `sampler` is ours, or one that fixes some axes, drops some inputs or has other values."""
        later = copy.copy(self)
        later._left_out = dict(self._left_out)
        if sampler is self.sampler:
            return later
        later.sampler = sampler
        later._model = None  # it takes other feeds
        later._sizes = sampler.own_sizes(self._sizes)
        later._labels = {sample.label: sample.feed for sample in sampler.samples}
        accepted = self._accepted if self._accepted is not None else [each.recipe for each in self._general]
        if sampler.has_real:
            accepted = list(filter(_is_of_sizes, accepted))
        narrowed = [replace(recipe, sizes=sampler.own_sizes(recipe.sizes)) for recipe in accepted]
        distinct = {(recipe.kind(sampler.open_inputs), sizes.spell(recipe.sizes)): recipe for recipe in narrowed}
        later._accepted = list(distinct.values())
        feeds = [(recipe, sampler.following(recipe)) for recipe in later._accepted]
        later._general = [Made(recipe, feed) for recipe, feed in feeds if feed is not None]
        return later

    def for_stage(self, stage: Stage) -> list[Found]:
        """Leads come first: they are likelier to show something.

        A lossy file gets only the sizes. It is made for data like the samples, and may overflow or clip on any other.
        """

        def suits(recipe: Recipe) -> bool:
            return _is_of_sizes(recipe) or not stage.rules.budget

        is_first = self._accepted is None
        general = self._answered(
            stage, [each for each in self._general if is_first or suits(each.recipe)], is_first=is_first
        )
        allowance = Allowance(self._spare + SHARE_OF_LEADS * self.units, SAMPLES * work.FACTORS[self._search])
        known = {_key(each.recipe) for each in general}
        new_leads = (lead for lead in self._leads(stage) if _key(lead[0]) not in known and suits(lead[0]))
        found = self._answered(stage, self._in_domain(stage, self._afford(new_leads, allowance))) + general
        if is_first and not stage.rules.budget:
            found += self._fed_back(stage, allowance)
        stage.original.end_attempts()  # the file needs the memory next
        if is_first:  # rows for trees are not handed on: they are made from each file's own splits
            self._accepted = [each.recipe for each in found if not each.recipe.is_table]
            self._general = [Made(each.recipe, each.sample.feed) for each in found if not each.recipe.is_table]
        return [each for each in found if suits(each.recipe)]

    def _fed_back(self, stage: Stage, allowance: Allowance) -> list[Found]:
        """A few steps from the first sample, each with the state that the original has left in the one before."""
        found: list[Found] = []
        sample = stage.answers.samples[0]
        outputs = state.outputs_by_input(self.sampler, stage.answers.samples)
        for step in range(2, 2 + state.STEPS if outputs else 0):
            recipe = state.next_step(self.sampler, sample, outputs, step)
            answered = self._answered(stage, self._afford([(recipe, "its own state")], allowance)) if recipe else []
            if not answered or not is_finite(answered[0].sample.outputs):
                break
            found += answered
            sample = answered[0].sample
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
        varied = [each.recipe for each in compared if not _is_of_sizes(each.recipe)]
        kinds = [recipe.kind(self.sampler.open_inputs) for recipe in varied]
        left_out = sorted(self._left_out, key=lambda text: "the limit of" not in text)
        return Tried(
            plain.samples + len(compared),
            {axis: tuple(sorted({each[axis] for each in every})) for axis in plain.sizes},
            tuple(dict.fromkeys([*plain.values, *kinds])),
            tuple(text for text in left_out if text not in kinds),
        )

    def called(self, recipe: Recipe) -> str:
        """What sets it apart from the plain samples, in words."""
        if not _is_of_sizes(recipe):
            return recipe.kind(self.sampler.open_inputs)
        base = plan.smallest(self.sampler)
        return sizes.spell({axis: size for axis, size in recipe.sizes.items() if size != base[axis]})

    def _leads(self, stage: Stage) -> Iterator[tuple[Recipe, str | None]]:
        """Each with what to call it if it is left out."""
        sampler, graph = self.sampler, stage.graph
        names = binding.input_names(graph, sampler.samples[0].feed)
        used = leads.joined([*self._uses, uses.of(graph, names)])
        graphs = [graph, stage.original.graph] if isinstance(stage.original, OnnxOriginal) else [graph]
        tables = Tables(sampler, graphs, TABLE_ROWS * work.FACTORS[self._search])
        inputs = sampler.open_inputs
        yield from ((recipe, None) for recipe in tables.recipes())
        for text in tables.left_out:
            self.leave_out(text)
        for recipe in itertools.chain(
            leads.spanning(inputs, used, self._sizes, sampler.seed),
            leads.with_gaps(inputs, used, self._sizes),
            leads.past_lost_bounds(inputs, used, uses.scalars(graph) if used["bounds"] else (), self._sizes),
            leads.at_constants(inputs, used, self._sizes),
        ):
            yield recipe, None
        yield from self._at_limits(used)

    def _at_limits(self, used: protocol.Uses) -> Iterator[tuple[Recipe, str | None]]:
        sampler = self.sampler
        first, groups, inner = sampler.accepted[sampler.handy], plan.groups(sampler), plan.inner_axes(sampler)
        if len(inner) > 1 and inner not in groups:
            groups.append(inner)
        for group in groups:
            own_sizes = {0, *(first[axis] for axis in group)}
            limits = [limit for size, limit in used["limits"] if size in own_sizes]
            for size, limit in leads.sizes_around(limits).items():
                recipe = plan.at_size(sampler, group, size)
                if recipe.sizes not in sampler.accepted:
                    yield (
                        recipe,
                        f"past the limit of {limit} on {' and '.join(group)}" if size == limit + 1 else None,
                    )

    def _afford(self, recipes: Iterable[tuple[Recipe, str | None]], allowance: Allowance) -> list[Made]:
        chosen = []
        sizes_seen = []  # bounds may turn several into one
        for recipe, called in recipes:
            if _is_of_sizes(recipe):
                if recipe.sizes in sizes_seen:
                    continue
                sizes_seen.append(recipe.sizes)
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
        watched = self.sampler.samples[self.sampler.handy].feed if is_first else None
        return {"feeds": [each.feed for each in chosen], "most_ops": self._most_ops, "watched": watched}

    def _answered(
        self, stage: Stage, chosen: Sequence[Made], *, is_first: bool = False, has_own_labels: bool = True
    ) -> list[Found]:
        """Those that the stage's original takes."""
        if not chosen and not is_first:
            return []
        attempted = stage.original.attempt(self._request(chosen, is_first=is_first))
        if attempted["uses"]:
            self._uses = [attempted["uses"]]
        found = []
        for (recipe, feed), outputs in zip(chosen, attempted["outputs"], strict=True):
            if outputs is None or not _is_ordinary(recipe, outputs, stage.answers.samples):
                continue
            kind = recipe.kind(self.sampler.open_inputs)
            label = f"{kind} ({sizes.spell(recipe.sizes)})" if recipe.sizes else kind
            sample = Sample(label, feed, outputs, self.sampler.fixed, "search")
            found.append(Found(recipe, self.with_own_label(sample) if has_own_labels else sample))
        return found


def tried_plainly(sampler: Sampler) -> Tried:
    by_axis = {axis: tuple(sorted({each[axis] for each in sampler.accepted})) for axis in sampler.choices.axes}
    kinds = [sampler.origin_of_real if sampler.has_real else "plain values"]
    if sampler.samples[0].label.startswith(EXAMPLE):
        kinds = [EXAMPLE, *kinds][: len(sampler.samples)]
    for name, mask in sampler.masks.items():
        seen = [padded_sides(mask.kept(values.load(sample.feed[name]))) or () for sample in sampler.samples]
        kinds += [f"padding on the {side}" for side in BOTH if any(side in sides for sides in seen)]
    return Tried(len(sampler.samples), by_axis, tuple(dict.fromkeys(kinds)))


def _is_of_sizes(recipe: Recipe) -> bool:
    """Whether its values are plain."""
    return recipe.pattern == "plain" and not recipe.about


def _key(recipe: Recipe) -> tuple[object, ...]:
    """Equal for two recipes of one sample."""
    return recipe.pattern, recipe.scale, recipe.about, sizes.spell(recipe.sizes)


def _is_ordinary(recipe: Recipe, outputs: list[Ref], plain: Sequence[Sample]) -> bool:
    """Whether the outputs are like the `plain` samples'. What makes the original overflow is no ordinary data."""
    is_extreme = recipe.pattern != "plain" or bool(recipe.gaps)
    overflows = is_extreme and not is_finite(outputs) and all(is_finite(sample.outputs) for sample in plain)
    return len(outputs) == len(plain[0].outputs) and not overflows
