"""Exports that are wrong for a reason in the script, which the next step should name."""

import sys

import torch
from torch import nn
from torch.jit import is_tracing


class Head(nn.Linear):
    def forward(self, x):
        scores = super().forward(x)
        return scores.sigmoid() if is_tracing() else scores


class Harmless(nn.Module):
    def forward(self, x):
        if not torch.onnx.is_in_onnx_export():
            assert x.ndim == 4
        return nn.functional.avg_pool2d(x, 2, divisor_override=1)


class Positions(nn.Module):
    table = torch.zeros(1)

    def forward(self, x):
        if self.table.shape[0] != x.shape[0]:
            self.table = torch.arange(x.shape[0])[:, None].float()
        return x.sin() + self.table


class Sums(nn.Module):
    def forward(self, x, rows):
        return torch.zeros_like(x).scatter_add(0, rows[:, None].expand(-1, 4), x.tanh())


class Pair(nn.Module):
    def forward(self, left, right):
        return left.sin() - right


def export(name, model, *example, dynamo=False, **options):
    torch.onnx.export(model.eval(), example, f"{sys.argv[1]}/{name}.onnx", dynamo=dynamo, **options)


torch.manual_seed(0)
x = torch.randn(3, 4)
export("own_branch", Head(4, 2), x)
export("harmless_branch", Harmless(), torch.randn(1, 1, 4, 4))
positions = Positions()
positions(x)
export("filled_cache", positions, x, input_names=["x"], dynamic_axes={"x": {0: "length"}})
export("old_opset", Sums(), x, torch.tensor([0, 1, 1]), opset_version=12)
export("one_tensor", Pair(), x, x, dynamo=True)
