"""Which sizes to try for the dynamic axes."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from gate.model import axes as arithmetic
from gate.model.plan import Input

Sizes = dict[str, int]
# The size of the first inner axis, and the step to the next one. Later entries suit models that downsample.
LADDER = ((8, 2), (32, 32), (32, 0), (224, 32), (224, 0), (512, 0))
LONG = (4096, 16000)  # for one axis alone, as the samples of a sound
UNNAMED = re.compile(r"(.+\.)?axis_\d+")
STRIDE = 32  # a model that needed this size probably needs multiples of it
# A long axis is also tried at a sixteenth, where ops are far cheaper to observe. A stride of 32 leaves 3 of the least.
LONG_AXIS, SHRINKING, LEAST_SHRUNK = 512, 16, 96


@dataclass(frozen=True)
class Bound:
    """The sizes that an exporter's call allows an axis."""

    usual: int  # the example's
    least: int = 0
    most: float = math.inf
    step: int = 1

    def nearest(self, size: int) -> int:
        least = max(self.least, min(size, 1))
        fewest = math.ceil((least - self.usual) / self.step)
        steps = max(fewest, round((size - self.usual) / self.step))
        if self.usual + steps * self.step > self.most:
            steps = int((self.most - self.usual) // self.step)
        return self.usual + steps * self.step


@dataclass(frozen=True)
class Row:
    sizes: Sizes
    fallbacks: list[Sizes]  # to try if the original rejects `sizes`
    demanded: Sizes | None  # the one among all these that the config asks for


def spell(sizes: Sizes) -> str:
    return ", ".join(f"{axis}={size}" for axis, size in sizes.items())


def axes_of(spec: Input) -> list[str | None]:
    return [axis if isinstance(axis, str) else None for axis in spec.shape]


def shape_at(spec: Input, sizes: Sizes) -> tuple[int, ...]:
    return tuple(sizes[axis] if isinstance(axis, str) else axis for axis in spec.shape)


def untied(inputs: Mapping[str, Input], dims: Mapping[str, object]) -> dict[str, Input]:
    """A file's unnamed axes go by their position, `axis_1`. Unless `dims` uses that name, each input has its own."""
    counts = Counter(axis for spec in inputs.values() for axis in spec.shape)

    def own(name: str, axis: int | str) -> int | str:
        is_shared = isinstance(axis, str) and UNNAMED.fullmatch(axis) and counts[axis] > 1 and axis not in dims
        return f"{name}.{axis}" if is_shared else axis

    return {name: replace(spec, shape=tuple(own(name, axis) for axis in spec.shape)) for name, spec in inputs.items()}


def _is_derived(axis: str, named: list[str]) -> bool:
    operands = arithmetic.operands(axis)
    return bool(operands) and all(operand in named for operand in operands)


class Choices:
    def __init__(
        self, shapes: Iterable[list[str | None]], dims: Mapping[str, tuple[int, ...]], bounds: Mapping[str, Bound]
    ) -> None:
        shapes = list(shapes)
        named = list(dict.fromkeys(axis for shape in shapes for axis in shape if axis))
        self.derived = [axis for axis in named if axis not in dims and _is_derived(axis, named)]
        self.axes = [axis for axis in named if axis not in self.derived]
        self.configured = {axis: dims[axis] for axis in self.axes if axis in dims}
        self.free = [axis for axis in self.axes if axis not in dims]
        self.bounds = {axis: bound for axis, bound in bounds.items() if axis in named and axis not in dims}
        self.leading_axes = [axis for axis in self.axes if any(shape[:1] == [axis] for shape in shapes)]
        self.leading = [axis for axis in self.free if axis in self.leading_axes]

    def complete(self, sizes: Sizes) -> Sizes | None:
        """With the derived axes. None where one of those has no size."""
        try:
            derived = {axis: arithmetic.size(axis, sizes) for axis in self.derived}
        except ZeroDivisionError:
            return None
        return sizes | derived if min(derived.values(), default=0) >= 0 else None

    def within_bounds(self, sizes: Sizes) -> Sizes:
        return {axis: self.bounds[axis].nearest(size) if axis in self.bounds else size for axis, size in sizes.items()}

    def allows(self, sizes: Sizes) -> bool:
        return self.within_bounds(sizes) == sizes

    def starts(self, natural: Sizes) -> list[Sizes]:
        """Sizes to export with, best first. Exporters take a size of 1, or two equal sizes, for a rule.

        `natural` has the sizes that the model was made for. At much smaller ones, its last feature maps are 1 by 1.
        """
        inner_axes = [axis for axis in self.free if axis not in self.leading]
        outers = [{axis: 2 + number for number, axis in enumerate(self.leading)}]
        outers += [dict.fromkeys(self.leading, size) for size in (2, 32, 1)]
        steps = [(outer, rung) for outer in outers for rung in LADDER]
        if any(UNNAMED.fullmatch(axis) for axis in self.free):  # some of them are probably one axis
            small = LADDER[0][0]
            steps[1:1] = [(outers[1], LADDER[0]), (outers[0], (small, 0)), (outers[1], (small, 0))]
        starts: list[Sizes] = []
        for outer, (size, step) in steps:
            inner = {axis: size + number * step for number, axis in enumerate(inner_axes)}
            start = self.with_configured(0, outer | inner)
            if start not in starts:
                starts.append(start)
        starts += [starts[0] | {axis: size} for size in LONG for axis in inner_axes]
        natural = {axis: size for axis, size in natural.items() if axis in self.free}
        apart = {axis: size + number * STRIDE for number, (axis, size) in enumerate(natural.items())}
        return [starts[0] | each for each in (apart, natural) if each] + starts

    def shrunk(self, sizes: Sizes) -> Sizes:
        """With each long free axis at a fraction of its size."""
        long = [axis for axis in self.free if axis not in self.leading and sizes[axis] >= LONG_AXIS]
        short = {axis: max(LEAST_SHRUNK, sizes[axis] // SHRINKING // STRIDE * STRIDE) for axis in long}
        return sizes | self.within_bounds(short)

    def rows(self, first: Sizes) -> Iterator[Row]:
        """The configured sizes in turn, beside free axes at their first size, at 1, and at a larger one."""
        base = {axis: first[axis] for axis in self.free}
        larger = {axis: self._larger(axis, size) for axis, size in base.items()}
        larger = self.within_bounds(larger)
        changes = [base, self.within_bounds(dict.fromkeys(base, 1)), larger]
        configured_turns = max(map(len, self.configured.values()), default=0)
        turns = max(configured_turns, len(changes)) if base else configured_turns
        for turn in range(turns):
            changed = changes[turn % len(changes)]
            sizes = self.with_configured(turn, changed)
            others = [self.with_configured(turn, {**base, axis: size}) for axis, size in changed.items()]
            if changed is larger:
                others.append(self.with_configured(turn, {axis: 2 * size for axis, size in base.items()}))
            demanded = None
            if turn < configured_turns:
                demanded = self.with_configured(turn, base)
                others.append(demanded)
            yield Row(sizes, [each for each in others if each and each != sizes], demanded)

    def _larger(self, axis: str, size: int) -> int:
        if axis in self.leading:
            return size + 1
        if size < STRIDE:
            return size + 5
        return size + STRIDE

    def with_configured(self, turn: int, free: Sizes) -> Sizes:
        """With the size that `dims` gives each of its axes in that turn."""
        chosen = free | {axis: sizes[turn % len(sizes)] for axis, sizes in self.configured.items()}
        return {axis: chosen[axis] for axis in self.axes}
