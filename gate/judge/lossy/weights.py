"""Compare a quantized op's weights with the original's, without any sample: rounding moves none by more than a step."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx

from gate.judge.align.alignment import Alignment
from gate.judge.decide import thresholds
from gate.judge.graph.load import Graph, attribute
from gate.judge.graph.refs import dtype_of, size_of
from gate.judge.lossy import nodes
from gate.judge.lossy.excess import Excess, rms, share
from gate.judge.lossy.nodes import Grid
from gate.judge.lossy.noise import ROUNDING_ERROR
from gate.worker import values
from gate.worker.protocol import Ref

CHUNK_ELEMENTS = 1 << 18
FEWEST = 16  # elements; a smaller constant may be anything, and its op's result shows it
WEIGHT_AXIS = {"QLinearConv": 0, "ConvInteger": 0, "QLinearConvTranspose": 1}  # of per-channel scales; else the last


class Weight(NamedTuple):
    name: str
    shape: tuple[int, ...]
    rows: Callable[[slice], tuple[np.ndarray, Grid]]  # those integers, with their grid

    @classmethod
    def of_array(cls, name: str, integers: np.ndarray, grid: Grid) -> "Weight":
        def rows(part: slice) -> tuple[np.ndarray, Grid]:
            step, zero = (each[part] if each.ndim and len(each) > 1 else each for each in (grid.step, grid.zero))
            return integers[part], grid._replace(step=step, zero=zero)

        return cls(name, integers.shape, rows)

    def chunks(self) -> Iterator[slice]:
        """Of rows, as the floats of a whole embedding would take gigabytes."""
        count = max(1, CHUNK_ELEMENTS // math.prod(self.shape[1:]))
        return (slice(start, start + count) for start in range(0, self.shape[0], count))


def of(alignment: Alignment, members: Sequence[int]) -> Iterator[Weight]:
    graph, known = alignment.graph, alignment.fed
    for node in (graph.nodes[index] for index in members):
        for name in nodes.rounded_inputs(node):
            table = _table_behind(graph, name)
            ref = known.get(table)
            if alignment.frontier.get(table) or size_of(ref) < FEWEST or dtype_of(ref) not in nodes.LEVELS:
                continue
            if node.op_type == "MatMulNBits":
                yield from _blocks(node, known)
            elif grid := _grid(graph, members, node, name, ref, known):
                if table == name or not grid.step.ndim:
                    yield Weight.of_array(table, values.load(ref), grid)


def _table_behind(graph: Graph, name: str) -> str:
    """An embedding is dequantized after the look-up."""
    if name in graph.producer and graph.nodes[graph.producer[name]].op_type == "Gather":
        return str(graph.nodes[graph.producer[name]].input[0])
    return name


def _grid(
    graph: Graph, members: Sequence[int], node: onnx.NodeProto, name: str, ref: Ref, known: Mapping[str, Ref]
) -> Grid | None:
    if node.op_type == nodes.DEQUANTIZE:
        return nodes.grid_read_by(node, known)
    inputs = [*node.input, "", "", ""]
    at = inputs.index(name)
    axis = 0 if attribute(node, "transB", 0) else WEIGHT_AXIS.get(node.op_type, -1)
    if nodes.with_grid(node) or node.op_type == "DynamicQuantizeMatMul":
        return nodes.grid_of(ref, known.get(inputs[at + 1]), known.get(inputs[at + 2]), axis)
    if node.op_type in ("MatMulInteger", "ConvInteger") and at == 1:
        return nodes.grid_of(ref, _dynamic_scale(graph, members, node), known.get(inputs[3]), axis)
    return None


def _dynamic_scale(graph: Graph, members: Sequence[int], node: onnx.NodeProto) -> Ref:
    """The weight's scale is what the input's is multiplied by."""
    quantizer = graph.producer.get(node.input[0])
    if quantizer is None or graph.nodes[quantizer].op_type != nodes.DYNAMIC:
        return None
    readers = [index for index in graph.consumers.get(graph.nodes[quantizer].output[1], ()) if index in members]
    factors = [name for index in readers for name in graph.reads[index] if name in graph.weights]
    if len(factors) != 1 or graph.nodes[readers[0]].op_type != "Mul":
        return None
    return graph.weights[factors[0]]


def _blocks(node: onnx.NodeProto, known: Mapping[str, Ref]) -> Iterator[Weight]:
    """Those of a MatMulNBits, as [N, K]."""
    packed, steps, zeros, groups = (values.load(known.get(name)) for name in [*node.input, "", ""][1:5])
    columns, rows, block = (attribute(node, name, 0) for name in ("N", "K", "block_size"))
    bits = attribute(node, "bits", 4)
    if groups is not None or steps is None or not (columns and block) or 8 % bits:
        return

    def some(part: slice) -> tuple[np.ndarray, Grid]:
        step = steps.reshape(columns, -1)[part].astype(np.float32)
        zero = np.full_like(step, 2 ** (bits - 1))
        if zeros is not None:
            zero = zeros.reshape(columns, -1)[part]
            zero = (nodes.unpack(zero, bits) if zero.dtype == np.uint8 else zero).astype(np.float32)
        step, zero = (np.repeat(each, block, axis=1)[:, :rows] for each in (step, zero))
        return nodes.unpack(packed.reshape(columns, -1)[part], bits)[:, :rows], Grid(step, zero, 0, 2**bits - 1)

    yield Weight(node.input[1], (columns, rows), some)


def use_of_levels(weight: Weight) -> Excess:
    """A scale that is too large would otherwise widen the op's own budget."""
    reach = available = 0.0
    for integers, grid in map(weight.rows, weight.chunks()):
        reach = max(reach, float(np.abs(integers.astype(np.float32) - grid.zero).max()))
        available = min(grid.most - grid.least, 255) / 2
    if not reach:
        return Excess(0.0, "weights", "")
    reason = f"its weight {weight.name} reaches only {reach:.0f} of the {available:.0f} levels on each side of zero"
    return Excess(thresholds.WEIGHT_LEVELS_USED * available / reach, "weights", reason)


