"""The faults of faults.py, each behind an op that hides it."""

import faults
import torch

HIDERS = {
    "argmax": lambda h: h.argmax(-1),
    "threshold": lambda h: h > 1e6,
    "empty_filter": lambda h: h[h > 1e6] * 2,
    "saturation": lambda h: torch.tanh(h + 1e6),
    "random_draw": lambda h: torch.rand_like(h) < torch.sigmoid(h),
}


def build(name, hider, double=False, headless=False):
    fault = getattr(faults, name)

    def hidden(net, h):
        return HIDERS[hider](fault(net, h))

    net = faults.Net(hidden, headless=True)
    return (net.double() if double else net).eval()
