import numpy as np
import pytest
from support import (
    VIEW_ORDERS,
    add_noise,
    compute_psnr,
    convert_to_uint8,
    load_real_scene,
    render_plane,
    render_views,
    requires_shared_data,
)

import lfgmm
from lfgmm.core.lightfield import select_central_views
from lfgmm.execution.tiling import Selection
from lfgmm.imaging.resampling import upsample_bicubic
from lfgmm.networks.upscaler import FUSION_PREFIX, Upscaler
from lfgmm.operators import Downsample
from lfgmm.restoration.super_resolution import _plan_selected_tiles

TRUTH = render_views()
SMALL = Downsample(TRUTH.shape, 2).forward(TRUTH)


def compute_gain_over_bicubic(result, small, truth):
    bicubic = upsample_bicubic(small, truth.shape[2] // small.shape[2], (2, 3))
    return compute_psnr(result, truth) - compute_psnr(bicubic, truth)


def upsample_central_view(lf, **options):
    return lfgmm.super_resolve(lf, views=1, **options)[0, 0]


@pytest.mark.parametrize(
    ("factor", "blur", "min_gain"),
    [
        (2, "bicubic", 2.5),
        (3, "box", 2),
        (4, "gaussian", 2),
        (6, "box", 0.5),
        (2, np.ones((3, 3)), 3),
    ],
)
def test_result_beats_bicubic(factor, blur, min_gain):
    truth = render_views(size=(96, 96))
    small = Downsample(truth.shape, factor, blur).forward(truth)
    result = lfgmm.super_resolve(small, factor, blur=blur)
    assert compute_gain_over_bicubic(result, small, truth) > min_gain


@pytest.mark.parametrize("grid", [(1, 1), (1, 4), (2, 3)])
@pytest.mark.parametrize("channels", [0, [0, 1]])
def test_any_grid_and_channel_count_beat_bicubic(grid, channels):
    truth = render_views(grid, (46, 62))[..., channels]
    small = Downsample(truth.shape, 2).forward(truth)
    assert compute_gain_over_bicubic(lfgmm.super_resolve(small, sigma=0), small, truth) > 1


def test_other_views_contribute():
    alone = compute_psnr(upsample_central_view(SMALL[2:3, 2:3], sigma=0), TRUTH[2, 2])
    assert compute_psnr(upsample_central_view(SMALL, sigma=0), TRUTH[2, 2]) > alone + 0.5


def test_fusion_stage_improves_first_stage():
    arrays = Upscaler.shipped().arrays
    first_stage = Upscaler({n: a for n, a in arrays.items() if not n.startswith(FUSION_PREFIX)})
    truth = render_views(size=(96, 96))
    small = Downsample(truth.shape, 2).forward(truth)
    before, after = (
        compute_psnr(upsample_central_view(small, sigma=0, prior=prior), truth[2, 2])
        for prior in (first_stage, None)
    )
    assert after > before + 0.1


@pytest.mark.parametrize("reorder", VIEW_ORDERS.values())
def test_view_order_does_not_change_result(reorder):
    expected = upsample_central_view(SMALL, sigma=0)
    assert compute_psnr(upsample_central_view(reorder(SMALL), sigma=0), expected) > 48


def test_noise_is_removed():
    noisy = add_noise(SMALL, 0.03)
    assert compute_gain_over_bicubic(lfgmm.super_resolve(noisy), noisy, TRUTH) > 2.5


@pytest.mark.parametrize(("gain", "offset"), [(255, 0), (1e-3, 0), (1, 25), (4000, -300)])
def test_result_is_equivariant_to_gain_and_offset(gain, offset):
    noisy = add_noise(SMALL, 0.03)
    result = (upsample_central_view(gain * noisy + offset) - offset) / gain
    assert compute_psnr(result, upsample_central_view(noisy)) > 48


def test_outlier_has_local_effect():
    truth = render_views((3, 3), (96, 96))
    small = Downsample(truth.shape, 2).forward(truth)
    expected = compute_psnr(upsample_central_view(small)[40:], truth[1, 1, 40:])
    small[1, 1, 2, 2] = 1000
    result = upsample_central_view(small)
    assert compute_psnr(result[40:], truth[1, 1, 40:]) > expected - 0.3
    assert abs(result).max() < 4000


def test_result_reproduces_input_without_noise():
    result = lfgmm.super_resolve(SMALL[1:4, 1:4], sigma=0)
    assert compute_psnr(Downsample(result.shape, 2).forward(result), SMALL[1:4, 1:4]) > 55


def test_lamp_causes_neither_loss_elsewhere_nor_ringing_below_black():
    truth = render_views((3, 3), (64, 64))[..., 1] ** 2.2
    radiance = truth.copy()
    radiance[:, :, 5:16, 5:16] = 800
    ordinary, actual = (
        upsample_central_view(add_noise(Downsample(truth.shape, 2).forward(lf), 0.03))
        for lf in (truth, radiance)
    )
    expected = compute_psnr(ordinary[32:], truth[1, 1, 32:])
    assert compute_psnr(actual[32:], truth[1, 1, 32:]) > expected - 1.5
    assert actual.min() > -truth.max()


def test_kernel_array_equals_named_blur():
    truth = render_views((3, 3))
    noisy = add_noise(Downsample(truth.shape, 3).forward(truth), 2 / 255)
    named, array = (
        upsample_central_view(noisy, factor=3, blur=b) for b in ("box", np.ones((3, 3)))
    )
    np.testing.assert_allclose(array, named, atol=1e-4)


def test_constant_light_field_stays_constant():
    np.testing.assert_allclose(lfgmm.super_resolve(np.full((2, 2, 6, 7), 3.0)), 3)


def test_selected_views_equal_those_of_whole_result():
    lf = render_views((3, 9), (12, 12))
    whole = lfgmm.super_resolve(lf)
    for selection in (np.s_[1:2, 4:7], np.s_[::-2, 7::-3]):
        np.testing.assert_array_equal(lfgmm.super_resolve(lf, views=selection), whole[selection])


def test_views_at_border_of_window_use_neighbours_on_all_sides():
    truth = render_views((3, 11), (48, 48))
    small = Downsample(truth.shape, 2).forward(truth)
    expected = compute_psnr(upsample_central_view(small[:, 3:8], sigma=0), truth[1, 5])
    whole = lfgmm.super_resolve(small, sigma=0)
    for result in whole[1, 5], upsample_central_view(small, sigma=0):
        assert compute_psnr(result, truth[1, 5]) > expected - 0.1
    selection = np.s_[::-2, 9::-3]
    selected = lfgmm.super_resolve(small, sigma=0, views=selection)
    expected = compute_psnr(whole[selection], truth[selection])
    assert compute_psnr(selected, truth[selection]) > expected - 0.1


def test_subspace_method_beats_bicubic_on_plane():
    truth = render_plane(1)
    small = Downsample(truth.shape, 4).forward(truth)
    result = lfgmm.super_resolve(small, 4, sigma=0, method="subspace")
    assert compute_gain_over_bicubic(result, small, truth) > 3


@pytest.mark.parametrize("factor", [0, -2, 1.5, "2", True, 1000])
def test_invalid_factor_is_refused(factor):
    with pytest.raises(ValueError, match=r"factor=? must be"):
        lfgmm.super_resolve(TRUTH, factor)


@requires_shared_data
def test_real_scene_beats_bicubic():
    truth = load_real_scene("bikes")
    small = convert_to_uint8(Downsample(truth.shape, 2).forward(truth))
    result = lfgmm.super_resolve(small)
    assert compute_gain_over_bicubic(result, small / np.float32(255), truth) > 3


@pytest.mark.parametrize("grid", [(1, 40), (40, 2), (14, 14)])
def test_selected_view_of_large_grid_has_24_neighbours(grid):
    selection = Selection(grid, select_central_views(grid, 1))
    for tile in _plan_selected_tiles((*grid, 64, 64, 3), 12, 2, selection):
        assert np.prod([views.stop - views.start for views in tile.views]) >= 25
