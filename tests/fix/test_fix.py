"""`onnx-gate fix` on real faults of torch's exporters."""

import os
import subprocess
import sys

import pytest

from tests.support import GATE, failed_ops, mlp

pytestmark = pytest.mark.slow

NET = """
    import torch
    import torch.nn.functional as F
    from torch import nn


    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Conv2d(2, 2, 1)
            self.pool = nn.AvgPool2d((2, 3), divisor_override=4)

        def forward(self, x, y=None):
            h = self.stem(x)
            BODY
            return h


    def build():
        torch.manual_seed(0)
        return Net().eval()
"""
TRACED = {"source": "net.py:build", "inputs": {"x": ["batch", 2, 6, 9]}, "export": {"exporter": "torchscript"}}
POOL = "h = F.avg_pool2d(h, 2, divisor_override=3)"
SCRIPT = """
    import torch
    from {module} import build

    x = torch.randn(1, 2, 6, 9)
    torch.onnx.export(build(), {example}, "net.onnx", dynamo={dynamo}, opset_version={opset})
"""


def net(*lines):
    return NET.replace("BODY", "\n            ".join(lines))


def script(module="net", example="(x,)", opset=18, dynamo=False):
    return SCRIPT.format(module=module, example=example, opset=opset, dynamo=dynamo)


def fix(project, *words, env=None):
    command = [GATE, "fix", *words]
    return subprocess.run(command, cwd=project.folder, env=os.environ | (env or {}), capture_output=True, text=True)


def changed_lines(done):
    return [line.strip() for line in done.stdout.splitlines() if line[:1] in "+-" and line[:3] not in ("+++", "---")]


def test_two_faults_give_one_diff_that_git_applies_and_with_which_the_gate_passes(project):
    path = project.write("net.py", net(POOL, "h = h / len(h)"))
    before = path.read_text()
    project.git("init")
    failed = failed_ops(project.check({"net": TRACED}).model)
    assert "run `onnx-gate fix`" in failed[0]["next_step"]
    done = fix(project)
    assert (done.returncode, path.read_text()) == (0, before), done.stderr
    assert "h / h.shape[0]" in done.stdout and len(changed_lines(done)) == 4
    subprocess.run(["git", "apply"], input=done.stdout, text=True, cwd=project.folder, check=True)
    assert project.check().code == 0
    assert (fix(project).returncode, fix(project).stdout) == (0, "")


def test_a_layer_is_replaced_where_it_is_made_and_keeps_its_weights_names(project):
    project.write("net.py", net("h = self.pool(h)"))
    project.write("onnx-gate.yaml", {"models": {"net": TRACED}})
    project.write("keys.py", "import net; print(list(net.build().state_dict()), type(net.build().pool).__name__)")
    assert fix(project, "--write").returncode == 0
    said = subprocess.run([sys.executable, "-B", "keys.py"], cwd=project.folder, capture_output=True, text=True).stdout
    assert said == "['stem.weight', 'stem.bias'] _AvgPool2d\n"


def test_a_change_that_makes_the_gate_pass_but_the_model_compute_something_else_is_refused(project):
    path = project.write("net.py", net("if x.mean() > 0:", "    h = F.pad(h, (1, -1))"))
    project.write("onnx-gate.yaml", {"models": {"net": TRACED}})
    before = path.read_text()
    done = fix(project, "--write", "--tries", "1")
    assert "trying to run these lines every time" in done.stderr
    assert (done.returncode, done.stdout, path.read_text()) == (1, "", before)


def test_a_refused_branch_is_not_mended_by_letting_the_tracer_freeze_it(project):
    project.write("net.py", net("if x.abs().max() < 1e30:", "    h.add_(1)"))
    project.write("onnx-gate.yaml", {"models": {"net": {"source": "net.py:build", "inputs": {"x": [1, 2, 6, 9]}}}})
    done = fix(project)
    assert (done.returncode, done.stdout) == (1, "")


def test_a_change_that_breaks_another_model_is_refused(project):
    project.write("net.py", net("h = h / len(h if y is None else [1, 2])"))
    other = TRACED | {"inputs": {"x": [1, 2, 6, 9], "y": [1]}}
    project.write("onnx-gate.yaml", {"models": {"net": TRACED, "other": other}})
    done = fix(project, "--tries", "1", "--model", "net")
    assert "Checking the changed model" in done.stderr
    assert (done.returncode, done.stdout) == (1, "")


def test_a_commands_model_is_mended_in_its_package_and_no_trial_touches_its_file(project):
    project.write("lib/acme/__init__.py", "")
    project.write("lib/acme/net.py", net(POOL))
    project.write("export.py", script("acme.net"))
    as_if_installed = {"PYTHONPATH": str(project.folder / "lib")}
    run = subprocess.run(
        [GATE, "run", "--", "python", "export.py"],
        cwd=project.folder,
        env=os.environ | as_if_installed,
        capture_output=True,
        text=True,
    )
    assert "`onnx-gate fix -- python export.py`" in run.stdout
    exported = (project.folder / "net.onnx").read_bytes()
    done = fix(project, "--", "python", "export.py", env=as_if_installed)
    assert done.returncode == 0 and "+++ b/lib/acme/net.py" in done.stdout, done.stderr
    assert (project.folder / "net.onnx").read_bytes() == exported


@pytest.mark.parametrize(
    ("line", "call", "new"),
    [
        ("h = h.tril()", {"opset": 13}, "opset_version=14"),
        ("h = h - y.sin()", {"example": "(x, x)", "dynamo": True}, "(x, x.clone())"),
    ],
)
def test_the_export_call_is_changed(project, line, call, new):
    project.write("net.py", net(line))
    path = project.write("export.py", script(**call))
    done = fix(project, "--write", "--", "python", "export.py")
    assert done.returncode == 0 and new in path.read_text() and len(changed_lines(done)) == 2, done.stderr


def test_a_failure_that_no_change_of_code_could_mend_is_left_with_its_reason(project):
    project.write("a.onnx", mlp())
    project.write("b.onnx", mlp("Tanh"))
    models = {"kept": {"source": "a.onnx", "exported": "b.onnx"}, "lost": {"source": "none.py:build"}}
    project.write("onnx-gate.yaml", {"models": models})
    done = fix(project, "--write")
    assert (done.returncode, done.stdout) == (2, "")
    assert (
        "kept: no fix for Tanh active, from Relu: none is known" in done.stderr
        and "there is no file none.py" in done.stderr
    )
