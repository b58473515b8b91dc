"""The comparator on masks, large tensors, unusual types and noise."""

import ml_dtypes
import numpy as np
import pytest

from gate.judge.numerics.compare import Rule, compare
from gate.judge.numerics.rounding import Rounding, recompare
from gate.judge.numerics.scale import CHUNK, scale

AUTOMATIC = Rule("automatic", 1e-4)


@pytest.mark.parametrize("fill", [-1e4, -1e9, np.finfo(np.float32).min, -np.inf])
def test_a_mask_does_not_blunt_the_comparison(fill):
    want = np.array([0.5, -1.5, fill, fill], np.float32)
    assert scale(want) == pytest.approx(np.sqrt(1.25))
    assert not compare(want * np.float32([1.01, 1, 1, 1]), want, AUTOMATIC).ok


def test_large_values_are_not_taken_for_a_mask():
    want = np.linspace(-1e5, 1e5, 1001, dtype=np.float32)
    assert compare(want + np.float32(0.5), want, AUTOMATIC).ok


def test_a_change_in_the_last_chunk_is_seen():
    want = np.ones(2 * CHUNK + 1, np.float32)
    got = want.copy()
    got[-1] = 2
    assert compare(got, want, AUTOMATIC).reason == f"1 of {want.size:,} values differ"


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4, object])
def test_types_that_numpy_lacks_compare_too(dtype):
    want, got = (np.array(list("ab" if dtype is object else (1, 2))[::step], dtype) for step in (1, -1))
    assert compare(want.copy(), want, AUTOMATIC).ok and not compare(got, want, AUTOMATIC).ok


def test_sequences_and_optionals():
    one = np.ones(2, np.float32)
    assert compare([one, one], [one, one], AUTOMATIC).ok and compare(None, None, AUTOMATIC).ok
    assert not any(compare(got, [one, one], AUTOMATIC).ok for got in ([one], [one, one * 2], one, None))


def test_all_nan_is_marked_as_showing_nothing():
    nans = np.full(3, np.nan, np.float32)
    assert compare(nans, nans, AUTOMATIC).vacuous


def test_noise_pardons_its_own_size_but_one_unstable_element_does_not_pardon_all():
    want = np.ones(1000, np.float32)
    got = want + np.float32(0.01)
    spike = np.eye(1, 1000)[0] * 0.01
    assert recompare(got, want, AUTOMATIC, Rounding(np.full(1000, 0.005)))
    assert not recompare(got, want, AUTOMATIC, Rounding(np.full(1000, 0.001)))
    assert not recompare(got, want, AUTOMATIC, Rounding(spike))
    assert not recompare(got, want, AUTOMATIC, Rounding(unstable=spike))


def test_no_noise_pardons_an_error_past_the_ceiling():
    want = np.ones(1000, np.float32)
    assert not recompare(want + np.float32(0.5), want, AUTOMATIC, Rounding(np.full(1000, 1e6)))


def test_values_below_the_steps_of_float32_are_equal_and_larger_ones_are_not():
    assert compare(np.float32([1.4e-43, 0]), np.float32([1.1e-43, 3e-45]), AUTOMATIC).ok
    assert not compare(np.float32([1.4e-30, 0]), np.float32([1.1e-30, 0]), AUTOMATIC).ok
