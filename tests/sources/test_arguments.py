"""Arguments as models really take them, and samples as people keep them."""

import numpy as np
import onnx
import pytest

from tests.support import failed_ops, messages, mlp, random

MODELS = """
    import collections
    import numpy as np
    import pandas
    import torch
    from sklearn import cluster, datasets, linear_model
    from torch import nn
    from torch.utils.data import DataLoader, TensorDataset

    Step = collections.namedtuple("Step", "goal state")

    class Nested(nn.Module):
        def __init__(self, divisor=None):
            super().__init__()
            self.divisor = divisor

        def forward(self, obs, levels, axis, mode, mask):
            pooled = nn.functional.avg_pool2d(levels[0], 2, divisor_override=self.divisor)
            goal = obs["goal"] if isinstance(obs, dict) else obs.goal
            assert mask is None and mode == "soft" and type(axis) is int
            return (pooled - levels[1]).softmax(axis) * goal

    class Plain(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(8, 4)

        def forward(self, x, mask=None):
            return self.layer(x if mask is None else x * mask)

    class Features(nn.Module):
        def forward(self, features):
            features["sum"] = features["a"] - features["b"]
            return features["sum"]

    class Spectrum(nn.Module):
        def forward(self, x):
            return torch.fft.irfft(x)

    class Forces(Plain):
        def forward(self, x):
            x = x.requires_grad_()
            return torch.autograd.grad(x.sin().sum(), x, create_graph=True)[0]

    def nested(axis=1):
        levels = [torch.randn(2, 3, 4, 4), torch.randn(2, 3, 2, 2)]
        return {"obs": Step(torch.randn(()), "s"), "levels": levels, "axis": axis, "mode": "soft", "mask": None}

    def two_axes(): return [nested(1), nested(2)]
    def bare(): return torch.randn(2, 8)
    def pair(): return torch.randn(2, 8), torch.randn(2, 8)
    def loader(): return DataLoader(TensorDataset(torch.randn(40, 8), torch.arange(40)), batch_size=3)
    def labelled(): return [{"x": np.random.randn(2, 8), "labels": np.arange(2), "path": name} for name in "ab"]
    def by_order(): return {"x": torch.randn(2, 8), "keep": torch.randn(2, 8)}
    def features(): return {"a": torch.randn(2, 3), "b": torch.randn(2, 3)}
    def spectrum(): return {"x": np.fft.rfft(np.random.randn(2, 8)).astype(np.complex64)}

    def iris(): return datasets.load_iris(return_X_y=True)
    def table(): return datasets.load_iris(as_frame=True).frame
    def logistic(): return linear_model.LogisticRegression(max_iter=500).fit(*iris())
    def clusters(): return cluster.KMeans(3, random_state=0).fit(iris()[0])
    def on_table(): return linear_model.LogisticRegression(max_iter=500).fit(table().iloc[:, :4], iris()[1])
"""
PLACES = {
    "inputs": {"obs.goal": [1], "levels.0": ["batch", 3, 4, 4], "levels.1": ["batch", 3, 2, 2]},
    "constants": {"axis": 1, "mode": "soft", "mask": None},
}


def torch_model(name, samples=None, exporter="torchscript", **keys):
    if samples and "." not in samples:
        samples = f"models.py:{samples}"
    return {"source": f"models.py:{name}", "samples": samples, "export": {"exporter": exporter}, **keys}


PASSING = {
    "nested": torch_model("Nested", "nested"),
    "places": torch_model("Nested", **PLACES),
    "places-dynamo": torch_model("Nested", exporter="dynamo", **PLACES),
    "dot-in-a-name": torch_model("Plain", inputs={"x.1": [2, 8]}),
    "bare": torch_model("Plain", "bare"),
    "pair": torch_model("Plain", "pair"),
    "loader": torch_model("Plain", "loader"),
    "labelled": torch_model("Plain", "labelled"),
    "by-order": torch_model("Plain", "by_order"),
    "npy": torch_model("Plain", "rows.npy"),
    "features": torch_model("Features", "features"),
    "spectrum": torch_model("Spectrum", "spectrum", "dynamo"),
    "forces": torch_model("Forces", inputs={"x": [2, 8]}),
    "data-sets": {"source": "mlp.onnx", "samples": "test_data_set_*"},
    "npy-for-a-file": {"source": "mlp.onnx", "samples": "rows.npy"},
    "logistic": {"source": "models.py:logistic", "samples": "models.py:iris"},
    "clusters": {"source": "models.py:clusters", "samples": "models.py:iris"},
    "table": {"source": "models.py:on_table", "samples": "models.py:table"},
}


@pytest.fixture(scope="module")
def outcome(shared_project):
    shared_project.write("models.py", MODELS)
    shared_project.write("mlp.onnx", mlp())
    np.save(shared_project.folder / "rows.npy", random(3, 8).astype(np.float64))
    tensor = onnx.numpy_helper.from_array(random(2, 8)).SerializeToString()
    shared_project.write("test_data_set_0/input_0.pb", tensor)
    shared_project.write("cut/test_data_set_0/input_0.pb", tensor[:-9])
    others = {
        "wrong": torch_model("Nested", "nested", args={"divisor": 1}),
        "two-axes": torch_model("Nested", "two_axes"),
        "cut": {"source": "mlp.onnx", "samples": "cut/"},
    }
    return shared_project.check(PASSING | others, "--no-cache")


@pytest.mark.parametrize("name", PASSING)
def test_it_passes_with_no_wrapper(outcome, name):
    assert outcome[name]["status"] == "pass", messages(outcome[name])


def test_a_fault_behind_nested_arguments_is_blamed_on_its_line(outcome):
    (op,) = failed_ops(outcome["wrong"])
    assert "avg_pool2d" in op["sources"][0]["code"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("labelled", "labels, path"),
        ("labelled", "float64"),
        ("loader", "item 1"),
        ("table", "target"),
        ("npy", "float64"),
    ],
)
def test_what_was_changed_in_the_samples_is_noted(outcome, name, words):
    assert words in " ".join(outcome[name]["notes"])


def test_a_name_that_forward_lacks_still_binds_by_order(outcome):
    assert "Mul" in [node["op_type"] for op in outcome["by-order"]["ops"] for node in op["nodes"]]


def test_a_constant_must_be_the_same_in_all_samples(outcome):
    assert outcome["two-axes"]["status"] == "error"
    assert "'axis' is 1 in the first sample and 2 in a later one" in messages(outcome["two-axes"])


def test_a_damaged_tensor_is_named(outcome):
    assert "cut/test_data_set_0/input_0.pb is truncated" in messages(outcome["cut"])
