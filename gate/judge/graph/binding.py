"""Which of a sample's arrays goes to which input of a graph."""

from collections.abc import Iterable

import onnx

from gate.judge.graph.load import Graph
from gate.judge.graph.refs import cast, dtype_of, is_same_kind
from gate.judge.stop import Stop
from gate.worker.pairing import pair_names
from gate.worker.protocol import Feed

AMBIGUOUS = "The names that both have are in another order, so the others cannot be paired: name them alike"


def input_names(graph: Graph, given: Iterable[str]) -> dict[str, str]:
    """Each of the graph's inputs to its name in the sample, which may hold more: exporters drop unused inputs."""
    names = list(given)
    paired = pair_names(graph.inputs, names)
    if paired is not None:
        return paired
    message = f"the file takes the inputs {', '.join(graph.inputs)}, but the sample has {', '.join(names) or 'none'}"
    if len(names) != len(graph.inputs):
        raise Stop("run", message)
    raise Stop("run", f"{message}. {AMBIGUOUS}", "error")


def declared_dtype(declared: onnx.TypeProto) -> str | None:
    element = declared.tensor_type.elem_type
    if element not in onnx.helper.get_all_tensor_dtypes():
        return None
    if element == onnx.TensorProto.STRING:
        return "string"
    return onnx.helper.tensor_dtype_to_np_dtype(element).name


def feed_for(graph: Graph, feed: Feed, *, convert: bool) -> Feed:
    """With `convert`, floats and integers take the width that the graph declares."""
    bound = {name: feed[theirs] for name, theirs in input_names(graph, feed).items()}
    if not convert:
        return bound
    for name, ref in bound.items():
        declared = declared_dtype(graph.inputs[name])
        if declared and declared != dtype_of(ref) and is_same_kind(declared, dtype_of(ref)):
            bound[name] = cast(ref, declared, graph.store)
    return bound
