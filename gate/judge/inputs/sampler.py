"""Draw a model's samples, at sizes and with values that the original accepts."""

import contextlib
import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gate.judge.execute.original import Original, Rejected
from gate.judge.execute.runner import Run
from gate.judge.graph.refs import is_float, shape_of
from gate.judge.inputs import causality, inference, kinds, real, recipes, sizes
from gate.judge.inputs.domain import Domain, contains
from gate.judge.inputs.kinds import Described, Kind, Occasion, Side
from gate.judge.inputs.recipes import Recipe
from gate.judge.inputs.sample import Sample, has_nan
from gate.judge.inputs.sizes import Sizes
from gate.judge.stop import Note, Stop
from gate.model.sample_size import check_sample_size
from gate.worker import values
from gate.worker.protocol import Axes, Feed, InputUse, Ref

GENERATED = 3
WHEN_VALUES_STEER = 16  # to take a branch that half of all samples take, with near certainty
SIDES: tuple[Side | None, ...] = ("right", None, "left")  # for the plain samples in turn
EXAMPLE = "the example"
Inputs = dict[str, Described]


class Unusable(Exception):
    """The original fails on a sample that cannot be skipped."""

    def __init__(self, sample: Sample, rejected: Rejected) -> None:
        self.sample = sample
        self.stop = rejected.stop(sample.label)
        self.reason = str(rejected)


