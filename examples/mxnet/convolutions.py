"""ONNX models of one Conv each, for importers to read."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

PADS = {"none": (0, 0), "symmetric": (1, 1), "asymmetric": (0, 2)}  # before and after each axis


def conv(rank, padding, weight_is_input=True):
    weight = np.random.uniform(-0.5, 0.5, (4, 2, *[3] * rank)).astype(np.float32)
    if padding in PADS:
        before, after = PADS[padding]
        attributes = {"pads": [before] * rank + [after] * rank}
    else:
        attributes = {"auto_pad": padding}
    node = helper.make_node("Conv", ["x", "weight"], ["y"], "conv", kernel_shape=[3] * rank, **attributes)
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, (1, 2, *[7] * rank))]
    if weight_is_input:  # the rule up to IR version 3
        inputs.append(helper.make_tensor_value_info("weight", TensorProto.FLOAT, weight.shape))
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, [None] * weight.ndim)
    graph = helper.make_graph([node], "conv", inputs, [output], [numpy_helper.from_array(weight, "weight")])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=6)
