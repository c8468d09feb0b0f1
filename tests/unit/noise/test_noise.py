import numpy as np
import pytest
from scipy import ndimage
from support import add_noise, convert_to_uint8, render_plane, render_views

import lfgmm
from lfgmm.core.lightfield import ALL_VIEWS
from lfgmm.noise.counts import compute_clipping_effect
from lfgmm.noise.whitening import interpolate_tables, whiten

TRUTH = render_views(size=(128, 128))
GREY = render_views(size=(64, 64))[..., 1]


@pytest.mark.parametrize("sigma", [0.02, 0.08, 0.2])
@pytest.mark.parametrize("store", [np.asarray, convert_to_uint8])
def test_the_level_is_found_also_when_clipped(sigma, store):
    noise = lfgmm.estimate_noise(store(add_noise(TRUTH, sigma)))
    assert float(noise) == pytest.approx(sigma, rel=0.08)
    assert not noise.grain.any()
    np.testing.assert_allclose(noise.view_factors, 1, atol=0.03)


def test_noise_that_grows_with_brightness():
    counts = np.random.default_rng(0).poisson(200 * TRUTH.mean(-1))
    levels = np.quantile(TRUTH.mean(-1), [0.1, 0.9])
    actual = lfgmm.estimate_noise(counts / 200).deviation(0, levels)
    np.testing.assert_allclose(actual, np.sqrt(levels / 200), rtol=0.12)


def test_gain_and_offset_of_a_camera_are_found():
    counts = np.random.default_rng(0).poisson(100 * GREY)
    noise = lfgmm.estimate_noise(500.0 + 8 * counts)
    assert noise.gains == pytest.approx([8], rel=0.15)
    assert noise.offsets == pytest.approx([500], abs=40)


def add_sparkles(lf):
    """Brighten 3% of the scene by up to 300, by an amount that differs between the views."""
    low, high = np.quantile(lf, [0.97, 0.999])
    return lf * 300 ** ((add_noise(lf, 0.02, rng=1) - low) / (high - low)).clip(0, 1)


def fill_border(lf):
    """Replace a third of the scene by a ramp without noise."""
    lf[:, :, :22] = np.linspace(0.2, 0.6, 64) * np.linspace(0.9, 1, 25).reshape(5, 5, 1, 1)
    return lf


def add_hot_pixels(lf):
    return np.where(np.random.default_rng(1).random(lf.shape) < 0.01, 5, lf)


REFLECTION = 0.8 * render_plane(0, size=64) + 0.2 * render_plane(2, size=64)[::-1, ::-1, ::-1, ::-1]
SHIFTS = np.arange(5)[:, None, None] * 0.3
ALIASED = 0.5 + 0.2 * np.sign(np.sin(0.7 * (np.arange(64) + SHIFTS))) * np.ones((5, 1, 64, 1))
DISTURBED = {
    "reflection": lambda add: add(REFLECTION),
    "aliasing": lambda add: add(ALIASED),
    "occlusions": lambda add: add(render_views((3, 3), (64, 64), (-2, 2))[..., 1]),
    "highlights": lambda add: add(add_sparkles(GREY)),
    "saturation": lambda add: add(GREY / np.quantile(GREY, 0.3)).clip(0, 1),
    "border": lambda add: fill_border(add(GREY)),
    "hot pixels": lambda add: add_hot_pixels(add(GREY)),
}


@pytest.mark.parametrize("record", DISTURBED.values(), ids=DISTURBED)
def test_faint_noise_is_estimated_despite_scene_content(record):
    noisy = record(lambda lf: add_noise(lf, 0.01))
    levels = np.quantile(noisy[noisy < noisy.max()], [0.1, 0.5, 0.9])
    np.testing.assert_allclose(lfgmm.estimate_noise(noisy).deviation(0, levels), 0.01, rtol=0.2)


