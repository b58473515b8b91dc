"""Torch and transformers models are cached, and their ways of reading weights are followed."""

import pytest
import torch
from safetensors.torch import save_file
from transformers import BertConfig, BertModel

from tests.cache.cases import told

MODELS = """
import os
import torch

class Scaled(torch.nn.Module):
    def __init__(self, k):
        super().__init__()
        self.k = float(k)

    def forward(self, x):
        return x * self.k

class Branching(torch.nn.Module):
    def forward(self, x):
        return torch.cond(x.sum() > 0, lambda x: x * float(os.environ.get("SCALE", "1")), lambda x: -x, [x])

def loaded():
    return Scaled(torch.load("k.pt", mmap=True))

def safe():
    from safetensors.torch import load_file
    return Scaled(load_file("k.safetensors")["k"])

def scripted():
    return Scaled(torch.jit.load("k.jit").weight.detach())

def mapped():
    return Scaled(torch.from_file("k.raw", size=1))

def pretrained():
    from transformers import AutoModel
    return AutoModel.from_pretrained("team/tiny")
"""
SCALED = ["loaded", "safe", "scripted", "mapped"]
REASONS = {
    "loaded": "k.pt changed",
    "safe": "k.safetensors changed",
    "scripted": "k.jit changed",
    "mapped": "k.raw changed",
    "Branching": "the variable SCALE changed",
    "pretrained": "the branch main of team/tiny has moved",
}


def put(project, hub, k):
    weight = torch.tensor([float(k)])
    torch.save(weight, project.folder / "k.pt")
    save_file({"k": weight}, project.folder / "k.safetensors")
    project.write("k.raw", weight.numpy().tobytes())
    linear = torch.nn.Linear(1, 1)
    linear.weight.data.fill_(k)
    torch.jit.script(linear).save(str(project.folder / "k.jit"))
    repository = hub / "hub" / "models--team--tiny"
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1}
    BertModel(BertConfig(vocab_size=9, **sizes)).save_pretrained(repository / "snapshots" / (str(k) * 40))
    (repository / "refs").mkdir(exist_ok=True)
    (repository / "refs" / "main").write_text(str(k) * 40)
    return {"HF_HOME": str(hub), "HF_HUB_OFFLINE": "1", "SCALE": str(k)}


@pytest.fixture(scope="module")
def runs(shared_project, tmp_path_factory):
    project, hub = shared_project, tmp_path_factory.mktemp("hub")
    project.write("models.py", MODELS)
    models = {name: {"source": f"models.py:{name}", "inputs": {"x": {"shape": [2]}}} for name in REASONS}
    models["pretrained"]["inputs"] = {"input_ids": {"shape": [1, 4], "dtype": "int64"}}
    env = put(project, hub, 2)
    cold = project.check(models, "-v", env=env)
    project.write("README.md", "Unrelated")
    warm = project.check(None, "-v", env={**env, "TERM": "other", "CI": "1", "COLUMNS": "7"})
    return cold, warm, project.check(None, "-v", env=put(project, hub, 3))


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("name", REASONS)
def test_it_is_cached_until_its_weights_change(runs, name):
    verdicts = [(run[name]["status"], run[name]["cached"]) for run in runs]
    assert verdicts == [("pass", False), ("pass", True), ("pass", False)], [told(run, name) for run in runs]
    assert REASONS[name] in told(runs[2], name)
