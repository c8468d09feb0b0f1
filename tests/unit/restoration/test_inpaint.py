import cv2
import numpy as np
import pytest
from support import add_noise, compute_psnr, render_plane, render_views

import lfgmm
from lfgmm.imaging.filling import fill_smoothly
from lfgmm.restoration import hole_filling, mask_term

TRUTH = render_views()
SMALL = render_views((3, 3), (48, 48))[..., 1]


def create_random_mask(lf, fraction):
    return np.random.default_rng(0).random(lf.shape[:4]) < fraction


def create_hole_mask():
    missing = np.zeros(TRUTH.shape[:4], bool)
    missing[1, 1, 10:34, 10:34] = True
    missing[2, 2, :12] = True
    return missing


def create_view_mask():
    missing = np.zeros(TRUTH.shape[:4], bool)
    missing[[0, 2, 4], [0, 2, 3]] = True
    return missing


@pytest.mark.parametrize(
    ("missing", "min_psnr"),
    [(create_random_mask(TRUTH, 0.8), 28), (create_hole_mask(), 30), (create_view_mask(), 31)],
    ids=["scattered", "holes", "missing views"],
)
def test_known_pixels_are_kept_and_missing_ones_estimated(missing, min_psnr):
    result = lfgmm.inpaint(np.where(missing[..., None], np.nan, TRUTH), missing)
    np.testing.assert_array_equal(result[~missing], TRUTH[~missing])
    assert compute_psnr(result[missing], TRUTH[missing]) > min_psnr


def test_very_sparse_samples_beat_smooth_filling():
    missing = create_random_mask(TRUTH, 0.98)
    baseline_psnr = compute_psnr(fill_smoothly(TRUTH, ~missing), TRUTH)
    assert compute_psnr(lfgmm.inpaint(TRUTH * ~missing[..., None], missing), TRUTH) > baseline_psnr


def test_sigma_also_denoises():
    truth = TRUTH[..., 0]
    missing = np.random.default_rng(0).random(truth.shape[2:]) < 0.1
    assert compute_psnr(lfgmm.inpaint(add_noise(truth, 0.08), missing, sigma=0.08), truth) > 30


@pytest.mark.parametrize(("gain", "offset"), [(1e-4, 0), (4000, -1e5)])
def test_gain_and_offset_equivariance(gain, offset):
    missing = create_random_mask(SMALL, 0.6)
    missing[0, 1, 10:30, 10:30] = True
    expected_psnr = compute_psnr(lfgmm.inpaint(SMALL, missing), SMALL)
    result = (lfgmm.inpaint(gain * SMALL + offset, missing) - offset) / gain
    assert compute_psnr(result, SMALL) == pytest.approx(expected_psnr, abs=0.15)


def test_outlier_has_local_effect():
    missing = create_random_mask(SMALL, 0.5)
    missing[1, 2, 2, 2] = False
    observed = SMALL.copy()
    observed[1, 2, 2, 2] = 1e5
    far = np.s_[:, :, 20:, 20:]
    expected_psnr = compute_psnr(lfgmm.inpaint(SMALL, missing)[far], SMALL[far])
    assert compute_psnr(lfgmm.inpaint(observed, missing)[far], SMALL[far]) > expected_psnr - 0.5


def test_hdr_is_restored_in_dark_and_bright_regions():
    exposure = np.where(np.arange(96) < 48, 1e-3, 1).astype(np.float32)
    truth = np.tile(SMALL, 2)
    missing = create_random_mask(truth, 0.5)
    result = lfgmm.inpaint(truth * exposure, missing) / exposure
    baseline = fill_smoothly(truth[..., None], ~missing)[..., 0]
    for region in (np.s_[..., :36], np.s_[..., 60:]):
        baseline_psnr = compute_psnr(baseline[region], truth[region])
        assert compute_psnr(result[region], truth[region]) > baseline_psnr + 2


def test_hole_wider_than_a_tile_is_continuous_and_in_range():
    ramp = np.linspace(10, 11, 900, dtype=np.float32)
    truth = ramp + 0.02 * np.tile(SMALL[:2, :2, :8, :45], 20)
    missing = np.zeros(truth.shape[2:], bool)
    missing[:, 100:800] = True
    result = lfgmm.inpaint(truth, missing)
    assert abs(result - truth).max() < 0.3
    assert abs(np.diff(result[..., 110:790])).max() < 0.01


