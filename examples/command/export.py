"""An export script that knows nothing of the gate: flags, an export, and an edit of the file."""

import argparse

import onnx
import torch
from torch import nn
from torch.nn import functional


class Classifier(nn.Module):
    def __init__(self, divisor: int | None) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU())
        self.head = nn.Linear(16, 10)
        self.divisor = divisor

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        x = functional.avg_pool2d(self.stem(image), 2, divisor_override=self.divisor)
        return self.head(x.mean((2, 3)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--sum-pooling", action="store_true", help="which the exporter gets wrong, with no warning")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    model = Classifier(1 if arguments.sum_pooling else None).eval()
    example = (torch.rand(2, 3, 32, 32),)
    shapes = {"image": {0: "batch"}}
    torch.onnx.export(model, example, arguments.path, output_names=["logits"], dynamic_shapes=shapes)

    shipped = onnx.load(arguments.path)
    shipped.metadata_props.add(key="classes", value="10")
    onnx.save(shipped, arguments.path)


if __name__ == "__main__":
    main()
