import numpy as np
import onnx
import pytest

from tests.frameworks.support import check
from tests.support import failed_nodes, failed_ops, messages, mlp, model, random

pytestmark = pytest.mark.converters


def listed(built):
    """As IR version 3 had it, and as MXNet needs it: with the weights among the inputs."""
    built.ir_version = 6
    for tensor in built.graph.initializer:
        built.graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    return built


def between(node, opset=11):
    text = (
        f"g (float[batch, 4] x) => (float[batch, 4] y) {{ before = Tanh(x) \n middle = {node} \n y = Sigmoid(middle) }}"
    )
    return listed(model(text, opset))


NETWORK = """g (float[batch, 2, 6, 6] x) => (float[batch, 3] y, float[batch, 4, 4, 4] active) {
    conv = Conv<kernel_shape=[3, 3]>(x, kernel)
    norm = BatchNormalization<epsilon=0.00001>(conv, scale, shift, mean, variance)
    active = Relu(norm)
    flat = Reshape(active, shape)
    y = Gemm<transB=1>(flat, dense, bias)
}"""
BRANCHES = """g (float[2, 4] x) => (float[2, 4] y) {
    left = Erf(x)
    right = Round(x)
    y = Add(left, right)
}"""
SHAPES = """g (float[batch, 4, 3] x) => (float[batch, 12] y) {
    size = Shape(x)
    first = Gather(size, zero)
    row = Unsqueeze(first, axes)
    shape = Concat<axis=0>(row, rest)
    flat = Reshape(x, shape)
    y = Tanh(flat)
}"""


@pytest.fixture(scope="module")
def outcome(shared_project):
    weights = {"kernel": random(4, 2, 3, 3), "dense": random(3, 64), "bias": random(3), "shape": np.array([-1, 64])}
    weights |= {name: 1 + random(4, seed=seed) ** 2 for seed, name in enumerate(["scale", "shift", "mean", "variance"])}
    files = {
        "network": (listed(model(NETWORK, 11, **weights)), ["mxnet", "tvm", "old"]),
        "default epsilon": (listed(model(NETWORK.replace("<epsilon=0.00001>", ""), 11, **weights)), ["mxnet"]),
        "shapes": (model(SHAPES, zero=np.array(0), axes=np.array([0]), rest=np.array([-1])), ["tvm"]),
        "unknown to mxnet": (between("Erf(before)"), ["mxnet"]),
        "unknown to tvm": (between("Celu(before)", 12), ["tvm"]),
        "two branches": (listed(model(BRANCHES, 11)), ["mxnet"]),
        "in a vendor's tvm": (between("Relu(before)"), ["vendor"]),
        "modern": (mlp(), ["old"]),
    }
    runtimes = {name: {"name": name, "environment": name} for name in ("mxnet", "tvm")}
    runtimes["old"] = {"name": "onnxruntime", "environment": "old"}
    runtimes["vendor"] = {"name": "tvm", "environment": "relay"}
    models = {}
    for name, (built, wanted) in files.items():
        shared_project.write(f"{name}.onnx", built)
        models[name] = {"source": f"{name}.onnx", "runtimes": ["onnxruntime", *map(runtimes.get, wanted)]}
    models["absent"] = {"source": "network.onnx", "runtimes": [{"name": "tvm", "environment": "mxnet"}]}
    models["provider"] = {"source": "network.onnx", "runtimes": [{**runtimes["mxnet"], "provider": "gpu"}]}
    return check(shared_project, models, "--no-cache")


@pytest.mark.parametrize("name", ["network", "shapes", "in a vendor's tvm"])
def test_a_model_that_every_runtime_gets_right_passes(outcome, name):
    assert (outcome[name]["status"], outcome[name]["coverage"]) == ("pass", 1), messages(outcome[name])


def test_each_runtime_judges_each_op_and_reports_its_version(outcome):
    result = outcome["network"]
    versions = {runtime["id"]: runtime["version"] for runtime in result["runtimes"]}
    assert list(versions) == ["onnxruntime", "mxnet", "tvm", "onnxruntime-old"]
    assert (versions["mxnet"], versions["onnxruntime-old"]) == ("1.9.1", "1.4.0")
    for runtime in versions:
        nodes = [[node["name"] for node in op["nodes"]] for op in result["ops"] if op["runtime"] == runtime]
        assert nodes == [["conv"], ["norm"], ["active"], ["flat"], ["y"]]


@pytest.mark.parametrize("runtime", ["mxnet", "tvm"])
def test_an_op_that_a_runtime_lacks_is_pinned_to_its_node(outcome, runtime):
    result = outcome[f"unknown to {runtime}"]
    assert failed_nodes(result) == [["middle"]]
    assert [(op["runtime"], op["layer"]) for op in failed_ops(result)] == [(runtime, "runtime")]
    assert sum(op["status"] == "pass" for op in result["ops"] if op["runtime"] == runtime) == 2


def test_two_ops_that_a_runtime_lacks_are_two_failures(outcome):
    assert failed_nodes(outcome["two branches"]) == [["left"], ["right"]], messages(outcome["two branches"])


def test_values_that_a_runtime_gets_wrong_are_pinned_to_their_node(outcome):
    assert failed_nodes(outcome["default epsilon"]) == [["norm"]]  # MXNet's default is 1e-3, and ONNX's 1e-5


def test_a_file_too_new_for_the_deployed_onnxruntime_fails_there_alone(outcome):
    result = outcome["modern"]
    assert result["status"] == "fail"
    assert {finding["runtime"] for finding in result["findings"]} == {"onnxruntime-old"}
    assert "IR version 10, which is too new" in messages(result)


@pytest.mark.parametrize(("name", "words"), [("absent", "apache-tvm is not installed"), ("provider", "only cpu")])
def test_a_runtime_that_cannot_be_had_gives_no_verdict(outcome, name, words):
    assert outcome[name]["status"] == "error"
    assert words in messages(outcome[name])
