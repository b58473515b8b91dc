"""What a sample costs, counted in elements and multiplications, so that a slow machine tries the same ones."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gate.judge.execute.original import Weight
from gate.judge.execute.trace import Trace
from gate.judge.graph.refs import Shape, dtype_of, is_float, shape_of
from gate.judge.inputs.sizes import Sizes
from gate.model.plan import Search

# One unit is about what it costs to write an element; a runtime does some 2e9 in a second.
MULTIPLICATIONS_IN_A_UNIT = 50
UNITS_FOR_A_CALL = 20_000
# An exporter's time grows with the number of ops, and the search may take a small share of it.
UNITS_FOR_A_MODEL, UNITS_FOR_AN_OP = 150e6, 3e6
FEWEST_SAMPLES = 3  # as many as the plain ones
FACTORS: dict[Search, int] = {"off": 0, "quick": 1, "thorough": 8}


class Meter:
    """Estimates from one recorded run. A tensor's axis is taken to follow the input's axis that has its size."""

    def __init__(self, trace: Trace, weights: Mapping[int, Sequence[Weight]], sizes: Sizes) -> None:
        self.ops = len(trace.ops)
        self._sizes = sizes
        self._units: dict[Shape, float] = {}
        for number, op in enumerate(trace.ops):
            is_lookup = not any(is_float(dtype_of(trace.values[tensor])) for tensor in op.inputs)
            for shape in filter(None, (shape_of(trace.values[tensor]) for tensor in op.outputs)):
                terms = 0 if is_lookup else sum(_terms(weight.shape, shape) for weight in weights.get(number, ()))
                units = math.prod(shape) * (1 + terms / MULTIPLICATIONS_IN_A_UNIT)
                self._units[shape] = self._units.get(shape, 0) + units

    def work(self, sizes: Sizes) -> float:
        ratios = {axis: max(sizes.get(axis, old), 1) / max(old, 1) for axis, old in self._sizes.items()}
        total = float(self.ops * UNITS_FOR_A_CALL)
        alike = Counter(self._sizes.values())  # the two sides of a square image are not one axis taken twice
        for shape, units in self._units.items():
            powers = {axis: max(1, shape.count(old) // alike[old] * (old > 1)) for axis, old in self._sizes.items()}
            total += units * math.prod(ratio ** min(powers[axis], 2) for axis, ratio in ratios.items())
        return total


def _terms(weight: Shape, result: Shape) -> int:
    """The products that are summed for each element of a result."""
    channels = [size for size in (weight[:1] + weight[-1:]) if size in result]
    return math.prod(weight) // max(channels, default=math.prod(weight) or 1)


@dataclass
class Allowance:
    units: float
    samples: int

    def take(self, units: float) -> bool:
        if units > self.units or not self.samples:
            return False
        self.units -= units
        self.samples -= 1
        return True


def units_for(search: Search, meter: Meter, smallest: Sizes) -> float:
    usual = UNITS_FOR_A_MODEL + UNITS_FOR_AN_OP * meter.ops
    return FACTORS[search] * max(usual, FEWEST_SAMPLES * meter.work(smallest))
