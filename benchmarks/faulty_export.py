"""For cost.py: the export of export.py, with one Add in the middle of the graph turned into a Sub."""

import torch


def export(model: torch.nn.Module, sample: dict[str, torch.Tensor], path: str) -> None:
    axes = {}
    for name, tensor in sample.items():
        axes[name] = {0: "batch"} if tensor.is_floating_point() else {0: "batch", 1: "length"}
    program = torch.onnx.export(model, (), kwargs=sample, dynamic_shapes=axes, dynamo=True, verbose=False)
    adds = [node for node in program.model.graph if node.op_type == "Add"]
    of_floats = [node for node in adds if node.outputs[0].dtype.is_floating_point()]
    of_floats[len(of_floats) // 2].op_type = "Sub"
    program.save(path)
