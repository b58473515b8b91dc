"""Faults of today's exporters and of onnxruntime. The guilty line of each ends in a comment with its name."""

import math

import numpy as np
import torch
from torch import nn
from torch.nn import functional


class Net(nn.Module):
    def __init__(self, function, headless):
        super().__init__()
        self.stem, self.head, self.function = nn.Linear(8, 8), nn.Linear(8, 4), function
        self.headless = headless

    def forward(self, x):
        h = torch.tanh(self.stem(x))
        h = self.function(self, h)
        return h if self.headless else torch.tanh(self.head(h))


def build(name, double=False, headless=False):
    net = Net(globals()[name], headless)
    return (net.double() if double else net).eval()


def wrong_values(net, h):
    image = torch.stack([h, h * h], 1)[:, None]
    pooled = functional.avg_pool2d(image, (2, 1), divisor_override=1)  # wrong_values
    return pooled[:, 0, 0].cos()


def two_faults(net, h):
    h = functional.softplus(h * 3, beta=2.0, threshold=2.0)  # two_faults
    h = (h * 10 - 20).long()
    h = h // 3  # two_faults
    return h.float()


def wrong_rank(net, h):
    best = h.argmax(keepdim=True)  # wrong_rank
    return h + best


def wrong_dtype(net, h):
    counts = (h * 10).to(torch.int32)
    total = counts.cumsum(1)  # wrong_dtype
    return total.flip(1)


def underflow(net, h):
    h = h * 60
    h = functional.logsigmoid(h)  # underflow
    return h / 60


def rejected_by_checker(net, h):
    active = h > 0
    rank = active.cumsum(1)  # rejected_by_checker
    return rank * h


def no_kernel(net, h):
    return functional.gelu(h)  # no_kernel


def no_translation(net, h):
    return h.cummax(1).values  # no_translation


def refused_branch(net, h):
    return h * 2 if h.sum() > 0 else -h  # refused_branch


def specialized_size(net, h):
    rows = list(range(h.shape[0]))  # specialized_size
    return h * len(rows)


def dropped_epsilon(net, h):
    h = h.relu()
    h = h + 1e-8  # dropped_epsilon
    return h.log() * 0.1


def write_through_view(net, h):
    h = h * 2
    flat = h.view(-1)
    flat.clamp_(min=0)  # write_through_view
    return h


def frozen_branch(net, h):
    if h[0, 0] > h[0, 1]:  # frozen_branch
        return h * 2
    return h.cos()


def frozen_loop(net, h):
    while h.abs().max() < 40:  # frozen_loop
        h = h * 1.05
    return h / 40


def branch_on_size(net, h):
    if h.shape[0] <= 2:  # branch_on_size
        h = h.cos()
    return h


def baked_size(net, h):
    return h / math.sqrt(h.shape[0])  # baked_size


def frozen_item(net, h):
    peak = h.max().item()  # frozen_item
    return h / peak


def through_numpy(net, h):
    array = h.detach().numpy()  # through_numpy
    return torch.from_numpy(np.sin(array))


def wrong_fusion(net, h):
    square = h[:1].expand(8, 8) * torch.arange(8.0)[:, None].cos()
    product = square.T @ h[0]  # wrong_fusion
    return h + product


def kept_epsilon(net, h):
    h = h.relu()
    return h * torch.rsqrt(h.pow(2) + 1e-12) + h / (h + 1e-9)


def own_export(model, sample, path):
    """Export code that changes the model on its way."""
    with torch.no_grad():
        model.stem.weight *= 1.01
    torch.onnx.export(model, (sample["x"],), path, dynamo=False, input_names=["x"], dynamic_axes={"x": [0]})


def fixed_batch(model, sample, path):
    torch.onnx.export(model, (sample["x"],), path, dynamo=False, input_names=["x"])
