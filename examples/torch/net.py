"""A convolutional classifier, and a variant that the exporter gets wrong without a warning."""

import torch
from torch import nn
from torch.nn import functional


class Classifier(nn.Module):
    def __init__(self, divisor: int | None = None) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU())
        self.head = nn.Linear(16, 10)
        self.divisor = divisor

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        x = self.stem(image)
        x = functional.avg_pool2d(x, 2, divisor_override=self.divisor)
        return self.head(x.mean((2, 3)))


def build(divisor: int | None = None) -> nn.Module:
    return Classifier(divisor).eval()
