"""The safeguard of denoising: a fallback towards the observation where that lowers the risk.

In some subspace, let the residual y - f of a denoiser have P times the power of the noise. By
Stein's unbiased risk estimate (SURE), f + w (y - f) has the least squared error at
w = 1 - (1 - d) / P, where d is the denoiser's divergence. Measuring d would take a second run, so
it is taken to be the Wiener gain 1 - 1 / P.
"""

import numpy as np
from scipy import fft, ndimage

from lfgmm.core.types import Array
from lfgmm.imaging.colour import to_grey
from lfgmm.noise.model import SIGNIFICANCE

WINDOW_SIZE = 5  # pixels, as a patch of the mixture
BAND_EDGES = 0.4 / 2.0 ** np.arange(5)[::-1]  # octaves, in cycles per pixel


def limit_risk(estimate: Array, observed: Array, variances: Array | float = 1.0) -> Array:
    """Apply the safeguard in each window of `estimate` (view, y, x, channel).

    The noise of `observed` must be white, with `variances`.
    """
    residual = observed - estimate
    noise_power = _average_windows(variances) if isinstance(variances, np.ndarray) else variances
    weights = _compute_weights(_average_windows(residual**2), noise_power, WINDOW_SIZE**2)
    residual *= weights[..., None]
    return estimate + residual


def limit_spectral_risk(estimate: Array, observed: Array) -> Array:
    """Apply the safeguard in each band of spatial frequencies, for white noise of variance 1.

    That finds what is too weak for any window: flicker, gloss and speckle that vary between views.
    """
    view_count, height, width, channel_count = estimate.shape
    spectrum = fft.dctn(to_grey(observed) - to_grey(estimate), axes=(1, 2), norm="ortho")
    frequencies = np.hypot(np.arange(height)[:, None] / height, np.arange(width) / width) / 2
    bands = np.digitize(frequencies, BAND_EDGES)
    counts = view_count * np.bincount(bands.ravel()).clip(1)
    energies = channel_count * np.einsum("vyx,vyx->yx", spectrum, spectrum)
    powers = np.bincount(bands.ravel(), energies.ravel()) / counts
    # An error in the noise's level raises all bands alike, and the finest has the least signal.
    weights = _compute_weights(powers, max(powers[-1], 1), counts)
    if not weights.any():
        return estimate
    spectrum *= weights.astype(np.float32)[bands]
    return estimate + fft.idctn(spectrum, axes=(1, 2), norm="ortho", overwrite_x=True)[..., None]


def _compute_weights(power: Array, noise_power: Array | float, sample_count: Array | int) -> Array:
    """Return w, counting only the `power` that chance does not explain."""
    threshold = noise_power * (1 + SIGNIFICANCE * (2 / sample_count) ** 0.5)
    return 1 - np.divide(threshold, power, out=np.ones_like(power), where=power > threshold) ** 2


def _average_windows(values: Array) -> Array:
    # A running sum would carry the rounding error of a highlight along its row.
    means = to_grey(values)
    for axis in (1, 2):
        means = ndimage.correlate1d(means, np.full(WINDOW_SIZE, 1 / WINDOW_SIZE), axis)
    return means
