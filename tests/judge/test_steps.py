"""Each step is judged against the file before it, with a budget only where it is lossy on purpose."""

import numpy as np
import pytest

from tests.support import failed_nodes, failed_ops, messages, mlp, model, random, stages

CONVERSIONS = """
    import tempfile

    import onnx
    from onnx import numpy_helper
    from onnxruntime.quantization import quantize_dynamic

    def quantize(model, factor=1):
        with tempfile.TemporaryDirectory() as folder:
            quantize_dynamic(model, folder + "/q.onnx")
            model = onnx.load(folder + "/q.onnx")
        scale = next(tensor for tensor in model.graph.initializer if tensor.name == "w2_scale")
        scale.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(scale) * factor, scale.name))
        return model

    def unknown_attribute(model):
        model.graph.node[-1].attribute.append(onnx.helper.make_attribute("no_such", 1))
        return model

    def nothing(model):
        return None
"""
OVERFLOWS = model(
    "g (float[4, 8] x) => (float[4, 8] y) {"
    "h = Mul(x, big) squared = Mul(h, h) root = Sqrt(squared) y = Div(root, big) }",
    big=np.float32(1000),
)
MASKED = model(
    "g (float[4, 8] x) => (float[4, 8] y) { masked = Add(x, mask) y = Softmax(masked) }",
    mask=np.where(random(4, 8) > 0.5, np.finfo(np.float32).min, 0).astype(np.float32),
)
BIASED = model(
    "g (float[4, 8] x) => (float[4, 8] y) { product = MatMul(x, w2) biased = Add(product, bias) y = Relu(biased) }",
    w2=random(8, 8) / 3,
    bias=random(8, seed=1) + 20,
)
OUTLIER = model(
    "g (float[4, 8] x) => (float[4, 8] y) { h = Add(x, spike) product = MatMul(h, w) y = Add(product, bias) }",
    spike=np.eye(1, 8, dtype=np.float32) * 500,
    w=random(8, 8) * (1 - np.eye(8, 1, dtype=np.float32)),
    bias=random(8) + 20,
)
NORM = """g (float[4, 300] x) => (float[4, 300] y) <float two = {2}, float eps = {1e-5}> {
    mean = ReduceMean <axes = [-1]> (x) centred = Sub(x, mean)
    squares = Pow(centred, two) variance = ReduceMean <axes = [-1]> (squares) padded = Add(variance, eps)
    spread = Sqrt(padded) unit = Div(centred, spread) scaled = Mul(unit, gain) h = Add(scaled, bias)
    energy = Pow(h, two) power = ReduceMean <axes = [-1]> (energy) floored = Add(power, eps)
    rms = Sqrt(floored) levelled = Div(h, rms) normed = Mul(gain, levelled)
    y = Tanh(normed)
}"""
TOO_EARLY = "g (float[4, 8] x) => (float[4, 8] y) { y = LayerNormalization(x, gain) }"
UPSAMPLING = """
    from torch import nn

    def build():
        return nn.Sequential(nn.Conv2d(2, 2, 1), nn.Upsample(scale_factor=1.1), nn.Upsample(scale_factor=2)).eval()
"""
UPSAMPLED = {"source": "up.py:build", "inputs": {"x": [1, 2, 10, 10]}, "steps": ["fp16"]}
MODELS = {
    "norms": {"source": "norms.onnx", "steps": ["optimize"]},
    "norms-invalid": {"source": "norms.onnx", "steps": ["optimize", {"call": "steps.py:unknown_attribute"}]},
    "too-early": {"source": "too-early.onnx"},
    "upsampled": UPSAMPLED,
    "upsampled-traced": UPSAMPLED | {"export": {"exporter": "torchscript"}},
    "outlier": {"source": "outlier.onnx", "steps": ["int8"]},
    "behind-a-bias": {"source": "biased.onnx", "steps": [{"call": "steps.py:quantize", "options": {"factor": 2}}]},
    "chain": {"steps": [{"opset": 19}, "optimize", "fp16"]},
    "int8": {"steps": ["int8"]},
    "own-int8": {"steps": [{"call": "steps.py:quantize"}]},
    "doubled-scale": {"steps": [{"call": "steps.py:quantize", "options": {"factor": 2}}]},
    "half-inputs": {"steps": [{"fp16": {"options": {"keep_io_types": False}}}]},
    "strict": {"steps": [{"name": "fp16", "tolerance": {"atol": 1e-7}}]},
    "overflow": {"source": "overflows.onnx", "steps": ["fp16"]},
    "blocked": {"steps": [{"fp16": {"options": {"op_block_list": ["Softmax"]}}}]},
    "masked": {"source": "masked.onnx", "steps": ["fp16"]},
    "hidden-fault": {"exported": "stale.onnx", "steps": ["int8"]},
    "no-model": {"steps": [{"call": "steps.py:nothing"}]},
}


