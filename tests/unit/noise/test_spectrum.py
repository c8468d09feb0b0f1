import numpy as np
import pytest
from scipy import ndimage
from support import compute_psnr, render_views

import lfgmm
from lfgmm.noise.spectrum import extract_residual_signal
from lfgmm.restoration import denoising

NOISE, WHITE_SIGNAL = np.random.default_rng(0).standard_normal((2, 25, 64, 64), np.float32)
SPECKLE = ndimage.gaussian_filter(WHITE_SIGNAL, 1, axes=(1, 2))


def test_weak_signal_is_partly_recovered():
    error = extract_residual_signal(NOISE + SPECKLE, True) - SPECKLE
    assert np.mean(error**2) < 0.8 * np.mean(SPECKLE**2)


@pytest.mark.parametrize("sigma", [0, 0.7, 1, 1.3])
def test_white_noise_of_any_level_gives_no_signal(sigma):
    assert np.mean(extract_residual_signal(sigma * NOISE, True) ** 2) < 2e-4


def test_fine_bands_are_ignored_after_decorrelation():
    signal = extract_residual_signal(NOISE + SPECKLE, False)
    assert np.mean(signal**2) < 0.01 * np.mean(SPECKLE**2)


def test_denoise_keeps_more_speckle_with_the_residual_signal(monkeypatch):
    truth = render_views(size=(64, 64))[..., 0] + 0.08 * SPECKLE.reshape(5, 5, 64, 64)
    noisy = truth + 0.08 * NOISE.reshape(truth.shape)
    psnr = compute_psnr(lfgmm.denoise(noisy, 0.08), truth)
    monkeypatch.setattr(denoising, "extract_residual_signal", lambda residual, _: 0 * residual)
    assert psnr > compute_psnr(lfgmm.denoise(noisy, 0.08), truth) + 0.1
