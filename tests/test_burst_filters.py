"""The small filters of `merge`, held against SciPy's."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal

from rawstage.core.regions import Region
from rawstage.multiframe.filters import convolved, largest_nearby, stretched


@given(st.integers(1, 11), st.integers(11, 70), st.integers(11, 70), st.integers(0, 99))
def test_convolving_keeps_what_all_taps_reach_and_an_even_count_halves(count, rows, columns, seed):
    rng = np.random.default_rng(seed)
    planes = rng.random((2, rows, columns), "f4")
    taps = rng.random(count, "f4")
    step = 1 if count % 2 else 2
    expected = signal.correlate(planes, np.outer(taps, taps)[None], "valid", "direct")
    np.testing.assert_allclose(convolved(planes, taps), expected[:, ::step, ::step], rtol=1e-5)


@given(st.integers(1, 6), st.integers(1, 30), st.integers(1, 30), st.integers(0, 99))
def test_the_largest_nearby(reach, rows, columns, seed):
    plane = np.random.default_rng(seed).random((rows, columns), "f4")
    expected = ndimage.maximum_filter(plane, 2 * reach + 1, mode="nearest")
    np.testing.assert_array_equal(largest_nearby(plane, reach), expected)


def test_stretching_repeats_pixels_and_the_edge():
    plane = np.arange(20, dtype=np.uint8).reshape(4, 5)
    expected = np.pad(plane.repeat(3, 0).repeat(2, 1), 2, "edge")
    np.testing.assert_array_equal(stretched(plane, (12, 10), Region(-2, -2, 14, 12)), expected)
