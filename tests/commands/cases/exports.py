"""An export script with one file for each way of exporting. It writes into the folder that it is given."""

import io
import os
import random
import sys

import onnx
import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import nn
from torch.nn import functional
from torch.onnx import export as imported_by_name

os.makedirs(sys.argv[1], exist_ok=True)
os.chdir(sys.argv[1])
torch.manual_seed(0)
random.seed(0)
x = torch.randn(3, 8)


def mlp():
    return nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 4)).eval()


def export(model, args, target, **options):
    imported_by_name(model, args, target, dynamo=False, **options)


def named(target):
    export(mlp(), x, target, input_names=["x"], output_names=["y"], dynamic_axes={"x": {0: "batch"}})


def with_sigmoid(model):
    next(node for node in model.graph.node if node.op_type == "Tanh").op_type = "Sigmoid"
    return model


class Arguments(nn.Module):
    def forward(self, unused, levels, obs, mode, gain=2.0, bias=None):
        joined = levels[0] - levels[1] * obs["goal"]
        return {"y": joined * gain + bias if mode == "sum" else joined}


class Pooling(nn.Module):
    def forward(self, image):
        return functional.avg_pool2d(image.sin(), 2, divisor_override=1)  # wrong in the file


class Mean(nn.Module):
    def forward(self, rows):
        return rows.cos().sum(0) / len(rows)  # frozen by a trace


class Branching(nn.Module):
    def forward(self, rows):
        if rows.mean() > 0:  # the example takes this path
            return rows.sin()
        return rows.cos()


class Counting(nn.Module):
    calls = 0

    def forward(self, rows):
        self.calls += 1
        random.random()
        return rows.exp()


class Masked(nn.Module):
    def forward(self, rows, **extras):
        return rows.tanh() * extras.get("mask", 1)


class Pair(nn.Module):
    def forward(self, rows):
        return {"low": rows.sin(), "high": rows.cos()}


class Keywords(nn.Module):
    def forward(self, a, axis, b=None, c=None):
        return (a - b[0] * c).softmax(axis) + b[1]


nest = (x + 1, [x + 2, x * 3], {"goal": x - 1}, "sum")
export(Arguments(), (*nest, {"bias": x / 2}), "arguments.onnx")
export(Arguments(), nest, "arguments_named.onnx", kwargs={"bias": x / 2}, input_names=["u", "p", "q", "goal"])
export(Pooling(), torch.randn(1, 2, 4, 4), "pooling.onnx")
export(torch.jit.trace(Mean(), x), x, "traced_wrong.onnx", input_names=["rows"], dynamic_axes={"rows": [0]})
export(torch.jit.trace(mlp(), x), x, "traced.onnx")
export(torch.jit.script(mlp()), x, "scripted.onnx")
export(torch.jit.trace(lambda rows: rows.sin() + 1, x), x, "function.onnx")
export(Masked(), (x,), "lost_keyword.onnx", kwargs={"mask": x + 1})
export(Branching(), x.abs(), "branching.onnx")
export(Pair(), x, "swapped.onnx", output_names=["high", "low"])
with torch.inference_mode():
    export(nn.Sequential(mlp(), nn.Dropout(), nn.BatchNorm1d(4)), x, "training.onnx")

buffer = io.BytesIO()
named(buffer)
with open("from_buffer.onnx", "wb") as file:
    file.write(buffer.getvalue())
buffer = io.BytesIO()
named(buffer)
onnx.save(with_sigmoid(onnx.load_from_string(buffer.getvalue())), "from_buffer_broken.onnx")
with open("open_file.onnx", "wb") as file:
    named(file)
named("scratch.onnx")
os.replace("scratch.onnx", "moved.onnx")

named("edited.onnx")
onnx.save(with_sigmoid(onnx.load("edited.onnx")), "edited.onnx")
named("labelled.onnx")
model = onnx.load("labelled.onnx")
model.metadata_props.add(key="classes", value="a, b, c, d")
onnx.save(model, "labelled.onnx")

named("first.onnx")
named("second.onnx")
first, second = onnx.load("first.onnx"), onnx.load("second.onnx")
onnx.save(first, "first_copy.onnx")
onnx.save(with_sigmoid(second), "second_broken.onnx")
quantize_dynamic("first.onnx", "first_int8.onnx")
options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
options.optimized_model_filepath = "second_optimized.onnx"
onnxruntime.InferenceSession("second.onnx", options)

static = onnx.load("first.onnx")
static.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 5
onnx.save(static, "first_static.onnx")
for name in ("left", "right"):
    named("reused.onnx")
    quantize_dynamic("reused.onnx", f"{name}_int8.onnx")

HEAD = '<ir_version: 10, opset_import: ["" : 18]> g (float[batch, 8] x) => (float[batch, 8] y)'
onnx.save(onnx.parser.parse_model(HEAD + "{ y = Relu(x) }"), "by_hand.onnx")
onnx.save(onnx.parser.parse_model(HEAD + "{ y = Relu(nothing) }"), "by_hand_broken.onnx")

program = torch.onnx.export(Keywords().eval(), (x, 1), kwargs={"c": x + 1, "b": [x * 2, x - 3]}, verbose=False)
program.save("program.onnx")
batch = torch.export.Dim("batch", max=5)
captured = torch.export.export(mlp(), (x,), dynamic_shapes=[{0: batch}])
torch.onnx.export(captured, f="captured.onnx", verbose=False)
torch.onnx.export(mlp(), (x,), "bounded.onnx", dynamic_shapes=[{0: batch}], verbose=False)

counting = Counting()
export(counting, x, "counting.onnx")
with open("state.txt", "w") as file:
    print(counting.calls, counting.training, random.random(), torch.rand(1).item(), os.getcwd()[-1], file=file)
