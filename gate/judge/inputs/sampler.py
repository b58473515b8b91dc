"""Draw a model's samples, at sizes that the original accepts."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gate.judge.decide import thresholds
from gate.judge.execute.original import Rejected
from gate.judge.execute.runner import Run
from gate.judge.graph.refs import dtype_of, is_float, size_of
from gate.judge.inputs import categories, generated, real, recipes, sizes
from gate.judge.inputs.recipes import Recipe
from gate.judge.inputs.sample import Sample
from gate.judge.inputs.sizes import Sizes
from gate.judge.stop import Note, Stop
from gate.model import axes as arithmetic
from gate.model.plan import Input
from gate.model.sample_size import check_sample_size
from gate.worker import values
from gate.worker.protocol import Axes, Codes, Feed, Ref

GENERATED = 3
WHEN_VALUES_STEER = 16  # to take a branch that half of all samples take, with near certainty


@dataclass(frozen=True)
class Domain:
    """What is said about a model's inputs."""

    configured: Mapping[str, Input]
    declared: Mapping[str, Input]  # by the source or the file
    dims: Mapping[str, tuple[int, ...]]
    given: Sequence[tuple[str, Feed]]  # the real samples, with their labels
    example: bool = False  # those are only what a command exports with: its floats could be any others
    codes: Sequence[Codes] = ()


class Unusable(Exception):
    """The original fails on a sample that cannot be skipped."""

    def __init__(self, sample: Sample, rejected: Rejected) -> None:
        self.sample = sample
        self.stop = rejected.stop(sample.label)
        self.reason = str(rejected)


