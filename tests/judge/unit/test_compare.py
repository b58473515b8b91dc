"""The comparator: equal passes, and any change past the tolerance fails."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from gate.judge.numerics.compare import Rule, compare, within_noise
from gate.judge.numerics.scale import CHUNK, scale

AUTOMATIC = Rule("automatic", 1e-4)
seeded = settings(max_examples=200, deadline=None, derandomize=True, database=None)
shapes = arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=5)
dtypes = st.sampled_from(["float16", "float32", "float64", "int8", "uint64", "int64", "bool", "complex64"])
anything = arrays.arrays(dtypes, shapes)
filled = arrays.array_shapes(min_dims=0, max_dims=3, max_side=5)
finite = arrays.arrays(np.float32, filled, elements=st.floats(-(2.0**100), 2.0**100, width=32))
halves = st.sampled_from([0.0, 1e-6, 1e-3, 0.5])


def changed(array, data, change):
    copy = array.copy()
    index = data.draw(st.integers(0, array.size - 1))
    copy.flat[index] = change(copy.flat[index])
    return copy


@seeded
@given(anything)
def test_equal_passes(array):
    assert compare(array.copy(), array, AUTOMATIC).ok


@seeded
@given(finite, st.data())
def test_one_element_past_the_tolerance_fails_and_the_suggested_tolerance_passes(want, data):
    step = 3e-4 * float(np.abs(want).max()) + 1e-30
    got = changed(want, data, lambda value: value + np.float32(step))
    difference = compare(got, want, AUTOMATIC)
    assert not difference.ok and difference.ratio > 1
    assert compare(got, want, Rule("configured", difference.would_pass.rtol, difference.would_pass.atol)).ok


@seeded
@given(finite, st.sampled_from([np.nan, np.inf, -np.inf]), st.data())
def test_a_misplaced_nan_or_infinity_fails_under_any_tolerance(array, special, data):
    other = changed(array, data, lambda value: special)
    for rule in (AUTOMATIC, Rule("configured", 1e9, 1e30), Rule("int8", 0.5, typical=True)):
        assert not compare(other, array, rule).ok
        assert not compare(array, other, rule).ok


@seeded
@given(anything, dtypes)
def test_another_shape_or_dtype_fails(array, dtype):
    assert "shape" in compare(array[None], array, AUTOMATIC).reason
    assume(array.dtype != dtype)
    assert "dtype" in compare(np.zeros(array.shape, dtype), array, AUTOMATIC).reason


@seeded
@given(arrays.arrays(np.int64, filled), st.data())
def test_integers_are_exact_however_large(want, data):
    assert not compare(changed(want, data, lambda value: value ^ 1), want, AUTOMATIC).ok


@seeded
@given(arrays.arrays(np.float64, (2, 6), elements=st.floats(-9, 9)), halves, halves)
def test_a_configured_tolerance_is_numpys_allclose(pair, rtol, atol):
    want, got = pair[0], pair[0] + pair[1] * 1e-4
    assert compare(got, want, Rule("configured", rtol, atol)).ok == np.allclose(got, want, rtol, atol)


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
    failed, spike = compare(got, want, AUTOMATIC), np.eye(1, 1000)[0] * 0.01
    assert within_noise(got, want, np.full(1000, 0.005), failed, 1).ok
    assert not within_noise(got, want, np.full(1000, 0.001), failed, 1).ok
    assert not within_noise(got, want, spike, failed, 1).ok


def test_no_noise_pardons_an_error_past_the_ceiling():
    want = np.ones(1000, np.float32)
    got = want + np.float32(0.5)
    assert not within_noise(got, want, np.full(1000, 1e6), compare(got, want, AUTOMATIC), 1).ok
