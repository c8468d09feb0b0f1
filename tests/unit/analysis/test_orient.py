import warnings

import numpy as np
import pytest
from support import (
    REAL_SCENES,
    SHARED_DATA,
    VIEW_ORDERS,
    add_noise,
    load_real_scene,
    render_plane,
    render_views,
    requires_shared_data,
)

import lfgmm


def is_equal_up_to_rotation(actual, expected):
    return any(np.array_equal(actual, lf) for lf in (expected, expected[::-1, ::-1]))


@pytest.mark.filterwarnings("ignore:a view axis")
@pytest.mark.parametrize("order", VIEW_ORDERS.values(), ids=VIEW_ORDERS)
@pytest.mark.parametrize(("grid", "sigma"), [((5, 5), 50 / 255), ((3, 4), 0), ((3, 4), 50 / 255)])
def test_parallax_determines_the_order_up_to_rotation(order, grid, sigma):
    lf = add_noise(render_views(grid, (96, 96)), sigma)
    assert is_equal_up_to_rotation(lfgmm.orient(order(lf)), lf)


@pytest.mark.parametrize("axis", [0, 1])
def test_occlusions_determine_which_axis_is_mirrored(axis):
    lf = render_views(size=(96, 96))
    mirrored = np.flip(lf, axis)
    np.testing.assert_array_equal(lfgmm.orient(mirrored), lf)
    np.testing.assert_array_equal(lfgmm.orient(mirrored, invert=True), lf[::-1, ::-1])


def test_strong_occlusions_overrule_consistent_axes_in_every_task():
    lf = render_views((3, 3), (96, 96), disparity=(-2, 2))
    rotated = lf[::-1, ::-1]
    np.testing.assert_array_equal(lfgmm.orient(rotated), lf)
    assert np.median(abs(lfgmm.estimate_disparity(rotated) - lfgmm.estimate_disparity(lf))) < 0.01
    actual, expected = (lfgmm.refocus(views, 1.0, smooth=False) for views in (rotated, lf))
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_weak_evidence_for_a_mirrored_axis_is_reported_where_invert_exists():
    lf = render_plane(1, (3, 3))
    with pytest.warns(UserWarning, match="invert=True") as record:
        lfgmm.orient(lf[::-1])
    assert record[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        lfgmm.orient(lf)
        lfgmm.orient(lf[::-1], invert=True)
        lfgmm.refocus(lf[::-1], 1.0)


@pytest.mark.parametrize(("disparity", "periods"), [(3, (5, 9)), (4, (7, 12)), (2.5, (4, 9))])
def test_periodic_pattern_is_not_taken_for_mirrored(disparity, periods):
    row, column, y, x = np.indices((2, 2, 96, 96))
    phases = (y + disparity * row) / periods[0], (x + disparity * column) / periods[1]
    lf = add_noise(np.sin(2 * np.pi * np.array(phases)).sum(0), 0.01)
    np.testing.assert_array_equal(lfgmm.orient(lf), lf)


@pytest.mark.parametrize("sign", [1, -1])
def test_spots_on_a_blank_background_keep_the_stored_order(sign):
    rng = np.random.default_rng(0)
    row, column, y, x = np.indices((3, 3, 128, 128))
    rates = 0.01 + sum(
        np.exp(-((y + d * row - top) ** 2 + (x + d * column - left) ** 2) / 3)
        for top, left, d in rng.uniform([0, 0, 0.5], [128, 128, 3], (40, 3)) * [1, 1, sign]
    )
    lf = np.float32(rng.poisson(1000 * rates))
    np.testing.assert_array_equal(lfgmm.orient(lf), lf)


def test_order_is_kept_without_parallax():
    lf = add_noise(np.broadcast_to(render_views()[0, 0], (3, 4, 48, 48, 3)), 0.05)
    np.testing.assert_array_equal(lfgmm.orient(lf), lf)


@requires_shared_data
@pytest.mark.parametrize("name", REAL_SCENES)
def test_real_scenes_in_their_stored_order(name):
    lf = lfgmm.orient(lfgmm.load(SHARED_DATA / "lightfields" / name, views=3))
    top, left = ((length - 96) // 2 for length in lf.shape[2:4])
    crop = lf[:, :, top : top + 96, left : left + 96]
    np.testing.assert_array_equal(crop, load_real_scene(name, 3))
