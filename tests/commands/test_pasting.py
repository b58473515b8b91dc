"""Whatever YAML a report prints is accepted where it would be pasted, and does what the report says."""

import functools
import re

import numpy as np
import pytest
import yaml

from gate import pasted
from tests.support import mlp, model

pytestmark = pytest.mark.slow

NET = """
    import torch
    import torch.nn.functional as F


    class Net(torch.nn.Module):
        def forward(self, x):
            return {}


    def build():
        return Net().eval()


    if __name__ == "__main__":
        torch.onnx.export(
            build(), (torch.rand(2, 5),), "net.onnx", input_names=["x"], dynamic_axes={{"x": [1]}}, dynamo=False
        )
"""
LARGE_VALUES, LONG_ROWS = "F.logsigmoid(x)", "x * 2 if x.shape[1] > 20 else x.sin()"
TRACED = {"inputs": {"x": [2, "length"]}, "export": {"exporter": "torchscript"}}
FIXED = {"inputs": {"x": [2, 5]}}
# By name: what the model returns, its keys, and the key that the report must offer.
TORCH = {
    "range": (LARGE_VALUES, TRACED, "inputs"),
    "dims": (LONG_ROWS, TRACED, "dims"),
    "range_of_a_command": (LARGE_VALUES, None, "inputs"),
    "dims_of_a_command": (LONG_ROWS, None, "dims"),
    "optimizer": ("(x.relu() + 1e-8).log()", FIXED, "export"),
    "exporter": ("x.sin() if x.isfinite().all() else x", FIXED, "export"),
}
SCALED = "m (float[n, 30] x) => (float[n, 30] y) {{ {} }}"
IN_HALF = "half = Cast<to = 10>(x)\n bent = Tanh(half)\n y = Cast<to = 1>(bent)"
FILES = {
    "tolerance": (mlp(), mlp(scale=1.002), "tolerance"),
    "budget": (model(SCALED.format("y = Tanh(x)")), model(SCALED.format(IN_HALF)), "tolerance"),
    "range_of_a_file": (
        model(SCALED.format("y = Identity(x)")),
        model(SCALED.format("y = Min(x, top)"), top=np.float32(9)),
        "inputs",
    ),
}


def offered(text):
    return [yaml.safe_load(each) for each in dict.fromkeys(re.findall(r"`(\w+: \{.*?\})`", text))]


def merged(keys, more):
    both = [key for key in more if isinstance(keys.get(key), dict) and isinstance(more[key], dict)]
    return keys | more | {key: merged(keys[key], more[key]) for key in both}


def paste_and_check(project, keys, key):
    before = project.check({"m": keys}, "--no-cache")
    snippets = offered(before.stdout)
    assert before.code == 1 and any(key in each for each in snippets), before.stdout
    for snippet in snippets:
        keys = merged(keys, snippet)
    after = project.check({"m": keys}, "--no-cache")
    assert after.code == 0, f"{snippets}\n{after.stdout}{after.stderr}"
    return snippets


@pytest.mark.parametrize("name", TORCH)
def test_what_is_offered_for_a_torch_model_makes_it_pass(project, name):
    returned, keys, key = TORCH[name]
    project.write("net.py", NET.format(returned))
    paste_and_check(project, {"source": "net.py:build", **keys} if keys else {"command": "python net.py"}, key)


@pytest.mark.parametrize("name", FILES)
def test_what_is_offered_for_a_file_makes_it_pass(project, name):
    original, converted, key = FILES[name]
    project.write("a.onnx", original)
    project.write("b.onnx", converted)
    paste_and_check(project, {"source": "a.onnx", "exported": "b.onnx"}, key)


def test_no_tolerance_is_offered_for_a_gross_error_and_no_range_that_no_data_has(project):
    project.write("a.onnx", model(SCALED.format("y = Identity(x)")))
    project.write("gross.onnx", model(SCALED.format("y = Mul(x, k)"), k=np.float32(1.5)))
    near_zero = SCALED.format("a = Abs(x)\n c = Less(a, k)\n y = Where(c, one, x)")
    project.write("zero.onnx", model(near_zero, k=np.float32(1e-7), one=np.float32(1)))
    outcome = project.check({name: {"source": "a.onnx", "exported": f"{name}.onnx"} for name in ("gross", "zero")})
    assert [each["status"] for each in outcome.report["models"]] == ["fail", "fail"]
    assert offered(outcome.stdout) == []


@pytest.mark.parametrize(
    "name", ["x", "input.1", "onnx::Gemm_0", "a, b", "true", "7", "#", "é: {", "*", "serve.py:load"]
)
def test_any_name_comes_back_as_it_was(name):
    keys = {"files": {name: {"source": name}}}
    assert yaml.safe_load(pasted.keys(**keys).strip("`")) == keys


def test_a_tolerance_for_a_step_is_offered_under_that_step(project):
    project.write("a.onnx", mlp())
    project.write("b.onnx", mlp(scale=1.002))
    project.write("steps.py", "import onnx\n\ndef stale(model):\n    return onnx.load('b.onnx')\n")
    step = {"call": "steps.py:stale"}
    said = project.check({"m": {"source": "a.onnx", "steps": [step]}}).stdout
    assert said.count("}` under the step call") == len(offered(said)) == 2
    step = functools.reduce(merged, offered(said), step)
    assert project.check({"m": {"source": "a.onnx", "steps": [step]}}).code == 0
