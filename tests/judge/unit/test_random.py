"""Random ops are judged by their draws, in the file as it is deployed."""

import numpy as np
import pytest

from tests.judge.unit.local import Pair, nodes_with, op_at, passes, reason_at, renamed, small
from tests.support import random

F = np.float32
WEIGHTS = {"w": random(8, 8), "half": F(0.5), "two": F(2), "on": np.array(True), "first": np.array([0])}
NOISY = "n = RandomNormalLike(x) h = Add(x, n) y = MatMul(h, w)"
TWO_DRAWS = (
    "n = RandomNormalLike(x) m = RandomNormalLike(x) a = Mul(n, half) b = Mul(m, two) s = Add(a, b) y = Add(x, s)"
)


def check_of(tmp_path, source, exported, *, search=False, **types):
    graphs = [small(body, **types, **WEIGHTS) for body in (source, exported)]
    return Pair(tmp_path, graphs[0], renamed(graphs[1])).check(search=search)


def test_a_dropout_that_the_runtimes_optimizer_removes_fails(tmp_path):
    body = "t = Tanh(x) d = Dropout(t, half, on) y = MatMul(d, w)"
    check = check_of(tmp_path, body, body)
    assert (nodes_with(check, "fail"), op_at(check, "d").op.fault) == ([["d"]], "fusion")


@pytest.mark.parametrize(
    ("source", "exported"),
    [
        (NOISY, "r = Gather(x, first) n = RandomNormalLike(r) h = Add(x, n) y = MatMul(h, w)"),
        (NOISY, "n = RandomUniformLike(x) h = Add(x, n) y = MatMul(h, w)"),
        (NOISY, "n = RandomNormalLike(x) t = Mul(n, half) h = Add(x, t) y = MatMul(h, w)"),
        (NOISY, "y = MatMul(x, w)"),
        (TWO_DRAWS, TWO_DRAWS.replace("m = RandomNormalLike(x)", "").replace("Mul(m,", "Mul(n,")),
    ],
    ids=["shared by the batch", "uniform", "scaled", "lost", "one draw used twice"],
)
def test_other_noise_fails(tmp_path, source, exported):
    assert nodes_with(check_of(tmp_path, source, exported), "fail")


@pytest.mark.parametrize(
    ("source", "exported"),
    [
        (NOISY, NOISY.replace("Add", "Sub")),
        (TWO_DRAWS, TWO_DRAWS.replace("Mul(n, half) b = Mul(m,", "Mul(m, half) b = Mul(n,")),
    ],
    ids=["mirrored", "swapped"],
)
def test_the_same_noise_in_another_spelling_passes_and_is_not_called_verified(tmp_path, source, exported):
    check = check_of(tmp_path, source, exported)
    assert passes(check) and "draws have the original's distribution" in reason_at(check, "n")


def test_a_lost_temperature_fails(tmp_path):
    source, exported = "t = Mul(x, two) y = Multinomial(t)", "y = Multinomial(x)"
    assert not passes(check_of(tmp_path, source, exported, outputs="int32[4, 1] y"))
    assert passes(check_of(tmp_path, source, source, outputs="int32[4, 1] y", search=True))


def test_a_random_number_of_results_is_compared_by_its_size(tmp_path):
    def kept(share):
        return f"u = RandomUniformLike<high = {0.5 / share}>(x) b = Less(u, half) y = NonZero(b)"

    assert passes(check_of(tmp_path, kept(0.5), kept(0.5), outputs="int64[2, k] y"))
    assert not passes(check_of(tmp_path, kept(0.5), kept(0.3), outputs="int64[2, k] y"))


def deep_and_noisy(cap):
    layers = " ".join(f"s{at} = Sin(h{at}) h{at + 1} = Add(h{at}, s{at})" for at in range(55))
    body = f"n = RandomNormalLike(x) h0 = Add(x, n) {layers} y = Min(h55, cap)"
    return small(body, "float[rows, 8] x", "float[rows, 8] y", cap=F(cap))


def test_a_large_model_with_noise_gets_the_whole_search(tmp_path):
    right = Pair(tmp_path, deep_and_noisy(200), deep_and_noisy(200))
    assert passes(right.check(search=True))
    assert right.tried.samples >= 16 and not right.tried.left_out and 288 in right.tried.sizes["rows"]
    wrong = Pair(tmp_path, deep_and_noisy(200), deep_and_noisy(210))
    assert nodes_with(wrong.check(search=True), "fail") == [["y"]] and wrong.witness
