"""How much a file computes on its first sample."""

import numpy as np
import onnx
from onnx import numpy_helper

from gate.judge.check import RuntimeCheck
from gate.judge.execute.runner import RunFailure
from gate.judge.execute.unroll import Unroller
from gate.judge.graph import binding, checker, files, multiply_adds, subgraph
from gate.judge.graph.load import Graph, attribute
from gate.judge.graph.refs import shape_of, size_of
from gate.judge.observe.stage import Stage
from gate.worker import values
from gate.worker.protocol import Feed, Ref

SMALL = 64  # elements


def of_first_sample(check: RuntimeCheck) -> int | None:
    """In multiply-adds. Its ops have mostly been judged at those sizes already."""
    first = check.stage.answers.samples[0].feed
    for aligned in dict.fromkeys(each.aligned for each in check.ops):
        if all(shape_of(ref) == shape_of(first[name]) for name, ref in aligned.sample.feed.items()):
            return multiply_adds.count(aligned.alignment.graph, aligned.alignment.fed)
    stage = check.stage
    feed = stage.feed(stage.answers.samples[0])
    try:
        known = _by_inference(stage, feed)
        return _by_running(stage, feed) if known is None else multiply_adds.count(stage.graph, known)
    except RunFailure:
        return None


def _by_inference(stage: Stage, feed: Feed) -> Feed | None:
    """Small tensors, such as sizes, with their values, and all others with only a type and a shape.

    None where a shape depends on such values, or onnx does not know an op. Raises RunFailure.
    """
    graph = stage.graph
    known = graph.weights | feed
    for index, node in enumerate(graph.nodes):
        if any(files.subgraphs(node)) or not all(shape_of(known.get(name)) is not None for name in graph.reads[index]):
            return None
        if node.op_type == "Shape" and (shape := shape_of(known[node.input[0]])) is not None:
            sizes = shape[attribute(node, "start", 0) : attribute(node, "end", len(shape))]
            known[node.output[0]] = graph.store.save(np.array(sizes, np.int64))
            continue
        inferred = _inferred(graph, node, known)
        is_small = inferred is None or all(size_of(ref) <= SMALL for ref in inferred.values())
        if is_small and all(_has_few_values(known[name]) for name in graph.reads[index]):
            inferred = stage.reference_runtime.run_node(graph, index, known)
        if inferred is None:
            return None
        known |= inferred
    return known


def _has_few_values(ref: Ref) -> bool:
    return ref is not None and "data" in ref


def _inferred(graph: Graph, node: onnx.NodeProto, known: Feed) -> Feed | None:
    given = {name: known[name] for name in node.input if name}
    types = {name: subgraph.value_type(ref, None, shaped=True) for name, ref in given.items()}
    data = {name: numpy_helper.from_array(values.load(ref)) for name, ref in given.items() if _has_few_values(ref)}
    try:
        schema = onnx.defs.get_schema(node.op_type, graph.opset or 1, node.domain)
        found = onnx.shape_inference.infer_node_outputs(schema, node, types, data, None, list(graph.model.opset_import))
    except (onnx.defs.SchemaError, *checker.COMPLAINTS):
        return None
    inferred: Feed = {}
    for name in filter(None, node.output):
        kind = found.get(name, onnx.TypeProto())
        tensor, dtype = kind.tensor_type, binding.declared_dtype(kind)
        if not (dtype and tensor.HasField("shape") and all(dim.HasField("dim_value") for dim in tensor.shape.dim)):
            return None
        inferred[name] = {"dtype": dtype, "shape": [dim.dim_value for dim in tensor.shape.dim]}
    return inferred


def _by_running(stage: Stage, feed: Feed) -> int | None:
    """Only the shapes are needed, so each tensor is freed once it has been read. Raises RunFailure."""
    runner = stage.reference_runtime
    graph = Unroller(stage.graph).unroll(feed, runner).graph
    known = graph.weights | feed
    for index, reads in enumerate(graph.reads):
        if not all(name in known for name in reads):
            return None
        known |= runner.run_node(graph, index, known)
        for name in reads:
            if name in graph.producer and graph.consumers[name][-1] == index:
                values.discard(known[name])
    return multiply_adds.count(graph, known)
