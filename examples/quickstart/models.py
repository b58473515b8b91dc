"""A small ONNX classifier, and a faulty conversion of it. Needs only the gate's own packages."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def classifier() -> onnx.ModelProto:
    generator = np.random.default_rng(0)
    shapes = {"stem.weight": (8, 3, 3, 3), "head.weight": (8, 10)}
    weights = [numpy_helper.from_array(generator.normal(0, 0.3, s).astype(np.float32), n) for n, s in shapes.items()]
    nodes = [
        helper.make_node("Conv", ["image", "stem.weight"], ["features"], "stem", pads=[1, 1, 1, 1]),
        helper.make_node("Relu", ["features"], ["active"], "activation"),
        helper.make_node("AveragePool", ["active"], ["smooth"], "smoothing", kernel_shape=[3, 3], pads=[1, 1, 1, 1]),
        helper.make_node("ReduceMean", ["smooth"], ["pooled"], "pooling", axes=[2, 3], keepdims=0),
        helper.make_node("MatMul", ["pooled", "head.weight"], ["logits"], "head"),
        helper.make_node("Softmax", ["logits"], ["scores"], "softmax"),
    ]
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, 16, 16])
    scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["batch", 10])
    graph = helper.make_graph(nodes, "classifier", [image], [scores], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def for_accelerator(model: onnx.ModelProto) -> onnx.ModelProto:
    """Looks harmless and passes onnx.checker, but changes the result at the image's border."""
    for node in model.graph.node:
        if node.op_type == "AveragePool":
            node.attribute.append(helper.make_attribute("count_include_pad", 1))
    return model
