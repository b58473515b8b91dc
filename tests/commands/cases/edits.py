"""Exports that are edited before they ship. Those with `ok` in their name are right, and those with `bad` wrong."""

import copy
import os
import subprocess

import onnx
import onnxruntime
import torch
from kit import BATCH, Flat, Pooling, append, export, from_pixels, merged, mlp, opened, with_sigmoid
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.float16 import convert_float_to_float16
from torch import nn

image = torch.randn(1, 3, 10, 12)


class Two(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = mlp()

    def forward(self, x):
        y = self.body(x)
        return y.sin(), y.cos()


def as_ort(path, target):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = target
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    onnxruntime.InferenceSession(path, options)


os.makedirs("edited/deploy")
os.chdir("edited")

raw = export(mlp(), "ok_softmax.onnx")
onnx.save(append(onnx.load("ok_softmax.onnx"), "Softmax"), "ok_softmax.onnx")
onnx.save(raw, "ok_before_softmax.onnx")
quantize_dynamic("ok_softmax.onnx", "ok_softmax_int8.onnx")
onnx.save(append(export(mlp(), "ok_logits.onnx"), "Softmax", name="p"), "ok_probabilities.onnx")
onnx.save(with_sigmoid(append(onnx.load("ok_logits.onnx"), "Softmax", name="p")), "bad_inside.onnx")
onnx.save(onnx.compose.add_prefix(append(onnx.load("ok_logits.onnx"), "Exp", name="p"), "net/"), "ok_prefixed.onnx")

onnx.save(from_pixels(export(Flat(True), "ok_core.onnx", image), [0, 3, 1, 2]), "ok_pixels.onnx")
onnx.save(from_pixels(export(Flat(True), "ok_core_too.onnx", image), [0, 2, 3, 1]), "bad_pixels.onnx")
onnx.save(from_pixels(export(Flat(True), "ok_third_core.onnx", image), [0, 3, 1, 2]), "ok_other_pixels.onnx")

export(Two(), "ok_two.onnx", outputs=["sin", "cos"], dynamic_axes={"x": {0: "batch"}})
onnx.utils.extract_model("ok_two.onnx", "ok_one_output.onnx", ["x"], ["cos"])
onnx.utils.extract_model("ok_two.onnx", "ok_features.onnx", ["x"], ["/body/body.1/Tanh_output_0"])
onnx.save(with_sigmoid(onnx.load("ok_features.onnx")), "bad_features.onnx")
model = onnx.load("ok_two.onnx")
model.graph.node[-1].output[0], model.graph.node[-2].output[0] = "sin", "cos"
onnx.save(model, "bad_swapped.onnx")
model = onnx.load("ok_two.onnx")
model.graph.node[-1].op_type = "Tan"
model.graph.node[-1].output[0] = model.graph.output[1].name = "other"
onnx.save(model, "bad_renamed.onnx")

first, second = export(mlp(), "ok_first.onnx"), export(mlp(), "ok_second.onnx")
for name, model in (("ok_first_half.onnx", first), ("ok_second_half.onnx", second)):
    onnx.save(convert_float_to_float16(copy.deepcopy(model)), name)
onnx.save(merged(first, second), "ok_merged.onnx")
onnx.save(merged(first, with_sigmoid(second)), "bad_merged.onnx")

onnx.save(opened(export(Flat(True), "ok_opened.onnx", image), 0), "ok_opened.onnx")
onnx.save(opened(export(Flat(False), "bad_opened.onnx", image), 0), "bad_opened.onnx")
onnx.save(opened(export(Flat(True), "ok_any_size.onnx", image), 0, 2, 3), "ok_any_size.onnx")


class Mean(Pooling):
    def forward(self, x):
        return self.conv(x).sum(2) / x.shape[2]


onnx.save(opened(export(Mean(), "bad_any_height.onnx", image), 2), "bad_any_height.onnx")
model = export(mlp(), "ok_fixed.onnx", dynamic_axes=BATCH)
model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
onnx.save(model, "ok_fixed.onnx")

onnx.save(append(export(Pooling(), "ok_mended.onnx", image), "Mul", 4), "ok_mended.onnx")
onnx.save(append(export(Pooling(), "bad_mended.onnx", image), "Mul", 2), "bad_mended.onnx")
onnx.save(append(export(Pooling(), "gone.onnx", image), "Mul", 4), "ok_mended_elsewhere.onnx")
os.remove("gone.onnx")
onnx.save(export(Pooling(), "skipped.onnx", image), "bad_copy_of_skipped.onnx")
model = export(Pooling(), "bad_labelled.onnx", image)
model.doc_string = "only this has changed"
onnx.save(model, "bad_labelled.onnx")

export(mlp(), "ok_mobile.onnx")
as_ort("ok_mobile.onnx", "ok_mobile.ort")
onnx.save(with_sigmoid(onnx.load("ok_mobile.onnx")), "changed.onnx")
as_ort("changed.onnx", "bad_mobile.ort")
os.remove("changed.onnx")
subprocess.run("cp ok_mobile.onnx deploy/ok_copied.onnx; head -c 99 ok_mobile.onnx > deploy/bad_cut.onnx", shell=True)