@pytest.mark.parametrize("seed", range(1, 5))
def test_occlusions_between_four_small_views_are_not_noise(seed):
    assert lfgmm.estimate_noise(render_views(rng=seed)[::4, ::4]).sigma < 1 / 255


def test_spectrum_at_low_frequencies_is_not_smoothed_by_small_patches():
    correlated = ndimage.gaussian_filter(add_noise(0 * TRUTH[..., 1], 0.2), 0.6, axes=(2, 3))
    noise = lfgmm.estimate_noise(TRUTH[..., 1] + correlated)
    expected = 0.2**2 / correlated.var()  # the filter's gain at frequency zero is 1
    assert np.exp(noise.grain.sum()) == pytest.approx(expected, rel=0.04)


def test_correlation_between_channels_is_found():
    mixture = np.array([[1, 0.5, 0], [0, 1, 0], [0, -0.5, 1]])
    noisy = TRUTH[:, :, :64, :64] + add_noise(np.zeros((5, 5, 64, 64, 3)), 0.05) @ mixture.T
    expected = np.corrcoef(np.c_[mixture, -mixture])
    np.testing.assert_allclose(lfgmm.estimate_noise(noisy).correlation, expected, atol=0.1)


@pytest.mark.parametrize(("gain", "rate"), [(0, 0), (0.5, 2), (3, 0.5), (3, 2)])
def test_clipping_effect_matches_simulation(gain, rate):
    rng = np.random.default_rng(0)
    values = rng.normal(gain * rng.poisson(rate, 200_000), 1)
    clipped = values.clip(0)
    expected = (clipped - values).mean() / values.std(), clipped.var() / values.var()
    actual = compute_clipping_effect(np.mean(clipped == 0), gain)
    np.testing.assert_allclose(actual, expected, atol=0.01)


def test_whitening_equalizes_channels_and_views_and_decorrelates_pixels():
    correlated = ndimage.gaussian_filter(add_noise(0 * TRUTH, 0.1), 0.6, axes=(2, 3))
    noisy = TRUTH + correlated * [1.5, 0.7, 1] * np.linspace(0.7, 1.6, 5)[:, None, None, None]
    noise = lfgmm.estimate_noise(noisy)
    before, after = (
        whiten(lf.reshape(25, 128, 128, 3).astype(np.float32), noise, ALL_VIEWS)
        for lf in (TRUTH, noisy)
    )
    whitened_noise = after - before
    np.testing.assert_allclose(whitened_noise.std((1, 2)), 1, rtol=0.2)
    assert abs(np.mean(whitened_noise[:, 1:] * whitened_noise[:, :-1])) < 0.12
    block_means = whitened_noise.reshape(25, 16, 8, 16, 8, 3).mean((2, 4))
    assert 64 * block_means.var() == pytest.approx(1, abs=0.1)


def test_a_measured_noise_can_be_passed_on():
    noisy = add_noise(render_views(), 0.05)
    noise = lfgmm.estimate_noise(noisy)
    np.testing.assert_array_equal(lfgmm.denoise(noisy, noise), lfgmm.denoise(noisy))
    with pytest.raises(ValueError, match=r"float\(noise\)"):
        lfgmm.denoise(noisy[:3], noise)


def test_table_interpolation_matches_numpy_and_extrapolates():
    rng = np.random.default_rng(0)
    knots = np.sort(rng.random((2, 30)) ** 4)
    tables = rng.random((2, 30))
    views = rng.uniform(knots[:, :1], knots[:, -1:], (2, 600)).astype("f").reshape(2, 10, 20, 3)
    views[:, 0, 0, 1] = 2 * knots[:, -1] - knots[:, -2]
    actual = np.zeros_like(views)
    interpolate_tables(views, 1, knots, tables, actual)
    expected = np.array(list(map(np.interp, views[..., 1], knots, tables, strict=True)))
    expected[:, 0, 0] = 2 * tables[:, -1] - tables[:, -2]
    np.testing.assert_allclose(actual[..., 1], expected, atol=1e-3)
