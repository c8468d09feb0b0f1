import numpy as np
import pytest
from scipy import ndimage
from support import add_noise, compute_psnr, render_views

import lfgmm
from lfgmm.noise.risk import limit_risk, limit_spectral_risk
from lfgmm.restoration import denoising

NOISE, WHITE_SIGNAL = np.random.default_rng(0).standard_normal((2, 25, 64, 64, 1), np.float32)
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


def test_denoise_keeps_more_speckle_with_the_spectral_safeguard(monkeypatch):
    truth = render_views(size=(64, 64))[..., 0] + 0.08 * SPECKLE.reshape(5, 5, 64, 64)
    noisy = truth + 0.08 * NOISE.reshape(truth.shape)
    psnr = compute_psnr(lfgmm.denoise(noisy, 0.08), truth)
    monkeypatch.setattr(denoising, "limit_spectral_risk", lambda estimate, _: estimate)
    assert psnr > compute_psnr(lfgmm.denoise(noisy, 0.08), truth) + 0.1


def test_denoise_survives_a_prior_that_fails_in_one_region(monkeypatch):
    def denoise_badly(self, stack, sigma):
        return stack.pixels + 30 * (np.arange(48) < 16)[:, None].astype(np.float32)

    truth = render_views((3, 3))
    noisy = add_noise(truth, 0.02)
    monkeypatch.setattr(denoising.AdaptiveDenoiser, "denoise", denoise_badly)
    monkeypatch.setattr(denoising, "limit_spectral_risk", lambda estimate, _: estimate)
    assert compute_psnr(lfgmm.denoise(noisy, 0.02), truth) > compute_psnr(noisy, truth) - 0.1
