"""The fit of the noise's correlation between channels and between pixels."""

from dataclasses import replace

import numpy as np
from scipy import fft

from lfgmm.core.types import Array
from lfgmm.noise.model import PSD_TERM_COUNT, SIGNIFICANCE, Noise, compute_psd_basis

# Tuned on the eight benchmark scenes.
MIN_LOG_PSD_RANGE = 0.3  # a flatter spectrum is treated as white
MIN_CORRELATION = 0.05  # between channels
MIN_RELATIVE_POWER = 0.015  # bounds the gain of whitening; grey stored as RGB is singular
ITERATION_COUNT = 4


def fit_correlations(noise: Noise, patches: Array) -> Noise:
    """Fit `correlation` and `grain` to weighted patches of noise (patch, channel, y, x)."""
    _, channel_count, size, _ = patches.shape
    planes = np.moveaxis(patches, 1, 0).reshape(channel_count, -1)
    identity = np.eye(channel_count)
    covariance = (planes @ planes.T).astype(np.float64) + 1e-9 * identity
    correlation = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    if abs(correlation - identity).max() < MIN_CORRELATION:
        correlation = identity
    correlation = correlation + MIN_RELATIVE_POWER * (identity - correlation)

    planes = np.linalg.eigh(correlation)[1].T.astype(np.float32) @ planes
    spectra = fft.dctn(planes.reshape(channel_count, -1, size, size), axes=(2, 3), norm="ortho")
    # What remains of the scene is strongest at frequency zero, and stripes have been removed.
    rows, columns = np.indices((size, size))
    is_measured = (rows + columns > 0) & (columns >= noise.stripes[0]) & (rows >= noise.stripes[1])
    grain = np.stack([_fit_log_spectrum(planes**2, is_measured) for planes in spectra])
    return replace(noise, correlation=correlation, grain=grain)


def _fit_log_spectrum(powers: Array, is_measured: Array) -> Array:
    """Fit one channel of `Noise.grain` to the squared DCT coefficients (patch, y, x)."""
    patch_count, size, _ = powers.shape
    power = powers.mean(0, np.float64) + np.finfo(float).tiny
    standard_error = np.mean(powers.std(0) / power) / patch_count**0.5
    target = np.log(power / power[is_measured].mean() + MIN_RELATIVE_POWER)
    # Each coefficient of a small patch averages the spectrum over a range of frequencies.
    frequencies = np.arange(-2 * size, 2 * size) * np.pi / (2 * size)
    responses = abs(fft.fftshift(fft.fft(fft.dct(np.eye(size), norm="ortho").T, 4 * size), 1)) ** 2
    responses /= len(frequencies)
    fine_basis = np.cos(np.outer(frequencies, np.arange(PSD_TERM_COUNT)))
    basis = np.kron(compute_psd_basis(size), compute_psd_basis(size))[is_measured.ravel()]
    coefficients = np.zeros((PSD_TERM_COUNT, PSD_TERM_COUNT))
    for _ in range(ITERATION_COUNT):
        spectrum = np.exp(fine_basis @ coefficients @ fine_basis.T)
        error = (target - np.log(responses @ spectrum @ responses.T))[is_measured]
        coefficients += np.linalg.lstsq(basis, error)[0].reshape(coefficients.shape)
    log_spectrum = fine_basis @ coefficients @ fine_basis.T
    coefficients[0, 0] -= np.log(np.exp(log_spectrum).mean())
    return coefficients * (np.ptp(log_spectrum) > MIN_LOG_PSD_RANGE + SIGNIFICANCE * standard_error)
