"""A file that is too new for a runtime, or that does not say which opset it is for."""

import re

from gate.judge.graph import files
from gate.judge.graph.load import Graph

# The first onnxruntime that runs each opset, and each IR version. None up to 1.32 runs opset 29.
RUNTIME_FOR_OPSET = {15: "1.10", 16: "1.11", 17: "1.12", 18: "1.14", 19: "1.15", 20: "1.17", 21: "1.18", 22: "1.21"}
RUNTIME_FOR_OPSET |= {23: "1.23", 24: "1.24", 25: "1.24", 26: "1.25", 27: "1.32", 28: "1.32"}
RUNTIME_FOR_IR = {8: "1.9", 9: "1.15", 10: "1.18", 11: "1.23", 12: "1.24", 13: "1.24", 14: "1.32"}


def too_new(graph: Graph, load_error: str) -> str | None:
    """For an error that is about a version, the rest of a sentence that starts with the file's name."""
    ir_version = graph.model.ir_version
    if found := re.search(r"max supported IR version: (\d+)", load_error):
        remedy = f"save it with ir_version {found[1]} or lower"
        return _advice(f"IR version {ir_version}", RUNTIME_FOR_IR.get(ir_version), remedy)
    if found := re.search(r"domain (\S+) is (?:till|up to) opset (\d+)", load_error):
        remedy = f"export it with opset {found[2]} or lower"
        if found[1] == "ai.onnx":
            return _advice(f"opset {graph.opset or 0}", RUNTIME_FOR_OPSET.get(graph.opset or 0), remedy)
        version = next((entry.version for entry in graph.model.opset_import if entry.domain == found[1]), 0)
        return _advice(f"{found[1]} opset {version}", None, remedy)
    if "Unknown model file format version" in load_error:  # old runtimes do not say which they know
        return _advice(f"IR version {ir_version}", RUNTIME_FOR_IR.get(ir_version), "save it with a lower ir_version")
    return None


def missing_import(graph: Graph) -> str | None:
    """The rest of a sentence that starts with the file's name."""
    if graph.model.ir_version < 3:  # from before there were opsets
        return None
    imported = {entry.domain or "ai.onnx" for entry in graph.model.opset_import}
    users: dict[str, list[str]] = {}
    for outer in graph.nodes:
        for node in files.with_nested(outer):
            users.setdefault(node.domain or "ai.onnx", []).append(node.op_type)
    missing = [f"'{domain}' (of {users[domain][0]})" for domain in users if domain not in imported]
    if not missing:
        return None
    return f"has no opset import for the domain {', '.join(missing)}. Add it to the model's opset_import"


def _advice(what: str, needed: str | None, remedy: str) -> str:
    upgrade = f"onnxruntime {needed} or newer" if needed else "a newer onnxruntime"
    return f"has {what}, which is too new for this runtime: use {upgrade}, or {remedy}"
