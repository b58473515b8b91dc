"""A framework in miniature: a model is a list of steps. Its exporter has a fault on purpose."""

import sys

import numpy as np
from onnx import TensorProto, helper, numpy_helper


class Step:
    def __init__(self):
        caller = sys._getframe(2)
        self.made_at = caller.f_code.co_filename, caller.f_lineno


class Dense(Step):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight = np.random.standard_normal((inputs, outputs)).astype(np.float32)

    def __call__(self, x):
        return x @ self.weight


class Leaky(Step):
    def __init__(self, slope):
        super().__init__()
        self.slope = slope

    def __call__(self, x):
        return np.where(x > 0, x, x * np.float32(self.slope))


def to_onnx(steps, width):
    nodes, weights, name = [], [], "x"
    for number, step in enumerate(steps):
        result = f"step_{number}"
        if isinstance(step, Dense):
            weights.append(numpy_helper.from_array(step.weight, f"weight_{number}"))
            nodes.append(helper.make_node("MatMul", [name, weights[-1].name], [result]))
        else:
            nodes.append(helper.make_node("LeakyRelu", [name], [result]))  # forgets the slope, so it is 0.01
        name = result
    given = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", width])
    made = helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", None])
    graph = helper.make_graph(nodes, "chain", [given], [made], weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
