"""A quantized op may lose what its own scales explain, and nothing else. All files are onnxruntime's own work."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnxruntime.quantization import (
    CalibrationDataReader,
    QuantFormat,
    QuantType,
    matmul_nbits_quantizer,
    quantize_dynamic,
    quantize_static,
)

from gate.judge.explain import reasons
from gate.model.plan import Input, Tolerance
from tests.judge.unit.local import Pair, outputs_pass, renamed, small
from tests.support import random

FORMS = ["dynamic", "qdq", "qoperator", "4-bit"]


def network():
    return small(
        "a = MatMul(x, w1) b = Add(a, bias) c = Relu(b) y = MatMul(c, w2)",
        "float[8, 32] x",
        "float[8, 20] y",
        w1=random(32, 64) / 6,
        bias=random(64, seed=1) / 20,
        w2=random(64, 20, seed=2) / 8,
    )


class Noise(CalibrationDataReader):
    def __init__(self, built, gain):
        shapes = {each.name: [dim.dim_value for dim in each.type.tensor_type.shape.dim] for each in built.graph.input}
        seeds = range(100, 164)
        self.feeds = ({name: gain * random(*shape, seed=seed) for name, shape in shapes.items()} for seed in seeds)

    def get_next(self):
        return next(self.feeds, None)


def quantized(folder, built, form, gain=1.0, **extra_options):
    source, target = folder / "float.onnx", folder / "quantized.onnx"
    onnx.save(built, source)
    if form == "4-bit":
        quantizer = matmul_nbits_quantizer.MatMulNBitsQuantizer(onnx.load(source), block_size=32)
        quantizer.process()
        return quantizer.model.model
    if form == "dynamic":
        quantize_dynamic(source, target, reduce_range=True)
    else:
        layout = QuantFormat.QDQ if form == "qdq" else QuantFormat.QOperator
        settings = {"activation_type": QuantType.QUInt8, "reduce_range": True, "extra_options": extra_options}
        quantize_static(source, target, Noise(built, gain), layout, **settings)
    return onnx.load(target)


def changed(built, prefix, change):
    tensor = next(each for each in built.graph.initializer if each.name.startswith(prefix))
    array = numpy_helper.to_array(tensor)
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(change(array.copy())).astype(array.dtype), tensor.name))
    return built


def with_a_tail(built, op_type, operand):
    for node in built.graph.node:
        node.output[:] = ["early" if name == "y" else name for name in node.output]
    built.graph.initializer.append(numpy_helper.from_array(np.asarray(operand, np.float32), "operand"))
    built.graph.node.append(helper.make_node(op_type, ["early", "operand"], ["y"], "tail"))
    return built


def judged(folder, source, exported, **settings):
    return Pair(folder, source, exported, tolerance=Tolerance(budget="int8"), **settings).check()


def failures(check):
    return [each.op for each in check.ops if each.verdict.status == "fail"]


def assert_healthy(check):
    assert [each.verdict.difference.reason for each in check.ops if each.verdict.status != "pass"] == []
    assert outputs_pass(check)


@pytest.mark.parametrize("naming", [lambda built: built, renamed], ids=["named", "nameless"])
@pytest.mark.parametrize("form", FORMS)
def test_a_healthy_file_passes_op_by_op(tmp_path, form, naming):
    check = judged(tmp_path, network(), naming(quantized(tmp_path, network(), form)))
    assert_healthy(check)
    assert len(check.ops) >= 3


def test_four_bits_are_named(tmp_path):
    check = judged(tmp_path, network(), quantized(tmp_path, network(), "4-bit"))
    assert {each.verdict.difference.kind for each in check.ops} == {"int4", "automatic"}


@pytest.mark.parametrize("form", FORMS)
def test_a_scale_that_is_a_little_off_fails_its_op(tmp_path, form):
    damaged = changed(quantized(tmp_path, network(), form), "w2_scale", lambda scale: scale * 1.06)
    (op,) = failures(judged(tmp_path, network(), damaged))
    assert (op.fault, op.sources[0].name) == ("weights", "y")


@pytest.mark.parametrize("form", FORMS[:3])
@pytest.mark.parametrize(
    ("op_type", "operand", "words"),
    [("Mul", 1.1, "times the original's"), ("Add", 0.1, "on average"), ("Mul", np.arange(20) != 3, "position 3")],
    ids=["slope", "bias", "channel"],
)
def test_what_rounding_does_not_explain_is_named(tmp_path, form, op_type, operand, words):
    damaged = with_a_tail(quantized(tmp_path, network(), form), op_type, operand)
    (op,) = failures(judged(tmp_path, network(), damaged))
    assert words in op.verdict.difference.reason or op.difference.kind == "automatic"


def test_a_coarse_scale_does_not_widen_its_own_budget(tmp_path):
    damaged = changed(quantized(tmp_path, network(), "dynamic"), "w2_scale", lambda scale: scale * 8)
    damaged = changed(damaged, "w2_quantized", lambda integers: np.round(integers / 8))
    (op,) = failures(judged(tmp_path, network(), damaged))
    assert op.fault == "weights"


def test_a_wrong_row_that_no_sample_reads_fails(tmp_path):
    table = small("y = Gather(table, x)", "int64[6] x", "float[6, 16] y", table=random(50, 16))
    inputs = {"x": Input((6,), "int64", (0, 9))}
    assert_healthy(judged(tmp_path, table, quantized(tmp_path, table, "dynamic"), inputs=inputs))
    damaged = changed(quantized(tmp_path, table, "dynamic"), "table_quantized", lambda rows: rows[[*range(49), 0]])
    assert [op.fault for op in failures(judged(tmp_path, table, damaged, inputs=inputs))] == ["weights"]


@pytest.mark.parametrize("form", ["qdq", "qoperator"])
@pytest.mark.parametrize(("gain", "cause"), [(0.4, "clipping"), (12.0, "coarse")])
def test_a_calibration_on_other_data_fails(tmp_path, form, gain, cause):
    check = judged(tmp_path, network(), quantized(tmp_path, network(), form, gain))
    found = failures(check)
    assert {op.fault for op in found} == {cause}
    assert "at the input x" in reasons.of(next(each for each in check.ops if each.op is found[0]))


@pytest.mark.parametrize("form", ["qdq", "qoperator"])
def test_scores_that_share_a_scale_with_boxes_are_lost(tmp_path, form):
    head = small(
        "unit = Sigmoid(x) boxes = Mul(unit, size) joined = Concat <axis = 1> (boxes, unit) y = MatMul(joined, w)",
        "float[16, 4] x",
        "float[16, 4] y",
        size=np.float32(640),
        w=random(8, 4),
    )
    (op,) = failures(judged(tmp_path, head, quantized(tmp_path, head, form)))
    assert "the part 4:8 of axis 1 is lost" in op.verdict.difference.reason


def test_what_a_relu_ignores_may_be_clipped(tmp_path):
    kept = quantized(tmp_path, network(), "qdq", QDQKeepRemovableActivations=True)
    assert_healthy(judged(tmp_path, network(), kept))


def test_rare_classes_are_not_lost(tmp_path):
    body = "logits = Gemm(x, w, bias) y = Softmax(logits)"
    rare = small(body, w=random(8, 8) / 3, bias=np.eye(1, 8, dtype=np.float32)[0] * -9)
    assert_healthy(judged(tmp_path, rare, quantized(tmp_path, rare, "qdq", ActivationSymmetric=True)))


def test_outputs_that_hardly_vary_are_not_lost(tmp_path):
    steady = small(
        "y = Gemm(x, w, bias)", w=random(8, 8) / 1000, bias=np.linspace(-1, 1.02, 8, dtype=np.float32) - 0.14
    )
    assert_healthy(judged(tmp_path, steady, quantized(tmp_path, steady, "qdq")))


@pytest.mark.parametrize("seed", range(5))
def test_labels_picked_among_integers_may_tie(tmp_path, seed):
    body = "scores = MatMul(x, w) y = ArgMax <axis = 1> (scores)"
    labels = small(body, "float[64, 8] x", "int64[64, 1] y", w=random(8, 30))
    check = judged(tmp_path, labels, quantized(tmp_path, labels, "qoperator"), seed=seed)
    assert not failures(check) and outputs_pass(check)
