"""Arrays made from the description of an input."""

from typing import Any

import numpy as np
import onnx

from gate.judge import binding
from gate.judge.graph import Graph
from gate.judge.samples.sizes import Sizes
from gate.model.plan import Input
from gate.worker import values

WORDS = ("red", "green", "blue", "two words", "")
# Factor and offset for the extra samples that look for a branch; the usual ones are standard normal.
SPREADS = ((1, 0), (3, 0), (1, 1), (1, 0), (0.2, 0), (1, -1))


def array(spec: Input, sizes: Sizes, generator: np.random.Generator, spread: int = 0) -> np.ndarray:
    shape = tuple(sizes[axis] if isinstance(axis, str) else axis for axis in spec.shape)
    dtype = np.dtype(object) if spec.dtype == "string" else values.numpy_dtype(spec.dtype)
    made: Any
    if spec.value is not None:
        made = np.array(spec.value, dtype)
        made = made.reshape(shape) if made.ndim else np.full(shape, made)
    elif spec.values or spec.dtype == "string":
        pool = np.array(spec.values or WORDS, dtype)
        made = pool[generator.integers(len(pool), size=shape)]
    elif "float" not in spec.dtype:
        low, high = map(int, spec.range or (0, 1))
        made = generator.integers(low, high, shape, np.uint64 if low >= 0 else np.int64, endpoint=True)
    elif spec.range:
        share = generator.random(shape)
        made = spec.range[0] * (1 - share) + spec.range[1] * share
    else:
        factor, offset = SPREADS[spread % len(SPREADS)]
        made = generator.standard_normal(shape, np.float64 if spec.dtype == "float64" else np.float32) * factor + offset
    return np.asarray(made, dtype if spec.dtype == "string" else None).astype(dtype, copy=False)


def keep_one_position(name: str, spec: Input, made: np.ndarray) -> np.ndarray:
    """A drawn mask must not hide a whole row: no real batch does, and frameworks disagree on what it gives."""
    pool = set(spec.values or spec.range or (() if "float" in spec.dtype else (0, 1)))
    is_drawn_mask = "mask" in name.lower() and spec.value is None and pool == {0, 1} and spec.dtype != "string"
    if is_drawn_mask and made.ndim and made.size:
        made[..., 0] = "padding" not in name.lower()  # torch's padding masks are true where they hide
    return made


def feed(inputs: dict[str, Input], sizes: Sizes, generator: np.random.Generator, spread: int) -> dict[str, np.ndarray]:
    return {name: keep_one_position(name, spec, array(spec, sizes, generator, spread)) for name, spec in inputs.items()}


def declared_by(graph: Graph) -> dict[str, Input] | None:
    """None where an input is no tensor of known rank, so that only real samples will do."""
    found = {}
    for name, declared in graph.inputs.items():
        dtype = binding.declared_dtype(declared)
        if dtype is None or not declared.tensor_type.HasField("shape"):
            return None
        found[name] = Input(tuple(_axis(dim, i) for i, dim in enumerate(declared.tensor_type.shape.dim)), dtype)
    return found


def _axis(dim: onnx.TensorShapeProto.Dimension, position: int) -> int | str:
    return dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or f"axis_{position}"
