"""`onnx_gate.check` in this very process, as a user's test calls it."""

import copy
import os
import random
import subprocess
import sys

import nbclient
import nbformat
import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

import onnx_gate
from tests.support import failed_ops, messages, mlp

TRACER = {"exporter": "torchscript"}


class Pooling(nn.Module):
    def forward(self, x):
        return nn.functional.avg_pool2d(x.relu(), 2, divisor_override=1)


class Masked(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(20, 4)

    def forward(self, ids, scale=1.0, *, mask):
        return self.embedding(ids) * mask[..., None] * scale


class Length(nn.Module):
    def forward(self, x):
        return x.sum(0) / len(x)


class Clamped(nn.Module):
    def forward(self, x):
        return x + 1 if torch.onnx.is_in_onnx_export() else x.clamp(max=1) + 1


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def only(result):
    (model,) = result.report["models"]
    return model


def test_a_right_model_passes_and_everything_is_left_as_it_was(tmp_path, capsys):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.ReLU())
    image = torch.randn(2, 3, 8, 8)
    weights, pixels = copy.deepcopy(model.state_dict()), image.clone()
    states = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist(), list(sys.path)
    result = onnx_gate.check(model, (image,), steps=["fp16"])
    result.assert_passed()
    assert result and (result.status, only(result)["coverage"]) == ("pass", 1)
    assert {op["step"] for op in only(result)["ops"]} == {None, "fp16"}
    assert states == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist(), sys.path)
    assert all(module.training for module in model.modules()) and torch.equal(image, pixels)
    assert all(torch.equal(weights[name], tensor) for name, tensor in model.state_dict().items())
    assert (os.getcwd(), os.listdir()) == (str(tmp_path), [])
    assert capsys.readouterr().out == ""


def test_a_failure_names_the_op_and_the_line():
    result = onnx_gate.check(Pooling(), torch.randn(1, 2, 4, 4))
    assert result.status == "fail" and not result
    with pytest.raises(AssertionError, match=r"(?s)AveragePool.*test_check.py:\d+: return nn.functional.avg_pool2d"):
        result.assert_passed()
    assert "AveragePool" in result._repr_html_() and result._repr_html_().startswith("<iframe")


@pytest.mark.filterwarnings("error")
def test_keywords_and_constants_are_passed_on():
    ids, mask = torch.tensor([[1, 2, 3]]), torch.tensor([[1, 1, 0]])
    result = onnx_gate.check(Masked(), (ids, 2.0), {"mask": mask}, export=TRACER)
    assert [port["name"] for port in only(result)["file"]["inputs"]] == ["ids", "mask"]
    result.assert_passed()


def test_the_arguments_are_only_an_example_unless_a_range_or_samples_say_more():
    zeros = torch.zeros(2, 8)
    assert onnx_gate.check(Clamped(), (zeros,), export=TRACER).status == "fail"
    assert onnx_gate.check(Clamped(), (zeros,), export=TRACER, inputs={"x": {"range": [0, 1]}}).status == "pass"
    assert onnx_gate.check(Clamped(), (zeros,), export=TRACER, samples=[torch.rand(2, 8)]).status == "pass"