class Sampler:
    def __init__(self, domain: Domain, seed: int, store: values.Store, note: Note) -> None:
        self.samples: list[Sample] = []
        self.seed = seed
        self.has_real = bool(domain.given)
        self.has_example = domain.example
        self._domain = domain
        self._store = store
        self._note = note
        self.accepted: list[Sizes] = []
        self._generator = np.random.default_rng(seed)
        given = real.in_one_order(list(domain.given))
        self._given = [(label, real.conform(label, feed, domain.configured, store)) for label, feed in given]
        self.inputs = self._settle_inputs()
        self.axes: Axes = {name: sizes.axes_of(spec) for name, spec in self.inputs.items()}
        self.choices = sizes.Choices(self.axes.values(), domain.dims)
        _require_operands(domain.configured, self.choices, domain.dims)
        self.fixed = frozenset(filter(self._has_one_value, self.inputs))

    def _has_one_value(self, name: str) -> bool:
        """Floats that are all alike in real samples are a placeholder, and not what the model is for."""
        spec = self.inputs[name]
        if not self._given:
            return spec.value is not None or len(set(spec.values or spec.range or ())) == 1
        arrays = [values.load(feed[name]) for _, feed in self._given]
        if not all(isinstance(array, np.ndarray) and array.dtype.kind in "biu" and array.size for array in arrays):
            return False
        return all((array == arrays[0].flat[0]).all() for array in arrays)

    def _settle_inputs(self) -> dict[str, Input]:
        configured, declared = self._domain.configured, sizes.untied(self._domain.declared, self._domain.dims)
        if configured:
            only_adds_detail = configured.keys() <= declared.keys() and not self._given
            return {**declared, **configured} if only_adds_detail else dict(configured)
        if not self._given:
            return dict(declared)
        if self._domain.dims and declared.keys() == self._given[0][1].keys():  # `dims` names the declared axes
            return dict(declared)
        return real.inputs_of([feed for _, feed in self._given])

    def sizes_of(self, feed: Feed) -> Sizes:
        found = real.sizes_of(feed, self.axes)
        return {axis: found.get(axis, 1) for axis in self.choices.axes}

    def own_sizes(self, chosen: Sizes) -> Sizes:
        """Without the axes that it does not vary."""
        return {axis: chosen.get(axis, self.accepted[0][axis]) for axis in self.choices.axes}

    def narrowed(self, names: Sequence[str], fixed: Sizes) -> "Sampler":
        """The same samples for a later file, which takes only these inputs, and these axes at one size."""

        def resized(feed: Feed) -> Feed:
            kept = {name: feed[name] for name in names}
            chosen = self.choices.complete(self.sizes_of(feed) | fixed) or self.sizes_of(feed) | fixed
            return (
                real.resize(kept, {name: self.axes[name] for name in names}, chosen | fixed, self._store)
                if fixed
                else kept
            )

        later = copy.copy(self)
        later.inputs = {name: _with_sizes(self.inputs[name], fixed) for name in names}
        later.axes = {name: sizes.axes_of(spec) for name, spec in later.inputs.items()}
        later.choices = sizes.Choices(later.axes.values(), self._domain.dims)
        later._given = [(label, resized(feed)) for label, feed in self._given]
        later.samples = []
        for sample in self.samples:
            label = f"{sample.label} at {sizes.spell(fixed)}" if fixed else sample.label
            later.samples.append(Sample(label, resized(sample.feed), [], self.fixed))
        later.accepted = [later.sizes_of(sample.feed) for sample in later.samples]
        return later

    @property
    def open_inputs(self) -> dict[str, Input]:
        """Those whose values the search may choose. Real samples are the whole domain of theirs."""
        if not self._given:
            return self.inputs
        if not self._domain.example:
            return {}
        return {name: spec for name, spec in self.inputs.items() if _is_data(name, self._given[0][1][name])}

    @property
    def open_axes(self) -> list[str]:
        """Real samples are resized only where the config names their axes."""
        if self._given and not (self._domain.configured or self._domain.dims):
            return []
        return self.choices.free

    def following(self, recipe: Recipe, float_range: tuple[float, float] | None = None) -> Feed | None:
        """None where it would be too large. `float_range` stands in for that of every open float input."""
        try:
            chosen = self._check(recipe.sizes)
        except ValueError:
            return None
        inputs = dict(self.inputs)
        for name, spec in self.open_inputs.items():
            if float_range and recipes.is_free(name, spec) and is_float(spec.dtype):
                inputs[name] = replace(spec, range=float_range)
        generator = recipes.generator_for(recipe, self.seed)
        drawn = generated.feed({name: inputs[name] for name in self.open_inputs}, chosen, generator, 0)
        feed = real.resize(self._given[0][1], self.axes, chosen, self._store) if self._given else {}
        for name, spec in inputs.items():
            is_drawn = name in drawn and (not self._given or float_range or recipe.varies(name, spec))
            if is_drawn or name in recipe.arrays:
                plain = drawn[name] if name in drawn else values.load(feed[name])
                varied = {name: recipes.vary(recipe, name, spec, plain, generator)}
                feed[name] = self._store.save(categories.as_codes(varied, self._domain.codes)[name])
        return feed

    def draw(self, run: Run) -> None:
        """Raises Unusable."""
        for label, feed in self._given:
            self._keep(run, _label(label, self.sizes_of(feed)), feed)
            self.accepted.append(self.sizes_of(feed))
        choices = self.choices
        if not self._given:
            self._vary_sizes(run, choices, self._first_sizes(run, choices))
            self.add_generated(run, GENERATED)
        elif self._wants_other_sizes(choices):
            self._vary_sizes(run, choices, self.sizes_of(self._given[0][1]))

    def add_generated(self, run: Run, total: int) -> None:
        """At sizes that the original takes. Real samples are not added to."""
        if self._given:
            return
        for turn in range(total - len(self.samples)):
            chosen = self.accepted[turn % len(self.accepted)]
            self._try(run, chosen, required=len(self.samples) < GENERATED)

    def _first_sizes(self, run: Run, choices: sizes.Choices) -> Sizes:
        starts = choices.starts()
        for start in starts:
            if self._try(run, start, quiet=True):
                return start
        self._try(run, starts[0], required=True)
        return starts[0]

    def _wants_other_sizes(self, choices: sizes.Choices) -> bool:
        """Real samples are resized where the config names an axis that they do not vary, or its sizes."""
        if not (self._domain.configured or self._domain.dims):
            return False
        covered = self._sizes_of_given()
        all_vary = all(len({each.get(axis) for each in covered}) > 1 for axis in covered[0])
        return bool(choices.configured) or not all_vary

    def _sizes_of_given(self) -> list[Sizes]:
        return [self.sizes_of(feed) for _, feed in self._given]

    def _vary_sizes(self, run: Run, choices: sizes.Choices, first: Sizes) -> None:
        covered = self._sizes_of_given()
        for row in choices.rows(first):
            if row.sizes in covered or row.sizes in self.accepted:
                continue
            if self._try(run, row.sizes, required=not row.fallbacks and row.sizes == row.demanded):
                continue
            for fallback in row.fallbacks:
                if fallback not in self.accepted:
                    self._try(run, fallback, required=fallback == row.demanded)

    def _try(self, run: Run, chosen: Sizes, *, required: bool = False, quiet: bool = False) -> bool:
        try:
            self._check(chosen)
        except ValueError as error:
            if required:
                raise Stop("build", str(error), "error") from None
            return False
        name, feed = self._make(chosen)
        try:
            self._keep(run, _label(name, chosen), feed)
        except Unusable as unusable:
            if required:
                raise
            if not quiet:
                self._note(f"skipped {sizes.spell(chosen) or name}, which the original rejects: {unusable.reason:.160}")
            return False
        self.accepted.append(chosen)
        return True

    def _check(self, chosen: Sizes) -> Sizes:
        """Returns them with the derived axes. Raises ValueError."""
        complete = self.choices.complete(chosen)
        if complete is None:
            raise ValueError(f"at {sizes.spell(chosen)}, one of {', '.join(self.choices.derived)} has no size")
        check_sample_size(self.inputs, complete)
        return complete

    def _make(self, chosen: Sizes) -> tuple[str, Feed]:
        chosen = self._check(chosen)
        if self._given:
            label, feed = self._given[0]
            return f"{label} resized", real.resize(feed, self.axes, chosen, self._store)
        number = len(self.samples)
        spread = number if number >= GENERATED else 0
        arrays = generated.feed(self.inputs, chosen, self._generator, spread)
        arrays = categories.as_codes(arrays, self._domain.codes)
        return f"sample {number + 1}", {name: self._store.save(array) for name, array in arrays.items()}

    def _keep(self, run: Run, label: str, feed: Feed) -> None:
        try:
            self.samples.append(Sample(label, feed, run(feed), self.fixed))
        except Rejected as rejected:
            raise Unusable(Sample(label, feed, []), rejected) from rejected


def _with_sizes(spec: Input, fixed: Sizes) -> Input:
    return replace(spec, shape=tuple(fixed.get(str(axis), axis) for axis in spec.shape))


def _is_data(name: str, ref: Ref) -> bool:
    """Floats, unless they are a mask, a setting such as a threshold, or a flag."""
    if not is_float(dtype_of(ref)) or "mask" in name.lower() or size_of(ref) < 2:
        return False
    array = values.load(ref)
    is_mask = np.isin(array, (0, 1)).all() and array.any() and not array.all()
    return not is_mask and bool(np.abs(array).max() < thresholds.MASK_FILL)


def _require_operands(configured: Mapping[str, Input], choices: sizes.Choices, dims: Mapping[str, object]) -> None:
    for name, spec in configured.items():
        for axis in filter(None, sizes.axes_of(spec)):
            unknown = [operand for operand in arithmetic.operands(axis) if operand not in choices.axes]
            if unknown and axis not in dims:
                raise Stop("build", f"'{name}' has the axis '{axis}', but no input has an axis '{unknown[0]}'", "error")


def _label(name: str, chosen: Sizes) -> str:
    return f"{name} ({sizes.spell(chosen)})" if chosen else name
