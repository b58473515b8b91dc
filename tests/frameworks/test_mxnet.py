import subprocess

import onnx
import pytest

from tests.frameworks.support import check, marked_line
from tests.support import failed_ops, messages, stages

pytestmark = pytest.mark.converters

MODELS = """
import mxnet as mx
import numpy as np
from mxnet.gluon import nn

data = mx.sym.var("data")

def filled(symbol):
    arguments, _, states = symbol.infer_shape(data=(2, 3, 8, 8))
    shapes = zip(symbol.list_arguments() + symbol.list_auxiliary_states(), arguments + states)
    wanted = [(name, shape) for name, shape in shapes if name != "data" and not name.endswith("_label")]
    return symbol, {name: mx.nd.array(np.random.uniform(0.1, 0.5, shape)) for name, shape in wanted}

def normalized():
    x = mx.sym.Convolution(data, kernel=(3, 3), num_filter=4, name="conv")
    x = mx.sym.BatchNorm(x, fix_gamma=False, name="norm")
    return filled(mx.sym.Activation(x, act_type="tanh", name="act"))

def two_faults():
    x = mx.sym.contrib.BilinearResize2D(data, height=5, width=6, align_corners=False)  # resize
    x = mx.sym.Activation(x, act_type="tanh")
    x = mx.sym.Pooling(x, kernel=(3, 3), pad=(1, 1), pool_type="avg", count_include_pad=1)  # pool
    return mx.sym.sigmoid(x), {}

def refused():
    x = mx.sym.Pooling(mx.sym.relu(data), kernel=(2, 2), pool_type="sum")  # refused
    return mx.sym.relu(x), {}

def reduced():
    x = mx.sym.mean(mx.sym.relu(data), axis=1)  # mean
    return mx.sym.sigmoid(x), {}

def late_output_first():
    early = mx.sym.tanh(data, name="early")
    return mx.sym.Group([mx.sym.exp(early, name="late"), early]), {}

def classifier():
    return filled(mx.sym.SoftmaxOutput(mx.sym.FullyConnected(data, num_hidden=5), name="softmax"))

def declared():
    return mx.sym.var("a", shape=(0, 4)) - mx.sym.var("b", shape=(0, 4))

def without_weights():
    return normalized()[0], {}

def tiled():
    return mx.sym.tile(mx.sym.relu(data), reps=(2, 3), name="tile"), {}

def initialized(block):
    block.initialize(mx.init.Xavier())
    return block

def resnet():
    return initialized(mx.gluon.model_zoo.vision.resnet18_v1(classes=10))

class Twice(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.act = nn.Activation("tanh")

    def hybrid_forward(self, F, x, y):
        x = self.act(x)  # first
        return F.exp(self.act(x - y))  # second

def twice():
    return initialized(Twice())

def layers():
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 1))
    net.add(nn.AvgPool2D(3, 3, 1, ceil_mode=True))  # layer
    net.add(nn.Activation("sigmoid"))
    return initialized(net)

class Untraceable(nn.Block):
    def forward(self, x):
        return x * x.shape[1]  # untraceable

class TwoFaced(nn.HybridBlock):
    def hybrid_forward(self, F, x):
        return F.tanh(x) if F is mx.nd else F.sigmoid(x)

def recurrent():
    return initialized(mx.gluon.rnn.LSTM(4, input_size=3))

def save(epoch):
    mx.random.seed(epoch)
    np.random.seed(epoch)
    symbol, params = normalized()
    states = {name: params.pop(name) for name in symbol.list_auxiliary_states()}
    mx.model.save_checkpoint("saved", epoch, symbol, params, states)

"""
LATE = """
import os
os.environ["MXNET_CPU_WORKER_NTHREADS"] = "1"

def build():
    import mxnet as mx
    return mx.sym.Pooling(mx.sym.var("data"), kernel=(2, 2), pool_type="sum"), {}  # late
"""
DEFAULTS = {"environment": "mxnet", "export": {"opset": 17}, "inputs": {"data": {"shape": ["batch", 3, 8, 8]}}}


def save(project, python, epoch):
    subprocess.run([python, "-Bc", f"import nets; nets.save({epoch})"], cwd=project.folder, check=True)


@pytest.fixture(scope="module")
def python(shared_project):
    shared_project.write("nets.py", MODELS)
    outcome = check(shared_project, {"first": {"source": "nets.py:normalized"}}, defaults=DEFAULTS)
    assert outcome.code == 0, outcome.stdout
    return outcome.model["python"]