def export_with_a_batch(model, sample, path):
    torch.onnx.export(
        model, tuple(sample.values()), path, input_names=["rows"], dynamic_axes={"rows": [0]}, dynamo=False
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("route", ["exported", "call", "inputs"])
def test_a_dynamic_axis_is_varied_whoever_declares_it(tmp_path, route):
    export_with_a_batch(Length(), {"x": torch.randn(2, 4)}, "m.onnx")
    keys = {
        "exported": {"exported": tmp_path / "m.onnx"},
        "call": {"export": {"call": export_with_a_batch}},
        "inputs": {"inputs": {"x": ["batch", 4]}, "export": TRACER},
    }
    (op,) = failed_ops(only(onnx_gate.check(Length(), (torch.randn(2, 4),), **keys[route])))
    assert op["sources"][0]["code"] == "return x.sum(0) / len(x)"


def test_other_frameworks_are_taken():
    rows = np.random.default_rng(0).standard_normal((50, 8))
    result = onnx_gate.check(LogisticRegression().fit(rows, rows[:, 0] > 0), (rows[:3],))
    assert result.status == "pass", messages(only(result))
    assert only(result)["file"]["inputs"][0]["shape"][0] != 3
    onnx_gate.check(mlp(), (rows[:3].astype(np.float32),), steps=["optimize"]).assert_passed()


@pytest.mark.parametrize(
    ("arguments", "keys", "kind", "words"),
    [
        (("net.pt", (np.ones(2),)), {}, TypeError, "cannot take this str"),
        ((nn.Linear, (np.ones(2),)), {}, TypeError, "the class Linear"),
        ((nn.ReLU(), {"input": np.ones(2)}), {}, TypeError, "Pass keyword arguments as kwargs="),
        ((nn.ReLU(), ()), {}, TypeError, "give the model's arguments"),
        ((nn.Linear(4, 2), (torch.ones(1, 3),)), {}, ValueError, "does not run on these arguments: RuntimeError: mat1"),
        ((nn.ReLU(), (torch.ones(3),)), {"step": ["fp16"]}, TypeError, "unknown key 'step'.*'steps'"),
        ((nn.ReLU(), (torch.ones(3),)), {"steps": ["fp8"]}, ValueError, "steps"),
        ((nn.ReLU(), (torch.ones(3),)), {"command": "true"}, TypeError, "'command' is a key for a config file"),
        ((nn.ReLU(), (torch.ones(3),)), {"seed": object()}, TypeError, "seed is a object"),
        ((nn.ReLU(), (torch.ones(3),)), {"exported": "gone.onnx"}, FileNotFoundError, "gone.onnx"),
    ],
)
def test_a_bad_argument_raises_with_its_cause(arguments, keys, kind, words):
    with pytest.raises(kind, match=words):
        onnx_gate.check(*arguments, **keys)


def test_an_interrupt_reaches_the_caller():
    class Interrupted(nn.Module):
        calls = 0

        def forward(self, x):
            Interrupted.calls += 1
            if Interrupted.calls == 3:
                raise KeyboardInterrupt
            return x + 1

    model = Interrupted()
    with pytest.raises(KeyboardInterrupt):
        onnx_gate.check(model, (torch.ones(3),))
    assert model.training


def test_it_works_under_xdist_beside_a_gate_py_of_the_project(project):
    project.write("gate.py", "NAME = 'the project'")
    project.write("net.onnx", mlp())
    project.write("wrong.onnx", mlp("Tanh"))
    tests = """
        import numpy as np, onnx, pytest
        import gate, onnx_gate

        @pytest.mark.parametrize("file", ["net.onnx", "wrong.onnx"])
        def test_parity(file):
            result = onnx_gate.check(onnx.load("net.onnx"), (np.ones((1, 8), np.float32),), exported=file)
            assert gate.NAME == "the project"
            result.assert_passed()
    """
    project.write("test_parity.py", tests)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-n", "2"], cwd=project.folder, capture_output=True, text=True
    )
    assert "1 failed, 1 passed" in done.stdout and "Tanh active" in done.stdout, done.stdout


def test_a_notebook_shows_the_report_with_the_line_of_its_cell(tmp_path):
    model = "class Mean(torch.nn.Module):\n    def forward(self, x):\n        return x.sum(0) / len(x)"
    call = "onnx_gate.check(Mean(), (torch.randn(2, 4),), inputs={'x': ['n', 4]}, export={'exporter': 'torchscript'})"
    notebook = nbformat.v4.new_notebook(
        cells=list(map(nbformat.v4.new_code_cell, ["import torch, onnx_gate", model, call]))
    )
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    (shown,) = notebook.cells[-1].outputs
    assert "Cell In[2]:3: return x.sum(0) / len(x)" in shown.data["text/plain"]
    assert shown.data["text/html"].startswith("<iframe")
