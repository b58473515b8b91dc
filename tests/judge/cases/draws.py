"""Models that draw random numbers."""

import torch
from torch import nn


class Dropped(nn.Module):
    def forward(self, x):
        return nn.functional.dropout(x, 0.3, training=True)


class Coins(nn.Module):
    """Each has a chance near a half."""

    def __init__(self, by_comparing=False):
        super().__init__()
        self.stem = nn.Linear(8, 8)
        self.by_comparing = by_comparing

    def forward(self, x):
        chances = self.stem(x).sigmoid()
        if self.by_comparing:
            return (torch.rand_like(chances) < chances).float()
        return torch.bernoulli(chances)
