import numpy as np
import pytest
from scipy import ndimage
from support import add_noise, convert_to_uint8, render_views

import lfgmm
from lfgmm.core.lightfield import ALL_VIEWS
from lfgmm.noise.whitening import interpolate_tables, whiten

TRUTH = render_views(size=(128, 128))


@pytest.mark.parametrize("sigma", [0.02, 0.08, 0.2])
@pytest.mark.parametrize("store", [np.asarray, convert_to_uint8])
def test_the_level_is_found_also_when_clipped(sigma, store):
    noise = lfgmm.estimate_noise(store(add_noise(TRUTH, sigma)))
    assert float(noise) == pytest.approx(sigma, rel=0.08)
    assert not noise.grain.any()


def test_noise_that_grows_with_brightness():
    counts = np.random.default_rng(0).poisson(200 * TRUTH.mean(-1))
    levels = np.quantile(TRUTH.mean(-1), [0.1, 0.9])
    actual = lfgmm.estimate_noise(counts / 200).deviation(0, levels)
    np.testing.assert_allclose(actual, np.sqrt(levels / 200), rtol=0.12)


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