class Sampler:
    def __init__(self, domain: Domain, seed: int, store: values.Store, note: Note) -> None:
        self.samples: list[Sample] = []
        self.accepted: list[Sizes] = []  # of each sample
        self.seed = seed
        self.origin_of_real = "real samples"  # in words
        self.domain = domain
        self._store = store
        self._note = note
        self._generator = np.random.default_rng(seed)
        given = real.in_one_order(list(domain.given))
        self.given = [(label, real.conform(label, feed, domain.configured, store)) for label, feed in given]
        settled = domain.inputs([feed for _, feed in self.given])
        self.inputs: Inputs = {name: Described(**vars(spec)) for name, spec in settled.items()}
        self.fixed: frozenset[str] = frozenset()  # the inputs that have only one value in the whole domain
        self._cautious = self.inputs  # with the kinds to fall back on, where the original rejects an inferred one
        self.choices = sizes.Choices(self.axes.values(), domain.dims, domain.bounds)
        domain.require_operands(self.choices)

    @property
    def has_real(self) -> bool:
        return bool(self.given)

    @property
    def has_private_data(self) -> bool:
        """An example may be a row of real data too."""
        return self.has_real or self.domain.example is not None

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
        arrays = [values.load(feed[name]) for _, feed in self.given] or [spec.kind.value]
        if not all(isinstance(array, np.ndarray) and array.dtype.kind in "biu" and array.size for array in arrays):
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
            chosen = self._check(recipe.sizes)
        except ValueError:
            return None
        inputs = dict(self.inputs)
        for name, spec in self.open_inputs.items():
            if float_range and recipes.is_free(spec) and is_float(spec.dtype):
                inputs[name] = replace(spec, range=float_range, kind=kinds.AS_DECLARED)
        generator = recipes.generator_for(recipe, self.seed)
        drawn = kinds.feed(inputs, chosen, generator, Occasion(GENERATED, is_for_search=True))
        varied = {name: recipes.vary(recipe, name, spec, drawn[name], generator) for name, spec in inputs.items()}
        return self._saved(varied)

    def more_like(self, sample: Sample, count: int) -> list[Feed]:
        """Further plain feeds of the same sizes, which the original has not been asked about."""
        generator = np.random.default_rng([self.seed, 1])
        chosen = self._check(self.sizes_of(sample.feed))
        return [self._saved(kinds.feed(self.inputs, chosen, generator, Occasion(turn))) for turn in range(count)]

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
        later.given = [(label, real.conform(label, feed, self.inputs, self._store)) for label, feed in given]
        later.origin_of_real = origin
        label, first = later.given[0]
        later._set_inputs(_from_sample(self.inputs, first))
        labelled = list(later.given)
        for chosen in self.accepted:
            if chosen not in [self.sizes_of(feed) for _, feed in labelled]:
                labelled.append((f"{label} resized", self._resized(first, chosen)))
        later.accepted = [self.sizes_of(feed) for _, feed in labelled]
        pairs = zip(labelled, later.accepted, strict=True)
        later.samples = [Sample(_label(label, chosen), feed, [], later.fixed) for (label, feed), chosen in pairs]
        return later

    def draw(self, run: Run, original: Original | None = None) -> None:
        """`original` tells how it uses each input. Raises Unusable."""
        known = self.given or ([(EXAMPLE, self.domain.example)] if self.domain.example is not None else [])
        if known:
            self._infer(known[0][1], original, is_drawn=False)
            self._narrow_padding(run, original, [feed for _, feed in known])
        for label, feed in known:
            if self.given or contains(self.inputs, feed):
                is_dummy = not self.given and any(_is_constant(feed[name]) for name in self.open_inputs)
                self._keep(replace(self._answered(run, label, feed), is_dummy=is_dummy))
        if not self.samples:
            self._draw_first(run, original, known[0][1] if known else None)
        if not self.given or self._wants_other_sizes():
            self._vary_sizes(run, self.accepted[0])
        self.add_generated(run, GENERATED)
        self._pad_on_each_side(run)

    def add_generated(self, run: Run, total: int) -> None:
        """At sizes that the original takes. Real samples are not added to."""
        if self.given or (self.domain.example is not None and not self.open_inputs):
            return
        is_required = self.domain.example is None
        for turn in range(total - len(self.samples)):
            chosen = self.accepted[turn % len(self.accepted)]
            self._try(run, chosen, required=is_required and len(self.samples) < GENERATED)

    def _infer(self, feed: Feed, original: Original | None, *, is_drawn: bool) -> None:
        """Give each input its kind. The values of a drawn feed say nothing."""
        examples = {} if is_drawn else {name: values.load(ref) for name, ref in feed.items()}
        uses: Mapping[str, InputUse] = {}
        if original and any(_may_be_discrete(spec, examples.get(name)) for name, spec in self.inputs.items()):
            uses = original.uses(feed)
        shapes = {name: shape_of(ref) or () for name, ref in feed.items()}
        evidence = inference.Evidence(self.inputs, shapes, uses, examples)
        inferred = {name: inference.kind_of(name, evidence) for name in self.inputs}
        for name, columns in self.domain.columns(self.inputs).items():
            inferred[name] = kinds.Table(columns, inferred[name])
        inferred |= {name: kinds.Kept(examples[name]) for name in self.domain.settings}
        inputs = {name: replace(spec, kind=inferred[name]) for name, spec in self.inputs.items()}
        self._set_inputs(_from_sample(inputs, feed) if self.given else inputs)
        self._cautious = {
            name: replace(spec, kind=_cautious(spec, examples.get(name))) for name, spec in self.inputs.items()
        }

    def _narrow_padding(self, run: Run, original: Original | None, feeds: Sequence[Feed]) -> None:
        """A model whose masks are padded on the right alone is taken at its word, unless it is causal."""
        for name, mask in self.masks.items():
            seen = [inference.padded_sides(mask.kept(values.load(feed[name]))) or set() for feed in feeds]
            if self.inputs[name].padding or set().union(*seen) != {"right"}:
                continue
            if not (original and causality.is_causal(original, run, feeds[0], name, mask, self._store)):
                self._set_kind(name, replace(mask, sides=("right",)))

    def _draw_first(self, run: Run, original: Original | None, example: Feed | None) -> None:
        starts = self.choices.starts(self.domain.natural_sizes(self.inputs))
        if example is not None:
            starts.insert(0, self.choices.with_configured(0, self.sizes_of(example)))
        for start in starts:
            if example is None:
                with contextlib.suppress(ValueError):
                    draft = kinds.feed(self.inputs, self._check(start), np.random.default_rng(self.seed), Occasion())
                    self._infer(self._saved(draft), original, is_drawn=True)
            if self._try(run, start, quiet=True):
                return
        self._try(run, starts[0], required=True)

    def _wants_other_sizes(self) -> bool:
        """Real samples are resized where the config names an axis that they do not vary, or its sizes."""
        if not (self.domain.configured or self.domain.dims):
            return False
        all_vary = all(len({each[axis] for each in self.accepted}) > 1 for axis in self.choices.axes)
        return bool(self.choices.configured) or not all_vary

    def _vary_sizes(self, run: Run, first: Sizes) -> None:
        for row in self.choices.rows(first):
            if row.sizes in self.accepted:
                continue
            if self._try(run, row.sizes, required=not row.fallbacks and row.sizes == row.demanded):
                continue
            for fallback in row.fallbacks:
                if fallback not in self.accepted:
                    self._try(run, fallback, required=fallback == row.demanded)

    def _pad_on_each_side(self, run: Run) -> None:
        """Add a sample for each side on which a mask may be padded, and none is yet."""
        for side in inference.BOTH:
            for name, mask in self.masks.items():
                seen = [inference.padded_sides(mask.kept(values.load(each.feed[name]))) for each in self.samples]
                longest = max(range(len(seen)), key=lambda at: mask.kept(values.load(self.samples[at].feed[name])).size)
                if side in mask.sides and not any(sides is None or side in sides for sides in seen):
                    self._try(run, self.accepted[longest], quiet=True, side=side)

    def _try(
        self, run: Run, chosen: Sizes, *, required: bool = False, quiet: bool = False, side: Side | None = None
    ) -> bool:
        try:
            self._check(chosen)
        except ValueError as error:
            if required:
                raise Stop("build", str(error), "error") from None
            return False
        turn = len(self.samples)
        name = f"{self.given[0][0]} resized" if self.given else f"sample {turn + 1}"
        if self.given and side:
            name = f"{self.given[0][0]} padded on the {side}"
        occasion = Occasion(turn, side or SIDES[turn % len(SIDES)], turn if turn >= GENERATED and not side else 0)
        try:
            self._keep(self._drawn(run, name, chosen, occasion))
        except Unusable as unusable:
            if required:
                raise
            if not quiet:
                self._note(f"skipped {sizes.spell(chosen) or name}, which the original rejects: {unusable.reason:.160}")
            return False
        return True

    def _drawn(self, run: Run, name: str, chosen: Sizes, occasion: Occasion) -> Sample:
        """A sample of the inferred kinds, or a cautious one if the original takes only that. Raises Unusable."""
        complete = self._check(chosen)
        bold = self._saved(kinds.feed(self.inputs, complete, self._generator, occasion))
        guessed = [each for each, spec in self.inputs.items() if spec.kind is not self._cautious[each].kind]
        if not guessed:
            return self._answered(run, name, bold)
        with contextlib.suppress(Unusable):
            sample = self._answered(run, name, bold)
            if not has_nan(sample.outputs):  # an infinity may well be meant, as the score of what a mask hides
                return sample
        safe = self._saved(kinds.feed(self._cautious, complete, self._generator, occasion))
        sample = self._answered(run, name, bold | {each: safe[each] for each in guessed})
        for each in () if has_nan(sample.outputs) else guessed:
            with contextlib.suppress(Rejected):
                if not has_nan(run(sample.feed | {each: bold[each]})):
                    continue
            self._withdraw(each, occasion)
        return sample

    def _withdraw(self, name: str, occasion: Occasion) -> None:
        """The original has rejected this input's inferred values, and nothing else."""
        kind = self.inputs[name].kind
        if isinstance(kind, kinds.Padding):
            self._set_kind(name, replace(kind, sides=tuple(side for side in kind.sides if side != occasion.side)))
        elif isinstance(kind, kinds.FloatsLike):  # as for a logarithm. The search drops only the values that fail
            self._set_kind(name, kinds.PositiveFloats())
        else:
            self._set_kind(name, self._cautious[name].kind)

    def _set_kind(self, name: str, kind: Kind) -> None:
        self._set_inputs(self.inputs | {name: replace(self.inputs[name], kind=kind)})

    def _set_inputs(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.fixed = frozenset(filter(self._has_one_value, inputs))

    def _check(self, chosen: Sizes) -> Sizes:
        """Returns them with the derived axes. Raises ValueError."""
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
        return self._saved(kinds.feed(_from_sample(self.inputs, feed), complete, generator, Occasion()))

    def _saved(self, arrays: Mapping[str, Any]) -> Feed:
        return {name: self._store.save(array) for name, array in arrays.items()}

    def _answered(self, run: Run, name: str, feed: Feed) -> Sample:
        label = _label(name, self.sizes_of(feed))
        try:
            return Sample(label, feed, run(feed), self.fixed)
        except Rejected as rejected:
            raise Unusable(Sample(label, feed, []), rejected) from rejected

    def _keep(self, sample: Sample) -> None:
        self.samples.append(sample)
        self.accepted.append(self.sizes_of(sample.feed))


def _from_sample(inputs: Inputs, feed: Feed) -> Inputs:
    """With the values of this sample, but for the inputs that would not be valid when cropped or repeated."""
    kept = {name: replace(spec, kind=kinds.Kept(values.load(feed[name]))) for name, spec in inputs.items()}
    return kept | {name: spec for name, spec in inputs.items() if spec.kind.is_tied}


def _cautious(spec: Described, example: Any) -> Kind:
    """The kind that assumes least."""
    kind = spec.kind
    if isinstance(kind, kinds.Padding):
        return replace(kind, sides=())
    if kind.is_tied or kind is kinds.AS_DECLARED or isinstance(kind, kinds.Kept):
        return kind
    if example is not None and not (spec.range or spec.values):
        return kinds.Kept(example)
    return kind if isinstance(kind, (kinds.Flags, kinds.Table)) else kinds.AS_DECLARED


def _is_constant(ref: Ref) -> bool:
    array = values.load(ref)
    return isinstance(array, np.ndarray) and array.size > 1 and bool((array == array.flat[0]).all())


def _may_be_discrete(spec: Described, example: Any) -> bool:
    """Whether its use can matter to a plain sample. For other floats that costs a run and tells nothing."""
    if not is_float(spec.dtype):
        return spec.dtype != "string"
    is_binary = isinstance(example, np.ndarray) and example.ndim > 1 and bool(np.isin(example, (0, 1)).all())
    return is_binary or bool(spec.values)


def _with_sizes(spec: Described, fixed: Sizes) -> Described:
    return replace(spec, shape=tuple(fixed.get(str(axis), axis) for axis in spec.shape))


def _label(name: str, chosen: Sizes) -> str:
    return f"{name} ({sizes.spell(chosen)})" if chosen else name
