import numpy as np
import pytest
from support import add_noise, render_views

from lfgmm import pictures
from lfgmm.visualization.display_range import estimate_display_range

LF = render_views((3, 5), (20, 30))


def test_view_grid_tiles_the_views():
    figure = np.asarray(pictures.view_grid(LF))
    np.testing.assert_allclose(figure[22:42, 64:94], 255 * LF[1, 2], atol=0.51)


def test_slices_pass_through_the_pixel():
    figure = np.asarray(pictures.slices(LF, (4, 7)))
    np.testing.assert_allclose(figure[26::6, :30], 255 * LF[1, :, 4], atol=0.51)
    np.testing.assert_allclose(figure[:20, 36::6], 255 * LF[:, 2, :, 7].swapaxes(0, 1), atol=0.51)


def test_disparity_map_is_brighter_for_nearer_points():
    figure = pictures.disparity_map(np.tile(np.arange(50.0), (60, 1)))
    luminance = np.asarray(figure.convert("L"), int)
    assert (np.diff(luminance[0, :50]) > 0).all()
    assert luminance[0, 60] > luminance[-1, 60] + 150


def test_panels_share_the_display_range_of_the_last():
    figure = np.asarray(pictures.side_by_side({"dim": LF[1, 2] / 8, "normal": LF[1, 2]}))
    np.testing.assert_allclose(figure[26:, :30], 255 / 8 * LF[1, 2], atol=0.51)


@pytest.mark.parametrize(("gain", "offset"), [(0.05, 0), (4000, 100), (1, 25), (1, 1), (1, -0.6)])
def test_display_range_follows_gain_and_offset(gain, offset):
    lf = render_views()
    black, white = (np.array(estimate_display_range(gain * lf + offset)) - offset) / gain
    assert black == pytest.approx(lf.min(), abs=0.15)
    assert white == pytest.approx(lf.max(), abs=0.15)


def test_display_range_ignores_glints_and_dead_views():
    lf = render_views().copy()
    lf[:, :, 20:22, 20:22] = 1000
    assert estimate_display_range(lf) == (0, 1)
    lf += 25
    lf[::4, ::4] = 0
    assert estimate_display_range(lf) == pytest.approx((25, 26), abs=0.4)


def test_display_range_reaches_sparse_beads():
    lf = add_noise(np.full((3, 3, 64, 64), 100.0), 2)
    lf[:, :, 30:33, 30:33] = 900
    assert estimate_display_range(lf)[1] > 800


def test_pixels_and_limits_may_be_arrays():
    lf = np.random.default_rng(0).random((3, 3, 8, 8))
    assert pictures.slices(lf, np.array([2.0, 5.0])) == pictures.slices(lf, (2, 5))
    expected = pictures.disparity_map(lf[0, 0], (0, 2))
    assert pictures.disparity_map(lf[0, 0], np.array([0, 2])) == expected


@pytest.mark.parametrize(
    ("panels", "columns", "message"),
    [({}, None, "panels is empty"), ({"a": np.eye(8)}, -1, "columns= must be a positive integer")],
)
def test_invalid_panel_layout_is_refused(panels, columns, message):
    with pytest.raises(ValueError, match=message):
        pictures.side_by_side(panels, columns)
