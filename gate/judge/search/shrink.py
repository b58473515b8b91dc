"""Make a failing sample as small and as mild as will still fail, and find the domain that rules it out."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from gate import pasted
from gate.judge.graph.refs import is_float
from gate.judge.inputs.recipes import Recipe
from gate.judge.inputs.sampler import Sampler
from gate.judge.inputs.sizes import STRIDE
from gate.judge.search import plan
from gate.model.plan import Input
from gate.worker import values

Range = tuple[float, float]
# Whether it fails; None where the original rejects it, or the work is spent. The second argument narrows the domain.
Fails = Callable[[Recipe, Range | None], bool | None]
SCALE_STEPS = 5
RANGES = (100, 50, 20, 10, 5, 3, 2, 1)


def shrink(recipe: Recipe, sampler: Sampler, fails: Fails) -> tuple[Recipe, str | None]:
    """The smallest failing sample, and the line of config that leaves it out."""
    base = plan.smallest(sampler)
    if recipe.is_table:
        return _one_row(recipe, sampler, fails), None
    if recipe.is_given or recipe.gaps:
        return recipe, None
    if recipe.pattern != "plain" or recipe.arrays:
        plain = Recipe(recipe.sizes)
        if recipe.sizes in sampler.accepted or not fails(plain, None):
            return _for_values(recipe, sampler, fails)
        recipe = plain
    for axis in recipe.sizes:
        smaller = replace(recipe, sizes=recipe.sizes | {axis: base[axis]})
        if smaller.sizes not in (recipe.sizes, base) and fails(smaller, None):
            recipe = smaller
    group = [axis for axis in recipe.sizes if recipe.sizes[axis] != base[axis]]
    if not group:
        return recipe, None
    recipe, passing = _least_size(recipe, group, sampler, fails)
    return recipe, pasted.keys(dims=dict.fromkeys(group, passing))


def _least_size(recipe: Recipe, group: list[str], sampler: Sampler, fails: Fails) -> tuple[Recipe, list[int]]:
    """With sizes that pass: the plain ones, and the largest that was found."""
    plain = [each[group[0]] for each in sampler.accepted]
    high = recipe.sizes[group[0]]
    low = max((size for size in plain if size < high), default=0)
    while high - low > 1:
        for size in _near_the_middle(low, high):
            has_failed = fails(_at(recipe, group, size), None)
            if has_failed is not None:
                break
        else:
            break
        if has_failed:
            high = size
        else:
            low = size
    return _at(recipe, group, high), list(dict.fromkeys(filter(None, [*plain, low])))


def _near_the_middle(low: int, high: int) -> list[int]:
    """A size that the original rejects says nothing, so a neighbour and a rounder one stand by."""
    middle = (low + high) // 2
    sizes = [middle, middle + 1, STRIDE * round(middle / STRIDE)]
    return [size for size in dict.fromkeys(sizes) if low < size < high]


def _at(recipe: Recipe, group: list[str], size: int) -> Recipe:
    return replace(recipe, sizes=recipe.sizes | dict.fromkeys(group, size))


def _for_values(recipe: Recipe, sampler: Sampler, fails: Fails) -> tuple[Recipe, str | None]:
    searched = recipe
    for sizes in (plan.smallest(sampler), sampler.accepted[0]):
        if sizes == recipe.sizes or fails(replace(recipe, sizes=sizes), None):
            recipe = replace(recipe, sizes=sizes)
            break
    inputs = sampler.open_inputs
    varied = [name for name, spec in inputs.items() if name in recipe.arrays or recipe.varies(name, spec)]
    floats = [name for name in varied if is_float(inputs[name].dtype)]
    if recipe.pattern in ("normal", "positive", "negative") and not any(inputs[name].range for name in floats):
        recipe = _mildest(recipe, fails)
    if not floats:
        return recipe, _as_inputs(
            sampler, {name: _plain_span(sampler, name) for name in varied if not inputs[name].range}
        )
    for bounds in _ranges(searched):
        if _could_be_meant(bounds, floats, sampler) and _holds_within(bounds, searched, fails):
            return recipe, _as_inputs(sampler, dict.fromkeys(floats, bounds))
    return recipe, None


def _could_be_meant(bounds: Range, names: list[str], sampler: Sampler) -> bool:
    """Whether it lies within what the config allows, and holds the export's example."""
    example = sampler.domain.example or {}
    for name in names:
        low, high = sampler.inputs[name].range or bounds
        held = values.load(example[name]) if name in example else np.zeros(0)
        if bounds[0] < low or bounds[1] > high or ((held < bounds[0]) | (held > bounds[1])).any():
            return False
    return True


def _as_inputs(sampler: Sampler, ranges: Mapping[str, Sequence[float]]) -> str | None:
    """Whole entries, but beside a command, whose example has the shapes and the dtypes."""
    entries: dict[str, dict[str, object]] = {}
    for name, bounds in ranges.items():
        spec, entry = sampler.inputs[name], entries.setdefault(name, {})
        if sampler.domain.example is None:
            entry["shape"] = spec.shape
            entry |= {} if spec.dtype == Input.dtype else {"dtype": spec.dtype}
        entry["range"] = bounds
    return pasted.keys(inputs=entries) if entries else None


def _plain_span(sampler: Sampler, name: str) -> list[int]:
    arrays = [values.load(sample.feed[name]) for sample in sampler.samples]
    return [int(min(array.min(initial=0) for array in arrays)), int(max(array.max(initial=0) for array in arrays))]


def _mildest(recipe: Recipe, fails: Fails) -> Recipe:
    passing = 1.0
    for _ in range(SCALE_STEPS):
        middle = replace(recipe, scale=float(f"{math.sqrt(passing * recipe.scale):.2g}"))
        if middle.scale in (passing, recipe.scale):
            break
        if fails(middle, None):
            recipe = middle
        else:
            passing = middle.scale
    return recipe


def _ranges(recipe: Recipe) -> Iterator[Range]:
    """Those that data usually has, the widest first. No range about 0 rules out small values."""
    if recipe.scale > 1 or recipe.arrays:
        yield from ((-bound, bound) for bound in RANGES if recipe.arrays or bound < 3 * recipe.scale)
    yield from ((0, 255), (0, 1))


def _holds_within(bounds: Range, failing: Recipe, fails: Fails) -> bool:
    """By the very samples that the search would make, were that the range."""
    patterns = dict.fromkeys((pattern, min(scale, 2)) for pattern, scale in plan.PATTERNS)
    recipes = [Recipe(failing.sizes, pattern, scale) for pattern, scale in patterns]
    held = [number for array in failing.arrays.values() for number in np.reshape(array, -1)[:3]]
    if any(bounds[0] <= number <= bounds[1] for number in held):
        return False
    return all(fails(recipe, bounds) is False for recipe in [Recipe(failing.sizes), *recipes])


def _one_row(recipe: Recipe, sampler: Sampler, fails: Fails) -> Recipe:
    """Halve the rows for as long as a half fails."""
    count = len(next(iter(recipe.arrays.values())))
    axes = [axis for axis in sampler.choices.leading if recipe.sizes[axis] == count]
    while count > 1 and axes and not recipe.least_share:
        for part in (slice(count // 2), slice(count // 2, count)):
            arrays = {name: array[part] for name, array in recipe.arrays.items()}
            rows = len(next(iter(arrays.values())))
            half = replace(recipe, sizes=recipe.sizes | dict.fromkeys(axes, rows), arrays=arrays)
            if fails(half, None):
                recipe, count = half, rows
                break
        else:
            break
    return recipe
