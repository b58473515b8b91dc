"""The sizes and kinds of values to try on any model, the most telling first."""

import itertools
from collections.abc import Iterator, Sequence

from gate.judge.graph.refs import is_float
from gate.judge.inputs.generated import Pattern
from gate.judge.inputs.recipes import Recipe, is_free
from gate.judge.inputs.sampler import Sampler
from gate.judge.inputs.sizes import Sizes
from gate.judge.search.work import Meter

PATTERNS: tuple[tuple[Pattern, float], ...] = (
    ("normal", 30),
    ("zeros", 1),
    ("positive", 255),
    ("normal", 0.001),
    ("whole", 1),
    ("normal", 5),
    ("normal", 0.01),
    ("negative", 255),
    ("whole", 3),
    ("positive", 1),
    ("normal", 0.1),
)
MORE_PATTERNS: tuple[tuple[Pattern, float], ...] = (
    ("normal", 2),
    ("normal", 12),
    ("normal", 100),
    ("normal", 0.003),
    ("normal", 0.03),
    ("positive", 10),
    ("positive", 0.01),
    ("negative", 1),
    ("negative", 10),
)
FOR_ONE_INPUT = 2  # the first patterns are also tried on each input alone, as they may cancel on two
# Odd sizes for frozen padding, and multiples of 32 for models that take no others. Each is past a common limit.
INNER_SIZES = (37, 288, 2, 131, 1056, 64)
LEADING_SIZES = (37, 288)
TOGETHER = (288, 1056)
SEVERAL_ROWS = (5, 96)  # of the first axis, and of the others
MORE_SIZES = (3, 4, 5, 7, 16, 17, 32, 33, 63, 65, 96, 127, 128, 129, 256, 257, 512, 513, 1031, 2080, 4128)
ROWS = 64  # give a rare value its chance
ROOMY_SHARE = 0.01  # of all work, for one sample of that many rows


def smallest(sampler: Sampler) -> Sizes:
    """The first sizes with one row, where that is in the domain and the original takes it."""
    first = sampler.accepted[sampler.handy]
    leading = sampler.choices.leading_axes
    one_row = first | {axis: 1 for axis in leading if any(each[axis] == 1 for each in sampler.accepted)}
    is_in_domain = one_row in sampler.accepted or all(axis in sampler.choices.free for axis in leading)
    return one_row if is_in_domain else first


def roomy(sampler: Sampler, meter: Meter, units: float) -> Sizes:
    """As many rows as are cheap."""
    first = sampler.accepted[0]
    leading = sampler.choices.leading
    takes_other_batches = len({tuple(each[axis] for axis in leading) for each in sampler.accepted}) > 1
    many = first | dict.fromkeys(leading if takes_other_batches else (), ROWS)
    for sizes in (many, first):
        if meter.work(sizes) <= ROOMY_SHARE * units:
            return sizes
    return smallest(sampler)


def recipes(sampler: Sampler, sizes: Sizes, *, thorough: bool) -> Iterator[Recipe]:
    """`sizes` are those for the kinds of values."""
    for pair in itertools.zip_longest(_values(sampler, sizes, thorough), _sizes(sampler, thorough)):
        yield from filter(None, pair)


def _values(sampler: Sampler, sizes: Sizes, thorough: bool) -> Iterator[Recipe]:
    inputs = sampler.open_inputs
    patterns = PATTERNS + MORE_PATTERNS if thorough else PATTERNS
    found = [Recipe(sizes, pattern, scale) for pattern, scale in patterns]
    floats = [name for name, spec in inputs.items() if is_free(spec) and is_float(spec.dtype)]
    if len(floats) > 1:
        alone = PATTERNS if thorough else PATTERNS[:FOR_ONE_INPUT]
        found += [Recipe(sizes, pattern, scale, name) for pattern, scale in alone for name in floats]
    seen = set()
    for recipe in found:
        varied = [spec for name, spec in inputs.items() if recipe.varies(name, spec)]
        is_idle = recipe.pattern == "whole" and all(spec.range and not is_float(spec.dtype) for spec in varied)
        key = recipe.kind(inputs), recipe.pattern == "whole" and recipe.scale
        if varied and not is_idle and key not in seen:
            seen.add(key)
            yield recipe
    for name, spec in inputs.items():
        for value in spec.values or ():
            if len(spec.values or ()) > 1 and spec.kind.takes_any_number:
                yield Recipe(sizes, arrays={name: value}, about=f"each of the values of {name}")


def _sizes(sampler: Sampler, thorough: bool) -> Iterator[Recipe]:
    ladders = []
    for group in groups(sampler):
        ladder: Sequence[int] = LEADING_SIZES if group[0] in sampler.choices.leading else INNER_SIZES
        if thorough:
            ladder = list(dict.fromkeys([*ladder, *INNER_SIZES, *MORE_SIZES]))
        ladders.append([at_size(sampler, group, size) for size in ladder])
    for rung in [
        *itertools.zip_longest(*ladders),
        _together(sampler),
    ]:  # those cost most, and must not crowd others out
        yield from (recipe for recipe in rung if recipe and recipe.sizes not in sampler.accepted)


def _together(sampler: Sampler) -> list[Recipe]:
    """Several axes large at once, as a limit may be on the shorter side, on the area, or on all rows."""
    inner = inner_axes(sampler)
    found = [at_size(sampler, inner, size) for size in TOGETHER] if len(inner) > 1 else []
    if inner and (leading := [axis for axis in sampler.open_axes if axis not in inner]):
        sizes = at_size(sampler, inner, SEVERAL_ROWS[1]).sizes | dict.fromkeys(leading, SEVERAL_ROWS[0])
        found.insert(1, Recipe(sampler.choices.within_bounds(sizes)))
    return found


def inner_axes(sampler: Sampler) -> list[str]:
    return [axis for axis in sampler.open_axes if axis not in sampler.choices.leading]


def at_size(sampler: Sampler, group: Sequence[str], size: int) -> Recipe:
    return Recipe(sampler.choices.within_bounds(smallest(sampler) | dict.fromkeys(group, size)))


def groups(sampler: Sampler) -> list[list[str]]:
    """The axes that may take any size. Those that the original has only ever taken at equal sizes go together."""
    by_sizes: dict[tuple[int, ...], list[str]] = {}
    for axis in sampler.open_axes:
        by_sizes.setdefault(tuple(each[axis] for each in sampler.accepted), []).append(axis)
    return sorted(by_sizes.values(), key=lambda group: group[0] in sampler.choices.leading)