@pytest.fixture(scope="module")
def outcome(shared_project, python):
    shared_project.write("late.py", LATE)
    for epoch in (9, 10):
        save(shared_project, python, epoch)
    plain = "normalized two_faults refused late_output_first classifier without_weights layers Untraceable TwoFaced"
    models = {name: {"source": f"nets.py:{name}"} for name in plain.split()}
    pair = {"data": None, "y": {"shape": [2, 3]}, "x": {"shape": [2, 3]}}
    fixed = {"data": {"shape": [2, 3, 8, 8]}}
    models |= {
        "opset 13": {"source": "nets.py:normalized", "export": {"opset": 13}},
        "opset 99": {"source": "nets.py:normalized", "export": {"opset": 99}},
        "opset 18": {"source": "nets.py:reduced", "export": {"opset": 18}},
        "dropped": {"source": "nets.py:late_output_first", "outputs": [None, "early"]},
        "renamed": {"source": "nets.py:normalized", "inputs": {"data": None, "image": {"shape": ["batch", 3, 8, 8]}}},
        "declared": {"source": "nets.py:declared", "inputs": None},
        "resnet": {"source": "nets.py:resnet", "inputs": {"data": {"shape": ["batch", 3, 32, 32]}}},
        "twice": {"source": "nets.py:twice", "inputs": pair},
        "recurrent": {"source": "nets.py:recurrent", "inputs": {"data": {"shape": ["steps", 2, 3]}}},
        "saved": {"source": "saved-symbol.json"},
        "late": {"source": "late.py:build"},
        "round trip": {"source": "nets.py:normalized", "runtimes": ["onnxruntime", "mxnet"], "export": {"opset": 13}},
        "tile in 1.9": {"source": "nets.py:tiled", "inputs": fixed},
        "tile in 1.8": {
            "source": "nets.py:tiled",
            "inputs": fixed,
            "environment": "mxnet-1.8",
            "export": {"opset": 12},
        },
    }
    return check(shared_project, models, "--no-cache", "--out", "out", defaults=DEFAULTS)


def lines(result):
    return [source["line"] for op in failed_ops(result) for source in op["sources"]]


@pytest.mark.parametrize(
    "name",
    [
        *("normalized", "late_output_first", "dropped", "renamed", "declared", "opset 13"),
        *("resnet", "twice", "recurrent", "saved", "round trip", "tile in 1.9"),
    ],
)
def test_a_right_export_passes_with_every_node_judged(outcome, name):
    assert (outcome[name]["status"], outcome[name]["coverage"]) == ("pass", 1), messages(outcome[name])


def test_each_op_is_judged_alone_under_its_own_name(outcome):
    ops = [[(source["op"], source["name"]) for source in op["sources"]] for op in outcome["normalized"]["ops"]]
    assert ops == [[("Convolution", "conv")], [("BatchNorm", "norm")], [("Activation", "act")]]


def test_the_file_has_the_opset_and_the_dynamic_axis_asked_for(shared_project, outcome):
    model = onnx.load(shared_project.folder / "out" / "normalized" / "model.onnx")
    assert model.opset_import[0].version == 17
    assert [dim.dim_param or dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim] == [
        *("batch", 3, 8, 8)
    ]


@pytest.mark.parametrize(
    ("name", "marks"),
    [
        ("two_faults", ["resize", "pool"]),
        ("refused", ["refused"]),
        ("opset 18", ["mean"]),
        ("layers", ["layer"]),
        ("Untraceable", ["untraceable"]),
    ],
)
def test_a_fault_is_blamed_on_its_line(shared_project, outcome, name, marks):
    assert outcome[name]["status"] == "fail"
    assert lines(outcome[name]) == [marked_line(shared_project, "nets.py", mark) for mark in marks]


def test_lines_are_known_when_the_builder_imports_mxnet_itself(shared_project, outcome):
    assert lines(outcome["late"]) == [marked_line(shared_project, "late.py", "late")]


def test_a_layer_called_twice_has_two_lines(shared_project, outcome):
    found = [op["sources"][0]["line"] for op in outcome["twice"]["ops"] if op["sources"][0]["op"] == "Activation"]
    assert found == [marked_line(shared_project, "nets.py", mark) for mark in ("first", "second")]


def test_calling_a_block_is_the_truth_and_not_its_trace(outcome):
    assert outcome["TwoFaced"]["status"] == "fail"
    assert "outputs" in stages(outcome["TwoFaced"])


def test_a_loss_layer_runs_without_its_label(outcome):
    (op,) = failed_ops(outcome["classifier"])  # it is the exporter that stumbles over the label
    assert (op["sources"][0]["op"], stages(outcome["classifier"])) == ("SoftmaxOutput", ["export"])


def test_outputs_that_the_exporter_reorders_are_noted(outcome):
    assert "order" in outcome["late_output_first"]["notes"][0]


def test_the_latest_checkpoint_is_the_one_judged(outcome):
    assert "saved-0010.params" in outcome["saved"]["notes"][0]


@pytest.mark.parametrize(("name", "words"), [("without_weights", "conv_weight"), ("opset 99", "knows only 23")])
def test_a_config_that_does_not_fit_gives_no_verdict(outcome, name, words):
    assert outcome[name]["status"] == "error"
    assert words in messages(outcome[name])


def test_the_short_tile_of_mxnet_1_8_fails_at_its_op(outcome):
    (op,) = failed_ops(outcome["tile in 1.8"])
    assert [source["name"] for source in op["sources"]] == ["tile"]
    assert "repeat" in op["reason"]
