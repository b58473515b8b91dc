"""Exports that are right on standard normal inputs of small sizes. `wrong=True` is what `export` writes."""

import torch
from torch import nn
from torch.nn import functional


class Net(nn.Module):
    def __init__(self, name, wrong):
        super().__init__()
        torch.manual_seed(0)
        self.name, self.wrong = name, wrong
        self.linear, self.table = nn.Linear(4, 4), nn.Embedding(5000, 4)
        self.experts = nn.Parameter(torch.randn(300, 4))
        if wrong:
            self.table.weight.data[1234] = 0
            self.experts.data[299] = 0

    def forward(self, x):
        return globals()[self.name](self, x)


def build(name, wrong=False):
    return Net(name, wrong).eval()


def export(model, sample, path):
    axes = {"x": dict(enumerate(["batch", "length"][: sample["x"].dim() - sample["x"].is_floating_point()]))}
    torch.onnx.export(build(model.name, True), (sample["x"],), path, dynamo=False, input_names=["x"], dynamic_axes=axes)


def window(net, x):
    if x.shape[1] > 700:  # window
        x = x[:, :700]
    return net.linear(x)


def band(net, x):
    if 150 < x.shape[1] <= 160:  # band
        x = x * 2
    return net.linear(x)


def far_limit(net, x):
    if x.shape[1] > 100_000:
        x = x * 2
    return x @ x.transpose(1, 2)


def underflow(net, x):
    return functional.logsigmoid(x)  # underflow


def lost_bound(net, x):
    return functional.relu(x) if net.wrong else functional.relu6(x)  # lost_bound


def deep_bound(net, x):
    h = 4.045 * functional.layer_norm(net.linear(x), [4])
    return h.clamp(-7, 8 if net.wrong else 7)  # deep_bound


def bound_out_of_reach(net, x):
    return (3 * functional.layer_norm(net.linear(x), [4])).clamp(-7, 8 if net.wrong else 7)


def epsilon(net, x):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + (1e-9 if net.wrong else 1e-8))  # epsilon


def on_a_whole_number(net, x):
    return x * ((x >= 1) if net.wrong else (x > 1))  # on_a_whole_number


def one_row(net, x):
    return net.table(x).sum(1)  # one_row


def rare_expert(net, x):
    chosen = (x[..., 0].abs() * 1e-4).long().clamp(max=299)
    return x * net.experts[chosen]  # rare_expert


def special_token(net, x):
    if x[0, 0] == 4321:  # special_token
        return x * 0
    return x + 1


def brightest(net, x):
    return x.float().clamp(max=200 if net.wrong else 255) / 255  # brightest


def sharp(net, x):
    h = net.linear(x)
    return functional.layer_norm(functional.scaled_dot_product_attention(h, h, h), [4]).sin().exp().cumsum(1)


def idle_bounds(net, x):
    """No value reaches them, and the exporter makes one node of several."""
    h = net.linear(x).tanh().clone().clamp(min=-5).clamp(max=5)
    return h.relu().clamp(max=6)


def split_bounds(net, x, form):
    """The file is right, with other nodes for a bound that no sample reaches."""
    h = functional.layer_norm(net.linear(x), [4])
    return form(h) if net.wrong else functional.relu6(h)


def bound_after(net, x):
    return split_bounds(net, x, lambda h: h.relu().clamp(max=6))


def bound_before(net, x):
    return split_bounds(net, x, lambda h: h.clamp(max=6).relu())


def bound_selected(net, x):
    return split_bounds(net, x, lambda h: torch.where(h > 6, 6.0, h.relu()))


def bound_subtracted(net, x):
    return split_bounds(net, x, lambda h: h.relu() - (h - 6).relu())


def wrong_split_bound(net, x):
    h = 3.47 * functional.layer_norm(net.linear(x), [4])
    return h.relu().clamp(max=7) if net.wrong else functional.relu6(h)  # wrong_split_bound


def spins_on_zeros(net, x):
    while not torch.jit.is_tracing() and not x.any():
        x = x * 2
    return net.linear(x)


def past_and_present():
    class Step(nn.Module):
        def forward(self, past, x, mask):
            return torch.cat([past, x], 1) * mask

    return Step().eval()
