"""Frameworks that the gate does not know: through an adapter, or as a plain callable."""

import shutil

import pytest

from tests.support import REPOSITORY, failed_ops, messages, model

ADAPTERS = """
import numpy as np
from adapter import Chain

class Box:
    def __init__(self, array):
        self.array = array
    def numpy(self):
        return self.array

class Boxed(Chain):
    def record(self, inputs, recorder):
        x = Box(inputs["x"])
        recorder.input("x", x)
        for number, step in enumerate(self.steps):
            result = Box(step(x.array))
            recorder.op(type(step).__name__, [x], [result], name=f"step {number}")
            x = result
        return x

class Blind:
    def __init__(self, model):
        self.chain = Chain(model)
        self.inputs, self.run, self.export = self.chain.inputs, self.chain.run, self.chain.export

class Copies(Chain):
    def record(self, inputs, recorder):
        return super().record(inputs, recorder).copy()

class BadInputs(Chain):
    def __init__(self, model):
        self.inputs = ["x"]

def nothing(model):
    return None
"""
CALLABLES = """
import numpy as np

def difference():
    def subtract(b, a):
        return {"sum": a + b, "difference": a.astype(np.float64) - b}
    return subtract

def product():
    return lambda a, b: {"sum": a + b, "difference": a * b}

def with_torch():
    import torch
    return lambda a, b: (torch.sub(a, b), torch.add(a, b))

def table():
    return {"weights": 1}
"""
PAIR = """g (float[n, 4] a, float[n, 4] b) => (float[n, 4] difference, float[n, 4] sum) {
    difference = Sub(a, b)
    sum = Add(a, b)
}"""


@pytest.fixture(scope="module")
def outcome(shared_project):
    shutil.copytree(REPOSITORY / "examples" / "adapter", shared_project.folder, dirs_exist_ok=True)
    shared_project.write("others.py", ADAPTERS)
    shared_project.write("plain.py", CALLABLES)
    shared_project.write("pair.onnx", model(PAIR))
    steep = {"source": "models.py:network", "args": {"slope": 0.2}, "adapter": "adapter.py:Chain"}
    models = {"steep": steep, "gentle": steep | {"args": {"slope": 0.01}}}
    for name in ("Boxed", "Blind", "Copies", "BadInputs", "nothing"):
        models[name] = steep | {"adapter": f"others.py:{name}"}
    for name in ("difference", "product", "with_torch", "table"):
        models[name] = {"source": f"plain.py:{name}", "exported": "pair.onnx"}
    models["no_file"] = {"source": "plain.py:difference", "inputs": {"a": [2, 4], "b": [2, 4]}}
    return shared_project.check(models, "--no-cache")


def test_a_toy_framework_is_judged_op_by_op(outcome):
    result = outcome["gentle"]
    assert (result["status"], result["isolation"]) == ("pass", 1)
    assert [op["sources"][0]["op"] for op in result["ops"]] == ["Dense", "Leaky", "Dense"]


def test_its_fault_is_blamed_on_its_op_and_line(outcome):
    (op,) = failed_ops(outcome["steep"])
    (source,) = op["sources"]
    assert (source["op"], source["file"], source["code"]) == ("Leaky", "models.py", "Leaky(slope),")


def test_tensors_need_not_be_numpys(outcome):
    (op,) = failed_ops(outcome["Boxed"])
    assert [source["name"] for source in op["sources"]] == ["step 1"]


def test_an_adapter_that_records_nothing_is_judged_on_its_outputs(outcome):
    assert outcome["Blind"]["status"] == "fail"
    assert "only the outputs are compared" in outcome["Blind"]["notes"][0]


@pytest.mark.parametrize("name", ["difference", "with_torch"])
def test_a_plain_callable_passes_on_its_outputs_and_the_report_says_so(outcome, name):
    result = outcome[name]
    assert (result["status"], result["coverage"], result["isolation"]) == ("pass", 1, 0)
    assert "only its outputs are compared" in result["notes"][0]


def test_a_plain_callable_that_differs_fails_at_its_definition(outcome):
    (op,) = failed_ops(outcome["product"])
    assert "a * b" in op["sources"][0]["code"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("table", ["a dict", "callable", "'adapter'"]),
        ("no_file", ["'exported'", "'export.call'", "'adapter'"]),
        ("nothing", ["others.py:nothing", "no 'run(inputs)'"]),
        ("Copies", ["output 0", "recorder.op"]),
        ("BadInputs", ["others.py:BadInputs", "must look like"]),
    ],
)
def test_what_cannot_be_judged_has_no_verdict(outcome, name, words):
    assert outcome[name]["status"] == "error"
    assert all(word in messages(outcome[name]) for word in words), messages(outcome[name])
