"""The comparator: equal passes, and any change past the tolerance fails."""

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from gate.judge.numerics.compare import Rule, compare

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
