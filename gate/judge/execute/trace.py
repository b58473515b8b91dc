"""One recorded run of the original: its ops, its tensors, and ways to look a value up among them."""

import bisect
import heapq
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gate.judge.graph.refs import Shape, dtype_of, shape_of
from gate.judge.numerics.probes import PROBES, probe
from gate.model.result import Source
from gate.worker import values
from gate.worker.protocol import OpSource, ReadKind, Recorded, RecordedOp, Ref

# Tensors of one shape are sorted by a weighted sum of their probes, so that a value is found by bisection.
KEY_WEIGHTS = np.random.default_rng(0).uniform(0.5, 1.5, PROBES)
KEY_REACH = 1e-2  # of the probe's size: far above any tolerance, so that no match is missed
MOST_LOOKALIKES = 8


@dataclass(frozen=True)
class SourceOp:
    source: Source
    inputs: list[int]
    outputs: list[int]
    random: bool = False
    unordered: bool = False
    view: bool = False
    picks_first: bool = False
    reads_sizes: bool = False
    opaque: bool = False


@dataclass(frozen=True)
class Read:
    """Python took something from a tensor."""

    source: Source
    kind: ReadKind
    ops: int  # how many came before


def source_from(message: OpSource) -> Source:
    return Source(
        message.get("op", "python"), message.get("name"), message.get("file"), message.get("line"), message.get("code")
    )


def _source_op(op: RecordedOp) -> SourceOp:
    return SourceOp(
        source_from(op["source"]),
        op["inputs"],
        op["outputs"],
        random=op["random"],
        unordered=op["unordered"],
        view=op["view"],
        reads_sizes=op["reads_sizes"],
        picks_first=op["picks_first"],
        opaque=op["opaque"],
    )


class Trace:
    """Ops and tensors go by their index in `ops` and `values`."""

    def __init__(self, recorded: Recorded) -> None:
        self.values = [tensor["value"] for tensor in recorded["tensors"]]
        self.hints = {tensor["hint"]: index for index, tensor in enumerate(recorded["tensors"]) if tensor["hint"]}
        self.ops = list(map(_source_op, recorded["ops"]))
        self.key = recorded["key"]
        self.inputs = recorded["inputs"]
        self.outputs = recorded["outputs"]
        self.reads = [Read(source_from(read["source"]), read["kind"], read["ops"]) for read in recorded["reads"]]
        self.notes = recorded["notes"]
        self.producer = {tensor: index for index, op in enumerate(self.ops) for tensor in op.outputs}
        self.consumers: dict[int, list[int]] = {}
        for index, op in enumerate(self.ops):
            for tensor in dict.fromkeys(op.inputs):
                self.consumers.setdefault(tensor, []).append(index)
        self._by_shape: dict[Shape | None, list[int]] = {}
        for tensor, ref in enumerate(self.values):
            self._by_shape.setdefault(shape_of(ref), []).append(tensor)
        self._probes: dict[int, np.ndarray] = {}
        self._by_key: dict[Shape, list[tuple[float, int]]] = {}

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

    def maker(self, tensor: int) -> SourceOp | None:
        if tensor not in self.producer:
            return None
        return self.ops[self.producer[tensor]]

    def is_random(self, tensor: int) -> bool:
        maker = self.maker(tensor)
        return maker is not None and maker.random

    def drawn(self) -> set[int]:
        """The tensors that depend on a random op."""
        found: set[int] = set()
        for op in self.ops:
            if op.random or (found and not found.isdisjoint(op.inputs)):
                found.update(op.outputs)
        return found

    def is_idle(self, op: SourceOp) -> bool:
        """Whether the op changed nothing on this sample."""
        return any(self.same(result, given) for result in op.outputs[:1] for given in op.inputs)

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

    def lookalikes(self, shape: Shape, probed: np.ndarray) -> list[int]:
        """Tensors from anywhere in the run that may have this value, found in logarithmic time."""
        if shape not in self._by_key:
            self._by_key[shape] = sorted((_key(self.probe(each)), each) for each in self._by_shape.get(shape, ()))
        entries = self._by_key[shape]
        key = _key(probed)
        middle = bisect.bisect(entries, (key, -1))
        around = entries[max(0, middle - MOST_LOOKALIKES) : middle + MOST_LOOKALIKES]
        nearest = sorted(around, key=lambda entry: abs(entry[0] - key))[:MOST_LOOKALIKES]
        reach = KEY_REACH * float(np.abs(probed).sum())
        return sorted(tensor for other, tensor in nearest if abs(other - key) <= reach)

    def twins(self, tensor: int) -> set[int]:
        """Tensors with the very same value, itself included. Exporters compute those once."""
        shape = shape_of(self.values[tensor])
        if shape is None:
            return {tensor}
        alike = self.lookalikes(shape, self.probe(tensor))
        return {tensor} | {other for other in alike if other != tensor and self.same(tensor, other)}

    def same(self, one: int, other: int) -> bool:
        first, second = self.values[one], self.values[other]
        if shape_of(first) is None or shape_of(first) != shape_of(second) or dtype_of(first) != dtype_of(second):
            return False
        if not np.array_equal(self.probe(one), self.probe(other)):
            return False
        may_hold_nan = dtype_of(first) in ("float32", "float64")
        return bool(np.array_equal(self.load(one), self.load(other), equal_nan=may_hold_nan))


def _key(probed: np.ndarray) -> float:
    return float(probed @ KEY_WEIGHTS[: probed.size])
