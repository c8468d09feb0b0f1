import numpy as np
import pytest
from scipy import ndimage
from support import add_noise, compute_psnr, render_plane, render_views

import lfgmm
from lfgmm.core.lightfield import ALL_VIEWS, compute_view_offsets
from lfgmm.core.view_stack import ViewStack
from lfgmm.noise import Noise, defects
from lfgmm.noise.observation import weigh_observation

SCENE = render_views(size=(64, 64))[..., 1]
ROWS, COLUMNS = np.indices((5, 5))


def repair(lf, sigma=0.002):
    """Return a greyscale light field of 5x5 views with its defects repaired."""
    pixels = add_noise(lf, sigma).reshape(25, *lf.shape[2:], 1)
    offsets = compute_view_offsets((5, 5)).reshape(25, 2)
    stack = ViewStack(pixels, offsets, np.ones(25, bool), ALL_VIEWS, (5, 5))
    noise = Noise.white(sigma, (5, 5), np.array([[-np.inf], [np.inf]]))
    return weigh_observation(stack, noise, (-2, 2)).values.reshape(lf.shape)


@pytest.mark.parametrize("value", [-0.2, 1.2, 1000])
def test_hot_and_dead_pixels_are_removed(value):
    noisy = add_noise(SCENE, 0.03)
    expected = compute_psnr(lfgmm.denoise(noisy), SCENE)
    is_defect = np.random.default_rng(2).random(noisy.shape) < 0.002
    is_defect &= ndimage.uniform_filter(9.0 * is_defect, 3, axes=(2, 3)) < 1.5  # isolated ones
    noisy[is_defect] = value
    assert compute_psnr(lfgmm.denoise(noisy), SCENE) > expected - 1


def test_single_pixel_points_of_the_scene_are_kept():
    lf = np.full((5, 5, 32, 32), 0.2, np.float32)
    rows, columns = np.indices((5, 5))
    lf[rows, columns, 18 - rows, 18 - columns] = 1
    denoised = lfgmm.denoise(add_noise(lf, 0.02), 0.02)
    assert denoised[lf == 1].min() > 0.7  # a removed point would be 0.2


def test_adjacent_hot_pixels_are_repaired():
    lf = render_plane(1)
    lf[1, 1, 20, 30:32] = 2
    np.testing.assert_allclose(repair(lf), render_plane(1), atol=0.1)


def test_replacement_has_the_detail_of_the_other_views():
    texture = np.random.default_rng(0).uniform(0, 0.1, (32, 32))
    expected = np.tile(ndimage.gaussian_filter(texture, 0.5), (5, 5, 1, 1))
    lf = expected.copy()
    lf[2, 2, 4::6, 4::6] = 1
    assert np.median(abs(repair(lf, 1e-3) - expected)[lf == 1]) < 0.003


def test_hot_pixel_of_a_moving_camera_is_repaired():
    lf = render_plane(1)
    lf[:, :, 20, 30] = 2
    assert abs(repair(lf) - render_plane(1))[lf == 2].mean() < 0.05


def test_point_in_front_of_a_surface_is_kept():
    lf = render_plane(-1)
    lf[ROWS, COLUMNS, 26 - 2 * ROWS, 26 - 2 * COLUMNS] += 0.15
    np.testing.assert_allclose(repair(lf), lf, atol=0.02)


def test_point_outside_the_frame_of_most_views_is_kept():
    lf = np.full((5, 5, 32, 32), 0.2)
    lf[4, np.arange(5), 31, 20 - 2 * np.arange(5)] = 1  # below the frame in the other rows
    np.testing.assert_allclose(repair(lf), lf, atol=0.02)


def test_hot_pixel_in_the_corner_of_a_view_is_repaired():
    lf = render_plane(1)
    lf[4, 4, -1, -1] = 2
    np.testing.assert_allclose(repair(lf), render_plane(1), atol=0.1)


def test_gloss_on_a_surface_that_half_of_the_views_show_is_kept():
    lf = render_plane(1)
    lf[ROWS, COLUMNS, 26 - ROWS, 26 - COLUMNS] += 2 * ((ROWS + COLUMNS) % 2 == 0)
    assert repair(lf)[2, 2, 24, 24] > 2


def test_glint_in_one_view_is_kept_among_similar_points():
    lf = np.full((5, 5, 32, 32), 0.2)
    lf[ROWS, COLUMNS, 18 - ROWS, 18 - COLUMNS] = 1
    lf[1, 1, 5, 5] = 0.9
    lf[3, 1, 25, 5] = 50
    repaired = repair(lf)
    assert repaired[1, 1, 5, 5] == pytest.approx(0.9, abs=0.02)
    assert repaired[3, 1, 25, 5] == pytest.approx(0.2, abs=0.02)


def test_glint_beside_a_similar_point_is_kept_among_many_hot_pixels():
    lf = np.full((5, 5, 32, 32), 0.2)
    lf[ROWS, COLUMNS, 8 - ROWS, 8 - COLUMNS] = 1
    lf[1, 1, 10, 4] = 1
    lf[0, 0, 20::3, 2::3] = 1
    repaired = repair(lf)
    assert repaired[1, 1, 10, 4] > 0.9
    assert repaired[0, 0, 20:].max() < 0.3


def test_defects_of_a_single_frame_are_found_without_sigma():
    frame = add_noise(ndimage.gaussian_filter(SCENE[2, 2], 2), 0.01)
    expected = frame.copy()
    frame[[0, 10, 10, 30], [0, 20, 21, 5]] = [3, 3, 3, -2]
    found = defects.find_defects(frame)
    assert found.indices.tolist() == [[0, 0], [10, 20], [10, 21], [30, 5]]
    np.testing.assert_allclose(found.repair(frame), expected, atol=0.05)


def test_impulse_kernel_matches_rank_filters():
    views = np.random.default_rng(0).standard_t(2, (2, 9, 11, 3)).astype(np.float32)
    ring = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], bool)[None, :, :, None]
    minimum, low, high, maximum = (
        ndimage.rank_filter(views, rank, footprint=ring, mode="mirror") for rank in (0, 1, 6, 7)
    )
    excess = np.maximum(views - maximum, minimum - views)
    is_single = excess > np.maximum(2, defects.MIN_RANGE_FRACTION * (maximum - minimum))
    excess = np.maximum(np.minimum(views, maximum) - high, low - np.maximum(views, minimum))
    pair_ratio = defects.PAIR_RANGE_FACTOR * defects.MIN_RANGE_FRACTION
    is_pair = excess > np.maximum(2, pair_ratio * (high - low))
    expected = np.argwhere(is_single | is_pair)
    assert len(expected) > 5
    actual = defects.find_defects(views, 2 / defects.IMPULSE_THRESHOLD).indices
    np.testing.assert_array_equal(actual, expected)
