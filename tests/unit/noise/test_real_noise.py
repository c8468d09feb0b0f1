"""Denoising of data that is not an opaque scene in [0, 1] with Gaussian noise."""

import numpy as np
import pytest
from scipy import ndimage
from support import add_noise, compute_psnr, render_plane, render_views

import lfgmm
from lfgmm.core.lightfield import compute_view_offsets

SCENE = render_views(size=(64, 64))[..., 1]
SMALL_SCENE = render_views()[..., 1]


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


@pytest.mark.parametrize("read_noise", [0.3, 0.7])
def test_clipped_photon_counts_are_denoised_without_bias(read_noise):
    expected = SMALL_SCENE / SMALL_SCENE.mean()
    noisy = add_noise(count_photons(expected), read_noise).clip(0)
    assert lfgmm.denoise(noisy).mean() == pytest.approx(1, abs=0.02)


def test_zero_counts_of_a_single_view_are_not_clipping():
    expected = SCENE[:1, :1] / SCENE[0, 0].mean()
    assert lfgmm.denoise(count_photons(expected)).mean() == pytest.approx(1, rel=0.05)


def test_constant_channel_does_not_affect_the_others():
    expected = render_views((3, 3))
    noisy = add_noise(expected, 0.05)
    actual = lfgmm.denoise(np.concatenate([noisy, np.full_like(noisy[..., :1], 0.7)], -1))
    np.testing.assert_allclose(actual[..., 3], 0.7, rtol=1e-6)
    assert (
        compute_psnr(actual[..., :3], expected) > compute_psnr(lfgmm.denoise(noisy), expected) - 0.2
    )


def test_zero_counts_are_not_clipping_when_sigma_is_given():
    expected = SCENE / SCENE.mean()
    assert lfgmm.denoise(count_photons(expected), 0.99).mean() == pytest.approx(1, rel=0.02)


@pytest.mark.parametrize("peak_count", [5, 50])
def test_sparse_beads_on_black_are_denoised(peak_count):
    expected = peak_count * render_beads(3)
    noisy = count_photons(expected)
    actual = lfgmm.denoise(noisy)
    assert compute_psnr(actual, expected) > compute_psnr(noisy, expected) + 5
    assert actual.mean() == pytest.approx(noisy.mean(), rel=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_sparse_counts_after_flat_field_correction_have_white_shot_noise(seed):
    rng = np.random.default_rng(seed)
    flat = rng.uniform(0.9, 1.1, (5, 5, 64, 64))
    noise = lfgmm.estimate_noise(rng.poisson(50 * render_beads(3) * flat) / flat)
    assert 0.5 < noise.gains[0] < 2
    assert not noise.grain.any()
    assert (noise.view_factors == 1).all()


def test_mostly_clipped_channel_gets_the_noise_of_the_other_channels():
    radiance = render_views().copy()
    radiance[..., 0] = 1.03
    noise = lfgmm.estimate_noise(np.minimum(add_noise(radiance, 0.03), 1))
    assert noise.deviation(0, 1.0) == pytest.approx(0.03, rel=0.2)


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


@pytest.mark.parametrize("brightness", [30, 300, 1e5])
def test_a_lamp_has_only_a_local_effect(brightness):
    far = np.s_[:, :, 24:, 24:]
    expected = compute_psnr(lfgmm.denoise(add_noise(SMALL_SCENE, 0.01))[far], SMALL_SCENE[far])
    radiance = SMALL_SCENE.copy()
    radiance[:, :, 4:14, 4:14] *= brightness
    actual = lfgmm.denoise(add_noise(radiance, 0.01))
    assert compute_psnr(actual[far], SMALL_SCENE[far]) > expected - 0.5


def test_precise_data_is_denoised_over_its_whole_range():
    expected = np.broadcast_to(np.linspace(0, 1, 48), (3, 3, 32, 48))
    assert compute_improvement(add_noise(expected, 0.001), expected) > 6


def test_saturated_region_stays_saturated():
    noisy = add_noise(SMALL_SCENE / np.quantile(SMALL_SCENE, 0.4), 0.05).clip(0, 1)
    is_saturated = ndimage.minimum_filter(noisy, 5, axes=(2, 3)) == 1
    assert is_saturated.mean() > 0.1
    assert lfgmm.denoise(noisy)[is_saturated].min() > 0.999


@pytest.mark.parametrize("axis", [0, 1])
def test_row_and_column_noise_is_removed(axis):
    noisy = add_noise(SCENE, 0.03)
    assert not lfgmm.estimate_noise(noisy).stripes.any()
    expected = compute_psnr(lfgmm.denoise(noisy), SCENE)
    noisy += np.expand_dims(add_noise(np.zeros((5, 5, 64)), 0.03, rng=3), 3 - axis)
    noise = lfgmm.estimate_noise(noisy)
    assert noise.stripes.tolist() == [axis == 0, axis == 1]
    assert noise.sigma == pytest.approx(0.03, rel=0.1)
    assert compute_psnr(lfgmm.denoise(noisy, noise), SCENE) > expected - 2


def test_edge_along_an_axis_in_a_small_view_is_not_stripe_noise():
    rng = np.random.default_rng(0)
    shifts = 0.3 * np.arange(5)[None, :, None, None] + np.zeros((5, 1, 24, 1))
    edges = np.tanh(4 * np.sin((np.arange(24) + shifts) * 0.9))
    assert not lfgmm.estimate_noise(rng.normal(0.5 + 0.3 * edges, 0.005)).stripes.any()
