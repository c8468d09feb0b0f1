"""Few photons: their distribution, what clipping does to it, and zero counts."""

from dataclasses import replace

import numpy as np
from scipy import ndimage, special

from lfgmm.core.types import Array
from lfgmm.noise.model import Noise

MAX_POISSON_RATE = 12  # photons; more are nearly Gaussian
PHOTON_COUNTS = np.arange(4 * MAX_POISSON_RATE)
BIAS_WINDOW_SIZE = 21  # pixels; 25 views then hold a thousand photons at 0.1 per pixel
MAX_GAIN_RATIO = 2  # between the fitted gain and the step of photon counts
LATTICE_TOLERANCE = 0.01  # of the counts, that may be off the lattice
MAX_GAP_FRACTION = 0.05  # clipped noise has over 0.38 as many values within sigma / 2 as at black


def is_count_data(values: Array, black: float, sigma: float) -> bool:
    """Tell whether a gap separates `black` from the other values, as clipped noise has none."""
    near_count = np.count_nonzero((values > black) & (values < black + sigma / 2))
    return bool(near_count < MAX_GAP_FRACTION * np.count_nonzero(values == black))


def estimate_min_read_noise(values: Array, black: float) -> float:
    """Return a lower bound on the standard deviation of the noise that was clipped at `black`.

    The clipped values of pixels without photons mirror those just above `black`.
    """
    heights = values[values > black] - black
    fraction = special.erf(0.5**0.5) * (values.size - heights.size) / heights.size  # within sigma
    return float(np.quantile(heights, min(fraction, 0.5)))


def match_poisson_model(noise: Noise, values: Array, blacks: Array) -> Noise:
    """Return the exact model if `values` (channel, sample) count photons, and otherwise `noise`.

    Counts are multiples of one step above `blacks`, and the fitted gain agrees with that step.
    Sparse counts have too few samples for the fit alone.
    """
    heights = values - blacks[:, None]
    # A low quantile, since a repaired defect can lie between two counts.
    steps = np.array([[np.quantile(h[h > 0], LATTICE_TOLERANCE, method="higher")] for h in heights])
    ratios = noise.gains[:, None] / steps
    if not ((ratios > 1 / MAX_GAIN_RATIO) & (ratios < MAX_GAIN_RATIO)).all():
        return noise
    counts = heights / steps
    if abs(counts - np.rint(counts))[counts > 0].mean() > LATTICE_TOLERANCE:
        return noise
    roots = np.linspace(0, 1, noise.levels.shape[1]) ** 2 * np.sqrt(2 * counts.max())
    return replace(
        Noise.white(float(np.mean(steps * heights)) ** 0.5, noise.view_factors.shape, noise.limits),
        levels=blacks[:, None] + steps * roots**2,
        deviations=steps * roots.clip(roots[1] / 2),
    )


def compute_poisson_probabilities(rates: Array) -> Array:
    """Return the probabilities (..., count) of `PHOTON_COUNTS`."""
    rates = rates[..., None]
    return np.exp(special.xlogy(PHOTON_COUNTS, rates) - rates - special.gammaln(PHOTON_COUNTS + 1))


def compute_clipping_effect(clipped_fraction: Array, relative_gain: float) -> tuple[Array, Array]:
    """Return the bias in standard deviations, and the factor on the variance, of clipping.

    `relative_gain` is a photon's brightness over the standard deviation at the clipping level; 0
    stands for Gaussian noise.
    """
    if relative_gain**2 * MAX_POISSON_RATE < 1:
        distances = np.linspace(-1, 5, 61)
        fractions, means, squares = _compute_clipped_moments(distances)
        variances = np.ones_like(means)
    else:
        rates = np.linspace(0, 1, 61) ** 2 * MAX_POISSON_RATE
        moments = _compute_clipped_moments(relative_gain * PHOTON_COUNTS)
        fractions, means, squares = np.inner(moments, compute_poisson_probabilities(rates))
        distances = relative_gain * rates
        variances = 1 + relative_gain * distances
    return (
        np.interp(-clipped_fraction, -fractions, (means - distances) / variances**0.5),
        np.interp(-clipped_fraction, -fractions, (squares - means**2) / variances),
    )


def conserve_photons(estimate: Array, observed: Array, noise: Noise) -> None:
    """Scale views (view, y, x, channel) in place to the observed local mean, at low counts.

    The inverse of the stabilising transform is convex there, so it turns any error into a bias.
    """
    ranges = noise.offsets + MAX_POISSON_RATE * noise.gains - noise.levels[:, 0]
    for channel in np.flatnonzero((ranges > 0) & np.isinf(noise.limits[0])):
        plane = estimate[..., channel]
        heights = plane - np.float32(noise.levels[channel, 0] - noise.gains[channel] / 2)
        # Proportional to the counts plus a half, and zero again where they are nearly Gaussian.
        weights = np.minimum(heights, 2 * np.float32(ranges[channel]) - heights).clip(0)
        residual = (observed[..., channel] - plane) * (heights < 2 * ranges[channel])
        sums = np.stack([residual.sum(0), weights.sum(0)], dtype=np.float64)
        for _ in range(2):
            sums = ndimage.uniform_filter(sums, BIAS_WINDOW_SIZE, axes=(1, 2))
        plane += weights * (sums[0] / (sums[1] + 1e-9 * ranges[channel]))


def _compute_clipped_moments(means: Array) -> Array:
    """Return P(y = 0), E[y] and E[y²] for y = max(0, `means` + standard normal noise)."""
    probability = special.ndtr(means)
    density = np.exp(-(means**2) / 2) / np.sqrt(2 * np.pi)
    first = means * probability + density
    return np.stack([1 - probability, first, means * first + probability])