@pytest.fixture(scope="module")
def outcome(shared_project):
    shared_project.write("steps.py", CONVERSIONS)
    for name, built in {"mlp": mlp(), "stale": mlp(scale=1.01), "overflows": OVERFLOWS, "masked": MASKED}.items():
        shared_project.write(f"{name}.onnx", built)
    shared_project.write("norms.onnx", model(NORM, 14, gain=random(300), bias=random(300, seed=1)))
    shared_project.write("too-early.onnx", model(TOO_EARLY, 14, gain=random(8)))
    shared_project.write("up.py", UPSAMPLING)
    shared_project.write("biased.onnx", BIASED)
    shared_project.write("outlier.onnx", OUTLIER)
    return shared_project.check({name: {"source": "mlp.onnx", **keys} for name, keys in MODELS.items()}, "--out", "out")


@pytest.mark.parametrize("name", ["chain", "int8", "own-int8", "half-inputs", "blocked", "masked"])
def test_a_sound_conversion_passes(outcome, name):
    assert outcome[name]["status"] == "pass", messages(outcome[name])
    assert outcome[name]["coverage"] == 1


@pytest.mark.parametrize("name", ["upsampled", "upsampled-traced"])
def test_fp16_keeps_the_scales_of_a_resize(outcome, name):
    assert outcome[name]["status"] == "pass", messages(outcome[name])


def test_onnxruntimes_own_fusions_are_a_note(outcome):
    assert outcome["norms"]["status"] == "pass", messages(outcome["norms"])
    assert any("LayerNormalization, SimplifiedLayerNormalization" in note for note in outcome["norms"]["notes"])


@pytest.mark.parametrize("name", ["norms-invalid", "too-early"])
def test_a_fused_op_excuses_no_invalid_file(outcome, name):
    assert "checker" in stages(outcome[name])


def test_each_step_has_its_own_ops_and_file(outcome, shared_project):
    assert list(dict.fromkeys(op["step"] for op in outcome["chain"]["ops"])) == [None, "opset", "optimize", "fp16"]
    assert (shared_project.folder / "out" / "chain" / "model.fp16.onnx").exists()


def test_the_op_where_an_overflow_starts_is_named(outcome):
    assert failed_nodes(outcome["overflow"]) == [["squared"]]
    assert "overflow" in failed_ops(outcome["overflow"])[0]["next_step"]


def test_int8_ranks_the_ops_that_it_touched(outcome):
    kinds = [op["tolerance"]["kind"] for op in outcome["int8"]["ops"] if op["step"] == "int8"]
    assert kinds == ["int8", "automatic", "int8", "automatic"]
    assert any("int8 costs most" in note for note in outcome["int8"]["notes"])


def test_a_doubled_scale_fails_its_op_alone(outcome):
    (op,) = failed_ops(outcome["doubled-scale"])
    assert (op["sources"][0]["name"], op["layer"]) == ("logits", "step")


def test_a_large_bias_does_not_hide_a_doubled_scale(outcome):
    assert [op["sources"][0]["name"] for op in failed_ops(outcome["behind-a-bias"])] == ["product"]


def test_what_an_outlier_in_the_input_costs_is_not_blamed_on_the_op(outcome):
    assert outcome["outlier"]["status"] == "pass", messages(outcome["outlier"])
    assert any("8 bits" in (op["reason"] or "") for op in outcome["outlier"]["ops"])


def test_a_lossy_budget_does_not_hide_a_fault_of_the_export(outcome):
    assert [(op["step"], op["nodes"][0]["name"]) for op in failed_ops(outcome["hidden-fault"])] == [(None, "logits")]


def test_a_step_has_its_own_tolerance(outcome):
    assert [(f["stage"], f["step"]) for f in outcome["strict"]["findings"]] == [("outputs", "fp16")]


def test_a_step_that_raises_fails_the_model(outcome):
    assert stages(outcome["no-model"]) == ["step"] and "must return a ModelProto" in messages(outcome["no-model"])


def test_optimize_leaves_no_weight_as_an_input_of_a_file_of_ir_version_3(project):
    text = """g (float[n, 4] x, float[4, 4] w, float[4, 4] k) => (float[n, 4] y) {
        folded = Mul(w, k)
        y = MatMul(x, folded)
    }"""
    old = model(text, opset=8, w=random(4, 4), k=random(4, 4, seed=1))
    old.ir_version = 3
    project.write("old.onnx", old)
    result = project.check({"old": {"source": "old.onnx", "steps": ["optimize"]}}).model
    assert result["status"] == "pass", messages(result)
    assert [port["name"] for port in result["file"]["inputs"]] == ["x"]
