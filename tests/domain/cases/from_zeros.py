"""Exports the faults of the judge's own tests as a script would: from an example of zeros."""

import sys

import faults
import search
import torch

FLOATS, IDS = torch.zeros(2, 8, 4), torch.zeros(2, 8, dtype=torch.int64)
EXAMPLES = {"one_row": IDS, "special_token": IDS, "brightest": IDS.to(torch.uint8)}


class WrongWhileExporting(torch.nn.Module):
    def __init__(self, name):
        super().__init__()
        self.right, self.wrong = search.build(name), search.build(name, wrong=True)

    def forward(self, x):
        return (self.wrong if torch.onnx.is_in_onnx_export() else self.right)(x)


for wanted in sys.argv[2:]:
    origin, name, *keys = wanted.split(":")
    if origin == "search":
        model, example = WrongWhileExporting(name).eval(), EXAMPLES.get(name, FLOATS)
        options = {"dynamo": False, "dynamic_axes": {"x": {0: "batch", 1: "length"}}}
    else:
        torch.manual_seed(0)
        model, example = faults.build(name, headless="headless" in keys), torch.zeros(2, 8)
        options = {"dynamo": False, "dynamic_axes": {"x": {0: "batch"}}}
        if "dynamo" in keys:
            options = {"dynamic_shapes": ({0: "batch"},), "verbose": False}
    torch.onnx.export(model, (example,), f"{sys.argv[1]}/{origin}_{name}.onnx", input_names=["x"], **options)
