"""Draw a model's plain samples, at sizes and with values that the original accepts."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gate.judge.execute.original import Original, Rejected
from gate.judge.execute.runner import Run
from gate.judge.graph.refs import is_float, shape_of
from gate.judge.inputs import causality, inference, kinds, sizes
from gate.judge.inputs.domain import contains
from gate.judge.inputs.kinds import Described, Kind, Occasion, Side
from gate.judge.inputs.sample import Sample, has_nan, held_or_set_aside
from gate.judge.inputs.sampler import EXAMPLE, GENERATED, Sampler, from_sample, labelled
from gate.judge.inputs.sizes import Sizes
from gate.judge.stop import Note, Stop
from gate.worker import values
from gate.worker.protocol import Feed, InputUse, Ref

WHEN_VALUES_STEER = 16  # samples, to take a branch that half of all take, with near certainty
SIDES: tuple[Side | None, ...] = ("right", None, "left")  # of a mask's padding, for the samples in turn


class Unusable(Exception):
    """The original fails on a sample that cannot be skipped."""

    def __init__(self, sample: Sample, rejected: Rejected) -> None:
        self.sample = sample
        self.stop = rejected.stop(sample.label)
        self.reason = str(rejected)


class PlainSamples:
    def __init__(self, sampler: Sampler, original: Original | None, note: Note) -> None:
        """It fills `sampler`. The original tells how it uses each input."""
        self._sampler = sampler
        self._original = original
        self._note = note
        self._generator = np.random.default_rng(sampler.seed)
        self._cautious = sampler.inputs  # with the kinds to fall back on, where the original rejects an inferred one

    def draw(self, run: Run) -> None:
        """Raises Unusable."""
        sampler = self._sampler
        known = sampler.given or ([(EXAMPLE, sampler.domain.example)] if sampler.domain.example is not None else [])
        if known:
            self._infer(known[0][1], is_drawn=False)
            self._narrow_padding(run, [feed for _, feed in known])
        for label, feed in known:
            if sampler.given or contains(sampler.inputs, feed):
                is_dummy = not sampler.given and any(_is_constant(feed[name]) for name in sampler.open_inputs)
                self._keep(replace(self._answered(run, label, feed), is_dummy=is_dummy))
        if not sampler.samples:
            self._draw_first(run, known[0][1] if known else None)
        if not sampler.given or self._wants_other_sizes():
            self._vary_sizes(run, sampler.accepted[0])
        self.add_generated(run, GENERATED)
        self._pad_on_each_side(run)

    def add_generated(self, run: Run, total: int) -> None:
        """At sizes that the original takes. Real samples are not added to."""
        sampler = self._sampler
        if sampler.given or (sampler.domain.example is not None and not sampler.open_inputs):
            return
        is_required = sampler.domain.example is None
        for turn in range(total - len(sampler.samples)):
            chosen = sampler.accepted[turn % len(sampler.accepted)]
            self._try(run, chosen, required=is_required and len(sampler.samples) < GENERATED)

    def _infer(self, feed: Feed, *, is_drawn: bool) -> None:
        """Give each input its kind. The values of a drawn feed say nothing."""
        sampler = self._sampler
        examples = {} if is_drawn else {name: values.load(ref) for name, ref in feed.items()}
        uses: Mapping[str, InputUse] = {}
        if self._original and any(_may_be_discrete(spec, examples.get(name)) for name, spec in sampler.inputs.items()):
            uses = self._original.uses(feed)
        shapes = {name: shape_of(ref) or () for name, ref in feed.items()}
        evidence = inference.Evidence(sampler.inputs, shapes, uses, examples)
        inferred = {name: inference.kind_of(name, evidence) for name in sampler.inputs}
        for name, columns in sampler.domain.columns(sampler.inputs).items():
            inferred[name] = kinds.Table(columns, inferred[name])
        inferred |= {name: kinds.Kept(examples[name]) for name in sampler.domain.settings}
        inputs = {name: replace(spec, kind=inferred[name]) for name, spec in sampler.inputs.items()}
        sampler.set_inputs(from_sample(inputs, feed) if sampler.given else inputs)
        self._cautious = {
            name: replace(spec, kind=_cautious(spec, examples.get(name))) for name, spec in sampler.inputs.items()
        }

    def _narrow_padding(self, run: Run, feeds: Sequence[Feed]) -> None:
        """A model whose masks are padded on the right alone is taken at its word, unless it is causal."""
        sampler = self._sampler
        for name, mask in sampler.masks.items():
            seen = [inference.padded_sides(mask.kept(values.load(feed[name]))) or set() for feed in feeds]
            if sampler.inputs[name].padding or set().union(*seen) != {"right"}:
                continue
            if not (self._original and causality.is_causal(self._original, run, feeds[0], name, mask, sampler.store)):
                self._set_kind(name, replace(mask, sides=("right",)))

    def _draw_first(self, run: Run, example: Feed | None) -> None:
        sampler = self._sampler
        starts = sampler.choices.starts(sampler.domain.natural_sizes(sampler.inputs))
        if example is not None:
            starts.insert(0, sampler.choices.with_configured(0, sampler.sizes_of(example)))
        for start in starts:
            if example is None:
                with contextlib.suppress(ValueError):
                    draft = kinds.feed(
                        sampler.inputs, sampler.checked(start), np.random.default_rng(sampler.seed), Occasion()
                    )
                    self._infer(sampler.saved(draft), is_drawn=True)
            if self._try(run, start, quiet=True):
                return
        self._try(run, starts[0], required=True)

    def _wants_other_sizes(self) -> bool:
        """Real samples are resized where the config names an axis that they do not vary, or its sizes."""
        sampler = self._sampler
        if not (sampler.domain.configured or sampler.domain.dims):
            return False
        all_vary = all(len({each[axis] for each in sampler.accepted}) > 1 for axis in sampler.choices.axes)
        return bool(sampler.choices.configured) or not all_vary

    def _vary_sizes(self, run: Run, first: Sizes) -> None:
        sampler = self._sampler
        for row in sampler.choices.rows(first):
            if row.sizes in sampler.accepted:
                continue
            if self._try(run, row.sizes, required=not row.fallbacks and row.sizes == row.demanded):
                continue
            for fallback in row.fallbacks:
                if fallback not in sampler.accepted:
                    self._try(run, fallback, required=fallback == row.demanded)
        if (shrunk := sampler.choices.shrunk(first)) not in sampler.accepted:
            self._try(run, shrunk, quiet=True)

    def _pad_on_each_side(self, run: Run) -> None:
        """Add a sample for each side on which a mask may be padded, and none is yet."""
        sampler = self._sampler
        for side in inference.BOTH:
            for name, mask in sampler.masks.items():
                seen = [inference.padded_sides(mask.kept(values.load(each.feed[name]))) for each in sampler.samples]
                longest = max(
                    range(len(seen)), key=lambda at: mask.kept(values.load(sampler.samples[at].feed[name])).size
                )
                if side in mask.sides and not any(sides is None or side in sides for sides in seen):
                    self._try(run, sampler.accepted[longest], quiet=True, side=side)

    def _try(
        self, run: Run, chosen: Sizes, *, required: bool = False, quiet: bool = False, side: Side | None = None
    ) -> bool:
        sampler = self._sampler
        try:
            sampler.checked(chosen)
        except ValueError as error:
            if required:
                raise Stop("build", str(error), "error") from None
            return False
        turn = len(sampler.samples)
        name = f"{sampler.given[0][0]} resized" if sampler.given else f"sample {turn + 1}"
        if sampler.given and side:
            name = f"{sampler.given[0][0]} padded on the {side}"
        occasion = Occasion(turn, side or SIDES[turn % len(SIDES)], turn if turn >= GENERATED and not side else 0)
        try:
            sample = self._drawn(run, name, chosen, occasion)
            if occasion.side == "left" and self._withdraw_undefined_padding(run, sample):
                sample = self._drawn(run, name, chosen, occasion)
            self._keep(sample)
        except Unusable as unusable:
            if required:
                raise
            if not quiet:
                self._note(f"skipped {sizes.spell(chosen) or name}, which the original rejects: {unusable.reason:.160}")
            return False
        return True

    def _drawn(self, run: Run, name: str, chosen: Sizes, occasion: Occasion) -> Sample:
        """A sample of the inferred kinds, or a cautious one if the original takes only that. Raises Unusable."""
        sampler = self._sampler
        complete = sampler.checked(chosen)
        bold = sampler.saved(kinds.feed(sampler.inputs, complete, self._generator, occasion))
        guessed = [each for each, spec in sampler.inputs.items() if spec.kind is not self._cautious[each].kind]
        if not guessed:
            return self._answered(run, name, bold)
        with contextlib.suppress(Unusable):
            sample = self._answered(run, name, bold)
            if not has_nan(sample.outputs):  # an infinity may well be meant, as the score of what a mask hides
                return sample
        safe = sampler.saved(kinds.feed(self._cautious, complete, self._generator, occasion))
        sample = self._answered(run, name, bold | {each: safe[each] for each in guessed})
        for each in () if has_nan(sample.outputs) else guessed:
            with contextlib.suppress(Rejected):
                if not has_nan(run(sample.feed | {each: bold[each]})):
                    continue
            self._withdraw(each, occasion)
        return sample

    def _withdraw_undefined_padding(self, run: Run, sample: Sample) -> bool:
        """Left of its first token, a causal model attends to nothing, so a result read there has no right value."""
        sampler, was_withdrawn = self._sampler, False
        for name, mask in sampler.masks.items():
            sides = inference.padded_sides(mask.kept(values.load(sample.feed[name]))) or ()
            if "left" not in sides or sampler.inputs[name].padding or not (mask.is_for_attention and self._original):
                continue
            is_read = causality.reads_padding(run, sample, name, mask, sampler.store)
            if is_read and causality.is_causal(self._original, run, sample.feed, name, mask, sampler.store):
                self._set_kind(name, replace(mask, sides=("right",)))
                was_withdrawn = True
        return was_withdrawn

    def _withdraw(self, name: str, occasion: Occasion) -> None:
        """The original has rejected this input's inferred values, and nothing else."""
        kind, cautious = self._sampler.inputs[name].kind, self._cautious[name].kind
        if isinstance(kind, kinds.Padding):
            self._set_kind(name, replace(kind, sides=tuple(side for side in kind.sides if side != occasion.side)))
        elif isinstance(kind, kinds.FloatsLike):  # as for a logarithm. The search drops only the values that fail
            self._set_kind(name, kinds.PositiveFloats())
        elif isinstance(kind, kinds.Index) and isinstance(cautious, kinds.Kept):  # as where some ids are reserved
            self._set_kind(name, kinds.IntegersLike(cautious.value))
        else:
            self._set_kind(name, cautious)

    def _set_kind(self, name: str, kind: Kind) -> None:
        sampler = self._sampler
        sampler.set_inputs(sampler.inputs | {name: replace(sampler.inputs[name], kind=kind)})

    def _answered(self, run: Run, name: str, feed: Feed) -> Sample:
        label = labelled(name, self._sampler.sizes_of(feed))
        try:
            return Sample(label, feed, run(feed), self._sampler.fixed)
        except Rejected as rejected:
            raise Unusable(Sample(label, feed, []), rejected) from rejected

    def _keep(self, sample: Sample) -> None:
        sampler = self._sampler
        sampler.samples.append(held_or_set_aside(sample, sampler.samples))
        sampler.accepted.append(sampler.sizes_of(sample.feed))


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
