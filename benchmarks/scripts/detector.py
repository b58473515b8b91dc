"""A one-stage detector of 3 million parameters through the tracer, with a dynamic batch, height and width."""

import itertools

import onnx
import torch
from torch import nn


def conv(inputs, outputs, kernel=1, stride=1):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs), nn.SiLU()
    )


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        half = outputs // 2
        self.split, self.join = conv(inputs, outputs), conv(3 * half, outputs)
        self.inner = nn.Sequential(conv(half, half, 3), conv(half, half, 3))

    def forward(self, x):
        left, right = self.split(x).chunk(2, 1)
        return self.join(torch.cat([left, right, right + self.inner(right)], 1))


class Detector(nn.Module):
    def __init__(self, widths=(16, 32, 64, 128, 256), classes=80):
        super().__init__()
        self.stem = conv(3, widths[0], 3, 2)
        self.stages = nn.ModuleList(nn.Sequential(conv(a, b, 3, 2), Block(b, b)) for a, b in itertools.pairwise(widths))
        self.merges = nn.ModuleList([Block(384, 128), Block(192, 64)])
        self.heads = nn.ModuleList(
            nn.Sequential(conv(width, 128, 3), conv(128, 128, 3), nn.Conv2d(128, 4 + classes, 1))
            for width in (256, 128, 64)
        )

    def forward(self, images):
        levels = [self.stem(images)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        maps = [levels[-1]]
        for merge, finer in zip(self.merges, (levels[-2], levels[-3]), strict=True):
            maps.append(merge(torch.cat([nn.functional.interpolate(maps[-1], scale_factor=2), finer], 1)))
        found = [
            self.decoded(head(each), stride) for head, each, stride in zip(self.heads, maps, (32, 16, 8), strict=True)
        ]
        return torch.cat(found, 2)

    def decoded(self, raw, stride):
        rows, columns = torch.meshgrid(torch.arange(raw.shape[2]), torch.arange(raw.shape[3]), indexing="ij")
        centres = torch.stack([columns, rows]) + 0.5 + raw[:, :2]
        return torch.cat([centres * stride, raw[:, 2:4].exp() * stride, raw[:, 4:].sigmoid()], 1).flatten(2)


torch.manual_seed(0)
model, images = Detector(), torch.rand(1, 3, 640, 640)
for layer in model.modules():  # so that its activations have the scale of a trained model's
    if isinstance(layer, nn.BatchNorm2d):
        layer.momentum = 1
with torch.no_grad():
    model(images)
axes = {"images": {0: "batch", 2: "height", 3: "width"}, "found": {0: "batch", 2: "anchors"}}
names = {"input_names": ["images"], "output_names": ["found"]}
torch.onnx.export(model.eval(), images, "detector.onnx", dynamic_axes=axes, dynamo=False, **names)
onnx.checker.check_model("detector.onnx")
