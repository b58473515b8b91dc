"""Where quantized operators keep their integers, scales and zero points."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import onnx

from gate.judge.graph.load import Graph, attribute
from gate.judge.graph.refs import dtype_of
from gate.worker import values
from gate.worker.protocol import Ref

QUANTIZE, DEQUANTIZE, DYNAMIC = "QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"
LEVELS = {
    "uint2": (0, 3),
    "int2": (-2, 1),
    "uint4": (0, 15),
    "int4": (-8, 7),
    "uint8": (0, 255),
    "int8": (-128, 127),
    "uint16": (0, 65535),
    "int16": (-32768, 32767),
}
# The inputs that hold rounded values. In these operators a scale and a zero point follow each.
WITH_GRID = {
    "QLinearConv": (0, 3),
    "QLinearConvTranspose": (0, 3),
    "QLinearMatMul": (0, 3),
    "QGemm": (0, 3),
    "QLinearAdd": (0, 3),
    "QLinearMul": (0, 3),
    "QLinearWhere": (1, 4),
    "QLinearAveragePool": (0,),
    "QLinearGlobalAveragePool": (0,),
    "QLinearReduceMean": (0,),
    "QLinearLeakyRelu": (0,),
    "QLinearSigmoid": (0,),
    "QLinearSoftmax": (0,),
}
WITHOUT_GRID = {
    DEQUANTIZE: (0,),
    "MatMulInteger": (0, 1),
    "ConvInteger": (0, 1),
    "MatMulIntegerToFloat": (0, 1),
    "DynamicQuantizeMatMul": (1,),
    "DynamicQuantizeLSTM": (1, 2),
    "QAttention": (0, 1),
    "QEmbedLayerNormalization": (2, 3, 4, 5, 6),
    "MatMulNBits": (1,),
    "GatherBlockQuantized": (0,),
}
PACKED = {"MatMulNBits", "GatherBlockQuantized"}  # several values in each uint8
INT8_ACCURACY = 4  # the `accuracy_level` at which MatMulNBits rounds its input to 8 bits


class Grid(NamedTuple):
    """The values that a quantized tensor can hold. `step` and `zero` broadcast to its shape."""

    step: np.ndarray
    zero: np.ndarray
    least: int
    most: int

    @property
    def low(self) -> np.ndarray:
        return np.asarray((self.least - self.zero) * self.step)

    @property
    def high(self) -> np.ndarray:
        return np.asarray((self.most - self.zero) * self.step)

    def floats(self, integers: np.ndarray) -> np.ndarray:
        return np.asarray((integers.astype(np.float32) - self.zero) * self.step)

    def clipped(self, array: np.ndarray) -> np.ndarray:
        return np.asarray(np.clip(array, self.low, self.high))

    def rounded(self, array: np.ndarray) -> np.ndarray:
        return np.asarray(np.round(self.clipped(array) / self.step) * self.step)


def with_grid(node: onnx.NodeProto) -> tuple[int, ...]:
    if node.op_type == "QLinearConcat":
        return tuple(range(2, len(node.input), 3))
    return tuple(at for at in WITH_GRID.get(node.op_type, ()) if at + 1 < len(node.input))


def result_grid(node: onnx.NodeProto) -> list[str]:
    """The scale and the zero point of the integers that it makes. Nothing where it names none."""
    if node.op_type == QUANTIZE:
        return list(node.input[1:3])
    if node.op_type == "QLinearConcat":
        return list(node.input[:2])
    if positions := with_grid(node):
        start = positions[-1] + (4 if node.op_type == "QGemm" else 3)  # its bias comes first
        return list(node.input[start : start + 2])
    return []


def rounded_inputs(node: onnx.NodeProto) -> list[str]:
    positions = with_grid(node) or WITHOUT_GRID.get(node.op_type, ())
    return [node.input[at] for at in positions if at < len(node.input) and node.input[at]]


def rounds_its_input(node: onnx.NodeProto) -> bool:
    """Whether it takes a float first, and rounds that to 8 bits inside."""
    if node.op_type == "MatMulNBits":
        return attribute(node, "accuracy_level", 0) == INT8_ACCURACY
    return node.op_type in ("DynamicQuantizeMatMul", "DynamicQuantizeLSTM")


def packed_bits(node: onnx.NodeProto, ref: Ref) -> int | None:
    if node.op_type in PACKED and dtype_of(ref) == "uint8":
        return attribute(node, "bits", 4)
    return None


def unpack(packed: np.ndarray, bits: int) -> np.ndarray:
    """Along the last axis, low bits first."""
    parts = [(packed >> shift) & (2**bits - 1) for shift in range(0, 8, bits)]
    return np.stack(parts, axis=-1).reshape(*packed.shape[:-1], -1)


def pack(integers: np.ndarray, bits: int) -> np.ndarray:
    per_byte = 8 // bits
    parts = [integers[..., at::per_byte].astype(np.uint8) << (at * bits) for at in range(per_byte)]
    return np.asarray(np.bitwise_or.reduce(parts))


def fewest_bits(graph: Graph, nodes: Iterable[int], known: Mapping[str, Ref]) -> int:
    """8 for nodes that hold no narrower integers."""
    found = [8]
    for node in (graph.nodes[index] for index in nodes):
        for ref in map(known.get, rounded_inputs(node)):
            least, most = LEVELS.get(dtype_of(ref), LEVELS["int8"])
            found.append(packed_bits(node, ref) or (most - least).bit_length())
    return min(found)


def grid_of(integers: Ref, step: Ref, zero: Ref, axis: int = 1, block: int = 0) -> Grid | None:
    """None for what is no narrow integer, or has scales of a shape that is not understood."""
    if integers is None or step is None or dtype_of(integers) not in LEVELS:
        return None
    steps = values.load(step).astype(np.float32)
    zeros = np.zeros_like(steps) if zero is None else values.load(zero).astype(np.float32)
    try:
        spread = [_spread(each, tuple(integers["shape"]), axis, block) for each in (steps, zeros)]
    except (ValueError, IndexError):
        return None
    return Grid(spread[0], spread[1], *LEVELS[dtype_of(integers)])


def grid_read_by(node: onnx.NodeProto, known: Mapping[str, Ref]) -> Grid | None:
    """Of a DequantizeLinear."""
    integers, step, zero = (known.get(name) for name in [*node.input, "", ""][:3])
    return grid_of(integers, step, zero, attribute(node, "axis", 1), attribute(node, "block_size", 0))


def _spread(array: np.ndarray, shape: tuple[int, ...], axis: int, block: int) -> np.ndarray:
    if array.size == 1:
        return array.reshape(())
    if block:
        array = np.repeat(array, block, axis).take(range(shape[axis]), axis)
    else:
        sizes = [1] * len(shape)
        sizes[axis] = -1
        array = array.reshape(sizes)
    np.broadcast_to(array, shape)
    return array
