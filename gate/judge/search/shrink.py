"""Make a failing sample as small and as mild as will still fail, and find the domain that rules it out."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from gate.judge.graph.refs import is_float
from gate.judge.inputs.recipes import Recipe
from gate.judge.inputs.sampler import Sampler
from gate.judge.inputs.sizes import STRIDE
from gate.judge.search import plan
from gate.worker import values

Range = tuple[float, float]
# Whether it fails; None where the original rejects it, or the work is spent. The second argument narrows the domain.
Fails = Callable[[Recipe, Range | None], bool | None]
SCALE_STEPS = 5
RANGES = (100, 50, 20, 10, 5, 3, 2, 1)


def shrink(recipe: Recipe, sampler: Sampler, fails: Fails) -> tuple[Recipe, str | None]:
    """The witness, and the line of config that leaves it out."""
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
    listed = ", ".join(f"{axis}: {passing}" for axis in group)
    return recipe, f"dims: {{{listed}}}"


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
        spans = (f"{name}: {{range: {_plain_span(sampler, name)}}}" for name in varied if not inputs[name].range)
        return recipe, _under_inputs(spans)
    for bounds in _ranges(searched):
        if _holds_within(bounds, searched, fails):
            return recipe, _under_inputs(f"{name}: {{range: [{bounds[0]:g}, {bounds[1]:g}]}}" for name in floats)
    return recipe, None


def _under_inputs(entries: Iterator[str]) -> str | None:
    listed = ", ".join(entries)
    return f"inputs: {{{listed}}}" if listed else None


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
    """Widest first. No range about 0 rules out small values."""
    if recipe.scale > 1 or recipe.arrays:
        yield from ((-bound, bound) for bound in RANGES if recipe.arrays or bound < 3 * recipe.scale)
    yield from ((0, 1), (0.1, 1), (1.1, 1.9))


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
