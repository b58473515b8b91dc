"""Models whose blame is easy to get wrong. The guilty line of each ends in a comment with its name."""

import collections
import io
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import rnn


class Net(nn.Module):
    def __init__(self, middle):
        super().__init__()
        self.stem, self.middle, self.head = nn.Linear(8, 8), middle, nn.Linear(8, 4)

    def forward(self, x):
        return self.head(self.middle(torch.tanh(self.stem(x))))


class Calls(nn.Module):
    """Runs a function that may keep what it likes in the module."""

    def __init__(self, function):
        super().__init__()
        self.function, self.count, self.table = function, 0, None
        self.history = collections.deque(maxlen=3)
        self.register_buffer("level", torch.zeros(8))

    def forward(self, h):
        self.count += 1
        return self.function(self, h)


def build(name):
    middle = globals()[name]
    if isinstance(middle, type):
        return Net(middle()).eval()
    return Net(Calls(middle)).eval()


# State


def replaced_buffer(module, h):
    module.level = module.level / 2 + h.mean(0)  # replaced_buffer
    return h - module.level


def buffer_written_in_place(module, h):
    module.level.data[:4] += h[0, :4]  # buffer_written_in_place
    return h - module.level


def growing_history(module, h):
    module.history.append(h.sum(0))  # growing_history
    return h + torch.stack(list(module.history)).mean(0)


def state_beside_noise(module, h):
    module.last = h.mean() + getattr(module, "last", 0)  # state_beside_noise
    return h * module.last + torch.rand_like(h)


def filled_cache(module, h):
    if module.table is None:
        module.table = torch.arange(8.0).cos()
    return h * module.table


def unread_buffer(module, h):
    module.level += h.detach().mean(0)
    return h.sin()


# Scripted code and control flow


class Halves(NamedTuple):
    low: torch.Tensor
    high: torch.Tensor


@torch.jit.script
def halves(h, turns: int = 2):
    parts = []
    for turn in range(turns):
        parts.append(functional.relu(h[:, 4 * turn : 4 * turn + 4] + 0.5).to(torch.float32))
    return Halves(parts[0], parts[1].softmax(-1) * torch.tensor([1.0, 2.0, 3.0, 4.0]))


def scripted_function(module, h):
    both = halves(h)
    return torch.cat([both.high, both.low], 1)


class Pools(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(8, 8)

    def forward(self, h):
        h = self.mix(h)
        h = functional.softplus(h * 3, beta=2.0, threshold=1.0)  # scripted, traced, loaded
        return h.cos()


def scripted():
    return torch.jit.script(Net(Pools()).eval())


def traced():
    return torch.jit.trace(Net(Pools()).eval(), torch.ones(2, 8))


def loaded():
    return torch.jit.load(io.BytesIO(scripted().save_to_buffer()))


class Sums(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(8))

    def forward(self, h):
        self.total = self.total + h.sum(0)  # scripted_state
        return h * self.total


def scripted_state():
    return torch.jit.script(Net(Sums()).eval())


class Chooses(nn.Module):
    def forward(self, x):
        return torch.cond(x.sum() > 0, lambda x: x.sin() * 2, lambda x: x.cos() * 2, (x,))


@torch.jit.script
def forked(h):
    return torch.jit.wait(torch.jit.fork(torch.sin, h)) * 2


def unreadable_script(module, h):
    return forked(h)


@torch.jit.script
def either(h):
    if bool(h[0, 0] > h[0, 1]):
        return h.sin()
    return h.cos() * 2


def scripted_branch(module, h):
    return either(h)


# Translations and shapes


class Rounds(torch.autograd.Function):
    @staticmethod
    def forward(context, h):
        if h[0, 0] > h[0, 1]:
            return h.floor()
        return h.round()

    @staticmethod
    def symbolic(graph, h):
        return graph.op("Floor", h)


rounds = Rounds.apply


def own_translation(module, h):
    h = h * 9
    return rounds(h)  # own_translation


class Unpacks(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.head = nn.LSTM(8, 3, batch_first=True, bidirectional=True), nn.Linear(6, 2)

    def forward(self, x, lengths):
        states = self.cell(rnn.pack_padded_sequence(x, lengths, batch_first=True))[0]
        padded = rnn.pad_packed_sequence(states, batch_first=True)[0]  # unpacked
        return self.head(padded).tanh()


def padded_rows():
    return [{"x": torch.randn(2, 5, 8), "lengths": torch.tensor(lengths)} for lengths in ([5, 2], [3, 2])]


def skipped_in_export(module, h):
    h = h * 3
    if not torch.onnx.is_in_onnx_export():
        h = h.clamp(max=1)  # skipped_in_export
    return h.exp()


def rank_skipped_in_export(module, h):
    if not torch.onnx.is_in_onnx_export():
        h = h[:, None]  # rank_skipped_in_export
    return h.exp()


class Spectral(nn.Module):
    def forward(self, image):
        spectrum = torch.fft.rfftn(image.tanh(), dim=(2, 3), norm="ortho")
        louder = torch.complex(spectrum.real.relu(), spectrum.imag)
        return torch.fft.irfftn(louder, s=image.shape[2:], dim=(2, 3), norm="ortho").sin()  # spectral


def lower_triangle(module, h):
    return h.tril()  # lower_triangle


class Normalizes(nn.BatchNorm1d):
    def __init__(self):
        super().__init__(8)


def with_other_weights(model, sample, path):
    with torch.no_grad():
        model.head.weight.mul_(1.5)
    torch.onnx.export(model, (sample["x"],), path, dynamo=False, input_names=["x"], dynamic_axes={"x": [0]})


def in_training_mode(model, sample, path):
    options = {"training": torch.onnx.TrainingMode.TRAINING, "do_constant_folding": False}
    torch.onnx.export(model, (sample["x"],), path, dynamo=False, input_names=["x"], **options)


def attention():
    return nn.TransformerEncoderLayer(8, 2, 8, batch_first=True).eval()
