from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import ndimage
from support import VIEW_ORDERS, add_noise, compute_psnr, render_plane, render_scene, render_views

import lfgmm
from lfgmm.synthesis import renderer as synthesis

SCENE = render_scene(size=(64, 64))
TRUTH = SCENE.views
CORNERS = TRUTH[::4, ::4]


@pytest.mark.parametrize("reorder", VIEW_ORDERS.values(), ids=VIEW_ORDERS)
def test_corners_give_the_grid_in_their_view_order(reorder):
    truth = reorder(render_views(size=(96, 96)))
    result = lfgmm.interpolate_views(truth[::4, ::4], (3, 3))
    np.testing.assert_array_equal(result[::2, ::2], truth[::4, ::4])
    assert compute_psnr(result, truth[::2, ::2]) > 34


def test_input_views_need_not_fall_on_the_new_grid():
    truth = render_views((7, 7), (48, 48), (-0.5, 0.5))[..., 0]
    assert compute_psnr(lfgmm.interpolate_views(truth[::3, ::2], (4, 7)), truth[::2]) > 34


def test_pair_gives_the_grid():
    result = lfgmm.from_stereo(*TRUTH[2, ::4])
    np.testing.assert_array_equal(result[2, ::4], TRUTH[2, ::4])
    assert compute_psnr(result, TRUTH) > 30


def test_pair_is_aligned_in_height_and_exposure():
    truth = render_views(size=(96, 96))
    left = ndimage.shift(truth[2, 0], (-1, 0, 0), mode="nearest")
    right = 0.8 * ndimage.shift(truth[2, 4], (1, 0, 0), mode="nearest")
    result = lfgmm.from_stereo(left, right, (1, 5))
    assert compute_psnr(result[:, :, 2:-2], truth[2:3, :, 2:-2]) > 30


def test_focus_holds_its_plane_at_the_pixels_of_the_left_view():
    left, right = render_plane(12, (1, 2), 64)[0]
    result = lfgmm.from_stereo(left, right, (3, 3), focus=(30, 40))
    assert compute_psnr(result, np.broadcast_to(left, result.shape)) > 35


def test_focus_selects_between_near_and_far():
    pair = render_scene((1, 2), (64, 64), (2, 8), 2)
    disparity = pair.disparity[0, 0]
    for focus, plane in ((0, disparity.min()), (1, disparity.max())):
        result = lfgmm.from_stereo(*pair.views[0], (1, 2), focus=focus)
        remaining = lfgmm.stereo_disparity(*result[0])
        assert np.median(disparity - remaining) == pytest.approx(plane, abs=0.7)


@pytest.mark.parametrize("image", [TRUTH[0, 0, :40, :40], np.full((20, 30), 0.3, np.float32)])
def test_identical_views_give_that_image(image):
    result = lfgmm.from_stereo(image, image, (2, 3), sigma=0)
    assert compute_psnr(result, np.broadcast_to(image, result.shape)) > 45


def test_subspace_method_restores_a_plane():
    truth = render_plane(1)
    result = lfgmm.from_stereo(*truth[2, ::4], sigma=0, method="subspace")
    np.testing.assert_array_equal(result[2, ::4], truth[2, ::4])
    assert compute_psnr(result, truth) > 28


def synthesize_centre(corners, **options):
    return lfgmm.interpolate_views(corners, (3, 3), **options)[1, 1]


def test_sources_are_denoised():
    noisy = add_noise(CORNERS, 0.08)
    denoised_psnr = compute_psnr(synthesize_centre(noisy), TRUTH[2, 2])
    assert denoised_psnr > compute_psnr(synthesize_centre(noisy, sigma=0), TRUTH[2, 2]) + 1


def test_camera_positions_are_calibrated(monkeypatch):
    lf = lfgmm.scenes.render((2, 2), (96, 96), disparity=(-6, 6), jitter=0.15, rng=0).views

    def measure_detail():
        return ndimage.laplace(synthesize_centre(lf, sigma=0), axes=(0, 1)).std()

    calibrated = measure_detail()
    create = synthesis.ViewRenderer.create

    def create_uncalibrated(images, view_offsets, rig, maps):
        return create(images, view_offsets, rig._replace(positions=view_offsets), maps)

    monkeypatch.setattr(synthesis.ViewRenderer, "create", create_uncalibrated)
    assert calibrated > 1.03 * measure_detail()


SYNTHESES = {
    "corners": lambda lf, **options: lfgmm.interpolate_views(lf[::4, ::4], (3, 3), **options),
    "pair": lambda lf, **options: lfgmm.from_stereo(*lf[2, ::4], (3, 3), **options),
    "equalize": lambda lf, **options: lfgmm.equalize_views(lf[::2, ::2], **options),
}


@pytest.mark.parametrize("synthesize", SYNTHESES.values(), ids=SYNTHESES)
def test_result_follows_gain_and_offset_and_outliers_stay_local(synthesize):
    lf = TRUTH * np.linspace(1, 0.8, 5, dtype=np.float32)[:, None, None, None]
    expected = synthesize(lf)
    assert compute_psnr((synthesize(40 * lf + 1000) - 1000) / 40, expected) > 50
    lf[::2, 0, 8, 8] = 1000
    assert compute_psnr(synthesize(lf)[:, :, 24:], expected[:, :, 24:]) > 38


@pytest.mark.parametrize("synthesize", SYNTHESES.values(), ids=SYNTHESES)
def test_jobs_run_on_the_callers_executor(synthesize):
    executor = ThreadPoolExecutor(1)
    executor.shutdown()
    with pytest.raises(RuntimeError, match="shutdown"):
        synthesize(TRUTH, executor=executor)


@pytest.mark.parametrize(
    ("lf", "grid", "options", "message"),
    [
        (TRUTH, (3, 7), {}, "smaller"),
        (TRUTH[:1, :1], (3, 3), {}, "two views"),
        (TRUTH, (6, 6), {"method": "subspace"}, "fall on"),
        (TRUTH, (10**6, 10**6), {}, "limit"),
    ],
)
def test_invalid_grids(lf, grid, options, message):
    with pytest.raises(ValueError, match=message):
        lfgmm.interpolate_views(lf, grid, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"focus": (10, 64)}, "outside the image"),
        ({"focus": (np.nan, 1)}, "outside the image"),
        ({"focus": "near"}, "pair of numbers"),
        ({"focus": 0.5, "method": "subspace"}, "not supported"),
    ],
)
def test_invalid_focus(options, message):
    with pytest.raises(ValueError, match=message):
        lfgmm.from_stereo(*TRUTH[2, ::4], **options)


def test_views_are_equalized_except_black_ones():
    truth = render_views(size=(96, 96))
    rng = np.random.default_rng(0)
    uneven = truth * rng.uniform(0.5, 1.2, (5, 5, 1, 1, 3)) + rng.uniform(0, 0.1, (5, 5, 1, 1, 1))
    uneven[2, 2] = truth[2, 2]
    uneven[0, 0] = 0
    result = lfgmm.equalize_views(uneven)
    assert compute_psnr(result[1:], truth[1:]) > 42
    assert not result[0, 0].any()
