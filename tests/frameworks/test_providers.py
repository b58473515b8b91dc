"""OpenVINO as a runtime, and as a real provider of onnxruntime that takes only some nodes."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest

from tests.frameworks.support import check
from tests.support import failed_nodes, failed_ops, messages, mlp, model

pytestmark = pytest.mark.converters

VINO = {"name": "openvino", "environment": "openvino"}
PROVIDER = {"name": "onnxruntime", "environment": "providers", "provider": "OpenVINO"}
PROVIDER["options"] = {"device_type": "CPU"}
CUSTOM = {"name": "onnxruntime", "environment": "providers", "libraries": ["onnxruntime_extensions:get_library_path"]}
SEQUENCE = """g (float[3, 4] x) => (float[3, 2] y) {
    a = Tanh(x)
    halves = SplitToSequence<axis=1>(a, two)
    second = SequenceAt(halves, one)
    y = Sigmoid(second)
}"""
# It would be imported in place of the real one, and leaves a file if it is.
SPY = "import pathlib\npathlib.Path(__file__).with_name('imported').touch()\nraise ImportError\n"


def around(middle, domain):
    built = model(f"g (float[batch, 4] x) => (float[batch, 4] y) {{ a = Tanh(x) \n {middle} \n y = Sigmoid(b) }}")
    built.opset_import.append(onnx.helper.make_opsetid(domain, 1))
    built.graph.value_info.extend(onnx.helper.make_value_info(name, built.graph.input[0].type) for name in "ab")
    return built


@pytest.fixture(scope="module")
def outcome(shared_project):
    shared_project.write("mlp.onnx", mlp())
    shared_project.write("scaled.onnx", mlp(scale=1.002))
    shared_project.write("ml.onnx", around("b = ai.onnx.ml.Scaler<scale=[2.0], offset=[1.0]>(a)", "ai.onnx.ml"))
    shared_project.write("custom.onnx", around("b, other = ai.onnx.contrib.NegPos(a)", "ai.onnx.contrib"))
    shared_project.write("sequence.onnx", model(SEQUENCE, one=np.array(1), two=np.array(2)))
    shared_project.write("spy/openvino_telemetry.py", SPY)
    right, wrong = {"source": "mlp.onnx"}, {"source": "mlp.onnx", "exported": "scaled.onnx"}
    models = {
        "right": right | {"runtimes": [VINO]},
        "wrong": wrong | {"runtimes": [VINO]},
        "unknown_op": {"source": "ml.onnx", "runtimes": [VINO]},
        "sequence": {"source": "sequence.onnx", "runtimes": [VINO]},
        "device": right | {"runtimes": [VINO | {"provider": "AUTO"}]},
        "option": right | {"runtimes": [VINO | {"options": {"NO_SUCH_THING": 1}}]},
        "provider": right | {"runtimes": [PROVIDER]},
        "provider_wrong": wrong | {"runtimes": [PROVIDER]},
        "provider_option": right | {"runtimes": [PROVIDER | {"options": {"device_type": "ABACUS"}}]},
        "partly": {"source": "ml.onnx", "runtimes": [PROVIDER]},
        "custom": {"source": "custom.onnx", "runtimes": [CUSTOM]},
    }
    spied = {"PYTHONPATH": str(shared_project.folder / "spy")}
    return check(shared_project, models, "--no-cache", "--out", "out", env=spied)


@pytest.mark.parametrize("name", ["right", "provider", "custom"])
def test_a_correct_file_passes(outcome, name):
    assert (outcome[name]["status"], outcome[name]["coverage"]) == ("pass", 1), messages(outcome[name])


def test_openvino_is_held_to_float32_and_sends_no_telemetry(outcome, shared_project):
    assert outcome["right"]["runtimes"][0]["options"]["INFERENCE_PRECISION_HINT"] == "f32"
    assert not (shared_project.folder / "spy" / "imported").exists()


@pytest.mark.parametrize("name", ["wrong", "provider_wrong"])
def test_a_fault_fails_at_one_op(outcome, name):
    assert failed_nodes(outcome[name]) == [["logits"]]


def test_an_op_that_openvino_lacks_is_the_runtimes_fault(outcome):
    (op,) = failed_ops(outcome["unknown_op"])
    assert (op["nodes"][0]["op_type"], op["layer"]) == ("Scaler", "runtime")


def test_a_node_that_fell_back_is_no_evidence(outcome):
    result = outcome["partly"]
    found = {node["name"]: (node["provider"], op["status"]) for op in result["ops"] for node in op["nodes"]}
    assert found["b"] == ("CPUExecutionProvider", "unchecked")
    assert found["y"] == ("OpenVINOExecutionProvider", "pass")
    assert (result["status"], result["coverage"] < 1) == ("pass", True)


def test_a_provider_that_takes_no_node_with_its_options_does_not_pass(outcome):
    assert "ran no node" in messages(outcome["provider_option"])


def test_a_node_that_loads_only_within_its_file_is_no_failure(outcome):
    result = outcome["sequence"]
    assert result["status"] == "pass", messages(result)
    unchecked = {node["op_type"] for op in result["ops"] if op["status"] == "unchecked" for node in op["nodes"]}
    assert unchecked == {"SplitToSequence", "SequenceAt"}


@pytest.mark.parametrize(("name", "words"), [("device", "no device AUTO"), ("option", "NO_SUCH_THING")])
def test_a_bad_setting_is_no_verdict(outcome, name, words):
    assert outcome[name]["status"] == "error"
    assert words in messages(outcome[name])


def test_a_reproducer_uses_the_provider_that_failed(outcome, shared_project):
    (op,) = failed_ops(outcome["provider_wrong"])
    folder = shared_project.folder / op["repro"]
    runtime = json.loads((folder / "settings.json").read_text())["runtime"]
    assert (runtime["provider"], runtime["options"]) == ("OpenVINOExecutionProvider", PROVIDER["options"])
    done = subprocess.run([sys.executable, folder / "check.py"], capture_output=True, text=True)
    assert "OpenVINOExecutionProvider does not start here" in done.stderr  # and does not pass on the CPU instead


@pytest.mark.parametrize("libraries", [[], ["onnxruntime_qnn:get_library_path"]])
def test_a_provider_that_comes_as_a_plugin_is_registered(project, libraries):
    project.write("mlp.onnx", mlp())
    plugin = {"name": "onnxruntime", "environment": "plugin", "provider": "QNN", "libraries": libraries}
    plugin["options"] = {"backend_type": "htp"}  # it has no default on a machine without an NPU
    result = check(project, {"net": {"source": "mlp.onnx", "runtimes": [plugin]}}).model
    assert "QNNExecutionProvider" in [runtime["provider"] for runtime in result["runtimes"]]
    assert "QNNExecutionProvider ran no node" in messages(result)  # it takes no dynamic axis
