import numpy as np
import pytest
from scipy import ndimage
from support import (
    VIEW_ORDERS,
    add_noise,
    compute_psnr,
    convert_to_uint8,
    load_real_scene,
    render_views,
    requires_shared_data,
)

import lfgmm


def test_white_noise_is_removed_as_well_blind_as_with_its_level():
    truth = render_views(size=(64, 64))
    noisy = add_noise(truth, 0.08)
    informed = lfgmm.denoise(noisy, 0.08)
    blind = lfgmm.denoise(noisy)
    assert informed.dtype == np.float32
    assert compute_psnr(informed, truth) > compute_psnr(noisy, truth) + 10
    assert compute_psnr(blind, truth) > compute_psnr(informed, truth) - 0.2


@pytest.mark.parametrize(
    ("grid", "size", "gain"),
    [
        ((1, 9), (40, 40), 7),
        ((9, 1), (40, 40), 7),
        ((4, 6), (37, 51), 10),
        ((17, 17), (20, 20), 9),
        ((1, 1), (48, 48), 3),
        ((5, 5), (3, 5), 3),
        ((5, 5), (2, 2), 0),
    ],
)
@pytest.mark.parametrize("sigma", [0.1, None])
def test_any_grid_and_size(grid, size, gain, sigma):
    truth = render_views(grid, size, (-0.4, 0.4))
    noisy = add_noise(truth, 0.1)
    assert compute_psnr(lfgmm.denoise(noisy, sigma), truth) > compute_psnr(noisy, truth) + gain


@pytest.mark.parametrize("channels", [0, [0], [0, 1], [0, 1, 2, 0, 1]])
def test_any_number_of_channels(channels):
    truth = render_views()[..., channels]
    assert compute_psnr(lfgmm.denoise(add_noise(truth, 0.08)), truth) > 31


def test_more_views_give_a_better_result_on_the_same_views():
    truth = render_views((9, 9), (56, 56), (-0.6, 0.6))
    noisy = add_noise(truth, 0.08)
    central = np.s_[2:7, 2:7]
    from_25_views = lfgmm.denoise(noisy[central], 0.08)
    from_81_views = lfgmm.denoise(noisy, 0.08)[central]
    assert (
        compute_psnr(from_81_views, truth[central])
        > compute_psnr(from_25_views, truth[central]) + 0.3
    )


@pytest.mark.parametrize("order", VIEW_ORDERS.values(), ids=VIEW_ORDERS)
def test_view_order_does_not_matter_and_is_kept(order):
    truth = render_views(disparity=(-2, 2))
    noisy = add_noise(truth, 0.08)
    expected = compute_psnr(lfgmm.denoise(noisy, 0.08), truth)
    assert compute_psnr(lfgmm.denoise(order(noisy), 0.08), order(truth)) > expected - 0.1


def test_floats_keep_their_scale_and_integers_are_scaled_by_type():
    stored = convert_to_uint8(add_noise(render_views(), 0.06))
    expected = lfgmm.denoise(stored)
    assert compute_psnr(lfgmm.denoise(stored.astype(np.float64)) / 255, expected) > 48
    assert compute_psnr(lfgmm.denoise(stored.astype(np.uint16) * 16) * 65535 / 4080, expected) > 48


def test_clipping_leaves_no_bias_in_the_dark():
    truth = render_views() * 0.12
    result = lfgmm.denoise(convert_to_uint8(add_noise(truth, 0.1)))
    assert abs(result.mean() - truth.mean()) < 0.005
    assert compute_psnr(result, truth) > 37


def test_sensor_noise_is_removed_better_than_by_any_one_level():
    truth = render_views(size=(64, 64))
    noise = ndimage.gaussian_filter(add_noise(0 * truth, 1), 0.6, axes=(2, 3))
    noisy = convert_to_uint8(
        truth + noise / noise.std() * np.sqrt(0.004 * truth + 2e-4) * [1.2, 0.8, 1.4]
    )
    white_noise_psnr = max(
        compute_psnr(lfgmm.denoise(noisy, sigma), truth) for sigma in (0.05, 0.08)
    )
    assert compute_psnr(lfgmm.denoise(noisy), truth) > white_noise_psnr


@pytest.mark.parametrize("seed", range(2))
def test_a_clean_light_field_is_nearly_unchanged(seed):
    truth = render_views(size=(64, 64), rng=seed)
    assert compute_psnr(lfgmm.denoise(truth), truth) > 50


def test_dead_views_do_not_affect_the_others():
    truth = render_views()
    valid_view_mask = np.ones((5, 5), bool)
    noisy = add_noise(truth, 0.06)
    expected = compute_psnr(lfgmm.denoise(noisy)[1:4], truth[1:4])
    noisy[::4, ::4] = 0
    valid_view_mask[::4, ::4] = False
    result = lfgmm.denoise(noisy)
    assert not result[~valid_view_mask].any()
    assert compute_psnr(result[1:4], truth[1:4]) > expected - 0.7


@pytest.mark.parametrize("value", [0, 0.5])
@pytest.mark.parametrize("sigma", [None, 0, 0.1])
def test_a_constant_light_field_is_unchanged(value, sigma):
    constant = np.full((3, 3, 16, 16), value, np.float32)
    np.testing.assert_array_equal(lfgmm.denoise(constant, sigma), constant)


@pytest.mark.parametrize(
    ("lf", "options", "message"),
    [
        (np.zeros((8, 8, 3)), {}, r"image\[None, None\]"),
        (np.zeros((5, 8, 8, 3)), {}, r"lf\[None\]"),
        (np.zeros((3, 3, 0, 8)), {}, "empty"),
        (np.full((3, 3, 8, 8), np.nan), {}, "NaN"),
        (np.full((3, 3, 8, 8), np.inf), {"sigma": 0.1}, "infinity"),
        (np.zeros((3, 3, 8, 8), int), {}, "uint8, uint16 or floats"),
        (np.zeros((3, 3, 8, 8)), {"sigma": -1}, "at least 0"),
        (np.zeros((3, 3, 8, 8), np.uint8), {"sigma": 25}, "25 / 255"),
        (np.zeros((3, 3, 8, 8)), {"method": "best"}, "'subspace'"),
        (np.zeros((3, 3, 8, 8)), {"prior": "mine.h5"}, "Refiner"),
        (np.zeros((3, 3, 8, 8)), {"out": np.zeros(3)}, "shape"),
        (np.zeros((3, 3, 8, 8)), {"workers": 0}, "positive integer"),
        ("capture/", {}, "lfgmm.load"),
    ],
)
def test_bad_input_names_the_remedy(lf, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lfgmm.denoise(lf, **options)


@requires_shared_data
@pytest.mark.parametrize(("name", "min_psnr"), [("bikes", 35), ("toys", 30), ("cotton", 40)])
def test_real_scenes(name, min_psnr):
    truth = load_real_scene(name)
    assert (
        compute_psnr(lfgmm.denoise(convert_to_uint8(add_noise(truth, 20 / 255))), truth) > min_psnr
    )
