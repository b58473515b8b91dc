"""OpenCV's DNN module and onnxruntime-web. Each verdict on ResNet-50 is confirmed without the gate."""

import json
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.frameworks.support import check
from tests.support import failed_nodes, failed_ops, messages, mlp, model

pytestmark = pytest.mark.converters

OPENCV, OPENCV_4 = ({"name": "opencv", "environment": name} for name in ("opencv", "opencv-4"))
WEB = "onnxruntime-web"
MODELS = """
import torch, transformers
from torch import nn

class ResNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")

    def forward(self, x):
        return self.net(x).logits

class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.layer = nn.Embedding(30, 16), nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)

    def forward(self, ids):
        hidden = self.layer(self.embedding(ids))
        return hidden.mean(1), hidden.argmax(-1), hidden.exp().sum()

class Determinant(nn.Module):
    def forward(self, x):
        return torch.linalg.det(x.tanh()).sigmoid()

class Double(nn.Module):
    def forward(self, x):
        return x.double().atan().float().tanh()
"""
BY_HAND_IN_NODE = """
const ort = require("onnxruntime-web"), fs = require("fs");
ort.env.wasm.numThreads = 1;
const [file, ...data] = process.argv.slice(1);
const externalData = data.map((path) => ({ path: "model.onnx.data", data: fs.readFileSync(path) }));
ort.InferenceSession.create(fs.readFileSync(file), { externalData }).then(async (session) => {
  const x = new ort.Tensor(new Float32Array(new Uint8Array(fs.readFileSync("x.bin")).buffer), [1, 3, 224, 224]);
  console.log(JSON.stringify([...Object.values(await session.run({ x }))[0].data]));
});
"""
BY_HAND_IN_OPENCV = """
import cv2, json, numpy, sys
net = cv2.dnn.readNetFromONNX(sys.argv[1])
net.setInput(numpy.fromfile("x.bin", "float32").reshape(1, 3, 224, 224))
print(json.dumps(net.forward()[0].tolist()))
"""
IMAGE = {"x": ["batch", 3, 224, 224]}


@pytest.fixture(scope="module")
def outcome(shared_project):
    shared_project.write("package.json", {"private": True})
    subprocess.run(["npm", "install", "--ignore-scripts", f"{WEB}@1.31.1"], cwd=shared_project.folder, check=True)
    shared_project.write("net.py", MODELS)
    shared_project.write("mlp.onnx", mlp())
    text = "g (string[n] x) => (string[n] y, int64[1] size) { y = Identity(x) \n size = Shape(x) }"
    shared_project.write("text.onnx", model(text))
    tracer, ids = {"exporter": "torchscript", "opset": 17}, {"ids": {"shape": [2, 7], "dtype": "int64"}}
    models = {
        "resnet": {"source": "net.py:ResNet", "inputs": IMAGE, "runtimes": [WEB, OPENCV, OPENCV_4], "search": "off"},
        "encoder": {"source": "net.py:Encoder", "inputs": ids, "export": tracer, "runtimes": [WEB, OPENCV, OPENCV_4]},
        "det": {"source": "net.py:Determinant", "inputs": {"x": [2, 3, 3]}, "export": tracer, "runtimes": [OPENCV_4]},
        "double": {"source": "net.py:Double", "inputs": {"x": [2, 3]}, "export": tracer, "runtimes": [WEB]},
        "half": {"source": "mlp.onnx", "steps": ["fp16", "optimize"], "runtimes": [WEB]},
        "text": {"source": "text.onnx", "runtimes": [WEB]},
    }
    return check(shared_project, models, "--out", "out")


def in_runtime(result, runtime):
    return [op["status"] for op in result["ops"] if op["runtime"] == runtime]


@pytest.mark.parametrize("name", ["encoder", "half", "text"])
def test_a_right_export_passes(outcome, name):
    assert outcome[name]["status"] == "pass", messages(outcome[name])


def test_resnet_50_passes_op_by_op_and_agrees_by_hand(outcome, shared_project):
    result, folder = outcome["resnet"], shared_project.folder
    assert in_runtime(result, WEB) == in_runtime(result, "opencv") == ["pass"] * 122
    file, image = "out/resnet/model.onnx", np.random.default_rng(0).random((1, 3, 224, 224), np.float32)
    image.tofile(folder / "x.bin")
    (want,) = onnxruntime.InferenceSession(folder / file).run(None, {"x": image})
    python = check(shared_project, {"m": {"source": "mlp.onnx", "samples": "data.py:f", "environment": "opencv"}}).model
    for command in (
        ["node", "-e", BY_HAND_IN_NODE, file, f"{file}.data"],
        [python["python"], "-c", BY_HAND_IN_OPENCV, file],
    ):
        got = json.loads(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)
        np.testing.assert_allclose(got, want[0], atol=1e-3)


def test_weights_in_a_second_file_need_a_word_to_the_app(outcome, shared_project):
    result = outcome["resnet"]
    assert any("externalData: [{path: 'model.onnx.data'" in note for note in result["notes"])
    by_path = ["node", "-e", BY_HAND_IN_NODE, "out/resnet/model.onnx"]
    assert subprocess.run(by_path, cwd=shared_project.folder, capture_output=True).returncode
    assert [finding["runtime"] for finding in result["findings"]] == ["opencv-opencv-4"]
    assert "OpenCV 4 reads no external data" in messages(result)


def test_a_fault_planted_in_resnet_50_fails_at_one_op_in_each(outcome, shared_project):
    broken = onnx.load(shared_project.folder / "out/resnet/model.onnx")
    node = [node for node in broken.graph.node if node.op_type == "Add"][8]
    node.op_type = "Sub"
    shared_project.write("broken.onnx", broken)
    planted = {"source": "net.py:ResNet", "inputs": IMAGE, "exported": "broken.onnx", "runtimes": [WEB, OPENCV]}
    result = check(shared_project, {"planted": planted}).model
    assert failed_nodes(result) == [[node.name]] * 2
    assert [op["runtime"] for op in failed_ops(result)] == [WEB, "opencv"]


@pytest.mark.parametrize(("name", "code"), [("det", "torch.linalg.det"), ("double", "x.double()")])
def test_an_op_that_one_lacks_is_named_with_its_line(outcome, name, code):
    op = failed_ops(outcome[name])[0]
    assert op["layer"] == "runtime" and code in op["sources"][0]["code"]
    assert "pass" in [op["status"] for op in outcome[name]["ops"]]


def test_another_version_of_the_package_is_another_run(outcome, shared_project):
    models = {"m": {"source": "mlp.onnx", "runtimes": [WEB]}}
    assert [check(shared_project, models).model["cached"] for _ in range(2)] == [False, True]
    with open(shared_project.folder / f"node_modules/{WEB}/dist/ort.node.min.js", "a") as file:
        file.write("\n")
    assert not check(shared_project, models).model["cached"]


def test_without_its_package_a_runtime_gives_no_verdict_and_says_what_to_install(project):
    project.write("mlp.onnx", mlp())
    runtimes = {WEB: WEB, "opencv": {"name": "opencv", "environment": "openvino"}}
    outcome = check(project, {name: {"source": "mlp.onnx", "runtimes": [each]} for name, each in runtimes.items()})
    assert outcome.code == 2
    assert f"npm install {WEB}" in messages(outcome[WEB])
    assert "opencv-python-headless is not installed" in messages(outcome["opencv"])
