"""Judge the range to which an op's result is rounded, where calibration has fixed it."""

import numpy as np
import onnx

from gate.judge.align.alignment import Alignment
from gate.judge.decide import thresholds
from gate.judge.execute.trace import Trace
from gate.judge.graph.load import attribute
from gate.judge.graph.refs import dtype_of, is_float, shape_of
from gate.judge.lossy import nodes, ranges
from gate.judge.lossy.excess import Excess, rms, share
from gate.judge.lossy.nodes import Grid
from gate.judge.observe import other_samples
from gate.judge.observe.aligned import Aligned
from gate.worker import values

ROUNDING = (nodes.QUANTIZE, nodes.DEQUANTIZE)


def grid_of(alignment: Alignment, name: str) -> Grid | None:
    """Where the tensor is rounded as the file runs, with one scale that is the same for every sample."""
    graph = alignment.graph
    node = graph.nodes[graph.producer[name]]
    if node.op_type != nodes.DEQUANTIZE or len(node.input) < 2 or alignment.frontier.get(node.input[1]):
        return None
    if not any(_rounds(graph.nodes[index]) for index in graph.cone([name], alignment.pairs)):
        return None
    return _if_uniform(nodes.grid_read_by(node, alignment.fed))


def at_entries(aligned: Aligned, members: list[int]) -> dict[str, Grid]:
    """The inputs that an op rounds for itself, to a fixed range that no op before it answers for."""
    alignment = aligned.alignment
    graph = alignment.graph
    found = {}
    for index in set(members) - aligned.unrolled.glue:
        node = graph.nodes[index]
        if node.op_type != nodes.QUANTIZE or node.input[0] not in alignment.pairs:
            continue
        readers = (graph.nodes[each] for each in graph.consumers.get(node.output[0], ()) if each in members)
        if all(reader.op_type in (*ROUNDING, "Cast") for reader in readers) or alignment.frontier.get(node.input[1]):
            continue
        step, zero = (alignment.fed.get(name) for name in [*node.input, ""][1:3])
        if grid := _if_uniform(nodes.grid_of(alignment.made.get(node.output[0]), step, zero)):
            found[node.input[0]] = grid
    return found


def _if_uniform(grid: Grid | None) -> Grid | None:
    if grid is None or grid.step.ndim or grid.zero.ndim or not 0 < grid.step < np.inf:
        return None
    return grid


def _rounds(node: onnx.NodeProto) -> bool:
    return node.op_type == nodes.QUANTIZE or bool(nodes.with_grid(node))


def test(aligned: Aligned, name: str, grid: Grid) -> Excess:
    found = _test_on(aligned, name, grid, is_in_doubt=False)
    if found.ratio <= 1:
        return found
    return _test_on(aligned, name, grid, is_in_doubt=True)


def _test_on(aligned: Aligned, name: str, grid: Grid, *, is_in_doubt: bool) -> Excess:
    alignment = aligned.alignment
    tensor = alignment.pairs[name].tensor
    traces: list[Trace] = [alignment.trace]
    traces += [trace for _, trace in other_samples.recorded(aligned, is_in_doubt=is_in_doubt)]
    tensors = [trace.load(tensor) for trace in traces if trace.values[tensor]]
    found = [ranges.use(grid, tensors), *_joined_parts(alignment, name, grid, tensors)]
    clipping = ranges.clipping(grid, tensors)
    if clipping.ratio <= 1 or not _is_harmless(aligned, tensor, grid, traces):
        found.append(clipping)
    if tensor in alignment.trace.outputs or tensor in alignment.trace.inputs.values():
        found.append(ranges.channels(grid, tensors))
    return max(found)


def _is_harmless(aligned: Aligned, tensor: int, grid: Grid, traces: list[Trace]) -> bool:
    """Quantizers cut off on purpose what the next op ignores, as the negative values before a Relu."""
    own, store = aligned.alignment.trace, aligned.alignment.graph.store
    readers = own.consumers.get(tensor, [])
    results = [each for op in readers for each in own.ops[op].outputs if is_float(dtype_of(own.values[each]))]
    if tensor in own.outputs or not results:
        return False
    losses = []
    for trace in traces:
        recorded = trace.load(tensor)
        clipped = store.save(grid.clipped(recorded).astype(recorded.dtype))
        replayed = aligned.stage.original.replay(trace, readers, {tensor: clipped}, results)
        values.discard(clipped)
        if not replayed or list(map(shape_of, replayed)) != [shape_of(trace.values[each]) for each in results]:
            return False
        losses.append(
            max(_loss(values.load(ref), trace.load(each)) for ref, each in zip(replayed, results, strict=True))
        )
    before = ranges.clipped_loss(grid, [trace.load(tensor) for trace in traces])
    return rms(np.array(losses)) <= min(thresholds.CLIPPED_LOSS, thresholds.CLIPPING_IGNORED * before)


def _loss(got: np.ndarray, want: np.ndarray) -> float:
    """As a share of the spread, which a large bias does not widen."""
    return share(rms(got - want), float(want.astype(np.float64).std()) if want.size else 0.0)


def _joined_parts(alignment: Alignment, name: str, grid: Grid, tensors: list[np.ndarray]) -> list[Excess]:
    graph = alignment.graph
    if name not in graph.producer:
        return []
    node = graph.nodes[graph.producer[name]]
    while node.op_type in ROUNDING and node.input[0] in graph.producer:
        node = graph.nodes[graph.producer[node.input[0]]]
    is_joined = node.op_type in ("Concat", "QLinearConcat")
    if not is_joined or shape_of(alignment.made.get(node.output[0])) != tensors[0].shape:
        return []
    axis = attribute(node, "axis", 0) % tensors[0].ndim
    alike = [each for each in tensors if each.ndim == tensors[0].ndim and each.shape[axis] == tensors[0].shape[axis]]
    found = []
    start = 0
    for part in nodes.rounded_inputs(node) or node.input:
        end = start + (shape_of(alignment.fed[part]) or ())[axis]
        if alignment.frontier.get(part):
            slices = [each.take(range(start, end), axis) for each in alike]
            found.append(ranges.part(grid, slices, f"the part {start}:{end} of axis {axis}"))
        start = end
    return found