def test_shared_hole_takes_the_surrounding_parallax(monkeypatch):
    truth = render_plane(2, size=64)
    missing = np.zeros(truth.shape[2:], bool)
    missing[20:44, 20:44] = True

    def compute_consistency():
        """Compare the central view's hole with the same scene points in the corner view."""
        result = lfgmm.inpaint(truth * ~missing, missing)
        return compute_psnr(result[0, 0, 24:48, 24:48], result[2, 2, 20:44, 20:44])

    consistency = compute_consistency()
    monkeypatch.setattr(hole_filling, "has_significant_holes", lambda known: False)
    assert consistency > compute_consistency() + 3


def test_residual_interpolation_recovers_view_specific_shading(monkeypatch):
    shading = np.random.default_rng(0).normal(0, 0.004, (3, 3, 8, 8)).repeat(6, 2).repeat(6, 3)
    truth = (render_plane(1, (3, 3)) + shading).astype(np.float32)
    missing = create_random_mask(truth, 0.3)
    psnr = compute_psnr(lfgmm.inpaint(truth, missing), truth)
    monkeypatch.setattr(mask_term, "_interpolate_residual", lambda residual, known: 0 * residual)
    assert psnr > compute_psnr(lfgmm.inpaint(truth, missing), truth) + 0.1


@pytest.mark.parametrize("fraction", [0.5, 0.95])
def test_result_stays_in_the_range_of_the_known_values(fraction):
    missing = create_random_mask(SMALL, fraction)
    result = lfgmm.inpaint(SMALL, missing)
    assert SMALL[~missing].min() <= result.min()
    assert result.max() <= SMALL[~missing].max()


def create_bayer_mask(size):
    return np.tile([[0, 1], [1, 2]], (size // 2, size // 2))[..., None] != np.arange(3)


def test_demosaicing_beats_opencv():
    missing = create_bayer_mask(48)
    mosaics = np.rint(65535 * (TRUTH * ~missing).sum(-1)).astype(np.uint16)
    baseline = [[cv2.demosaicing(v, cv2.COLOR_BayerRGGB2RGB_EA) for v in row] for row in mosaics]
    result = lfgmm.inpaint(np.where(missing, np.nan, TRUTH), missing)
    np.testing.assert_array_equal(result * ~missing, TRUTH * ~missing)
    inner = np.s_[:, :, 2:-2, 2:-2]
    baseline_psnr = compute_psnr(np.divide(baseline, 65535)[inner], TRUTH[inner])
    assert compute_psnr(result[inner], TRUTH[inner]) > baseline_psnr + 3


def test_hole_in_one_channel_is_filled_better_than_in_all():
    truth = TRUTH[:3, :3]
    missing = np.zeros(truth.shape, bool)
    missing[1, 1, 10:34, 10:34, 0] = True
    missing[0, 0, :, :, 2] = True
    result = lfgmm.inpaint(np.where(missing, np.nan, truth), missing)
    baseline_psnr = compute_psnr(lfgmm.inpaint(truth, missing.any(-1)), truth)
    assert compute_psnr(result, truth) > baseline_psnr


def test_masked_array_is_honoured():
    truth = TRUTH[:2, :2, :24, :24]
    is_masked = np.random.default_rng(0).random(truth.shape) < 0.1
    masked = np.ma.masked_equal(np.where(is_masked, -9999, truth), -9999)
    np.testing.assert_array_equal(lfgmm.inpaint(masked), lfgmm.inpaint(truth, is_masked))
    extra = np.eye(24, dtype=bool)
    expected = lfgmm.inpaint(truth, is_masked | extra[..., None])
    np.testing.assert_array_equal(lfgmm.inpaint(masked, extra), expected)


def test_constant_light_field_stays_constant():
    result = lfgmm.inpaint(np.full(TRUTH.shape, 7.0), create_hole_mask())
    np.testing.assert_allclose(result, 7, 1e-5)


def test_invalid_input_is_rejected():
    with pytest.raises(ValueError, match="outside the mask"):
        lfgmm.inpaint(np.full_like(TRUTH, np.nan), create_hole_mask())
    with pytest.raises(TypeError, match="missing="):
        lfgmm.inpaint(TRUTH)
