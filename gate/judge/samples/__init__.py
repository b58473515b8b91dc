"""The samples that a model is judged on, each with the original's outputs."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from gate.judge.bench import Bench, Stop
from gate.judge.original import Rejected
from gate.judge.pieces import Feed
from gate.judge.samples import generated, real, sizes
from gate.judge.samples.sizes import Sizes
from gate.model import sample_size
from gate.model.plan import Input
from gate.worker.values import Ref

GENERATED = 3
WHEN_VALUES_STEER = 16  # to take a branch that half of all samples take, with near certainty


@dataclass(frozen=True)
class Sample:
    label: str
    feed: Feed
    outputs: list[Ref]  # the original's; none where it could not run


Run = Callable[[Feed], list[Ref]]


class Unusable(Exception):
    """The original fails on a sample that cannot be skipped."""

    def __init__(self, sample: Sample, rejected: Rejected) -> None:
        self.sample, self.stop, self.reason = sample, rejected.stop(sample.label), str(rejected)


class Sampler:
    def __init__(self, bench: Bench, declared: dict[str, Input], given: list[tuple[str, Feed]]) -> None:
        """`declared` are the inputs as the source has them, and `given` the real samples."""
        self.bench, model = bench, bench.model
        self.samples: list[Sample] = []
        self._accepted: list[Sizes] = []
        self._generator = np.random.default_rng(model.seed)
        self.given = [(label, real.conform(label, feed, model.inputs, bench.store)) for label, feed in given]
        if model.inputs:
            self.inputs = (
                {**declared, **model.inputs} if model.inputs.keys() <= declared.keys() and not given else model.inputs
            )
        elif given and not (model.dims and declared.keys() == given[0][1].keys()):
            self.inputs = real.inputs_of([feed for _, feed in self.given])
        else:
            self.inputs = declared
        self.axes = {
            name: [a if isinstance(a, str) else None for a in spec.shape] for name, spec in self.inputs.items()
        }

    def draw(self, run: Run) -> None:
        """Raises Unusable."""
        for label, feed in self.given:
            self._keep(run, _label(label, real.sizes_of(feed, self.axes)), feed)
        if not self.given:
            self._draw_sizes(run, None)
            self.add_generated(run, GENERATED)
        elif self.bench.model.inputs or self.bench.model.dims:
            self._draw_sizes(run, real.sizes_of(self.given[0][1], self.axes))

    def add_generated(self, run: Run, total: int) -> None:
        """At sizes that the original takes. Real samples are not added to."""
        for chosen in itertools.islice(
            itertools.cycle(self._accepted), 0 if self.given else max(0, total - len(self.samples))
        ):
            self._try(run, chosen, required=len(self.samples) < GENERATED)

    def _draw_sizes(self, run: Run, first: Sizes | None) -> None:
        choices = sizes.Choices(self.axes.values(), self.bench.model.dims)
        if first is None:
            starts = choices.starts()
            first = next((each for each in starts if self._try(run, each, quiet=True)), None)
            if first is None:
                self._try(run, first := starts[0], required=True)
        covered = [real.sizes_of(feed, self.axes) for _, feed in self.given]
        if self.given and not choices.configured and all(len({each.get(a) for each in covered}) > 1 for a in first):
            return
        for row, fallbacks, required in choices.rows(first):
            if row in covered + self._accepted or self._try(run, row, required=not fallbacks and row == required):
                continue
            for fallback in self._untried(fallbacks):
                self._try(run, fallback, required=fallback == required)

    def _untried(self, rows: Iterable[Sizes]) -> Iterable[Sizes]:
        return (row for row in rows if row not in self._accepted)

    def _try(self, run: Run, chosen: Sizes, *, required: bool = False, quiet: bool = False) -> bool:
        store, number = self.bench.store, len(self.samples)
        try:
            sample_size.check_sample_size(self.inputs, chosen)
        except ValueError as error:
            if required:
                raise Stop("build", str(error), "error") from None
            return False
        if self.given:
            label, feed = f"{self.given[0][0]} resized", real.resize(self.given[0][1], self.axes, chosen, store)
        else:
            label = f"sample {number + 1}"
            spread = number if number >= GENERATED else 0
            arrays = generated.feed(self.inputs, chosen, self._generator, spread)
            feed = {name: store.save(array) for name, array in arrays.items()}
        try:
            self._keep(run, _label(label, chosen), feed)
        except Unusable as unusable:
            if required:
                raise
            if not quiet:
                self.bench.note(
                    f"skipped {sizes.spell(chosen) or label}, which the original rejects: {unusable.reason:.160}"
                )
            return False
        self._accepted.append(chosen)
        return True

    def _keep(self, run: Run, label: str, feed: Feed) -> None:
        try:
            self.samples.append(Sample(label, feed, run(feed)))
        except Rejected as rejected:
            raise Unusable(Sample(label, feed, []), rejected) from rejected


def _label(name: str, chosen: Sizes) -> str:
    return f"{name} ({sizes.spell(chosen)})" if chosen else name
