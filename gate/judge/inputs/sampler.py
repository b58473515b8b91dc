"""Draw a model's samples, at sizes that the original accepts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gate.judge.execute.original import Rejected
from gate.judge.execute.runner import Run
from gate.judge.inputs import generated, real, sizes
from gate.judge.inputs.sample import Sample
from gate.judge.inputs.sizes import Sizes
from gate.judge.stop import Note, Stop
from gate.model.plan import Input
from gate.model.sample_size import check_sample_size
from gate.worker import values
from gate.worker.protocol import Axes, Feed

GENERATED = 3
WHEN_VALUES_STEER = 16  # to take a branch that half of all samples take, with near certainty


@dataclass(frozen=True)
class Domain:
    """What is said about a model's inputs."""

    configured: Mapping[str, Input]
    declared: Mapping[str, Input]  # by the source or the file
    dims: Mapping[str, tuple[int, ...]]
    given: Sequence[tuple[str, Feed]]  # the real samples, with their labels


class Unusable(Exception):
    """The original fails on a sample that cannot be skipped."""

    def __init__(self, sample: Sample, rejected: Rejected) -> None:
        self.sample = sample
        self.stop = rejected.stop(sample.label)
        self.reason = str(rejected)


class Sampler:
    def __init__(self, domain: Domain, seed: int, store: values.Store, note: Note) -> None:
        self.samples: list[Sample] = []
        self._domain = domain
        self._store = store
        self._note = note
        self._accepted: list[Sizes] = []
        self._generator = np.random.default_rng(seed)
        given = real.in_one_order(list(domain.given))
        self._given = [(label, real.conform(label, feed, domain.configured, store)) for label, feed in given]
        self.inputs = self._settle_inputs()
        self.axes: Axes = {name: sizes.axes_of(spec) for name, spec in self.inputs.items()}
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
        configured, declared = self._domain.configured, self._domain.declared
        if configured:
            only_adds_detail = configured.keys() <= declared.keys() and not self._given
            return {**declared, **configured} if only_adds_detail else dict(configured)
        if not self._given:
            return dict(declared)
        if self._domain.dims and declared.keys() == self._given[0][1].keys():  # `dims` names the declared axes
            return dict(declared)
        return real.inputs_of([feed for _, feed in self._given])

    def draw(self, run: Run) -> None:
        """Raises Unusable."""
        for label, feed in self._given:
            self._keep(run, _label(label, real.sizes_of(feed, self.axes)), feed)
        choices = sizes.Choices(self.axes.values(), self._domain.dims)
        if not self._given:
            self._vary_sizes(run, choices, self._first_sizes(run, choices))
            self.add_generated(run, GENERATED)
        elif self._wants_other_sizes(choices):
            self._vary_sizes(run, choices, real.sizes_of(self._given[0][1], self.axes))

    def add_generated(self, run: Run, total: int) -> None:
        """At sizes that the original takes. Real samples are not added to."""
        if self._given:
            return
        for turn in range(total - len(self.samples)):
            chosen = self._accepted[turn % len(self._accepted)]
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
        return [real.sizes_of(feed, self.axes) for _, feed in self._given]

    def _vary_sizes(self, run: Run, choices: sizes.Choices, first: Sizes) -> None:
        covered = self._sizes_of_given()
        for row in choices.rows(first):
            if row.sizes in covered or row.sizes in self._accepted:
                continue
            if self._try(run, row.sizes, required=not row.fallbacks and row.sizes == row.demanded):
                continue
            for fallback in row.fallbacks:
                if fallback not in self._accepted:
                    self._try(run, fallback, required=fallback == row.demanded)

    def _try(self, run: Run, chosen: Sizes, *, required: bool = False, quiet: bool = False) -> bool:
        try:
            check_sample_size(self.inputs, chosen)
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
        self._accepted.append(chosen)
        return True

    def _make(self, chosen: Sizes) -> tuple[str, Feed]:
        if self._given:
            label, feed = self._given[0]
            return f"{label} resized", real.resize(feed, self.axes, chosen, self._store)
        number = len(self.samples)
        spread = number if number >= GENERATED else 0
        arrays = generated.feed(self.inputs, chosen, self._generator, spread)
        return f"sample {number + 1}", {name: self._store.save(array) for name, array in arrays.items()}

    def _keep(self, run: Run, label: str, feed: Feed) -> None:
        try:
            self.samples.append(Sample(label, feed, run(feed), self.fixed))
        except Rejected as rejected:
            raise Unusable(Sample(label, feed, []), rejected) from rejected


def _label(name: str, chosen: Sizes) -> str:
    return f"{name} ({sizes.spell(chosen)})" if chosen else name
