import numpy as np
import pytest
from scipy import ndimage

from lfgmm.noise.risk import limit_risk, limit_spectral_risk

NOISE, WHITE_SIGNAL = np.random.default_rng(0).standard_normal((2, 25, 48, 48, 1), np.float32)
SPECKLE = ndimage.gaussian_filter(WHITE_SIGNAL, 1, axes=(1, 2))
ZEROS = np.zeros_like(NOISE)


@pytest.mark.parametrize("error", [0, 0.5, 1, 2, 10, 1e4])
def test_risk_is_near_the_lesser_of_the_estimate_and_the_observation(error):
    risk = np.mean(limit_risk(error * WHITE_SIGNAL, NOISE) ** 2)
    assert risk < 1.35 * min(error**2, 1) + 1e-3


def test_observation_without_noise_is_returned():
    np.testing.assert_allclose(limit_risk(SPECKLE, NOISE, ZEROS), NOISE, atol=1e-6)


def test_highlight_does_not_affect_other_windows():
    observed = NOISE.copy()
    observed[:, 2, 2] = 1e8
    expected = limit_risk(ZEROS, NOISE)
    np.testing.assert_array_equal(limit_risk(ZEROS, observed)[:, :, 5:], expected[:, :, 5:])


def test_weak_signal_is_partly_recovered():
    error = limit_spectral_risk(ZEROS, NOISE + SPECKLE) - SPECKLE
    assert np.mean(error**2) < 0.85 * np.mean(SPECKLE**2)


@pytest.mark.parametrize("sigma", [0, 0.7, 1, 1.3])
def test_white_noise_of_any_level_gives_no_signal(sigma):
    assert np.mean(limit_spectral_risk(ZEROS, sigma * NOISE) ** 2) < 2e-4
