"""Which of a sample's arrays goes to which input of a graph."""

from collections.abc import Iterable

import onnx

from gate.judge.align.matching import cast
from gate.judge.bench import Stop
from gate.judge.graph import Graph
from gate.judge.pieces import Feed


def input_names(graph: Graph, given: Iterable[str]) -> dict[str, str]:
    """The graph's input to the sample's name: by name if all match (exporters drop unused inputs), else by order."""
    names = list(given)
    if graph.inputs.keys() <= set(names):
        return {name: name for name in graph.inputs}
    if len(graph.inputs) != len(names):
        theirs = ", ".join(graph.inputs)
        raise Stop("run", f"the file takes the inputs {theirs}, but the sample has {', '.join(names) or 'none'}")
    return dict(zip(graph.inputs, names, strict=True))


def declared_dtype(declared: onnx.TypeProto) -> str | None:
    element = declared.tensor_type.elem_type
    if element not in onnx.helper.get_all_tensor_dtypes():
        return None
    return "string" if element == onnx.TensorProto.STRING else onnx.helper.tensor_dtype_to_np_dtype(element).name


def feed_for(graph: Graph, feed: Feed, *, convert: bool) -> Feed:
    """With `convert`, floats and integers take the width that the graph declares."""
    bound = {name: feed[theirs] for name, theirs in input_names(graph, feed).items()}
    for name, ref in bound.items() if convert else ():
        have, want = (ref or {}).get("dtype"), declared_dtype(graph.inputs[name])
        if have and want and have != want and any(kind in have and kind in want for kind in ("float", "int")):
            bound[name] = cast(ref, want, graph.store)
    return bound
