"""Small torch models that export wrongly or not at all, as people write them. Each is one file and its config."""

import textwrap
from typing import Any, NamedTuple

TEMPLATE = """import math

import torch
import torch.nn.functional as F
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
{layers}

    def forward(self, x):
{forward}


def build():
    torch.manual_seed(0)
    return Net(){cast}.eval()
"""
TRACER = {"export": {"exporter": "torchscript"}}
ROWS, SEQUENCE, IMAGE = [4, 8], ["batch", "length", 8], [1, 3, 9, 13]
LINEAR, CONV = "self.stem = nn.Linear(8, 8)", "self.stem = nn.Conv2d(3, 4, 3, padding=1)"


class Fault(NamedTuple):
    layers: str
    forward: str
    shape: list[Any]
    keys: dict[str, Any] = {}  # noqa: RUF012
    dtype: str = "float32"

    @property
    def code(self) -> str:
        layers, forward = (textwrap.indent(textwrap.dedent(each).strip(), " " * 8) for each in self[:2])
        return TEMPLATE.format(layers=layers, forward=forward, cast=".double()" if self.dtype == "float64" else "")

    @property
    def model(self) -> dict[str, Any]:
        return {"source": "net.py:build", "inputs": {"x": {"shape": self.shape, "dtype": self.dtype}}, **self.keys}


FAULTS = {
    "len_in_view": Fault(LINEAR, "return self.stem(x).view(len(x), -1).tanh()", ["batch", 3, 8], TRACER),
    "int_of_length": Fault(LINEAR, "steps = int(x.size(1))\nreturn self.stem(x).sum(1) / steps", SEQUENCE, TRACER),
    "sqrt_of_length": Fault(LINEAR, "return self.stem(x) / math.sqrt(x.shape[1])", SEQUENCE, TRACER),
    "min_of_length": Fault(
        LINEAR, "keep = min(x.shape[1], 40)\nreturn self.stem(x)[:, :keep].mean(1)", SEQUENCE, TRACER
    ),
    "item_as_scale": Fault(LINEAR, "h = self.stem(x)\nreturn h / float(h.abs().max())", ROWS, TRACER),
    "scaled_sizes": Fault(
        CONV,
        """
        height = int(x.shape[2] * 1.5)
        width = int(x.shape[3] * 1.5)
        return F.interpolate(self.stem(x), (height, width), mode="bilinear")
        """,
        [1, 3, "height", "width"],
        TRACER,
    ),
    "if_else_traced": Fault(
        LINEAR,
        """
        h = self.stem(x)
        if x.mean() > 0:
            gate = h.sigmoid()
            h = h * gate
        else:
            h = h.tanh()
        return h + 1
        """,
        ROWS,
        TRACER,
    ),
    "early_return_refused": Fault(
        LINEAR,
        """
        h = self.stem(x)
        if x.sum().item() > 0 and not h.max() > 50:
            return h.relu()
        h = h * 3
        return h.cos()
        """,
        ROWS,
    ),
    "pad_if_odd": Fault(
        LINEAR,
        """
        if x.shape[1] % 2:
            x = F.pad(x, (0, 0, 0, x.shape[1] % 2))
        return self.stem(x[:, ::2] + x[:, 1::2])
        """,
        SEQUENCE,
        TRACER | {"dims": {"length": [4, 7]}},
    ),
    "own_export_branch": Fault(
        LINEAR,
        """
        h = self.stem(x)
        if not torch.onnx.is_in_onnx_export():
            h = h.softmax(-1)
        return h * 2
        """,
        ROWS,
    ),
    "pool_layer_divisor": Fault(
        f"{CONV}\nself.tail = nn.Sequential(nn.ReLU(), nn.AvgPool2d((2, 3), divisor_override=4))",
        "return self.tail(self.stem(x))",
        IMAGE,
    ),
    "adaptive_layer_dynamic": Fault(
        f"{CONV}\nself.pool = nn.AdaptiveAvgPool2d((3, 3))",
        "return self.pool(self.stem(x)).flatten(1)",
        [1, 3, "height", "width"],
        TRACER,
    ),
    "adaptive_max": Fault(CONV, "return F.adaptive_max_pool2d(self.stem(x), 4)", IMAGE),
    "nearest_layer": Fault(
        f"{CONV}\nself.up = nn.Upsample(size=(4, 64))", "return self.up(self.stem(x))", [1, 3, 4, 26]
    ),
    "antialias": Fault(
        CONV, 'return F.interpolate(self.stem(x), (4, 5), mode="bicubic", antialias=True)', IMAGE, TRACER
    ),
    "area": Fault(CONV, 'return F.interpolate(self.stem(x), (4, 5), mode="area")', IMAGE, TRACER),
    "logsigmoid_layer": Fault(f"{LINEAR}\nself.act = nn.LogSigmoid()", "return self.act(self.stem(x) * 60)", ROWS),
    "low_opset": Fault(
        CONV,
        "h = self.stem(x)\nreturn F.grid_sample(h, h[:, :2].permute(0, 2, 3, 1).tanh(), align_corners=False)",
        IMAGE,
        {"export": {"exporter": "torchscript", "opset": 13}},
    ),
    "erf_in_float64": Fault(LINEAR, "return torch.erf(self.stem(x))", ROWS, dtype="float64"),
    "atan_in_float64": Fault(LINEAR, "return self.stem(x).atan()", ROWS, dtype="float64"),
    "where_on_bools": Fault(LINEAR, "h = self.stem(x)\nkeep = torch.where(h > 0, x > 1, x < 0)\nreturn h * keep", ROWS),
    "median": Fault(LINEAR, "return self.stem(x).median(1).values", ROWS),
    "solve": Fault(LINEAR, "return torch.linalg.solve(self.stem(x) + 4 * torch.eye(8), x)", [8, 8]),
    "transposed_matvec": Fault(LINEAR, "return torch.matmul(self.stem(x).transpose(0, 1), x[0])", [8, 8]),
    "two_faults": Fault(
        CONV,
        "h = F.avg_pool2d(self.stem(x), 2, divisor_override=1)\nh = F.logsigmoid(h * 50)\nreturn h / 50",
        IMAGE,
    ),
    "unrolled_loop": Fault(
        LINEAR,
        """
        state = x[:, 0]
        for step in range(x.shape[1]):
            state = (self.stem(state) + x[:, step]).tanh()
        return state
        """,
        SEQUENCE,
        TRACER,
    ),
    "cummax": Fault(LINEAR, "return self.stem(x).cummax(1).values", ROWS),
}
