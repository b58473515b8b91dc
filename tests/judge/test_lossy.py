"""Static int8, task metrics, masks, mending, and advice that can be followed."""

import json

import numpy as np
import pytest

from tests.support import failed_ops, messages, mlp, model, random

CODE = """
    import numpy as np

    def closeness(got, want, sample):
        assert set(sample) == {"x"}
        return 1 - np.abs(got["y"] - want["y"]).max()

    def no_number(got, want, sample):
        return got

    def export(model, sample, path):
        from onnxruntime.quantization import quantize_dynamic
        quantize_dynamic("mlp.onnx", path)
"""
QUANTIZED_TORCH = """
    import torch
    from torch import nn
    from torch.ao import quantization

    def build():
        layers = nn.Conv2d(3, 16, 3), nn.ReLU(), nn.Conv2d(16, 8, 3)
        net = nn.Sequential(quantization.QuantStub(), *layers, quantization.DeQuantStub()).eval()
        net.qconfig = quantization.get_default_qconfig(torch.backends.quantized.engine)
        quantization.prepare(net, inplace=True)
        net(torch.randn(8, 3, 16, 16))
        return quantization.convert(net)
"""
HEAD = model(
    "g (float[1, 4, 30] box, float[1, 3, 30] cls) => (float[1, 7, 30] y) {"
    "unit = Sigmoid(box) pixels = Mul(unit, size) scores = Sigmoid(cls) y = Concat <axis = 1> (pixels, scores) }",
    size=np.float32(640),
)
OVERFLOWS = model(
    "g (float[4, 8] x) => (float[4, 8] y) { h = Mul(x, big) squared = Mul(h, h) y = Sqrt(squared) }",
    big=np.float32(1000),
)
PADDED = "g (float[2, 6, 8] x, float[2, 6, 1] keep) => (float[2, 6, 8] y) {{ h = Tanh(x) y = {} }}"
MASKED = {"source": "padded.onnx", "exported": "zeroed.onnx", "samples": "padded.npz"}
MASK = {"outputs": {"y": {"mask": "keep"}}}
BOUNDED = {"inputs": {"x": {"shape": ["batch", 8], "range": [-3, 3]}}}
HEAD_INPUTS = {"box": {"shape": [1, 4, 30], "range": [-3, 3]}, "cls": {"shape": [1, 3, 30], "range": [-3, 3]}}
MODELS = {
    "static": {**BOUNDED, "steps": ["int8-static", "optimize"]},
    "histogram": {**BOUNDED, "steps": [{"int8-static": {"options": {"calibrate_method": "Percentile"}}}]},
    "bad-option": {**BOUNDED, "steps": [{"int8-static": {"options": {"weight_type": "int8"}}}]},
    "head": {"source": "head.onnx", "inputs": HEAD_INPUTS, "steps": ["int8-static"]},
    "overflow": {"source": "overflows.onnx", "steps": ["fp16"]},
    "measured": {
        "steps": ["int8"],
        "tolerance": {"metrics": [{"name": "top1", "min": 0.5}, {"call": "code.py:closeness", "min": 0.9}]},
    },
    "floor": {"steps": [{"name": "int8", "tolerance": {"metrics": [{"call": "code.py:closeness", "min": 1.5}]}}]},
    "no-number": {"tolerance": {"metrics": [{"call": "code.py:no_number", "min": 0}]}},
    "no-output": {"tolerance": {"metrics": [{"name": "cosine", "output": "z", "min": 0}]}},
    "no-budget": {"export": {"call": "code.py:export"}},
    "unmasked": MASKED,
    "masked": MASKED | {"tolerance": MASK},
    "masked-fault": MASKED | {"exported": "shifted.onnx", "tolerance": MASK},
    "no-mask": MASKED | {"tolerance": {"outputs": {"y": {"mask": "kept"}}}},
    "stale": {"exported": "stale.onnx"},
    "torch": {"source": "net.py:build", "inputs": {"x": [2, 3, 32, 32]}, "export": {"exporter": "torchscript"}},
}


def check(project, models, *flags):
    return project.check({name: {"source": "mlp.onnx", **keys} for name, keys in models.items()}, *flags)


@pytest.fixture(scope="module")
def outcome(shared_project):
    shared_project.write("code.py", CODE)
    shared_project.write("net.py", QUANTIZED_TORCH)
    files = {"mlp": mlp(), "stale": mlp(scale=1.01), "head": HEAD, "overflows": OVERFLOWS}
    for name, last in {"padded": "Identity(h)", "zeroed": "Mul(h, keep)", "shifted": "Add(h, keep)"}.items():
        files[name] = model(PADDED.format(last))
    for name, built in files.items():
        shared_project.write(f"{name}.onnx", built)
    keep = np.float32([[1, 1, 1, 1, 0, 0], [1, 1, 0, 0, 0, 0]])[..., None]
    np.savez(shared_project.folder / "padded.npz", x=random(2, 6, 8), keep=keep)
    return check(shared_project, MODELS)


@pytest.fixture(scope="module")
def advised(outcome, shared_project):
    """The failed models again, with what their reports advise."""
    models = {}
    for name, step in {"head": "int8-static", "overflow": "fp16"}.items():
        options = json.loads(failed_ops(outcome[name])[0]["next_step"].partition("passes with options: ")[2])
        models[name] = MODELS[name] | {"steps": [{"name": step, "options": options}]}
    return check(shared_project, models)


@pytest.mark.parametrize("name", ["static", "histogram", "measured", "masked", "torch"])
def test_a_healthy_model_passes(outcome, name):
    assert outcome[name]["status"] == "pass", messages(outcome[name])


@pytest.mark.parametrize("name", ["head", "overflow"])
def test_what_is_advised_passes(advised, name):
    assert advised[name]["status"] == "pass", messages(advised[name])


def test_a_quantized_torch_model_is_judged_op_by_op(outcome):
    assert outcome["torch"]["isolation"] == 1


def test_a_models_metrics_measure_its_steps_too(outcome):
    found = [(each["name"], each["step"], each["status"]) for each in outcome["measured"]["metrics"]]
    assert found == [(name, step, "pass") for step in (None, "int8") for name in ("top1", "code.py:closeness")]
    assert outcome["measured"]["outputs"][-1]["tolerance"]["kind"] == "metrics"


def test_options_that_never_passed_are_not_advised(outcome):
    assert outcome["floor"]["status"] == "fail"
    assert "below its min of 1.5" in messages(outcome["floor"]) and "passes with" not in messages(outcome["floor"])


@pytest.mark.parametrize("name", ["unmasked", "masked-fault"])
def test_a_mask_excuses_only_what_it_leaves_out(outcome, name):
    assert failed_ops(outcome[name])


def test_a_quantized_file_without_a_budget_names_the_key(outcome):
    assert "tolerance: {budget: int8}" in failed_ops(outcome["no-budget"])[0]["next_step"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("bad-option", "weight_type is one of QInt8"),
        ("no-number", "must return one number"),
        ("no-output", "tolerance.metrics names 'z'"),
        ("no-mask", "mask names 'kept', but the inputs are x, keep"),
    ],
)
def test_a_wrong_setting_has_no_verdict(outcome, name, words):
    assert outcome[name]["status"] == "error" and words in messages(outcome[name])
