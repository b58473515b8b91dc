"""Rounding and ties are measured, and the same measurement holds on every sample and under every tolerance."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest

from gate.judge.observe import ties
from gate.model.plan import Bound, Input, Tolerance
from gate.worker import values
from tests.judge.unit.local import Pair, nodes_with, op_at, passes, renamed, small
from tests.support import random

F = np.float32
TOLERANCES = [Tolerance(), *(Tolerance(ops={"*": Bound(each, each)}) for each in (1e-3, 1e-5, 1e-9))]


@pytest.mark.parametrize("tolerance", TOLERANCES)
def test_a_cap_that_only_the_search_reaches_fails_under_any_tolerance(tmp_path, tolerance):
    capped = small("a = Abs(x) over = Greater(a, cap) y = Where(over, cap, a)", cap=F(20))
    pair = Pair(tmp_path, capped, small("y = Abs(x)"), tolerance=tolerance)
    assert not passes(pair.check(search=True)) and pair.witness.ruled_out_by


@pytest.mark.parametrize("tolerance", TOLERANCES)
def test_another_order_of_rounding_passes_under_any_tolerance(tmp_path, tolerance):
    source, exported = small("y = Div(x, c)", c=F(3)), small("y = Mul(x, c)", c=F(1 / 3))
    assert passes(Pair(tmp_path, source, exported, tolerance=tolerance).check(search=True))


def quiet_silu(sigmoid, bias=-14):
    biases = np.where(np.arange(8) == 3, bias, 0).astype(F)
    weights = {"biases": biases, "one": F(1), "factor": F(1.5)}
    return small(f"h = Add(x, biases) {sigmoid}", "float[64, 8] x", "float[64, 8] y", **weights)


EXACT_SILU = "n = Neg(h) e = Exp(n) d = Add(e, one) y = Div(h, d)"


def test_sigmoids_absolute_error_is_carried_through_a_product(tmp_path):
    check = Pair(tmp_path, quiet_silu(EXACT_SILU), quiet_silu("s = Sigmoid(h) y = Mul(h, s)")).check()
    assert passes(check) and op_at(check, "y").verdict.pardon == "rounding"


def test_that_does_not_cover_a_fault_in_a_quiet_channel(tmp_path):
    wrong = quiet_silu("s = Sigmoid(h) y = Mul(h, s)", bias=-9)
    wrong.graph.initializer[0].CopyFrom(quiet_silu(EXACT_SILU, bias=-9.5).graph.initializer[0])
    assert not passes(Pair(tmp_path, quiet_silu(EXACT_SILU, bias=-9), wrong).check())


EXACT_EXPM1 = "h = Mul(x, half) s = Sinh(h) e = Exp(h) p = Mul(s, e) y = Add(p, p)"
PLAIN_EXPM1 = "t = Exp(x) y = Sub(t, one)"


def expm1(body):
    return small(body, half=F(0.5), one=F(1))


def test_an_unstable_formula_passes_where_its_error_is_small_beside_ordinary_values(tmp_path):
    assert passes(Pair(tmp_path, expm1(EXACT_EXPM1), expm1(PLAIN_EXPM1)).check(search=True))


def test_it_fails_where_the_domain_has_only_tiny_values(tmp_path):
    inputs = {"x": Input((4, 8), "float32", range=(-1e-6, 1e-6))}
    assert not passes(Pair(tmp_path, expm1(EXACT_EXPM1), expm1(PLAIN_EXPM1), inputs=inputs).check())


def test_another_epsilon_is_no_rounding_although_it_is_tiny(tmp_path):
    def normalized(epsilon):
        return small("s = Mul(x, x) m = ReduceMean(s) e = Add(m, eps) r = Sqrt(e) y = Div(x, r)", eps=F(epsilon))

    assert nodes_with(Pair(tmp_path, normalized(1e-8), normalized(1e-9)).check(search=True), "fail") == [["e"]]


def on_tenths(tmp_path, source, exported):
    inputs = {"x": Input((64, 8), "float32", values=tuple(np.arange(1, 200) / 10 + 0.01))}
    weights = {"tenth": F(0.01), "ten": F(100), "limit": F(0.31)}
    graphs = (small(body, "float[64, 8] x", "float[64, 8] y", **weights) for body in (source, exported))
    return Pair(tmp_path, next(graphs), renamed(next(graphs)), inputs=inputs).check()


def test_a_threshold_inside_an_op_may_be_tipped_by_rounding(tmp_path):
    check = on_tenths(
        tmp_path, "y = Mod<fmod = 1>(x, tenth)", "q = Mul(x, ten) f = Floor(q) m = Mul(f, tenth) y = Sub(x, m)"
    )
    assert not nodes_with(check, "fail")


def test_a_comparison_of_the_very_same_bits_is_never_rounding(tmp_path):
    check = on_tenths(
        tmp_path, "b = Greater(x, limit) y = Cast<to = 1>(b)", "b = GreaterOrEqual(x, limit) y = Cast<to = 1>(b)"
    )
    assert nodes_with(check, "fail")


def suppressed(body, overlap=0.5):
    corners = np.abs(random(1, 24, 2)) * 3
    weights = {
        "boxes": np.concatenate([corners, corners + 4], axis=2).astype(F),
        "most": np.array([24]),
        "overlap": F([overlap]),
        "back": np.arange(24)[::-1].copy(),
        "signs": np.array([1, 1, -1]),
        "last": np.array([0, 0, 23]),
    }
    return small(body, "float[1, 1, 24] x", "int64[k, 3] y", **weights)


IN_ORDER = "s = Round(x) y = NonMaxSuppression(boxes, s, most, overlap)"
FROM_THE_BACK = """s = Round(x) r = Gather<axis = 2>(s, back) b = Gather<axis = 1>(boxes, back)
    at = NonMaxSuppression(b, r, most, overlap) i = Mul(at, signs) y = Add(i, last)"""


def test_boxes_with_tied_scores_may_be_kept_in_another_order(tmp_path):
    check = Pair(tmp_path, suppressed(FROM_THE_BACK), suppressed(IN_ORDER)).check()
    assert passes(check) and "tie" in check.pardons


def test_tied_scores_do_not_cover_another_overlap(tmp_path):
    assert nodes_with(Pair(tmp_path, suppressed(FROM_THE_BACK), suppressed(IN_ORDER, 0.8)).check(), "fail")


def test_breaking_ties_keeps_the_order_of_all_other_values():
    array = F([1, 1, 0.99999994, 1, -0.0, 0, -2, -2, np.inf])
    untied = ties._without_ties(array)
    assert np.unique(untied).size == array.size and np.allclose(untied, array, 1e-6, 1e-30)
    assert np.array_equal(np.argsort(untied), np.argsort(array, kind="stable"))


def test_an_output_that_later_ops_read_stays_as_it_was_recorded(tmp_path, monkeypatch):
    built = small("h = MatMul(x, w) y = Exp(h)", outputs="float[4, 8] h, float[4, 8] y", w=random(8, 8))
    answers = Pair(tmp_path, built, built).stage.answers
    first, original = answers.samples[0], answers.original
    # As where the whole model sums in another order than its nodes do one by one, and makes much of that.
    plain = [original.graph.store.save(values.load(ref) * F(1.001)) for ref in first.outputs]
    monkeypatch.setattr(original, "running", lambda: contextlib.nullcontext(lambda feed: plain))
    trace = answers.trace(replace(first, label="extreme", outputs=plain, origin="search"))
    assert np.allclose(np.exp(trace.load(trace.outputs[0])), trace.load(trace.outputs[1]), rtol=1e-5)
