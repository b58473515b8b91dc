"""A file as skl2onnx and onnxmltools write it."""

from __future__ import annotations

from typing import Any

from .. import edits
from . import ExportFacts


def facts(model: Any, asked: int | None) -> ExportFacts:
    """They write for the opset asked, and then stamp the lowest that they can."""
    stamped = next((entry.version for entry in model.opset_import if entry.domain == ""), None)
    if asked and stamped and stamped > asked:
        return ExportFacts(asked, optimized=False)
    return ExportFacts(stamped, optimized=False)


def keep_outputs(model: Any, names: list[str | None], exporter: str) -> None:
    """They add scores that the estimator's `predict` has no counterpart for, and cannot drop an output."""
    graph = model.graph
    cut = [position for position in range(len(graph.output)) if position >= len(names) or not names[position]]
    if len(graph.output) < len(names) or not cut:
        return
    listed = ", ".join(graph.output[position].name for position in cut)
    why = "which the estimator has no counterpart for, or 'outputs' drops"
    text = f"{exporter} also writes {listed}, {why}: cut from the judged file, and not compared"
    edits.record(model, "outputs", text)
    for position in reversed(cut):
        del graph.output[position]
    _drop_unused_nodes(graph)


def _drop_unused_nodes(graph: Any) -> None:
    needed = {output.name for output in graph.output}
    if any(attribute.HasField("g") for node in graph.node for attribute in node.attribute):
        return  # a subgraph may read any tensor
    for position in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[position].output):
            del graph.node[position]
        else:
            needed.update(graph.node[position].input)