def against(weight: Weight, originals: Sequence[np.ndarray]) -> Excess:
    """`originals` are the weights of the original's op. Nothing is tested unless one has this one's shape."""
    forms = [form for each in originals for form in (each, each.T) if form.shape == weight.shape]
    found = [_Sums(weight, form) for form in forms]
    return min((max(sums.distance(), sums.slope()) for sums in found), default=Excess(0.0, "weights", ""))


class _Sums:
    """Over a weight and the original's, gathered chunk by chunk."""

    def __init__(self, weight: Weight, original: np.ndarray) -> None:
        self._name, self._size = weight.name, original.size
        self._original_squares = self._step_squares = self._products = 0.0
        self._distance_squares = self._farthest = 0.0  # in steps
        self._far = 0
        with np.errstate(all="ignore"):
            for part in weight.chunks():
                self._add(*weight.rows(part), original[part])

    def _add(self, integers: np.ndarray, grid: Grid, original: np.ndarray) -> None:
        floats = grid.floats(integers)
        unit = np.maximum(np.abs(grid.step), np.finfo(np.float32).tiny)
        steps = np.abs(np.nan_to_num((floats - original) / unit))
        self._original_squares += rms(original) ** 2 * original.size
        self._step_squares += rms(grid.step) ** 2 * original.size
        self._products += float(np.sum(floats * original, dtype=np.float64))
        self._distance_squares += rms(steps) ** 2 * original.size
        self._farthest = max(self._farthest, float(steps.max()))
        self._far += int(np.count_nonzero(steps > thresholds.WEIGHT_TYPICAL * thresholds.WEIGHT_FARTHEST))

    def slope(self) -> Excess:
        """With few bits, a scale that is 5% off moves no weight by a step."""
        if not 0 < self._original_squares < np.inf:
            return Excess(0.0, "weights", "")
        noise = ROUNDING_ERROR * math.sqrt(self._step_squares / self._original_squares)
        slope = self._products / self._original_squares
        shrinking = noise**2  # small weights round to zero
        by_chance = (thresholds.WEIGHT_SLOPE + thresholds.NOISE_CHANCE / math.sqrt(self._size)) * noise
        allowed = by_chance + shrinking + thresholds.SCALE_PRECISION
        return Excess(
            abs(slope - 1) / allowed, "weights", f"its weight {self._name} is {slope:.3g} times the original's"
        )

    def distance(self) -> Excess:
        typical = math.sqrt(self._distance_squares / self._size)
        ratio = max(self._farthest / thresholds.WEIGHT_FARTHEST, share(typical, thresholds.WEIGHT_TYPICAL))
        reason = (
            f"its weight {self._name} is not the original's, rounded: "
            f"{self._far:,} of {self._size:,} values are over half a step away, by up to {self._farthest:.3g} steps"
        )
        return Excess(ratio, "weights", reason)
