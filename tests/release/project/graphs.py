import onnx


def load():
    return onnx.load("mlp.onnx")


def save(model, sample, path):
    onnx.save(model, path)


def swap_activation(model, op_type):
    for node in model.graph.node:
        if node.op_type == "Relu":
            node.op_type = op_type
    return model


def broken():
    raise ValueError("this model cannot be built")
