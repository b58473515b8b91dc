"""The models that a team runs, and a script that exports something like them."""

import os

import onnx
import torch
from kit import BATCH, Flat, append, export, mlp, opened
from onnxruntime.quantization import quantize_dynamic
from torch import nn


class Served(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = mlp(1)

    def forward(self, x):
        scaled = x / 3  # the normalizer
        return self.body(scaled)


def served():
    return Served().eval()


def with_softmax():
    return nn.Sequential(Served(), nn.Softmax(1)).eval()


def flat():
    model = Flat(False).eval()
    torch.manual_seed(0)
    model.conv.reset_parameters()
    return model


if __name__ == "__main__":
    os.makedirs("served")
    os.chdir("served")
    export(served(), "ok_same.onnx", dynamic_axes=BATCH)
    quantize_dynamic("ok_same.onnx", "ok_int8.onnx")
    onnx.save(append(onnx.load("ok_same.onnx"), "Softmax"), "ok_softmax.onnx")
    onnx.save(append(onnx.load("ok_same.onnx"), "Mul", 2), "bad_doubled.onnx")
    export(served().body, "bad_no_normalizer.onnx")
    other = served()
    other.body[2].weight.data *= 1.05
    export(other, "bad_weights.onnx")
    onnx.save(opened(export(flat(), "bad_opened.onnx", torch.randn(1, 3, 6, 6)), 0), "bad_opened.onnx")
    text = '<ir_version: 9, opset_import: ["" : 18]> g (float[n, 8] x) => (float[n, 8] y) { y = Tanh(x) }'
    onnx.save(onnx.parser.parse_model(text), "ok_by_hand.onnx")
