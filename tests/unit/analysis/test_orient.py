import numpy as np
import pytest
from support import (
    REAL_SCENES,
    SHARED_DATA,
    VIEW_ORDERS,
    add_noise,
    load_real_scene,
    render_views,
    requires_shared_data,
)

import lfgmm


def is_equal_up_to_rotation(actual, expected):
    return any(np.array_equal(actual, lf) for lf in (expected, expected[::-1, ::-1]))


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


def test_order_is_kept_without_parallax():
    lf = add_noise(np.broadcast_to(render_views()[0, 0], (3, 4, 48, 48, 3)), 0.05)
    np.testing.assert_array_equal(lfgmm.orient(lf), lf)


@requires_shared_data
@pytest.mark.parametrize("name", REAL_SCENES)
def test_real_scenes_in_their_stored_order(name):
    lf = lfgmm.orient(lfgmm.load(SHARED_DATA / "lightfields" / name, views=3))
    top, left = ((length - 96) // 2 for length in lf.shape[2:4])
    crop = lf[:, :, top : top + 96, left : left + 96]
    assert is_equal_up_to_rotation(crop, load_real_scene(name, 3))
