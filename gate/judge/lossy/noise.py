"""Measure what rounding does to an op: run it again with each integer that it reads moved by one step, at random."""

import math
from collections.abc import Container, Sequence

import numpy as np
import onnx

from gate.judge.align.alignment import Alignment
from gate.judge.execute.runner import RunFailure
from gate.judge.graph import op_kinds
from gate.judge.graph.refs import dtype_of, is_float, shape_of
from gate.judge.lossy import nodes
from gate.worker import values
from gate.worker.protocol import Feed, Ref

ROUNDING_ERROR = 1 / math.sqrt(12)  # in steps: the root mean square of an error that is uniform within half a step
EIGHT_BIT_STEPS = 255


def is_measurable(alignment: Alignment, members: Sequence[int]) -> bool:
    """Not with an operator or a type whose rounding the gate does not know, such as float8."""
    found = False
    for node in (alignment.graph.nodes[index] for index in members):
        dtypes = [dtype_of(alignment.fed.get(name)) for name in nodes.rounded_inputs(node)]
        is_quantizer = node.op_type in (nodes.QUANTIZE, nodes.DYNAMIC)
        if any(map(is_float, dtypes)) or (op_kinds.is_quantized(node.op_type) and not (dtypes or is_quantizer)):
            return False
        found |= any(dtype in nodes.LEVELS for dtype in dtypes)
    return found


def draw(
    alignment: Alignment, members: Sequence[int], result: str, exact: Container[str], generator: np.random.Generator
) -> np.ndarray | None:
    """One error of the size that rounding gives `result`. The tensors in `exact` were not rounded."""
    graph = alignment.graph
    moved: Feed = {}
    scratch: list[Ref] = []

    def shaken(index: int, given: Feed) -> Feed:
        arrays = _shaken_inputs(graph.nodes[index], given, exact, generator)
        saved = {name: graph.store.save(array) for name, array in arrays.items()}
        scratch.extend(saved.values())
        return saved

    try:
        moved = alignment.rerun(members, {}, shaken)
        if shape_of(moved.get(result)) != shape_of(alignment.made[result]):
            return None
        change = values.load(moved[result]).astype(np.float64) - values.load(alignment.made[result])
        return np.asarray(np.nan_to_num(change, posinf=0, neginf=0) * ROUNDING_ERROR)
    except RunFailure:
        return None
    finally:
        for ref in (*scratch, *moved.values()):
            values.discard(ref)


def _shaken_inputs(
    node: onnx.NodeProto, known: Feed, exact: Container[str], generator: np.random.Generator
) -> dict[str, np.ndarray]:
    shaken = {}
    for name in nodes.rounded_inputs(node):
        ref = known.get(name)
        if name in exact or dtype_of(ref) not in nodes.LEVELS:
            continue
        if bits := nodes.packed_bits(node, ref):
            shaken[name] = nodes.pack(_one_step(nodes.unpack(values.load(ref), bits), 0, 2**bits - 1, generator), bits)
        else:
            shaken[name] = _one_step(values.load(ref), *nodes.LEVELS[dtype_of(ref)], generator)
    if nodes.rounds_its_input(node):
        floats = values.load(known[node.input[0]])
        step = (floats.max(initial=0) - floats.min(initial=0)) / EIGHT_BIT_STEPS
        shaken[node.input[0]] = (floats + step * _signs(floats.shape, generator)).astype(floats.dtype)
    return shaken


def _one_step(integers: np.ndarray, least: int, most: int, generator: np.random.Generator) -> np.ndarray:
    wide = integers.astype(np.int32 if integers.itemsize > 1 else np.int16)
    moved = np.asarray(wide + _signs(wide.shape, generator))
    moved[moved > most] = most - 1
    moved[moved < least] = least + 1
    return moved.astype(integers.dtype)


def _signs(shape: tuple[int, ...], generator: np.random.Generator) -> np.ndarray:
    size = math.prod(shape)
    bits = np.unpackbits(generator.integers(0, 256, size // 8 + 1, np.uint8))[:size]
    return (2 * bits.view(np.int8) - 1).reshape(shape)
