"""An axis that the export fixes, and that a later edit makes dynamic.

The export cannot say what is right at another size. So the model is asked while it lives, in case.
"""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gate.judge.execute.original import Rejected
from gate.judge.execute.runner import Run
from gate.judge.graph import binding
from gate.judge.graph.load import Graph
from gate.judge.graph.refs import shape_of
from gate.judge.inputs import kinds
from gate.judge.inputs.sample import Sample
from gate.judge.inputs.sampler import Sampler
from gate.judge.observe.stage import Stage
from gate.judge.stop import Stop
from gate.worker.protocol import Feed

MOST_PROBES = 6
MOST_ELEMENTS = 1 << 28  # in a recorded run; a larger model is not run in case
STRIDE = 32  # a multiple of which most models of images need

Axis = tuple[str, int]  # an input, by its name in a sample, and a position


class Probe(NamedTuple):
    axes: frozenset[Axis]  # that have another size than in the export
    sample: Sample | None  # None where the model takes no other


def probes(stage: Stage) -> list[Probe]:
    """One for each set of fixed axes that may belong together. Its parts are tried only where it is rejected."""
    answers, sampler = stage.answers, stage.sampler
    trace = answers.trace(answers.first_for_ops)
    if trace.elements > MOST_ELEMENTS or any(op.random for op in trace.ops):
        return []
    found: list[Probe] = []
    with stage.original.running() as run, contextlib.suppress(Stop):  # a model that has died leaves the rest untried
        for axes in dict.fromkeys(_groups(sampler)):
            is_covered = any(axes <= probe.axes and probe.sample for probe in found)
            if not is_covered and len(found) < MOST_PROBES:
                found.append(Probe(axes, _answered(run, sampler, axes)))
    return found


def opened(before: Graph, after: Graph, feed: Feed) -> set[Axis]:
    """The axes that are fixed in one file and dynamic in the next. Both take that sample."""
    earlier = {theirs: ours for ours, theirs in binding.input_names(before, feed).items()}
    later = binding.input_names(after, earlier)
    found = set()
    for ours, name in later.items():
        old = before.inputs[earlier[name]].tensor_type.shape.dim
        new = after.inputs[ours].tensor_type.shape.dim
        for position, (was, now) in enumerate(zip(old, new, strict=False)):
            if was.dim_value > 0 and now.dim_value <= 0:
                found.add((name, position))
    return found


def resized(sampler: Sampler, axes: frozenset[Axis]) -> Feed:
    """The first sample's kinds of values, with another size on these axes."""
    first = sampler.samples[sampler.handy].feed
    inputs = {}
    for name, spec in sampler.inputs.items():
        sizes = enumerate(shape_of(first[name]) or ())
        inputs[name] = replace(spec, shape=tuple(_other(size) if (name, at) in axes else size for at, size in sizes))
    return sampler.saved(kinds.feed(inputs, {}, np.random.default_rng(sampler.seed), kinds.Occasion()))


def spell(axes: Collection[Axis]) -> str:
    return ", ".join(f"{name}[{position}]" for name, position in sorted(axes))


def _other(size: int) -> int:
    return size + STRIDE if size >= 2 * STRIDE else max(2 * size, 3)


def _groups(sampler: Sampler) -> Iterator[frozenset[Axis]]:
    """The first axes of one size, then all axes of one size, then those that also have one position."""
    is_a_table = sampler.domain.fitted_on is not None  # whose columns are what they are
    fixed: Mapping[Axis, int] = {
        (name, position): size
        for name, spec in sampler.inputs.items()
        for position, size in enumerate(spec.shape)
        if isinstance(size, int) and size and not (position and is_a_table)
    }
    in_order = sorted(fixed, key=lambda axis: (axis[1] > 0, -axis[1]))
    for axis in in_order:
        yield frozenset(other for other in fixed if fixed[other] == fixed[axis] and (other[1] > 0) == (axis[1] > 0))
    for axis in in_order:
        yield frozenset(other for other in fixed if fixed[other] == fixed[axis] and other[1] == axis[1])


def _answered(run: Run, sampler: Sampler, axes: frozenset[Axis]) -> Sample | None:
    with contextlib.suppress(Rejected, ValueError):  # a configured `value` has its one shape
        feed = resized(sampler, axes)
        name, position = min(axes)
        size = (shape_of(feed[name]) or ())[position]
        return Sample(f"a sample with {spell(axes)}={size}", feed, run(feed), sampler.fixed)
    return None
