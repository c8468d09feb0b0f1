"""Denoising of data that is not an opaque scene in [0, 1] with Gaussian noise."""

import numpy as np
import pytest
from scipy import ndimage
from support import add_noise, compute_psnr, render_plane, render_views

import lfgmm
from lfgmm.core.lightfield import compute_view_offsets
from lfgmm.noise import defects

SCENE = render_views(size=(64, 64))[..., 1]


def render_beads(count, size=64):
    """Additive Gaussian spots at random disparities, as in a fluorescent volume."""
    beads = np.random.default_rng(0).uniform(
        (8, 8, -2, 0.3), (size - 8, size - 8, 2, 1), (count, 4)
    )
    offsets = compute_view_offsets((5, 5))[..., None]
    lf = np.zeros((5, 5, size, size), np.float32)
    for y, x, disparity, amplitude in beads:
        distances = np.arange(size) - np.array([[y], [x]]) + disparity * offsets
        profiles = np.exp(-(distances**2) / 2.88)
        lf += amplitude * profiles[:, :, 0, :, None] * profiles[:, :, 1, None, :]
    return lf


def count_photons(rates):
    return np.random.default_rng(1).poisson(rates).astype(np.float32)


def compute_improvement(noisy, expected):
    return compute_psnr(lfgmm.denoise(noisy), expected) - compute_psnr(noisy, expected)


@pytest.mark.parametrize(("photon_count", "read_noise"), [(0.3, 0), (1, 0), (3, 0), (1, 0.5)])
def test_low_counts_are_denoised_without_bias(photon_count, read_noise):
    expected = SCENE * photon_count / SCENE.mean()
    noisy = add_noise(count_photons(expected), read_noise)
    actual = lfgmm.denoise(noisy)
    assert actual.mean() == pytest.approx(expected.mean(), rel=0.02)
    baseline = ndimage.gaussian_filter(noisy, 2, axes=(2, 3))
    assert compute_psnr(actual, expected) > compute_psnr(baseline, expected) + 1


def test_zero_counts_are_not_clipping_when_sigma_is_given():
    expected = SCENE / SCENE.mean()
    assert lfgmm.denoise(count_photons(expected), 0.99).mean() == pytest.approx(1, rel=0.02)


@pytest.mark.parametrize("peak_count", [5, 50])
def test_sparse_beads_on_black_are_denoised(peak_count):
    expected = peak_count * render_beads(3)
    assert compute_improvement(count_photons(expected), expected) > 5


def test_a_fluorescent_volume_is_not_noise():
    volume = render_beads(120)
    assert float(lfgmm.estimate_noise(volume)) < 1 / 255
    assert float(lfgmm.estimate_noise(add_noise(volume, 0.02))) == pytest.approx(0.02, rel=0.2)


@pytest.mark.parametrize(
    "radiance",
    [
        0.8 * render_plane(0, size=64) + 0.2 * render_plane(2, size=64)[::-1, ::-1, ::-1, ::-1],
        SCENE / np.quantile(SCENE, 0.3),
        render_views(size=(40, 40), rng=1)[..., 1],
    ],
    ids=["reflection", "saturation", "occlusions"],
)
def test_faint_noise_on_difficult_scenes_is_reduced(radiance):
    assert compute_improvement(add_noise(radiance, 0.01).clip(0, 1), radiance.clip(0, 1)) > 0


def test_hdr_data_is_denoised_in_its_dark_and_its_bright_half():
    expected = SCENE * np.where(np.arange(64) < 32, 50, 5e4)
    noisy = count_photons(expected)
    actual = lfgmm.denoise(noisy)
    dark = np.s_[..., :28]
    bright = np.s_[..., 36:]
    assert (
        compute_psnr(actual[dark], expected[dark]) > compute_psnr(noisy[dark], expected[dark]) + 6
    )
    assert compute_psnr(actual[bright], expected[bright]) > compute_psnr(
        noisy[bright], expected[bright]
    )


@pytest.mark.parametrize(("gain", "offset"), [(1e-6, 0), (3e4, -7e4), (1, 25)])
def test_denoising_is_equivariant_to_gain_and_offset(gain, offset):
    noisy = add_noise(SCENE[1:4, 1:4], 0.05)
    actual = (lfgmm.denoise(gain * noisy + offset) - offset) / gain
    assert compute_psnr(actual, lfgmm.denoise(noisy)) > 45


def test_a_glint_is_kept_and_has_only_a_local_effect():
    noisy = add_noise(SCENE, 0.03)
    far = np.s_[:, :, 24:, 24:]
    expected = compute_psnr(lfgmm.denoise(noisy)[far], SCENE[far])
    noisy[1, 2, 4:8, 4:8] = 1e4
    actual = lfgmm.denoise(noisy)
    assert compute_psnr(actual[far], SCENE[far]) > expected - 0.3
    np.testing.assert_allclose(actual[1, 2, 5:7, 5:7], 1e4, rtol=0.01)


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


@pytest.mark.parametrize("axis", [0, 1])
def test_row_and_column_noise_is_removed(axis):
    noisy = add_noise(SCENE, 0.03)
    assert not lfgmm.estimate_noise(noisy).stripes.any()
    expected = compute_psnr(lfgmm.denoise(noisy), SCENE)
    noisy += np.expand_dims(add_noise(np.zeros((5, 5, 64)), 0.03, rng=3), 3 - axis)
    noise = lfgmm.estimate_noise(noisy)
    assert noise.stripes.tolist() == [axis == 0, axis == 1]
    assert compute_psnr(lfgmm.denoise(noisy, noise), SCENE) > expected - 2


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


def test_edge_along_an_axis_in_a_small_view_is_not_stripe_noise():
    rng = np.random.default_rng(0)
    shifts = 0.3 * np.arange(5)[None, :, None, None] + np.zeros((5, 1, 24, 1))
    edges = np.tanh(4 * np.sin((np.arange(24) + shifts) * 0.9))
    assert not lfgmm.estimate_noise(rng.normal(0.5 + 0.3 * edges, 0.005)).stripes.any()
