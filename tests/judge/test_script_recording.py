"""Ops inside scripted code can be called again and measured, like any other."""

import numpy as np
import pytest
import torch

from gate.worker import values
from gate.worker.recording import Recording
from gate.worker.sources import Context
from gate.worker.sources.pytorch import source as pytorch


class Scales(torch.nn.Module):
    def forward(self, x):
        for _ in range(2):
            x = torch.nn.functional.relu(x).to(torch.float32) / 3
        return x.softmax(-1)


@pytest.fixture
def recorded(tmp_path):
    store = values.Store(str(tmp_path))
    source = pytorch.adopt(torch.jit.script(Scales()), Context(str(tmp_path), store, 0))
    feed = {"x": store.save(np.linspace(-1, 1, 8, dtype=np.float32))}
    recording = Recording()
    source.record(feed, recording)
    return source, feed, recording


def test_each_turn_of_a_loop_is_recorded(recorded):
    names = [op["source"]["op"].split(".")[1] for op in recorded[2].ops]
    assert names == ["relu", "div", "relu", "div", "softmax"]


def test_an_op_is_replayed_on_other_values(recorded):
    source, _, recording = recorded
    division = recording.ops[1]
    nines = source.context.store.save(np.full(8, 9, np.float32))
    request = {"recording": recording.key, "ops": [1], "draw": 0, "values": [nines]}
    (result,) = source.replay({**request, "given": division["inputs"], "wanted": division["outputs"]})
    assert values.load(result).tolist() == [3] * 8


def test_rounding_is_measured(recorded):
    source, feed, recording = recorded
    (noise,) = source.rounding({"feed": feed, "ops": None, "tensors": recording.outputs, "rounds": 2})
    assert 0 < values.load(noise).max() < 1e-6
