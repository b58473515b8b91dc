import pytest

from tests.frameworks.support import check, marked_line
from tests.support import failed_ops, messages

pytestmark = pytest.mark.converters

MODELS = """
import numpy as np
import tvm
from tvm import relay

data = relay.var("data", shape=(2, 4, 6, 6))

def module(result, params=None):
    return tvm.IRModule.from_expr(relay.Function(relay.analysis.free_vars(result), result)), params or {}

def network():
    shapes = {"kernel": (4, 4, 3, 3), "gamma": (4,), "beta": (4,), "mean": (4,), "var": (4,), "dense": (5, 64)}
    params = {name: np.random.uniform(0.1, 0.5, shape).astype("float32") for name, shape in shapes.items()}
    kernel, *norm, dense = (relay.var(name, shape=shape) for name, shape in shapes.items())
    x = relay.nn.conv2d(data, kernel, kernel_size=(3, 3), channels=4)
    x = relay.nn.batch_norm(x, *norm)[0]
    x = relay.nn.batch_flatten(relay.nn.relu(x) * relay.const(0.5))
    return module(relay.nn.dense(x, dense), params)

def parts():
    halves = relay.split(relay.sigmoid(data), 2, axis=1)
    return module(relay.Tuple([halves[1] - halves[0], relay.exp(halves[0])]))

def dynamic():
    x = relay.var("x", shape=(relay.Any(), 4))
    return relay.Function([x], relay.sigmoid(x) * x)

def pooled():
    x = relay.nn.avg_pool2d(relay.sigmoid(data), (3, 3), padding=(1, 1), count_include_pad=True)  # pool
    mod, params = module(relay.exp(x))
    return relay.transform.FoldConstant()(relay.transform.InferType()(mod)), params

def unsupported():
    x = relay.tanh(relay.nn.relu(data))  # tanh
    return module(relay.exp(x))

def scoped():
    x = relay.var("x")
    return module(relay.Let(x, relay.exp(data), x + x))
"""


@pytest.fixture(scope="module")
def outcome(shared_project):
    shared_project.write("nets.py", MODELS)
    names = ("network", "parts", "dynamic", "pooled", "unsupported", "scoped")
    models = {name: {"source": f"nets.py:{name}"} for name in names}
    models["opset 13"] = {"source": "nets.py:dynamic", "export": {"opset": 13}}
    models["too small"] = {"source": "nets.py:parts", "inputs": {"data": {"shape": [1, 4, 6, 6]}}}
    return check(shared_project, models, "--no-cache", defaults={"environment": "relay"})


@pytest.mark.parametrize("name", ["network", "parts", "dynamic"])
def test_a_right_export_passes_with_every_node_judged(outcome, name):
    assert (outcome[name]["status"], outcome[name]["coverage"]) == ("pass", 1), messages(outcome[name])


def test_each_op_is_judged_alone(outcome):
    ops = [[source["op"] for source in op["sources"]] for op in outcome["network"]["ops"]]
    assert ops == [[op] for op in ("nn.conv2d", "nn.batch_norm", "nn.relu", "multiply", "nn.batch_flatten", "nn.dense")]


@pytest.mark.parametrize(("name", "op", "mark"), [("pooled", "nn.avg_pool2d", "pool"), ("unsupported", "tanh", "tanh")])
def test_a_fault_is_blamed_on_its_op_and_line(shared_project, outcome, name, op, mark):
    (failed,) = failed_ops(outcome[name])
    line = marked_line(shared_project, "nets.py", mark)
    assert [(source["op"], source["file"], source["line"]) for source in failed["sources"]] == [(op, "nets.py", line)]


def test_a_let_runs_and_only_its_export_fails(outcome):
    assert outcome["scoped"]["status"] == "fail"
    assert "build" not in [finding["stage"] for finding in outcome["scoped"]["findings"]]


@pytest.mark.parametrize(("name", "words"), [("opset 13", "only opset version 11"), ("too small", "main takes")])
def test_what_relay_cannot_do_fails_with_the_cause(outcome, name, words):
    assert outcome[name]["status"] == "fail"
    assert words in messages(outcome[name])
