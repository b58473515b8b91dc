import shutil

import pytest

from tests.frameworks.support import check
from tests.support import REPOSITORY

pytestmark = pytest.mark.converters


@pytest.mark.parametrize(
    ("folder", "config", "rows"),
    [
        ("mxnet", "onnx-gate.yaml", ["Deconvolution 16/24", "tile 9/9", "BilinearResize2D 12/24", "RNN 5/16"]),
        ("mxnet", "import.yaml", ["Conv 8/12"]),
        ("relay", "onnx-gate.yaml", ["layout_transform 4/6", "clip 4/8", "expand_dims 6/16"]),
    ],
)
def test_a_suite_passes_with_the_faults_that_it_lists(project, folder, config, rows):
    shutil.copytree(REPOSITORY / "examples" / folder, project.folder, dirs_exist_ok=True)
    outcome = project.check(None, "--no-cache", "--config", config)
    assert outcome.code == 0, outcome.stdout
    assert all(row in outcome.stdout for row in rows), outcome.stdout
    assert all(op["status"] != "unchecked" for model in outcome.report["models"] for op in model["ops"])


@pytest.mark.parametrize("env", [{}, {"ONNX_GATE_NO_FORK": "1"}], ids=["forked", "started afresh"])
def test_torch_mxnet_and_relay_pass_in_one_run(project, env):
    for name in ("mxnet", "relay"):
        shutil.copytree(REPOSITORY / "examples" / name, project.folder / f"{name}_suite")
    project.write("net.py", "import torch\ndef build(): return torch.nn.Linear(4, 2).eval()")
    models = {
        "torch": {"source": "net.py:build", "inputs": {"x": {"shape": ["batch", 4]}}},
        "mxnet": {
            "source": "mxnet_suite/operators.py:tile",
            "args": {"reps": [2, 3]},
            "inputs": {"data": {"shape": ["batch", 4]}},
            "environment": "mxnet",
            "export": {"opset": 17},
        },
        "relay": {
            "source": "relay_suite/operators.py:clip",
            "args": {"low": 0, "high": 1, "dtype": "float32"},
            "environment": "relay",
        },
    }
    outcome = check(project, models, "--no-cache", env=env)
    assert outcome.code == 0, outcome.stdout
    assert [(model["name"], model["coverage"]) for model in outcome.report["models"]] == [(name, 1) for name in models]
    assert len({model["python"] for model in outcome.report["models"]}) == 3
    assert all(
        package in outcome[name]["versions"] for name, package in zip(models, ["torch", "mxnet", "tvm"], strict=True)
    )
