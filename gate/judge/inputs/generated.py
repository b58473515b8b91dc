"""Arrays made from the description of an input."""

from typing import Literal

import numpy as np
import onnx

from gate.judge.graph import binding
from gate.judge.graph.load import Graph
from gate.judge.graph.refs import Shape, is_float, numpy_dtype
from gate.model.plan import Input

Pattern = Literal["plain", "zeros", "whole", "normal", "positive", "negative"]
WORDS = ("red", "green", "blue", "two words", "")
# Factor and offset for the extra samples that look for a branch; the usual ones are standard normal.
SPREADS = ((1, 0), (3, 0), (1, 1), (1, 0), (0.2, 0), (1, -1))


def draw(spec: Input, shape: Shape, generator: np.random.Generator, spread: int) -> np.ndarray:
    dtype = numpy_dtype(spec.dtype)
    if spec.value is not None:
        value = np.array(spec.value, dtype)
        return value.reshape(shape) if value.ndim else np.full(shape, value)
    if spec.values or spec.dtype == "string":
        pool = np.array(spec.values or WORDS, dtype)
        return pool[generator.integers(len(pool), size=shape)]
    if not is_float(spec.dtype):
        low, high = map(int, spec.range or (0, 1))
        return generator.integers(low, high, shape, np.uint64 if low >= 0 else np.int64, endpoint=True)
    if spec.range:
        share = generator.random(shape)
        return spec.range[0] * (1 - share) + spec.range[1] * share  # high - low may overflow
    factor, offset = SPREADS[spread % len(SPREADS)]
    normal = floats("normal", factor, shape, generator, np.float64 if spec.dtype == "float64" else np.float32)
    return np.asarray(normal + offset)


def floats(
    pattern: Pattern,
    scale: float,
    shape: Shape,
    generator: np.random.Generator,
    dtype: type[np.float32 | np.float64] = np.float32,
) -> np.ndarray:
    """Floats that nothing bounds: for a plain sample, for one of the search, or made up for one op."""
    if pattern == "zeros":
        return np.zeros(shape)
    if pattern in ("positive", "negative"):
        sign = 1 if pattern == "positive" else -1
        return sign * scale * generator.random(shape, np.float32)
    normal = generator.standard_normal(shape, dtype) * scale
    if pattern == "whole":
        return np.round(normal * 2) + 0.0  # no negative zeros, which data does not have
    return normal


def declared_by(graph: Graph) -> dict[str, Input] | None:
    """None where an input is no tensor of known rank, so that only real samples will do."""
    found = {}
    for name, declared in graph.inputs.items():
        dtype = binding.declared_dtype(declared)
        if dtype is None or not declared.tensor_type.HasField("shape"):
            return None
        dims = declared.tensor_type.shape.dim
        found[name] = Input(tuple(_axis(dim, position) for position, dim in enumerate(dims)), dtype)
    return found


def _axis(dim: onnx.TensorShapeProto.Dimension, position: int) -> int | str:
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return dim.dim_value
    return dim.dim_param or f"axis_{position}"
