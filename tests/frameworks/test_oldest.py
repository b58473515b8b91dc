"""The oldest torch, onnx and onnxruntime that are supported, in an environment that .ci/run builds."""

import shutil

import pytest

from tests.support import REPOSITORY, failed_ops, messages
from tests.tools import missing

pytestmark = pytest.mark.converters

OLDEST = REPOSITORY / ".venv-oldest"
MORE = """
    import torch

    def encoder():
        return torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1)

    class Masked(torch.nn.Linear):
        def forward(self, x, scale=None, mask=None):
            return super().forward(x) * mask

    def masked():
        return Masked(4, 4)
"""
EXPORT = """
    import sys, torch, net

    torch.onnx.export(net.build().eval(), (torch.randn(2, 3, 8, 8),), sys.argv[1] + "/net.onnx")
    torch.onnx._export(net.build().eval(), (torch.randn(2, 3, 8, 8),), sys.argv[1] + "/private.onnx")
"""
NET = {"source": "net.py:build", "inputs": {"image": {"shape": ["batch", 3, 8, 8]}}}
RIGHT = {
    "plain": NET,
    "int8": {**NET, "steps": ["int8"]},
    "int8-static": {
        **NET,
        "inputs": {"image": {"shape": ["batch", 3, 8, 8], "range": [0, 1]}},
        "steps": ["int8-static"],
    },
    "attention": {"source": "more.py:encoder", "inputs": {"src": {"shape": ["batch", 5, 8]}}},
    "keywords": {"source": "more.py:masked", "inputs": {"x": {"shape": ["n", 4]}, "mask": {"shape": ["n", 4]}}},
}
OTHERS = {
    "script": {"command": "python export.py {out}"},
    "wrong": {**NET, "args": {"divisor": 1}},
    "dynamo": {**NET, "export": {"exporter": "dynamo"}},
    "opset": {**NET, "export": {"opset": 21}},
}


@pytest.fixture(scope="module")
def outcome(shared_project):
    if not (OLDEST / "ready").exists():
        missing("torch 2.1")
    shutil.copy(REPOSITORY / "examples/torch/net.py", shared_project.folder)
    shared_project.write("more.py", MORE)
    shared_project.write("export.py", EXPORT)
    return shared_project.check(RIGHT | OTHERS, "--python", OLDEST / "bin/python")


@pytest.mark.parametrize("name", [*RIGHT, "script/net", "script/private"])
def test_a_correct_export_passes(outcome, name):
    assert (outcome[name]["status"], outcome[name]["coverage"]) == ("pass", 1), messages(outcome[name])


def test_the_report_names_the_versions_and_the_exporter(outcome):
    plain = outcome["plain"]
    assert plain["versions"]["torch"].startswith("2.1.")
    assert (plain["runtimes"][0]["version"], plain["exporter"]) == ("1.20.1", "torchscript")
    assert "the torchscript exporter" in outcome.stdout


def test_a_fault_is_blamed_on_its_line(outcome):
    (op,) = failed_ops(outcome["wrong"])
    assert (op["sources"][0]["file"], op["sources"][0]["line"]) == ("net.py", 17)


@pytest.mark.parametrize(("name", "remedy"), [("dynamo", "export.exporter to torchscript"), ("opset", "export.opset")])
def test_what_it_cannot_do_is_no_verdict_with_the_remedy(outcome, name, remedy):
    assert (outcome.code, outcome[name]["status"]) == (2, "error")
    assert remedy in messages(outcome[name])
