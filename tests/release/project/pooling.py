import torch
from torch.nn import functional


class Pooling(torch.nn.Module):
    def __init__(self, divisor):
        super().__init__()
        self.conv = torch.nn.Conv2d(3, 4, 3, padding=1)
        self.divisor = divisor

    def forward(self, image):
        features = torch.tanh(self.conv(image))
        pooled = functional.avg_pool2d(features, 2, divisor_override=self.divisor)
        return torch.sin(pooled)


def build(divisor):
    return Pooling(divisor).eval()
