"""A difference on made-up values fails where the domain can reach them, and never ends as a quiet pass."""

import numpy as np
import onnx
import pytest

from gate.judge.graph import intervals, load
from gate.judge.graph.intervals import Interval
from gate.model.plan import Input
from gate.worker.runtimes import Settings, ort
from tests.judge.unit.local import Pair, nodes_with, op_at, passes, reason_at, renamed, small
from tests.support import random

F = np.float32
WEIGHTS = {
    "zero": F(0),
    "one": F(1),
    "six": F(6),
    "tiny": F(1e-4),
    "faint": F(0.01),
    "w": random(8, 8) / 3,
    "gain": np.ones(8, F),
}
RELU6, RELU = "r = Clip(h, zero, six)", "r = Relu(h)"


def check_of(tmp_path, before, source, exported, **settings):
    graphs = [small(f"{before} {middle} y = MatMul(r, w)", **WEIGHTS) for middle in (source, exported)]
    return Pair(tmp_path, graphs[0], renamed(graphs[1]), **settings).check(search=True)


@pytest.mark.parametrize(("source", "exported"), [(RELU6, RELU), (RELU, RELU6)])
def test_a_bound_that_no_sample_reaches_and_an_input_can_fails(tmp_path, source, exported):
    check = check_of(tmp_path, "h = Mul(x, tiny)", source, exported)
    assert nodes_with(check, "fail") == [["r"]]


@pytest.mark.parametrize(
    "before",
    ["h = Tanh(x)", "h = Softmax(x)", "h = LayerNormalization(x, gain)", "t = Sigmoid(x) h = MatMul(t, w)"],
)
@pytest.mark.parametrize(("source", "exported"), [(RELU6, RELU), (RELU, RELU6)])
def test_a_bound_that_provably_no_input_reaches_is_no_finding(tmp_path, before, source, exported):
    check = check_of(tmp_path, before, source, exported)
    assert passes(check) and not nodes_with(check, "unchecked")


def test_a_declared_range_can_prove_that_too(tmp_path):
    inputs = {"x": Input((4, 8), "float32", range=(-1, 1))}
    assert not nodes_with(check_of(tmp_path, "h = MatMul(x, w)", RELU6, RELU, inputs=inputs), "unchecked")


def test_where_neither_can_be_shown_the_op_is_not_verified(tmp_path):
    check = check_of(tmp_path, "n = ReduceL2(x) d = Add(n, tiny) h = Div(x, d)", RELU6, RELU)
    assert passes(check) and nodes_with(check, "unchecked") == [["r"]]
    assert "spans 0 to 9000, where the original's spans 0 to 6" in reason_at(check, "r")


SPELLINGS = [
    RELU6,
    "a = Relu(h) r = Min(a, six)",
    "a = Min(h, six) r = Relu(a)",
    "a = Relu(h) b = Sub(six, a) c = Relu(b) r = Sub(six, c)",
    "a = Min(h, six) b = Transpose(a) c = Relu(b) r = Transpose(c)",
]


@pytest.mark.parametrize("exported", SPELLINGS)
@pytest.mark.parametrize("source", SPELLINGS)
def test_two_spellings_of_one_function_agree(tmp_path, source, exported):
    assert passes(check_of(tmp_path, "t = MatMul(x, w) h = Mul(t, faint)", source, exported))


def test_a_stale_row_that_no_sample_reads_fails_on_its_weight(tmp_path):
    def table(stale):
        rows = random(5000, 4)
        rows[4321] += stale
        return small("y = Gather(rows, x)", "int64[2] x", "float[2, 4] y", rows=rows)

    assert op_at(Pair(tmp_path, table(0), table(1)).check(search=True), "y").op.fault == "weights"
    within = {"x": Input((2,), "int64", range=(0, 4000))}
    assert passes(Pair(tmp_path, table(0), table(1), inputs=within).check(search=True))


def test_a_weight_behind_a_dead_unit_fails(tmp_path):
    def layer(stale):
        rows = random(8, 8)
        rows[3] += stale
        shift = np.where(np.arange(8) == 3, 1e4, 0).astype(F)
        return small("s = Sub(x, shift) h = Relu(s) y = MatMul(h, w)", shift=shift, w=rows)

    assert op_at(Pair(tmp_path, layer(0), layer(1)).check(search=True), "y").op.fault == "weights"


UNARY = "Relu Tanh Sigmoid Erf Atan Exp Softplus Neg Abs Sin Softmax LogSoftmax HardSwish"
BOUNDED = [
    *(f"y = {op}(x)" for op in UNARY.split()),
    *(f"y = {op}(x, {other})" for op in ("Add", "Sub", "Mul", "Min", "Max") for other in ("x", "six")),
    "y = Div(x, six)",
    "a = Abs(x) y = Sqrt(a)",
    "a = Exp(x) y = Log(a)",
    "y = Clip(x, zero, one)",
    "y = Clip(x, , one)",
    "y = MatMul(x, w)",
    "y = Gemm<transB = 1>(x, w, gain)",
    "y = LayerNormalization(x, gain, gain)",
    "y = BatchNormalization(x, gain, gain, gain, gain)",
    "b = Greater(x, one) y = Where(b, x, six)",
    "i = Cast<to = 7>(x) y = Cast<to = 1>(i)",
    "s = Constant<value_ints = [4, 8, 1]>() k = Constant<value_ints = [8, 8, 1]>() v = Reshape(w, k) "
    "i = Reshape(x, s) c = Conv<pads = [1, 1]>(i, v) p = AveragePool<kernel_shape = [3]>(c) y = Flatten(p)",
]


@pytest.mark.parametrize("body", BOUNDED)
def test_no_input_of_the_range_takes_a_tensor_out_of_its_interval(tmp_path, body):
    built = small(body, **WEIGHTS)
    pair = Pair(tmp_path, built, built)
    onnx.save(built, tmp_path / "file.onnx")
    graph = load.load(str(tmp_path / "file.onnx"), str(tmp_path))
    low, high, _ = intervals.of(graph, "y", pair.align().fed, {"x": Interval(-3, 2)})
    session = ort.open_runtime(Settings()).load(built.SerializeToString(), False)
    generator = np.random.default_rng(0)
    feeds = [generator.choice(pool, (4, 8)).astype(F) for pool in ([-3, 2], np.linspace(-3, 2, 51)) for _ in range(50)]
    results = np.array([session({"x": feed})[0] for feed in feeds])
    assert low - 1e-5 <= results.min() and results.max() <= high + 1e-5
    assert np.isfinite(high)
