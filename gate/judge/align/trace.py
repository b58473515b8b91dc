"""One recorded run of the original: its ops, its tensors, and ways to look a value up among them."""

import bisect
import functools
import heapq
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gate.model.result import Source
from gate.worker import values
from gate.worker.values import Ref

PROBES = 64
WEIGHTS = np.random.default_rng(0).uniform(0.5, 1.5, PROBES)


@dataclass(frozen=True)
class SourceOp:
    source: Source
    inputs: list[int]
    outputs: list[int]
    random: bool = False
    unordered: bool = False
    view: bool = False


@dataclass(frozen=True)
class Read:
    """Python took a tensor's contents, or only its length."""

    source: Source
    kind: str
    ops: int  # how many came before


def shape_of(ref: Ref) -> tuple[int, ...] | None:
    return tuple(ref["shape"]) if ref and "shape" in ref else None


@functools.lru_cache(maxsize=1024)
def _positions(size: int) -> np.ndarray:
    return np.arange(size) if size <= PROBES else np.sort(np.random.default_rng(size).integers(0, size, PROBES))


def probe(value: Any) -> np.ndarray:
    """A few elements at fixed places, tamed: enough to tell most tensors apart without reading them."""
    if not isinstance(value, np.ndarray) or value.dtype.kind in "Oc":
        return np.zeros(0)
    picked = value.reshape(-1)[_positions(value.size)].astype(np.float64)
    return np.where(np.abs(picked) < 1e4, picked, 1e4 * np.sign(np.where(picked == picked, picked, 0.5)))


class Trace:
    def __init__(self, recording: dict[str, Any]) -> None:
        self.values: list[Ref] = [tensor["value"] for tensor in recording["tensors"]]
        self.hints = {tensor["hint"]: index for index, tensor in enumerate(recording["tensors"]) if tensor["hint"]}
        self.ops = [SourceOp(**{**op, "source": Source(**op["source"])}) for op in recording["ops"]]
        self.inputs: dict[str, int] = recording["inputs"]
        self.outputs: list[int] = recording["outputs"]
        self.reads = [Read(**{**read, "source": Source(**read["source"])}) for read in recording["reads"]]
        self.producer = {tensor: index for index, op in enumerate(self.ops) for tensor in op.outputs}
        self.consumers: dict[int, list[int]] = {}
        self._by_shape: dict[tuple[int, ...] | None, list[int]] = {}
        for index, op in enumerate(self.ops):
            for tensor in dict.fromkeys(op.inputs):
                self.consumers.setdefault(tensor, []).append(index)
        for tensor, ref in enumerate(self.values):
            self._by_shape.setdefault(shape_of(ref), []).append(tensor)
        self._probes: dict[int, np.ndarray] = {}
        self._sorted: dict[tuple[int, ...], list[tuple[float, int]]] = {}

    @property
    def elements(self) -> int:
        return sum(math.prod(shape) * len(tensors) for shape, tensors in self._by_shape.items() if shape is not None)

    def replace(self, tensor: int, value: Ref) -> None:
        """Only before the first look-up."""
        self._by_shape[shape_of(self.values[tensor])].remove(tensor)
        self._by_shape.setdefault(shape_of(value), []).append(tensor)
        self.values[tensor] = value

    def load(self, tensor: int) -> Any:
        return values.load(self.values[tensor])

    def probe(self, tensor: int) -> np.ndarray:
        if tensor not in self._probes:
            self._probes[tensor] = probe(self.load(tensor))
        return self._probes[tensor]

    def is_random(self, tensor: int) -> bool:
        return tensor in self.producer and self.ops[self.producer[tensor]].random

    def downstream(self, roots: Iterable[int], passable: Callable[[int], bool], most: int) -> Iterator[int]:
        """The passable tensors made from `roots`, earliest first, going only through passable ones."""
        waiting = sorted({op for root in roots for op in self.consumers.get(root, ())})
        seen = set(waiting)
        while waiting and most > 0:
            for tensor in filter(passable, self.ops[heapq.heappop(waiting)].outputs):
                most -= 1
                yield tensor
                for op in self.consumers.get(tensor, ()):
                    if op not in seen:
                        seen.add(op)
                        heapq.heappush(waiting, op)

    def upstream(self, tensors: Iterable[int], stop: Callable[[int], bool]) -> list[int]:
        """The ops that make these tensors, back to the tensors at which to `stop`."""
        found: set[int] = set()
        waiting = list(tensors)
        while waiting:
            op = self.producer.get(waiting.pop())
            if op is not None and op not in found:
                found.add(op)
                waiting += [tensor for tensor in self.ops[op].inputs if not stop(tensor)]
        return sorted(found)

    def lookalikes(self, shape: tuple[int, ...], probed: np.ndarray, most: int = 8) -> list[int]:
        """Tensors from anywhere in the run that may have this value, found in logarithmic time."""
        if shape not in self._sorted:
            self._sorted[shape] = sorted((_key(self.probe(each)), each) for each in self._by_shape.get(shape, ()))
        entries, key = self._sorted[shape], _key(probed)
        middle = bisect.bisect(entries, (key, -1))
        near = sorted(entries[max(0, middle - most) : middle + most], key=lambda entry: abs(entry[0] - key))
        reach = 1e-2 * float(np.abs(probed).sum())
        return sorted(tensor for other, tensor in near[:most] if abs(other - key) <= reach)

    def twins(self, tensor: int) -> set[int]:
        """Tensors with the very same value, itself included. Exporters compute those once."""
        shape = shape_of(self.values[tensor])
        alike = self.lookalikes(shape, self.probe(tensor)) if shape is not None else []
        return {tensor} | {other for other in alike if other != tensor and self.same(tensor, other)}

    def same(self, one: int, other: int) -> bool:
        first, second = self.values[one], self.values[other]
        if shape_of(first) is None or shape_of(first) != shape_of(second) or not (first and second):
            return False
        if first["dtype"] != second["dtype"] or not np.array_equal(self.probe(one), self.probe(other)):
            return False
        return bool(
            np.array_equal(self.load(one), self.load(other), equal_nan=first["dtype"] in ("float32", "float64"))
        )


def _key(probed: np.ndarray) -> float:
    return float(probed @ WEIGHTS[: probed.size])
