"""The models that benchmarks/mutation.py breaks."""

import torch
from torch import nn
from torch.nn import functional

IMAGE, ROWS, FRAMES, IDS = ["batch", 3, 10, 10], ["batch", 12], ["batch", "length", 12], ["batch", "length"]
VOCABULARY = 3000


class Backbone(nn.Sequential):
    shape = IMAGE

    def __init__(self):
        first = nn.Conv2d(3, 6, 3, padding=1), nn.ReLU6(), nn.AvgPool2d(3, 2, 1)
        second = nn.Conv2d(6, 6, 3), nn.GroupNorm(2, 6), nn.LeakyReLU(0.1)
        super().__init__(*first, *second, nn.Flatten(), nn.Linear(54, 5))


class Tabular(nn.Module):
    shape = ROWS

    def __init__(self):
        super().__init__()
        self.hidden, self.head = nn.Linear(12, 24), nn.Linear(24, 2)

    def forward(self, x):
        y = self.head(self.hidden(x.clamp(-8, 8)).relu())
        return torch.cat([y[:, :1].clamp(max=5).exp() * 1000, y[:, 1:].sigmoid() * 0.05], 1)


class Encoder(nn.Module):
    shape = FRAMES

    def __init__(self):
        super().__init__()
        self.norm, self.query, self.value = nn.LayerNorm(12), nn.Linear(12, 12), nn.Linear(12, 12)

    def forward(self, x):
        h = self.norm(x)
        position = torch.arange(x.shape[1])
        is_far = (position[:, None] - position).abs() > 48
        scores = (self.query(h) @ h.transpose(1, 2) * 0.3).masked_fill(is_far, -1e4)
        return functional.gelu(scores.softmax(-1) @ self.value(h))


class Spectrum(nn.Module):
    shape = FRAMES

    def __init__(self):
        super().__init__()
        self.filters, self.head = nn.Linear(12, 8, bias=False), nn.Linear(8, 3)

    def forward(self, x):
        energy = self.filters(x).square() + 1e-6
        return self.head(energy.log() * 0.2).tanh().amax(1)


class Sentences(nn.Module):
    shape = IDS

    def __init__(self):
        super().__init__()
        self.table, self.head = nn.Embedding(VOCABULARY, 12), nn.Linear(12, 6)

    def forward(self, x):
        pooled = self.head(self.table(x).sin()).mean(1)
        return pooled * torch.rsqrt(pooled.square().sum(-1, keepdim=True) + 1e-6)


MODELS = {each.__name__.lower(): each for each in (Backbone, Tabular, Encoder, Spectrum, Sentences)}


def build(name):
    torch.manual_seed(0)
    return MODELS[name]().eval()
