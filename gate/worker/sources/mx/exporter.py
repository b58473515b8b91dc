"""MXNet's own exporter, and which op it stumbles over."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import json
import re
from typing import Any, Iterator

import mxnet as mx
import numpy as np

from ... import edits
from ...failures import ExportError, Misconfigured, frames_of
from .. import ExportRequest
from . import watcher
from .network import Network, exported_names

REORDERED = "MXNet's exporter lists outputs in the order it computes them; the judged file has the symbol's order"


def export(network: Network, request: ExportRequest) -> None:
    if request.exporter:
        raise Misconfigured(f"export.exporter '{request.exporter}' is PyTorch's, and MXNet has only one")
    importlib.import_module("onnx")  # so that its absence is not taken for a fault of the model
    if unknown := sorted(request.options.keys() - inspect.signature(_export_model()).parameters.keys()):
        raise Misconfigured(f"MXNet {mx.__version__}'s export_model has no option '{unknown[0]}'")
    symbol = network.symbol
    if None in request.outputs:
        symbol = mx.sym.Group([output for output, name in zip(symbol, request.outputs) if name])
    with _opset(request.opset):
        try:
            _convert(symbol, network, request)
        except Exception as error:
            blamed = blame(error)
            if not blamed.sources:
                blamed = _bisect(symbol, network, request, error)
            raise blamed from error
    _restore_order(symbol, request.path)


def blame(error: Exception) -> ExportError:
    """The converter of each op is called with its node, and with the whole graph."""
    for frame, _ in frames_of(error):
        node, kwargs = frame.f_locals.get("node"), frame.f_locals.get("kwargs")
        if frame.f_code.co_name == "convert_layer" and kwargs and node and node["op"] != "null":
            nodes = [{**each, "name": _unrenamed(each["name"], i)} for i, each in enumerate(kwargs["mx_graph"])]
            return ExportError([watcher.sources(nodes)[kwargs["idx"]]], "translation")
    return ExportError([])


def _unrenamed(name: str, index: int) -> str:
    """Undo what `exported_names` describes."""
    return re.sub(f"^idx_{index}_", "", name)


def _export_model() -> Any:
    if hasattr(mx, "onnx"):  # since 1.9
        return mx.onnx.export_model
    return mx.contrib.onnx.export_model


def _convert(symbol: Any, network: Network, request: ExportRequest) -> None:
    used = symbol.list_inputs()
    bound = {ours: theirs for ours, theirs in network.bind(request.feed).items() if ours in used}
    params = {name: value for name, value in network.params.items() if name in used and name not in bound}
    refs = [request.feed[theirs] or {} for theirs in bound.values()]
    shapes = [tuple(ref["shape"]) for ref in refs]
    types = [np.dtype(ref["dtype"]).type for ref in refs]
    axes = [request.axes.get(theirs, ()) for theirs in bound.values()]
    function, options = _export_model(), dict(request.options)
    if "in_types" not in inspect.signature(function).parameters:  # before 1.9: one type, and no dynamic axes
        function(symbol, params, shapes, types[0], request.path, **options)
        return
    if any(map(any, axes)):
        dynamic = [tuple(name or size for name, size in zip(names, shape)) for names, shape in zip(axes, shapes)]
        options = {"dynamic": True, "dynamic_input_shapes": dynamic, **options}
    function(symbol, params, shapes, types, request.path, **options)


@contextlib.contextmanager
def _opset(opset: int | None) -> Iterator[None]:
    """The exporter has no argument for it: it takes the newest that onnx knows, and checks the graph against that."""
    import onnx

    defs: Any = onnx.defs
    newest, context = defs.onnx_opset_version, onnx.checker.DEFAULT_CONTEXT
    if opset and opset > newest():
        raise Misconfigured(f"opset {opset} was asked for, but onnx {onnx.__version__} knows only {newest()} and older")
    before = context.opset_imports
    if opset:
        defs.onnx_opset_version, context.opset_imports = (lambda: opset), {**before, "": opset}
    try:
        yield
    finally:
        defs.onnx_opset_version, context.opset_imports = newest, before


def _bisect(symbol: Any, network: Network, request: ExportRequest, error: Exception) -> ExportError:
    """The exporter ends by checking the whole graph, and that error names no op. Find the first that causes it."""
    if type(error).__name__ != "ValidationError":
        return ExportError([])
    internals = symbol.get_internals()
    graph = json.loads(internals.tojson())
    ops = [(at, node) for at, (node, index, *_) in enumerate(graph["heads"]) if graph["nodes"][node]["op"] != "null"]
    # An op is listed once for each of its outputs; keep the first.
    first_output: dict[int, int] = {}
    for at, node in ops:
        first_output.setdefault(node, at)
    ops = [(at, node) for node, at in first_output.items()]
    low, high = 0, len(ops) - 1
    while low < high:
        middle = (low + high) // 2
        try:
            _convert(mx.sym.Group([internals[at] for at, _ in ops[: middle + 1]]), network, request)
        except type(error):
            high = middle
        except Exception:
            return ExportError([])
        else:
            low = middle + 1
    return ExportError([watcher.sources(graph["nodes"])[node] for _, node in ops[low : low + 1]], "translation")


def _restore_order(symbol: Any, path: str) -> None:
    """Outputs pair by order, and the exporter keeps only their names."""
    import onnx

    graph = json.loads(symbol.tojson())
    heads, names = [head[:2] for head in graph["heads"]], exported_names(graph["nodes"])
    if heads == sorted(heads):
        return
    model = onnx.load(path)
    listed = {output.name: output for output in model.graph.output}
    wanted = []
    for node, index in heads:
        is_only_output = index == 0 and names[node] in listed
        wanted.append(names[node] if is_only_output else f"{names[node]}{index}")
    if sorted(wanted) == sorted(listed):
        ordered = [onnx.ValueInfoProto.FromString(listed[name].SerializeToString()) for name in wanted]
        del model.graph.output[:]
        model.graph.output.extend(ordered)
        edits.record(model, "order", REORDERED)
        onnx.save(model, path)
