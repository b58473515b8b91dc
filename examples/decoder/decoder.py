"""A decoder of one layer with a KV cache, and greedy generation in torch."""

import torch
from torch import nn

VOCABULARY, POSITIONS, WIDTH = 50, 64, 32


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.token = nn.Embedding(VOCABULARY, WIDTH)
        self.position = nn.Embedding(POSITIONS, WIDTH)
        self.project = nn.Linear(WIDTH, 3 * WIDTH)
        self.norm = nn.LayerNorm(WIDTH)
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, tokens, positions, keys, values):
        hidden = self.token(tokens) + self.position(positions)
        query, key, value = self.project(hidden).chunk(3, -1)
        keys, values = torch.cat([keys, key], 1), torch.cat([values, value], 1)
        places = torch.arange(keys.shape[1])
        is_future = places > places[keys.shape[1] - tokens.shape[1] :, None]
        scores = (query @ keys.transpose(1, 2) / WIDTH**0.5).masked_fill(is_future, -1e9)
        return self.head(self.norm(hidden + scores.softmax(-1) @ values)), keys, values


def build():
    torch.manual_seed(0)
    return Decoder().eval()


MODEL = build()


def prompts():
    return [[1, 2, 3], [7, 7], [40, 12, 9, 30, 5], [21]]


@torch.no_grad()
def generate(prompt):
    text, new = list(prompt), list(prompt)
    keys = values = torch.zeros(1, 0, WIDTH)
    for _ in range(8):
        positions = torch.arange(len(text) - len(new), len(text))
        logits, keys, values = MODEL(torch.tensor([new]), positions[None], keys, values)
        new = [logits[0, -1].argmax().item()]
        text += new
    return text
