"""Adopt a project that has faults with one `accept`, and fail only on new ones."""

import subprocess

import pytest
import yaml

from gate.config import accepted
from gate.model import known
from gate.model.plan import KnownFailure
from gate.model.result import Node, Source
from tests.support import GATE, failed_ops, messages, mlp

NET = """
    import torch
    from torch import nn
    from torch.nn import functional

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second, self.third = (nn.Conv2d(2, 2, 1) for _ in range(3))

        def forward(self, x):
            # a place for more
            x = functional.avg_pool2d(self.first(x), 2, divisor_override=3)
            x = functional.interpolate(self.second(x), scale_factor=2.5, mode="bilinear")
            x = self.third(x).tanh()
            x = functional.avg_pool2d(x, 2, divisor_override=1)
            return functional.avg_pool2d(x.sin(), 2, divisor_override=2)

    def build():
        return Net().eval()
"""
MODELS = {"net": {"source": "net.py:build", "inputs": {"x": [1, 2, 14, 14]}, "export": {"exporter": "torchscript"}}}
FOURTH = "x = functional.avg_pool2d(x.cos(), 1, divisor_override=2)"


def accept(project, *words):
    return subprocess.run([GATE, "accept", *words], cwd=project.folder, capture_output=True, text=True)


def entries(project):
    return yaml.safe_load((project.folder / accepted.NAME).read_text())["accepted"]


@pytest.fixture(scope="module")
def adopted(shared_project):
    shared_project.write("net.py", NET)
    shared_project.write("onnx-gate.yaml", {"models": MODELS})
    done = accept(shared_project, "--reason", "the exporter's faults")
    assert done.returncode == 0, done.stdout + done.stderr
    return shared_project


def test_one_accept_records_every_fault_and_the_next_check_is_a_cached_pass(adopted):
    assert sum("divisor_override" in entry["code"] for entry in entries(adopted)) == 3
    assert all(entry["max_error"] > 0 and entry["reason"] == "the exporter's faults" for entry in entries(adopted))
    result = adopted.check().model
    assert (result["status"], result["cached"]) == ("pass", True)


def test_a_new_fault_of_the_same_op_fails_though_the_accepted_lines_have_moved(adopted):
    adopted.write("net.py", NET.replace("# a place for more", f"x = x.sin()\n            {FOURTH}"))
    assert [op["sources"][0]["code"] for op in failed_ops(adopted.check().model)] == [FOURTH]


def test_an_accepted_op_that_gets_much_worse_fails(adopted):
    adopted.write("net.py", NET.replace("# a place for more", "x = x * 100"))
    assert "covers only errors of up to" in messages(adopted.check().model)


def test_a_mended_op_is_a_note_until_it_is_pruned(adopted):
    adopted.write("net.py", NET.replace(", divisor_override=2", ""))
    result = adopted.check().model
    assert result["status"] == "pass" and "accept --prune" in str(result["notes"])
    before = len(entries(adopted))
    assert accept(adopted, "--prune").returncode == 0
    assert len(entries(adopted)) == before - 1


def test_a_command_is_accepted_in_the_folder_of_run(project):
    project.write("source.onnx", mlp())
    edit = "import onnx; m = onnx.load('source.onnx'); m.graph.node[1].op_type = 'Tanh'; onnx.save(m, 'net.onnx')"
    project.write("edit.py", edit)
    assert accept(project, "--reason", "meant", "--", "python", "edit.py").returncode == 0
    assert subprocess.run([GATE, "run", "--", "python", "edit.py"], cwd=project.folder).returncode == 0


@pytest.mark.parametrize(
    ("text", "words"),
    [("accepted: [{model: m}]", "needs the key 'op'"), ("<<<<<<< HEAD\naccepted: [", "not valid YAML")],
)
def test_a_damaged_file_is_refused_with_its_line_and_kept(project, text, words):
    project.write("a.onnx", mlp())
    project.write("onnx-gate.yaml", {"models": {"m": {"source": "a.onnx"}}})
    path = project.write(accepted.NAME, text)
    done = accept(project, "--reason", "why")
    assert (done.returncode, path.read_text()) == (2, text)
    assert f"{accepted.NAME}:" in done.stderr and words in done.stderr


@pytest.mark.parametrize(
    ("keys", "matches"),
    [
        ({"op": "AveragePool node_pool, from aten.avg_pool2d.default"}, True),
        ({"op": "AveragePool+Pad+..., from aten.avg_pool2d.default"}, True),
        ({"op": "AveragePool other_pool, from aten.avg_pool2d.default"}, False),
        ({"op": "AveragePool", "at": "net.py:17"}, True),
        ({"op": "AveragePool", "at": "net.py:18"}, False),
        ({"op": "Average*", "at": "net.py", "code": "x = pool(x)"}, True),
        ({"op": "AveragePool", "code": "y = pool(y)"}, False),
    ],
)
def test_a_known_failure_takes_an_op_as_it_is_printed_and_may_name_its_line(keys, matches):
    nodes = [Node("node_pad", "Pad"), Node("node_pool", "AveragePool")]
    sources = [Source("aten.avg_pool2d.default", None, "net.py", 17, "x = pool(x)")]
    assert known.speaks_of(KnownFailure(reason="why", **keys), nodes, sources, None) == matches
