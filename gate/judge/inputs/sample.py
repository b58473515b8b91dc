"""One input of a model, with the original's answer."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gate.judge.decide.observation import Origin
from gate.judge.graph.refs import dtype_of, is_float
from gate.worker import values
from gate.worker.protocol import Feed, Ref


@dataclass(frozen=True)
class Sample:
    label: str  # unique among a model's samples
    feed: Feed
    outputs: list[Ref]  # the original's; none where it could not run
    fixed: frozenset[str] = frozenset()  # the inputs that have only one value in the whole domain
    origin: Origin = "sample"
    is_dummy: bool = False  # it is an example with an input whose values are all alike


def is_finite(outputs: list[Ref]) -> bool:
    return all(np.isfinite(array).all() for array in _floats(outputs))


def has_nan(outputs: list[Ref]) -> bool:
    return any(np.isnan(array).any() for array in _floats(outputs))


def _floats(outputs: list[Ref]) -> Iterator[np.ndarray]:
    return (values.load(ref).astype(np.float32, copy=False) for ref in outputs if is_float(dtype_of(ref)))
