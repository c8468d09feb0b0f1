import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import add_noise, convert_to_uint8, render_views

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.levels import ToneCurve


def render_with_dead_corners():
    lf = render_views(size=(64, 64)).copy()
    lf[::4, ::4] = 0
    expected_mask = np.ones((5, 5), bool)
    expected_mask[::4, ::4] = False
    return add_noise(lf, 0.03), expected_mask


@settings(max_examples=8)
@given(st.floats(-6, 6), st.floats(-30, 30))
def test_statistics_are_equivariant_to_gain_and_offset(log_gain, offset):
    lf, expected_mask = render_with_dead_corners()
    gain = 10**log_gain
    expected = SceneAnalysis(lf)
    actual = SceneAnalysis(gain * (lf + offset))
    np.testing.assert_allclose(np.divide(actual.levels, gain) - offset, expected.levels, atol=1e-4)
    np.testing.assert_array_equal(actual.valid_view_mask, expected_mask)
    assert actual.geometry.disparity_range == expected.geometry.disparity_range


@pytest.mark.parametrize("region", [np.s_[1, 2, 3, 3], np.s_[1:3, 1:3, 6:11, 6:11]])
@pytest.mark.parametrize("value", [1e3, -1e6])
def test_outliers_and_glints_change_no_statistic(region, value):
    lf = render_with_dead_corners()[0][::-1]
    expected = SceneAnalysis(lf)
    lf[region] = value
    actual = SceneAnalysis(lf)
    np.testing.assert_allclose(actual.levels, expected.levels, atol=0.01)
    np.testing.assert_array_equal(actual.valid_view_mask, expected.valid_view_mask)
    assert actual.order == expected.order
    np.testing.assert_allclose(
        actual.geometry.disparity_range, expected.geometry.disparity_range, atol=0.5
    )


def test_sparse_data_has_a_span_and_only_valid_views():
    lf = np.zeros((3, 3, 128, 128), np.float32)
    for row in range(3):
        lf[row, :, 60 + row, 60] = 5
    statistics = SceneAnalysis(lf)
    assert statistics.levels == (0, 5)
    assert statistics.valid_view_mask.all()


def test_view_without_the_highlights_of_the_others_is_valid():
    lf = render_views((3, 3), (64, 64)).copy()
    lf[0, :, :, :16] += 100
    lf[2, 2] *= 0.1
    assert np.argwhere(~SceneAnalysis(lf).valid_view_mask).tolist() == [[2, 2]]


def test_clipping_is_detected_despite_an_outlier():
    lf = (3 * render_views() - 1).clip(0, 1)[..., :1]
    lf[0, 0, 0, 0] = 1000
    np.testing.assert_array_equal(SceneAnalysis(lf).clipping_levels, [[0], [1]])
    assert np.isinf(SceneAnalysis(add_noise(lf, 0.01)).clipping_levels).all()


@pytest.mark.parametrize("grid", [(1, 2), (2, 2), (5, 5)])
def test_disparity_range_of_a_textureless_frame_is_bounded(grid):
    lf = add_noise(np.zeros((*grid, 200, 200)), 1)
    assert np.abs(SceneAnalysis(lf).geometry.disparity_range).max() <= 1.5


def test_disparity_range_covers_a_small_object_on_a_textureless_frame():
    lf = np.zeros((3, 3, 200, 200), np.float32)
    for row, column in np.ndindex(3, 3):
        box = np.s_[80 - 4 * row : 128 - 4 * row, 80 - 4 * column : 128 - 4 * column]
        lf[row, column][box] = render_views()[0, 0, ..., 0]
    low, high = SceneAnalysis(add_noise(lf, 0.03)).geometry.disparity_range
    assert -16 < low <= 4 <= high < 16  # the search starts from ±67


def test_tone_curve_compresses_only_hdr_data_and_outliers():
    ordinary = render_views(size=(64, 64))
    assert SceneAnalysis(ordinary).tone_curve.compress(ordinary) is ordinary
    stored = convert_to_uint8(ordinary**6)
    assert SceneAnalysis(stored).tone_curve.knee > 0.5

    hdr = ordinary * np.where(np.arange(64) < 32, 1e-3, 1)[:, None]
    compressed = SceneAnalysis(hdr).tone_curve.compress(hdr)
    assert compressed[..., 32:, :].std() < 10 * compressed[..., :32, :].std()


@given(st.floats(-5, 5), st.floats(0.01, 10))
def test_tone_curve_is_invertible(black, knee):
    values = np.linspace(-1000, 1000, 2001)
    curve = ToneCurve(black, knee)
    np.testing.assert_allclose(curve.expand(curve.compress(values)), values, atol=1e-6)
