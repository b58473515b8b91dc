"""Each threshold has a case on its right side, which goes the other way when the threshold is moved."""

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from gate.judge.align import hiding
from gate.judge.app import causes
from gate.judge.decide import rule, thresholds
from gate.judge.execute import nudging
from gate.judge.lossy import ranges, weights
from gate.judge.lossy.nodes import Grid
from gate.judge.lossy.statistics import Noise
from gate.judge.numerics import signal
from gate.judge.numerics.compare import Rule, by_channel, compare
from gate.judge.numerics.draws import Draws, compare_draws
from gate.judge.numerics.rounding import Rounding, recompare
from gate.judge.numerics.scale import scale
from gate.judge.numerics.tolerance import Rules
from gate.judge.observe import output_retries
from gate.judge.search.tables import Tables
from gate.model.plan import KnownFailure, Tolerance
from gate.worker import values
from tests.judge.unit import test_quantized, test_together
from tests.judge.unit.local import Pair, nodes_with, op_at, passes, renamed, small
from tests.support import model, random

F = np.float32
FLOAT = {"dtype": "float32"}
RULE = Rule("automatic", 1e-4)
ONES = np.ones(1000, F)
NORMAL = np.random.default_rng(0).standard_normal(20_000)
BYTE = Grid(np.array(0.025), np.array(0), -128, 127)  # from -3.2 to 3.2


def agrees(error, rule):
    return compare(ONES * F(1 + error), ONES, rule).ok


def op_rule(*types, **rules):
    return Rules(Tolerance(), **rules).for_op(types, [], [FLOAT])


def in_a_small_channel(error, size=1e-3, rows=8, noise=None):
    want = np.stack([np.ones(rows, F), np.full(rows, size, F)], axis=1)
    got = want + F([0, error])
    return by_channel(
        got, want, RULE, compare(got, want, RULE), None if noise is None else np.full(want.shape, noise)
    ).ok


def is_rounding(error, **measured):
    return (
        recompare(ONES + F(error), ONES, RULE, Rounding(**{key: ONES * each for key, each in measured.items()}))
        is not None
    )


def draws_agree(shift=0.0, spread=1.0):
    generator, sides = np.random.default_rng(0), (Draws(256), Draws(256))
    for _ in range(256):
        sides[0].add([1 + shift + spread * generator.standard_normal(4)])
        sides[1].add([1 + spread * generator.standard_normal(4)])
    return compare_draws(*sides, RULE).ok


