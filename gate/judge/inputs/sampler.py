"""A model's domain as it is known: each input's kind, the plain samples, and a feed for any recipe."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gate.judge.graph.refs import is_float
from gate.judge.inputs import kinds, real, recipes, sizes
from gate.judge.inputs.domain import Domain
from gate.judge.inputs.kinds import Described, Occasion
from gate.judge.inputs.recipes import Recipe
from gate.judge.inputs.sample import Sample
from gate.judge.inputs.sizes import Sizes
from gate.model.sample_size import check_sample_size
from gate.worker import values
from gate.worker.protocol import Axes, Feed

GENERATED = 3
EXAMPLE = "the example"
Inputs = dict[str, Described]


class Sampler:
    def __init__(self, domain: Domain, seed: int, store: values.Store) -> None:
        self.samples: list[Sample] = []
        self.accepted: list[Sizes] = []  # of each sample
        self.seed = seed
        self.origin_of_real = "real samples"  # in words
        self.domain = domain
        self.store = store
        given = real.in_one_order(list(domain.given))
        self.given = [(label, real.conform(label, feed, domain.configured, store)) for label, feed in given]
        settled = domain.inputs([feed for _, feed in self.given])
        self.inputs: Inputs = {name: Described(**vars(spec)) for name, spec in settled.items()}
        self.fixed: frozenset[str] = frozenset()  # the inputs that have only one value in the whole domain
        self.choices = sizes.Choices(self.axes.values(), domain.dims, domain.bounds)
        domain.require_operands(self.choices)

    @property
    def has_real(self) -> bool:
        return bool(self.given)

    @property
    def has_declared_values(self) -> bool:
        """Whether the config says which values the model gets."""
        floats = [spec for spec in self.inputs.values() if is_float(spec.dtype)] or list(self.inputs.values())
        return self.has_real or any(spec.range or spec.values for spec in floats)

    @property
    def has_private_data(self) -> bool:
        """An example may be a row of real data too."""
        return self.has_real or self.domain.example is not None

    @property
    def handy(self) -> int:
        """The place of the first sample, or of one like it whose long axes are shrunk."""
        shrunk = self.choices.shrunk(self.accepted[0])
        return self.accepted.index(shrunk) if shrunk in self.accepted else 0

    @property
    def axes(self) -> Axes:
        return {name: sizes.axes_of(spec) for name, spec in self.inputs.items()}

    @property
    def open_inputs(self) -> Inputs:
        """Those whose values the search may choose. Real samples are the whole domain of theirs."""
        if self.given:
            return {}
        return {name: spec for name, spec in self.inputs.items() if not isinstance(spec.kind, kinds.Kept)}

    @property
    def open_axes(self) -> list[str]:
        """Real samples are resized only where the config names their axes."""
        if self.given and not (self.domain.configured or self.domain.dims):
            return []
        return self.choices.free

    @property
    def masks(self) -> dict[str, kinds.Padding]:
        return {name: spec.kind for name, spec in self.inputs.items() if isinstance(spec.kind, kinds.Padding)}

    def _has_one_value(self, name: str) -> bool:
        """Floats that are all alike in real samples are a placeholder, and not what the model is for."""
        spec = self.inputs[name]
        if name in self.domain.settings:
            return True
        if not isinstance(spec.kind, kinds.Kept):
            return spec.value is not None or len(set(spec.values or spec.range or ())) == 1
        arrays = [values.load(feed[name]) for _, feed in self.given]
        if not arrays or not all(
            isinstance(array, np.ndarray) and array.dtype.kind in "biu" and array.size for array in arrays
        ):
            return False
        return all((array == arrays[0].flat[0]).all() for array in arrays)

    def sizes_of(self, feed: Feed) -> Sizes:
        found = real.sizes_of(feed, self.axes)
        return {axis: found.get(axis, 1) for axis in self.choices.axes}

    def own_sizes(self, chosen: Sizes) -> Sizes:
        """Without the axes that it does not vary."""
        return {axis: chosen.get(axis, self.accepted[0][axis]) for axis in self.choices.axes}

    def following(self, recipe: Recipe, float_range: tuple[float, float] | None = None) -> Feed | None:
        """None where the sizes are out of the domain. `float_range` stands in for that of every open float input."""
        try:
            chosen = self.checked(recipe.sizes)
        except ValueError:
            return None
        inputs = dict(self.inputs)
        for name, spec in self.open_inputs.items():
            if float_range and recipes.is_free(spec) and is_float(spec.dtype):
                inputs[name] = replace(spec, range=float_range, kind=kinds.AS_DECLARED)
        generator = recipes.generator_for(recipe, self.seed)
        drawn = kinds.feed(inputs, chosen, generator, Occasion(GENERATED, is_for_search=True))
        varied = {name: recipes.vary(recipe, name, spec, drawn[name], generator) for name, spec in inputs.items()}
        return self.saved(varied)

    def more_like(self, sample: Sample, count: int) -> list[Feed]:
        """Further plain feeds of the same sizes, which the original has not been asked about."""
        generator = np.random.default_rng([self.seed, 1])
        chosen = self.checked(self.sizes_of(sample.feed))
        return [self.saved(kinds.feed(self.inputs, chosen, generator, Occasion(turn))) for turn in range(count)]

    def narrowed(self, names: Sequence[str], fixed: Sizes) -> "Sampler":
        """The same samples for a later file, which takes only these inputs, and these axes at one size."""
        later = copy.copy(self)
        later.inputs = {name: _with_sizes(self.inputs[name], fixed) for name in names}
        later.choices = sizes.Choices(later.axes.values(), self.domain.dims, self.domain.bounds)
        later.samples = []
        for sample in self.samples:
            label = f"{sample.label} at {sizes.spell(fixed)}" if fixed else sample.label
            feed = self._resized(sample.feed, self.sizes_of(sample.feed) | fixed) if fixed else sample.feed
            later.samples.append(replace(sample, label=label, feed={name: feed[name] for name in names}))
        later.given = [(sample.label, sample.feed) for sample in later.samples[: len(self.given)]]
        later.accepted = [later.sizes_of(sample.feed) for sample in later.samples]
        return later

    def with_real(self, given: Sequence[tuple[str, Feed]], origin: str) -> "Sampler":
        """The same sizes for a later file, with these real samples for their values. Raises Stop."""
        later = copy.copy(self)
        later.given = [
            (label, real.conform(label, self._completed(feed), self.inputs, self.store)) for label, feed in given
        ]
        later.origin_of_real = origin
        label, first = later.given[0]
        later.set_inputs(from_sample(self.inputs, first))
        feeds = list(later.given)
        for chosen in self.accepted:
            if chosen not in [self.sizes_of(feed) for _, feed in feeds]:
                feeds.append((f"{label} resized", self._resized(first, chosen)))
        later.accepted = [self.sizes_of(feed) for _, feed in feeds]
        pairs = zip(feeds, later.accepted, strict=True)
        later.samples = [Sample(labelled(label, chosen), feed, [], later.fixed) for (label, feed), chosen in pairs]
        return later

    def keep(self, samples: Sequence[Sample]) -> None:
        """These take the place of its samples. They are some of them, with the original's answers."""
        self.samples = list(samples)
        self.accepted = [self.sizes_of(sample.feed) for sample in samples]
        self.given = [(label, feed) for label, feed in self.given if any(feed is each.feed for each in samples)]

    def _completed(self, feed: Feed) -> Feed:
        """With values for the inputs that the exporter dropped."""
        if not feed.keys() < self.inputs.keys():
            return feed
        return self._resized(self.samples[0].feed, self.own_sizes(real.sizes_of(feed, self.axes))) | feed

    def set_inputs(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.fixed = frozenset(filter(self._has_one_value, inputs))

    def checked(self, chosen: Sizes) -> Sizes:
        """The sizes with the derived axes. Raises ValueError."""
        complete = self.choices.complete(chosen)
        if complete is None:
            raise ValueError(f"at {sizes.spell(chosen)}, one of {', '.join(self.choices.derived)} has no size")
        if not self.choices.allows(complete):
            raise ValueError(f"{sizes.spell(chosen)} is past the bounds of the export")
        check_sample_size(self.inputs, complete)
        return complete

    def _resized(self, feed: Feed, chosen: Sizes) -> Feed:
        complete = (self.choices.complete(chosen) or {}) | chosen
        generator = np.random.default_rng(self.seed)
        return self.saved(kinds.feed(from_sample(self.inputs, feed), complete, generator, Occasion()))

    def saved(self, arrays: Mapping[str, Any]) -> Feed:
        return {name: self.store.save(array) for name, array in arrays.items()}


def from_sample(inputs: Inputs, feed: Feed) -> Inputs:
    """With the values of this sample, but for the inputs that would not be valid when cropped or repeated."""
    kept = {name: replace(spec, kind=kinds.Kept(values.load(feed[name]))) for name, spec in inputs.items()}
    return kept | {name: spec for name, spec in inputs.items() if spec.kind.is_tied}


def _with_sizes(spec: Described, fixed: Sizes) -> Described:
    return replace(spec, shape=tuple(fixed.get(str(axis), axis) for axis in spec.shape))


def labelled(name: str, chosen: Sizes) -> str:
    return f"{name} ({sizes.spell(chosen)})" if chosen else name
