"""Correct models in the shapes that real ones have. Each must pass under both exporters."""

import collections
import dataclasses

import numpy as np
import torch
from torch import nn
from torch.nn import functional


class Net(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.stem, self.head, self.function = nn.Linear(8, 8), nn.Linear(8, 4), function

    def forward(self, x):
        return self.function(self, self.stem(x))


Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class Prediction:
    scores: torch.Tensor
    best: torch.Tensor


def nested_outputs():
    return Net(lambda net, h: {"a": [h.relu(), None, Pair(h.tanh(), h.sum(1))], "b": net.head(h)})


def dataclass_output():
    return Net(lambda net, h: Prediction(net.head(h), h.argmax(1)))


def repeated_output():
    return Net(lambda net, h: (h, h))


def random_noise():
    return Net(lambda net, h: net.head(torch.tanh(h + torch.randn_like(h) * 0.1)))


def many_threshold_crossings():
    wide = nn.Linear(8, 100_000)
    net = Net(lambda net, h: torch.floor(net.wide(h.tanh()) * 500) * 2)
    net.wide = wide
    return net


def tiny_probabilities():
    return Net(lambda net, h: torch.sigmoid(h - 14))


def mean_of_tiny_probabilities():
    return Net(lambda net, h: torch.sigmoid(h - 12).mean(1) * 100)


def random_policy():
    def forward(net, h):
        mean = net.head(h) * 0.003
        return torch.distributions.Normal(mean, torch.ones_like(mean), validate_args=False).rsample()

    return Net(forward)


def random_durations():
    """Rounding tips a few durations, and their sum is the length of a draw."""

    def forward(net, h):
        durations = torch.ceil(net.wide(h.tanh()).exp() * 300)
        frames = torch.arange(durations.sum(dtype=torch.float64).long() % 1000 + 1).float()
        return frames.sin() + torch.randn_like(frames)

    net = Net(forward)
    net.wide = nn.Linear(8, 50_000)
    return net


def random_labels():
    def forward(net, h):
        kept = (torch.rand_like(h) < h.sigmoid()).float()
        return torch.multinomial(net.head(h * kept).softmax(1), 1)

    return Net(forward)


def offset_group_norm():
    return Net(lambda net, h: functional.group_norm((h + 1000).reshape(-1, 2, 4), 1).tanh())


def sharp_attention():
    return Net(lambda net, h: functional.scaled_dot_product_attention(*[h.reshape(-1, 1, 2, 4) * 60] * 3))


def nothing_but_rounding():
    return Net(lambda net, h: (h - h.mean(1, keepdim=True)).sum(1))


def masked_logits():
    return Net(lambda net, h: h.masked_fill(torch.arange(8) > 4, -1e9))


def tied_argmax_and_topk():
    return Net(lambda net, h: (h.round().topk(3).indices, h.round().sort(descending=True).indices))


def write_through_a_slice():
    def forward(net, h):
        out = torch.zeros_like(h)
        out[:, :4] = net.head(h)
        out[:, 4:] += 1
        return out.tanh()

    return Net(forward)


class Keywords(nn.Module):
    def forward(self, first, unused=None, *, scale, shift=2.0):
        return first * scale + shift


class Mutates(nn.Module):
    def forward(self, x):
        x.mul_(2)
        return x.relu() + 1


class Starred(nn.Module):
    def forward(self, *tensors):
        return tensors[0] - tensors[1].cos()


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.head = nn.LSTM(8, 6, 2, batch_first=True, bidirectional=True), nn.Linear(12, 4)

    def forward(self, x):
        h, (last, _) = self.rnn(x)
        return self.head(h), last


def transformer():
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2)


def folded_batch_norm():
    net = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.Conv2d(8, 2, 1))
    net[1].running_mean.normal_()
    net[1].running_var.uniform_(0.1, 2)
    return net


class Decoder(nn.Module):
    """One step of a language model, with its KV cache going in and coming out."""

    def __init__(self):
        from transformers import GPT2Config, GPT2LMHeadModel

        super().__init__()
        self.model = GPT2LMHeadModel(GPT2Config(vocab_size=50, n_embd=16, n_layer=1, n_head=2))

    def forward(self, input_ids, keys, values):
        from transformers import DynamicCache

        cache = DynamicCache()
        cache.update(keys, values, 0)
        return self.model(input_ids=input_ids, past_key_values=cache, use_cache=True)


class Conditional(nn.Module):
    def forward(self, x):
        return torch.cond(x.sum() > 0, lambda x: x.sin() * 2, lambda x: x.cos() - 1, (x.tanh(),)) + 1


def scripted():
    return torch.jit.script(nn.Sequential(nn.Linear(8, 8), nn.Tanh()))


def varying_samples():
    generator = np.random.default_rng(0)
    return [{"x": generator.standard_normal((rows, 8), np.float32)} for rows in (4, 1, 7)]
