"""A sample of the search, as a description from which it can be made again, smaller or milder."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gate.judge.graph.refs import is_float, is_integer, numpy_dtype
from gate.judge.inputs import generated
from gate.judge.inputs.generated import Pattern
from gate.judge.inputs.kinds import SMALL_WHOLE, Described
from gate.judge.inputs.sizes import Sizes


@dataclass(frozen=True, eq=False)
class Recipe:
    sizes: Sizes
    pattern: Pattern = "plain"
    scale: float = 1.0
    only: str | None = None  # the one input that follows the pattern
    arrays: Mapping[str, Any] = field(default_factory=dict)  # for these inputs: values to repeat up to their shape
    about: str | None = None  # what those are
    is_table: bool = False  # those are rows, each made for a purpose of its own
    is_given: bool = False  # they came from the model, and are neither made smaller nor ruled out
    gaps: float = 0.0  # the share of NaN in the input `only`
    least_share: float = 0.0  # of its rows must differ; fewer are rounding

    def kind(self, inputs: Mapping[str, Described]) -> str:
        """Its values, in words."""
        if self.about:
            return self.about
        varied = [spec for name, spec in inputs.items() if self.varies(name, spec)]
        words = self._in_range() if all(spec.range for spec in varied) else self._in_the_open()
        return f"{words} in {self.only}" if self.only else words

    def _in_the_open(self) -> str:
        return {
            "plain": "plain values",
            "zeros": "zeros",
            "whole": "whole numbers",
            "normal": f"random values of magnitude about {self.scale:.3g}",
            "positive": f"values from 0 to {self.scale:.3g}",
            "negative": f"values from -{self.scale:.3g} to 0",
        }[self.pattern]

    def _in_range(self) -> str:
        return {
            "plain": "plain values",
            "zeros": "the value nearest 0",
            "whole": "whole numbers",
            "normal": "both ends of the range" if self.scale > 1 else f"within {self.scale:.3g} of the least magnitude",
            "positive": "the top of the range",
            "negative": "the bottom of the range",
        }[self.pattern]

    def varies(self, name: str, spec: Described) -> bool:
        if self.pattern not in spec.kind.patterns or self.only not in (None, name) or not is_free(spec):
            return False
        if is_float(spec.dtype):
            return True
        return self.pattern in ("zeros", "whole") or (bool(spec.range) and self.scale > 1)


def is_free(spec: Described) -> bool:
    """Whether it holds numbers that may be anything, or anything in a range."""
    if spec.value is not None or spec.values or not spec.kind.takes_any_number:
        return False
    return is_float(spec.dtype) or is_integer(spec.dtype)


def generator_for(recipe: Recipe, seed: int) -> np.random.Generator:
    """It leaves the scale out, so that a milder sample is the same one, scaled."""
    return np.random.default_rng([seed, zlib.crc32(f"{recipe.pattern}{recipe.only}{recipe.about}".encode())])


def vary(recipe: Recipe, name: str, spec: Described, plain: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """`plain` is what an ordinary sample of these sizes would hold."""
    if name in recipe.arrays:
        made = np.resize(recipe.arrays[name], plain.shape)
    elif recipe.gaps and recipe.only == name:
        made = np.where(generator.random(plain.shape) < recipe.gaps, np.nan, plain)
        made.flat[:1] = np.nan
    elif not recipe.varies(name, spec):
        return plain
    elif spec.range:
        made = _within(recipe, spec, plain, generator)
    elif is_float(spec.dtype):
        made = generated.floats(recipe.pattern, recipe.scale, plain.shape, generator)
    else:
        least = -SMALL_WHOLE if recipe.scale > 1 and not spec.dtype.startswith("u") else 0
        made = generator.integers(least, SMALL_WHOLE, plain.shape, endpoint=True) * (recipe.pattern == "whole")
    dtype = numpy_dtype(spec.dtype)
    return spec.kind.conform(np.asarray(made).astype(dtype)).astype(dtype, copy=False)


def _within(recipe: Recipe, spec: Described, plain: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    assert spec.range
    low, high = (np.asarray(bound).astype(plain.dtype) for bound in spec.range)
    least_magnitude = np.clip(np.zeros((), plain.dtype), low, high)
    if recipe.pattern == "zeros":
        return np.full(plain.shape, least_magnitude)
    if recipe.pattern == "whole":
        return np.asarray(np.clip(np.round(plain) + 0, low, high))
    if recipe.pattern == "normal" and recipe.scale <= 1:
        width = min(1.0, float(spec.range[1]) - float(spec.range[0]))
        near = least_magnitude + width * generated.floats(recipe.pattern, recipe.scale, plain.shape, generator)
        return np.asarray(np.clip(near, float(low), float(high)))
    is_high = generator.random(plain.shape) < {"normal": 0.5, "positive": 1.0, "negative": 0.0}[recipe.pattern]
    return np.where(is_high, high, low)