def is_noise(error, size=4096):
    generator = np.random.default_rng(0)
    noise = Noise(generator.standard_normal((size // 16, 16)), 0.0)
    for _ in range(16):
        noise.add(generator.standard_normal((size // 16, 16)) * 0.01)
    return noise.test(0.01 * error(generator.standard_normal((size // 16, 16)))).ratio <= 1


def weight_agrees(change, step=0.025, count=20_000):
    grid = BYTE._replace(step=np.array(step))
    original = NORMAL[:count].clip(-3, 3) * step / 0.025
    integers = np.round(change(original / step)).astype(np.int16)
    return weights.against(weights.Weight.of_array("w", integers, grid), [original]).ratio <= 1


def with_outliers(count, size, among=20_000):
    return ranges.clipping(BYTE, [np.append(NORMAL[: among - count].clip(-3, 3), [size] * count)]).ratio <= 1


def part_is_kept(array):
    return ranges.part(BYTE, [np.asarray(array)], "it").ratio <= 1


def channels_are_kept(lost, of, span=3.0):
    table = NORMAL[: 64 * of].reshape(64, of).clip(-1, 1) * np.where(np.arange(of) < lost, 0.005, span)
    return ranges.channels(BYTE, [table]).ratio <= 1


def flips_are_rare(count, size, by=1.0):
    return output_retries._differs_rarely(
        np.where(np.arange(size) < count, 1 + by, 1), np.ones(size), thresholds.FLIPPED_SHARE["exact"]
    )


def moves_by_steps(folder):
    nudged = values.load(
        nudging.nudge(store := values.Store(str(folder)), 0, thresholds.INNER_STEPS)(store.save(ONES * F(1.1)))
    )
    return bool(np.abs(nudged / F(1.1) - 1).max() < 3e-6)


def keeps_response(folder):
    return bool(nudging._without_jumps(ONES * 0.01, values.Store(str(folder)).save(ONES)).any())


def scale_is_pooled(folder):
    built = small("y = ReduceMean(x)", outputs="float[1, 1] y")
    return "y" in Pair(folder, built, built).stage.output_scales


def selection_hides(folder):
    built = small("h = Tanh(x) y = Gather<axis = 1>(h, three)", outputs="float[4, 3] y", three=np.arange(3))
    alignment = Pair(folder, built, built).align()
    return bool(hiding.find(alignment.graph, [0, 1], ["y"], alignment.fed, {"x", "h"}, by_selection=True).hiders)


def rounding_leaves_evidence(folder):
    source, exported = (small(body, big=F(30000)) for body in ("s = Add(x, big) y = Sub(s, big)", "y = Identity(x)"))
    return op_at(Pair(folder, source, exported).check(), "y").op.observations[0].doubt is None


def stray_node_is_uncovered(folder):
    stray = renamed(small("h = Mul(x, ten) y = Softsign(h)", ten=F(-10)))
    return bool(
        nodes_with(Pair(folder, small("y = Tanh(x)"), stray, known=[KnownFailure("Softsign", "r")]).check(), "fail")
    )


def hidden_fusion_is_found(folder):
    with pytest.MonkeyPatch.context() as patch:
        test_together.break_optimizer(patch, raises=False)
        built = small(f"{test_together.CHAIN} y = Greater(d, far)", outputs="bool[4, 8] y", far=F(50))
        return bool(nodes_with(Pair(folder, built, built).check(), "fail"))


def half_of_the_rows_may_differ(folder):
    count = 70
    listed = {
        "nodes_treeids": [tree for tree in range(count) for _ in range(3)],
        "nodes_nodeids": [0, 1, 2] * count,
        "nodes_featureids": [0] * 3 * count,
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"] * count,
        "nodes_values": [0.1 + tree / 7 for tree in range(count) for _ in range(3)],
        "nodes_truenodeids": [1, 0, 0] * count,
        "nodes_falsenodeids": [2, 0, 0] * count,
        "target_treeids": [tree for tree in range(count) for _ in range(2)],
        "target_nodeids": [1, 2] * count,
        "target_ids": [0] * 2 * count,
        "target_weights": [0.0, 1.0] * count,
    }
    built = model("g (float[n, 1] x) => (float[n, 1] y) { y = Identity(x) }")
    built.graph.node[0].CopyFrom(
        helper.make_node("TreeEnsembleRegressor", ["x"], ["y"], domain="ai.onnx.ml", n_targets=1, **listed)
    )
    built.opset_import.add(domain="ai.onnx.ml", version=3)
    pair = Pair(folder, built, built)
    recipes = Tables(pair.sampler, [pair.stage.graph], 2048).recipes()
    return max(recipe.least_share for recipe in recipes) > 0.5


def lossy_passes(folder, source, exported, **settings):
    return passes(Pair(folder, source, exported, tolerance=Tolerance(budget="int8"), **settings).check())


def rounded_to(step, zero, after="y = Identity(r)", opset=21):
    body = f"h = Tanh(x) q = QuantizeLinear(h, step, zero) r = DequantizeLinear(q, step, zero) {after}"
    return model(f"g (float[64, 8] x) => (float[64, 8] y) {{ {body} }}", opset=opset, step=F(step), zero=zero)


def four_bits_pass(folder):
    weight = random(64, 8)
    steps = np.abs(weight).max(axis=0) / 7
    source = small("y = MatMul(x, w)", "float[16, 64] x", "float[16, 8] y", w=weight)
    text = "g (float[16, 64] x) => (float[16, 8] y) { w = DequantizeLinear<axis = 1>(q, steps) y = MatMul(x, w) }"
    exported = model(text, opset=21, q=np.round(weight / steps).astype(ml_dtypes.int4), steps=steps)
    return lossy_passes(folder, source, exported)


def outliers_pass(folder):
    gains, weight = np.where(np.arange(64) == 0, 100, 1).astype(F), random(64, 8)
    weight[0] = 0
    built = small("h = Mul(x, gains) y = MatMul(h, w)", "float[16, 64] x", "float[16, 8] y", gains=gains, w=weight)
    check = test_quantized.judged(folder, built, test_quantized.quantized(folder, built, "dynamic"))
    return any(each.verdict.pardon == "outliers" for each in check.ops)


def tipped_integers_pass(folder):
    def quantizing(step):
        return small(
            "y = QuantizeLinear(x, step, zero)", "float[64, 8] x", "int8[64, 8] y", step=F(step), zero=np.int8(0)
        )

    return not nodes_with(
        Pair(folder, quantizing(0.04), quantizing(0.04004), tolerance=Tolerance(budget="int8")).check(), "fail"
    )


def clipping_before_a_relu_passes(folder):
    source = model("g (float[64, 8] x) => (float[64, 8] y) { h = Tanh(x) y = LeakyRelu<alpha = 0.01>(h) }", opset=21)
    return lossy_passes(folder, source, rounded_to(1 / 255, np.uint8(0), "y = LeakyRelu<alpha = 0.01>(r)"))


# For each: a case that holds, and the factor on the threshold with which it does not.
CASES = {
    "OP_RTOL": (lambda _: agrees(1e-4, op_rule("Add")), 0.1),
    "OUTPUT_RTOL": (lambda _: not agrees(1e-3, Rules(Tolerance()).for_output("y", [FLOAT])), 3),
    "EXTREMES_FACTOR": (lambda _: agrees(5e-4, op_rule("Add", is_extreme=True)), 0.25),
    "APPROXIMATION": (lambda _: compare(F([0, 1e-7]), F([2e-7, 0]), op_rule("Sigmoid")).ok, 0.1),
    "UNDERFLOW": (lambda _: compare(F([0, 1e-43]), F([2e-41, 0]), RULE).ok, 1e-6),
    "OP_BUDGET": (lambda _: not agrees(0.3, op_rule("QLinearAdd", budget="int8")), 2),
    "OUTPUT_BUDGET": (lambda _: agrees(0.02, Rules(Tolerance(), "fp16").for_output("y", [FLOAT])), 0.5),
    "FEW_VALUES": (scale_is_pooled, 0.01),
    "MASK_FILL": (lambda _: scale(F([1, -1e4])) == 1, 10),
    "MASK_GAP": (lambda _: scale(F([5e3, -1e4])) > 5e3, 0.1),
    "CHANNEL_LOOSENESS": (lambda _: in_a_small_channel(3e-6), 0.25),
    "CHANNEL_FLOOR": (lambda _: in_a_small_channel(1e-7, size=1e-6), 0.1),
    "CHANNEL_CHANCE": (lambda _: in_a_small_channel(5e-5, rows=1), 1e4),
    "CHANNEL_ALL_ROUNDING": (lambda _: in_a_small_channel(6e-5, size=1e-5, noise=1e-6), 10),
    "ROUNDING_FACTOR": (lambda _: is_rounding(0.01, in_original=0.003), 0.5),
    "ROUNDING_CEILING": (lambda _: not is_rounding(0.3, in_original=1), 2),
    "LARGEST_SMOOTH_RESPONSE": (keeps_response, 0.25),
    "INNER_STEPS": (moves_by_steps, 4),
    "UNSTABLE_SHARE": (lambda _: is_rounding(1, unstable=0.9), 2),
    "FLIPPED_SHARE": (lambda _: not flips_are_rare(20, 1000), 3),
    "FEW_FLIPS": (lambda _: flips_are_rare(2, 8), 0.5),
    "FLIPPED_BY": (lambda _: flips_are_rare(8, 8, by=5e-4), 0.1),
    "MOST_GAIN": (lambda folder: passes(test_together.after_sigmoid(folder, "y = Mul(s, pixels)")), 0.001),
    "GROSS_FUSION": (hidden_fusion_is_found, 1000),
    "ROWS_ON_THRESHOLDS": (half_of_the_rows_may_differ, 0.5),
    "ENOUGH_BITS": (lambda _: not rule.is_beyond_chance(signal.tally(np.arange(6) % 2)), 0.5),
    "SATURATED_WITHIN": (lambda _: signal.is_saturated(F([0.9995, 1]), (1.0,)), 0.1),
    "WIDE_ROUNDING": (rounding_leaves_evidence, 0.01),
    "SMALL_SELECTION": (selection_hides, 0.5),
    "SIGNIFICANT": (lambda _: draws_agree(), 0.2),
    "DRAW_SLACK": (lambda _: draws_agree(shift=3e-4, spread=0), 0.1),
    "MUCH_LESS": (stray_node_is_uncovered, 0.01),
    "NOISE_SIZE": (lambda _: is_noise(lambda error: 1.7 * error), 0.5),
    "NOISE_DRIFT": (lambda _: not is_noise(lambda error: error + 1), 2),
    "NOISE_IN_A_CHANNEL": (lambda _: is_noise(lambda error: error * np.where(np.arange(16) == 3, 5, 1)), 0.5),
    "NOISE_CHANCE": (lambda _: is_noise(lambda error: error + 1.5, size=16), 0.01),
    "NARROW_BUDGET": (four_bits_pass, 0.1),
    "OUTLIERS_FACTOR": (outliers_pass, 1 / 3),
    "TIPPED_SHARE": (tipped_integers_pass, 0.1),
    "WEIGHT_FARTHEST": (lambda _: not weight_agrees(lambda steps: steps + 2 * (np.arange(steps.size) == 7)), 3),
    "WEIGHT_TYPICAL": (lambda _: not weight_agrees(np.floor), 1.5),
    "WEIGHT_SLOPE": (lambda _: weight_agrees(lambda steps: steps * 1.0025), 0.01),
    "SCALE_PRECISION": (lambda _: not weight_agrees(lambda steps: steps * 1.004), 3),
    "WEIGHT_LEVELS_USED": (
        lambda _: weights.use_of_levels(weights.Weight.of_array("w", np.arange(-32, 33), BYTE)).ratio <= 1,
        2,
    ),
    "CLIPPED_SHARE": (lambda _: with_outliers(40, 6), 0.2),
    "CLIPPED_LOSS": (lambda _: with_outliers(400, 3.4), 0.2),
    "FEWEST_CLIPPED": (lambda _: with_outliers(4, 5, among=200), 0.5),
    "OUTLIERS_LOSS": (lambda _: not with_outliers(2, 60), 3),
    "UNSTATED_LOSS": (lambda _: rule.needs_a_metric(0.35), 2),
    "MISTAKEN_INPUT": (lambda _: not causes.of(NORMAL * 1.02, NORMAL).is_a_mistake, 0.1),
    "MANY_VALUES": (lambda _: with_outliers(1, 20, among=200), 0.5),
    "CLIPPING_IGNORED": (clipping_before_a_relu_passes, 0.001),
    "RANGE_USED": (lambda _: ranges.use(BYTE, [NORMAL / 20]).ratio > 1, 0.25),
    "FEWEST_FOR_USE": (lambda _: ranges.use(BYTE, [NORMAL[:32] / 20]).ratio <= 1, 0.25),
    "LOST_OF_SPREAD": (lambda _: not part_is_kept(NORMAL[:64] * 0.005), 4),
    "LOST_OF_SCALE": (lambda _: part_is_kept(0.1 + NORMAL[:64] * 0.005), 0.1),
    "FEWEST_IN_A_PART": (lambda _: part_is_kept(NORMAL[:4] * 0.005), 0.5),
    "LIVELY_STEPS": (lambda _: channels_are_kept(1, 8, span=0.2), 0.25),
    "FEW_CHANNELS": (lambda _: channels_are_kept(1, 64), 4),
    "CHANNELS_LOST": (lambda _: not channels_are_kept(20, 64), 2),
}


def test_every_threshold_has_a_case_and_they_are_few():
    names = {name for name in vars(thresholds) if name.isupper()}
    assert names == CASES.keys() and len(names) <= 60


@pytest.mark.parametrize("name", CASES)
def test_a_case_holds_and_would_not_with_another_threshold(tmp_path, monkeypatch, name):
    holds, factor = CASES[name]
    assert holds(tmp_path)
    value = getattr(thresholds, name)
    moved = (
        {key: each * factor for key, each in value.items()} if isinstance(value, dict) else type(value)(value * factor)
    )
    monkeypatch.setattr(thresholds, name, moved)
    assert not holds(tmp_path)
