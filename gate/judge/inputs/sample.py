"""One input of a model, with the original's answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gate.judge.decide.observation import Origin
from gate.judge.graph.refs import dtype_of, is_float
from gate.worker import values
from gate.worker.protocol import Feed, Ref

FEWEST_HELD, HELD_BYTES = 3, 1 << 25  # of the original's outputs, in scratch files; the file's are as large


@dataclass(frozen=True)
class Sample:
    label: str  # unique among a model's samples
    feed: Feed
    outputs: list[Ref]  # the original's; none where it could not run
    fixed: frozenset[str] = frozenset()  # the inputs that have only one value in the whole domain
    origin: Origin = "sample"
    is_dummy: bool = False  # it is an example with an input whose values are all alike
    is_set_aside: bool = False  # its outputs took too much room, and are computed anew when they are needed


def held_or_set_aside(sample: Sample, earlier: Sequence[Sample]) -> Sample:
    """A much smaller one is held in any case, as ops are best observed on it."""
    size, sizes = _output_bytes(sample), [_output_bytes(each) for each in earlier if not each.is_set_aside]
    if len(sizes) < FEWEST_HELD or sum(sizes) + size <= HELD_BYTES or 2 * size < min(sizes):
        return sample
    for ref in sample.outputs:
        values.discard(ref)
    return replace(sample, outputs=[], is_set_aside=True)


def _output_bytes(sample: Sample) -> int:
    return sum(map(values.bytes_in_file, sample.outputs))


def is_finite(outputs: list[Ref]) -> bool:
    return all(np.isfinite(array).all() for array in _floats(outputs))


def has_nan(outputs: list[Ref]) -> bool:
    return any(np.isnan(array).any() for array in _floats(outputs))


def _floats(outputs: list[Ref]) -> Iterator[np.ndarray]:
    return (values.load(ref).astype(np.float32, copy=False) for ref in outputs if is_float(dtype_of(ref)))
