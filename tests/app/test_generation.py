"""A pretrained decoder's own loop over its exported KV cache, against transformers' `generate`."""

import pytest

from tests.support import messages

pytestmark = pytest.mark.slow

MODEL = """
import functools, torch, transformers

NAME = "distilbert/distilgpt2"

@functools.cache
def pretrained():
    return transformers.AutoModelForCausalLM.from_pretrained(NAME, attn_implementation="eager").eval()

class Step(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = pretrained()

    def forward(self, input_ids, position_ids, past):
        cache = transformers.DynamicCache()
        for number in range(past.shape[0]):
            cache.update(past[number, 0], past[number, 1], number)
        logits = self.model(input_ids, position_ids=position_ids, past_key_values=cache, logits_to_keep=1).logits
        return logits, torch.stack([torch.stack([layer.keys, layer.values]) for layer in cache.layers])

def prompts():
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    return [tokenizer(text).input_ids for text in ("The capital of France is", "Once upon a time", "def main():")]

def generate(prompt):
    return pretrained().generate(torch.tensor([prompt]), max_new_tokens=10, min_new_tokens=10, do_sample=False)[0]
"""
APP = """
import functools, numpy as np, onnxruntime

session = functools.cache(onnxruntime.InferenceSession)

def generate(prompt, model):
    text, new, past = list(prompt), list(prompt), np.zeros((6, 2, 1, 12, 0, 64), np.float32)
    for _ in range(10):
        positions = np.arange(len(text) - len(new), len(text))
        feed = {"input_ids": np.array([new]), "position_ids": positions[None], "past": past}
        logits, past = session(model).run(None, feed)
        new = [int(logits[0, -1, :-1].argmax())]
        text += new
    return text
"""


def test_greedy_generation_of_distilgpt2_through_its_kv_cache_equals_generate(project):
    project.write("model.py", MODEL)
    project.write("app.py", APP)
    ids = {"shape": [1, "length"], "dtype": "int64"}
    model = {
        "source": "model.py:Step",
        "inputs": {"input_ids": ids, "position_ids": ids, "past": {"shape": [6, 2, 1, 12, "past", 64]}},
        "app": {"original": "model.py:generate", "shipped": "app.py:generate", "cases": "model.py:prompts"},
    }
    result = project.check({"gpt2": model}, "--no-cache").model
    assert result["status"] == "pass", messages(result)
    assert result["app"] == {"cases": 3, "differing": 0, "where": None, "call": None}
    assert result["coverage"] > 0.95 and result["tried"]["samples"] >= 30
    assert not any("different ways" in note for note in result["notes"])
