"""Inputs that are a model's state: it returns their next value, which the caller feeds back."""

from collections.abc import Sequence

from gate.judge.graph.refs import dtype_of, shape_of
from gate.judge.inputs import real
from gate.judge.inputs.recipes import Recipe, is_free
from gate.judge.inputs.sample import Sample
from gate.judge.inputs.sampler import Sampler
from gate.worker import values

STEPS = 4


def outputs_by_input(sampler: Sampler, samples: Sequence[Sample]) -> dict[str, int]:
    """State comes last on both sides, and in the same order. The first input is the model's data."""
    found = {}
    left = list(range(len(samples[0].outputs)))
    for name in reversed(list(sampler.inputs)[1:]):
        spec = sampler.open_inputs.get(name)
        if spec is None or not is_free(spec) or spec.range or spec.kind.is_tied:
            continue
        fitting = [place for place in left if all(_fits(sampler, name, each, place) for each in samples)]
        if fitting:
            found[name] = fitting[-1]
            left = left[: left.index(fitting[-1])]
    return found


def _fits(sampler: Sampler, name: str, sample: Sample, place: int) -> bool:
    if place >= len(sample.outputs) or dtype_of(sample.outputs[place]) != dtype_of(sample.feed[name]):
        return False
    return real.fits(shape_of(sample.outputs[place]) or (), sampler.inputs[name])


def next_step(sampler: Sampler, sample: Sample, outputs: dict[str, int], step: int) -> Recipe | None:
    """The sample that follows this one. None where a cache would grow along an axis that the config fixes."""
    fed = {name: sample.outputs[place] for name, place in outputs.items()}
    before = sampler.sizes_of(sample.feed)
    grown = {axis: size for axis, size in real.sizes_of(fed, sampler.axes).items() if size != before.get(axis, size)}
    if not set(grown) <= set(sampler.open_axes):
        return None
    arrays = {name: values.load(ref) for name, ref in fed.items()}
    return Recipe(before | grown, arrays=arrays, about=f"its own state at step {step}", is_given=True)
