"""Models that draw random numbers."""

import onnx
import torch
from torch import nn


class Dropped(nn.Module):
    def forward(self, x):
        return nn.functional.dropout(x, 0.3, training=True)


class Dice(nn.Module):
    def forward(self, x):
        return x + torch.randint_like(x, 1, 7)


class Picked(nn.Module):
    """One label, which a draw from other probabilities often hits too."""

    def forward(self, x):
        return torch.distributions.Categorical(logits=3 * x, validate_args=False).sample()


class Masked(nn.Module):
    """Most masks keep every element, as one that is not drawn at all would."""

    def forward(self, x):
        return x * torch.empty_like(x).bernoulli_(0.8)


class DroppedBeforeNoise(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Linear(8, 16)

    def forward(self, x):
        h = nn.functional.dropout(self.stem(x), 0.2, training=torch.jit.is_tracing())
        return h.tanh() + torch.randn_like(h)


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


def export_in_a_branch(model, sample, path):
    """As a merged decoder has its nodes."""
    torch.onnx.export(model, tuple(sample.values()), path, dynamo=False, input_names=["x"], output_names=["y"])
    file, helper = onnx.load(path), onnx.helper
    file.graph.node[-1].output[0] = "inner"
    result = helper.make_tensor_value_info("inner", onnx.TensorProto.FLOAT, None)
    body = helper.make_graph(list(file.graph.node), "body", [], [result])
    file.graph.initializer.append(helper.make_tensor("on", onnx.TensorProto.BOOL, [], [True]))
    del file.graph.node[:]
    file.graph.node.append(helper.make_node("If", ["on"], ["y"], then_branch=body, else_branch=body))
    return file
