"""A model's result depends on nothing but the model."""

import json

import pytest

from tests import support
from tests.run.traces import FORK_MODES, Traces
from tests.support import messages, stages

SEEDED = """
    import random, numpy as np, onnx
    builds = []
    def build():
        builds.append(1)  # would grow if models shared a process
        order = list({'a', 'b', 'c', 'd', 'e'}).index('a')
        model = onnx.load('good.onnx')
        weight = np.random.randn(16, 4) * random.random() * len(builds) + order
        model.graph.initializer[1].CopyFrom(onnx.numpy_helper.from_array(weight.astype('f'), 'w2'))
        return model
"""
NETS = """
    import os, random, torch
    class Net(torch.nn.Module):
        def __init__(self, kind):
            super().__init__()
            self.kind, self.calls, self.linear = kind, 0, torch.nn.Linear(4, 4)
        def forward(self, x):
            y = self.linear(x)
            if self.kind == 'counter':
                self.calls += 1
                return y * self.calls
            if self.kind == 'entropy':
                return y + random.SystemRandom().random()
            if self.kind == 'drifting':
                self.linear.bias.data += 1
            return y.relu()
    def build(kind=None):
        return Net(kind)
"""


def comparable(outcome):
    return {model["name"]: json.dumps({**model, "seconds": None}) for model in outcome.report["models"]}


def test_jobs_order_hash_seed_and_forking_change_nothing(project):
    project.write("good.onnx", support.mlp())
    project.write("wrong.onnx", support.mlp("Tanh", scale=2))
    project.write("seeded.py", SEEDED)
    models = {
        "good": {"source": "good.onnx"},
        "wrong": {"source": "good.onnx", "exported": "wrong.onnx"},
        "seeded": {"source": "seeded.py:build", "exported": "good.onnx"},
        "again": {"source": "seeded.py:build", "exported": "good.onnx"},
    }
    first = project.check(models, "--no-cache", "--jobs", 1, env={"PYTHONHASHSEED": "1"})
    assert [model["status"] for model in first.report["models"]] == ["pass", "fail", "fail", "fail"]
    assert first["seeded"]["ops"] == first["again"]["ops"]
    backwards = dict(reversed(models.items()))
    for seed, env in enumerate(FORK_MODES.values(), 2):
        other = project.check(backwards, "--no-cache", "--jobs", 4, env={"PYTHONHASHSEED": str(seed), **env})
        assert [model["name"] for model in other.report["models"]] == list(backwards)
        assert (other.code, comparable(other)) == (1, comparable(first))


@pytest.fixture(scope="module")
def torch_runs(shared_project):
    shared_project.write("nets.py", NETS)
    models = {
        kind: {"source": "nets.py:build", "args": {"kind": kind}, "inputs": {"x": ["batch", 4]}}
        for kind in ("counter", "entropy", "drifting", "steady")
    }
    traces = Traces(shared_project)
    together = shared_project.check(models, "--no-cache", "--jobs", 2, env=traces.env)
    alone = shared_project.check(None, "--no-cache", "--model", "steady", env={**traces.env, **FORK_MODES["no-fork"]})
    return together, alone, traces


@pytest.mark.parametrize("kind", ["counter", "drifting"])
def test_an_original_that_keeps_state_fails_at_the_write(torch_runs, kind):
    result = torch_runs[0][kind]
    (op,) = support.failed_ops(result)
    assert stages(result) == ["export"] and "+= 1" in op["sources"][0]["code"]


def test_an_original_that_is_not_deterministic_is_not_blamed_on_the_export(torch_runs):
    result = torch_runs[0]["entropy"]
    assert (result["status"], stages(result), support.failed_ops(result)) == ("fail", ["build"], [])
    assert "the original is not deterministic" in messages(result)


def test_a_torch_model_gets_the_same_result_alone_as_among_others(torch_runs):
    together, alone, _ = torch_runs
    assert (alone.code, comparable(alone)["steady"]) == (0, comparable(together)["steady"])


def test_torch_leaves_no_files(torch_runs):
    traces = torch_runs[2]
    assert (traces.left(), {path.name for path in traces.tree()}) == ([], {"nets.py", "onnx-gate.yaml"})
