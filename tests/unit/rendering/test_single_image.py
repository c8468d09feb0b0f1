"""`from_image`: its default method, and what both methods share."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import ndimage
from support import compute_psnr, render_scene

import lfgmm
from lfgmm.rendering import parallax, single_image

LF, MAPS = render_scene((3, 3), (96, 128), (-3, 3))
PHOTO = LF[1, 1]
DISPARITY = MAPS[1, 1]
COPY_PSNR = compute_psnr(np.broadcast_to(PHOTO, LF.shape), LF)


def measure_psnr(disparity):
    return compute_psnr(lfgmm.from_image(PHOTO, (3, 3), disparity=disparity), LF)


def test_true_disparity_gives_the_views_and_their_maps():
    lf, maps = lfgmm.from_image(PHOTO, (3, 3), disparity=DISPARITY, return_disparity=True)
    np.testing.assert_array_equal(lf[1, 1], PHOTO)
    assert compute_psnr(lf, LF) > COPY_PSNR + 5.5
    assert lfgmm.metrics.badpix(maps, MAPS, 0.5) < 10


@pytest.mark.parametrize("is_masked_array", [False, True])
def test_small_map_with_holes_is_in_pixels_of_the_photo(is_masked_array):
    small = ndimage.zoom(DISPARITY, 0.25, order=1, grid_mode=True, mode="nearest")
    small[::5, ::4] = 50 if is_masked_array else np.nan
    assert measure_psnr(np.ma.masked_equal(small, 50) if is_masked_array else small) > COPY_PSNR + 3


def test_sharpening_improves_a_blurred_map(monkeypatch):
    blurred = ndimage.gaussian_filter(DISPARITY, 2)
    expected = measure_psnr(blurred)
    monkeypatch.setattr(parallax, "sharpen_discontinuities", lambda shift, guide: shift)
    assert measure_psnr(blurred) < expected - 0.3


def test_foreground_dilation_removes_ghosts(monkeypatch):
    expected = measure_psnr(DISPARITY)
    monkeypatch.setattr(single_image, "dilate_foreground", lambda disparity, _: disparity)
    assert measure_psnr(DISPARITY) < expected - 0.1


def test_depth_is_relative_and_focus_and_parallax_apply():
    def compute_disparity(depth, **options):
        _, maps = lfgmm.from_image(PHOTO, (1, 3), depth=depth, return_disparity=True, **options)
        return maps[0, 1]

    depth = 1 / (DISPARITY + 4)
    default = compute_disparity(depth)
    np.testing.assert_allclose(compute_disparity(1000 * depth), default, atol=1e-3)
    assert np.corrcoef(default.ravel(), DISPARITY.ravel())[0, 1] > 0.95
    assert np.ptp(default) == pytest.approx(0.02 * 128, rel=0.2)
    tripled = compute_disparity(depth, parallax=3)
    assert np.ptp(tripled) == pytest.approx(3 * np.ptp(default), rel=0.05)
    assert compute_disparity(depth, focus=(5, 7))[5, 7] == 0
    assert np.quantile(compute_disparity(depth, focus=1), 0.98) == pytest.approx(0, abs=1e-4)


def test_point_spread_function_blurs_the_views():
    blurred = lfgmm.from_image(PHOTO, (1, 1), disparity=DISPARITY, psf=1.5)[0, 0]
    np.testing.assert_allclose(blurred, ndimage.gaussian_filter(PHOTO, 1.5, axes=(0, 1)), atol=1e-6)


def test_photo_alone_gives_views_with_the_estimated_parallax():
    lf, maps = lfgmm.from_image(PHOTO, (1, 3), parallax=2, return_disparity=True)
    inverse_depth = 1 / lfgmm.dnb.estimate_depth(PHOTO)
    assert np.corrcoef(maps[0, 1].ravel(), inverse_depth.ravel())[0, 1] > 0.8
    y, x = np.indices(DISPARITY.shape)
    expected = ndimage.map_coordinates(PHOTO[..., 1], [y, x + maps[0, 2]], mode="nearest")
    assert compute_psnr(lf[0, 2, ..., 1], expected) > compute_psnr(PHOTO[..., 1], expected) + 10


@pytest.mark.parametrize("method", ["adaptive", "dnb"])
@pytest.mark.parametrize(
    "photo", [PHOTO[:13, :17, 0], np.zeros((9, 9, 4), np.uint16), PHOTO[:1, :2]]
)
def test_greyscale_constant_and_tiny_photos(photo, method):
    lf = lfgmm.from_image(photo, (1, 2), method=method)
    assert lf.shape == (1, 2, *photo.shape)
    assert abs(lf.mean() - photo.mean()) < 0.05


@pytest.mark.parametrize("options", [{}, {"disparity": ndimage.gaussian_filter(DISPARITY, 2)}])
def test_gain_offset_and_an_outlier_have_no_global_effect(options):
    expected = lfgmm.from_image(PHOTO, (1, 3), **options)
    for gain, offset in ((1e-3, 0), (4000, -25_000)):
        result = (lfgmm.from_image(gain * PHOTO + offset, (1, 3), **options) - offset) / gain
        assert compute_psnr(result, expected) > 50
    photo = PHOTO.copy()
    photo[5, 5] = 1000
    result = lfgmm.from_image(photo, (1, 3), **options)
    assert compute_psnr(result[:, :, 16:], expected[:, :, 16:]) > 40


def test_executor_renders_the_tiles():
    with ThreadPoolExecutor(1) as executor:
        executor.shutdown()
        with pytest.raises(RuntimeError, match="after shutdown"):
            lfgmm.from_image(PHOTO, disparity=DISPARITY, executor=executor)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"depth": np.ones((128, 96))}, "aspect ratio"),
        ({"depth": np.zeros((96, 128))}, "no valid value"),
        ({"disparity": np.full((48, 64), np.nan)}, "no valid value"),
        ({"depth": PHOTO}, "colour image"),
        ({"depth": DISPARITY, "disparity": DISPARITY}, "depth= or disparity=, not both"),
        ({"depth": DISPARITY, "model": "cnn"}, "depth= or model=, not both"),
        ({"disparity": DISPARITY, "model_output": "depth"}, "needs a Hugging Face depth model"),
        ({"disparity": DISPARITY, "device": "cuda"}, "only to a depth model"),
        ({"model": "some/model", "model_output": "metres"}, "'depth' or 'inverse_depth'"),
        ({"focus": 7}, r"from 0 \(far\)"),
        ({"focus": (96, 0)}, "96x128"),
        ({"parallax": -1}, "at least 0"),
        ({"psf": np.nan}, "at least 0"),
        ({"method": "subspace"}, "'dnb'"),
    ],
)
def test_invalid_arguments_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        lfgmm.from_image(PHOTO, **options)


def test_estimated_outline_moves_with_its_object(monkeypatch):
    """The estimate misses the object's outer pixel, which a sharp discontinuity would tear off."""
    mask = np.pad(np.ones((38, 58), bool), [(21, 21), (71, 71)])
    log_depth = np.where(mask, 0, 1).astype(np.float32)
    monkeypatch.setattr(
        "lfgmm.networks.depth_network.DepthNetwork.estimate_log_depth", lambda *_: log_depth
    )
    photo = np.pad(np.ones((40, 60), np.float32), [(20, 20), (70, 70)])
    lf = lfgmm.from_image(photo, (1, 3), model="cnn", focus=0.0)
    for view in lf[0]:
        assert (np.diff(view[40] > 0.5)).sum() == 2
