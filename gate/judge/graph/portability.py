"""The ops that onnxruntime's optimizer writes, which are its own and not ONNX's."""

import onnx

from gate.judge.graph import files

OWN_DOMAIN = "com.microsoft"
STANDARD_DOMAINS = ("", "ai.onnx")
# Fusions that it puts in the default domain at any opset. ONNX has the first from opset 17 on, and never the second.
IN_DEFAULT_DOMAIN = ("LayerNormalization", "SimplifiedLayerNormalization")


def own_ops(model: onnx.ModelProto) -> list[str]:
    """The types of its nodes that only onnxruntime knows."""
    nodes = [node for node in files.all_nodes(model) if node.domain.startswith(OWN_DOMAIN)]
    return sorted({node.op_type for node in (*nodes, *in_default_domain(model))})


def in_default_domain(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """Only in a file that imports onnxruntime's domain, as all do that it writes. In any other they are invalid."""
    versions = {entry.domain: entry.version for entry in model.opset_import}
    opset = versions.get("") or versions.get("ai.onnx")
    if OWN_DOMAIN not in versions or not opset:
        return []
    unknown = [op_type for op_type in IN_DEFAULT_DOMAIN if not onnx.defs.has(op_type, opset)]
    return [node for node in files.all_nodes(model) if node.domain in STANDARD_DOMAINS and node.op_type in unknown]
