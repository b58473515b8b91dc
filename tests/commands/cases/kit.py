"""Small models and edits for the scripts beside this file. Each model has weights and names of its own."""

import itertools
import sys
import warnings
import zlib

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn
from torch.nn import functional

warnings.simplefilter("ignore", DeprecationWarning)
torch.manual_seed(0)
seeds = itertools.count(zlib.crc32(sys.argv[0].encode()))
BATCH = {"x": {0: "batch"}, "y": {0: "batch"}}


def mlp(seed=None):
    torch.manual_seed(next(seeds) if seed is None else seed)
    return nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 4)).eval()


class Pooling(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(next(seeds))
        self.conv = nn.Conv2d(3, 4, 3)

    def forward(self, x):
        return functional.avg_pool2d(self.conv(x), 2, divisor_override=1)  # four times too small in the file


class Flat(Pooling):
    def __init__(self, keeps_batch):
        super().__init__()
        self.keeps_batch = keeps_batch

    def forward(self, x):
        x = self.conv(x).tanh()
        return x.flatten(1) if self.keeps_batch else x.view(x.size(0), -1)


def export(model, path, *example, inputs=("x",), outputs=("y",), **options):
    example = example or (torch.randn(2, 8),)
    torch.onnx.export(model, example, path, dynamo=False, input_names=[*inputs], output_names=[*outputs], **options)
    return onnx.load(path)


def append(model, op_type, *constants, name="y"):
    """A last node, whose output is called `name`."""
    graph = model.graph
    last = graph.output[0].name
    if last == name:
        last = next(node for node in graph.node if name in node.output).output[0] = "before"
    weights = [numpy_helper.from_array(np.float32(value), f"c{at}") for at, value in enumerate(constants)]
    graph.initializer.extend(weights)
    graph.node.append(helper.make_node(op_type, [last, *(each.name for each in weights)], [name], "appended"))
    graph.output[0].name = name
    return model


def with_sigmoid(model):
    next(node for node in model.graph.node if node.op_type == "Tanh").op_type = "Sigmoid"
    return model


def opened(model, *positions):
    for position in positions:
        model.graph.input[0].type.tensor_type.shape.dim[position].dim_param = f"axis{position}"
    for position, dim in enumerate(model.graph.output[0].type.tensor_type.shape.dim):
        dim.dim_param = f"out{position}"
    return model


def from_pixels(model, perm):
    nodes = [helper.make_node("Cast", ["pixels"], ["f"], to=1), helper.make_node("Transpose", ["f"], ["x"], perm=perm)]
    for node in reversed(nodes):
        model.graph.node.insert(0, node)
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("pixels", onnx.TensorProto.UINT8, [1, "h", "w", 3]))
    return model


def merged(first, second):
    """As optimum merges its decoders: the weights outside, and the nodes under an If."""
    bodies = []
    for number, model in enumerate((first, second)):
        graph = onnx.compose.add_prefix(model, f"m{number}/", rename_inputs=False).graph
        bodies.append(graph)
    branches = {
        name: helper.make_graph(graph.node, name, [], graph.output)
        for name, graph in zip(("else_branch", "then_branch"), bodies, strict=True)
    }
    inputs = [first.graph.input[0], helper.make_tensor_value_info("use_second", onnx.TensorProto.BOOL, [1])]
    node = helper.make_node("If", ["use_second"], ["y"], "choice", **branches)
    weights = [tensor for graph in bodies for tensor in graph.initializer]
    graph = helper.make_graph([node], "merged", inputs, first.graph.output, weights)
    return helper.make_model(graph, opset_imports=first.opset_import, ir_version=first.ir_version)
