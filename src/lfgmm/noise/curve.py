"""The fit of the noise's variance as a function of brightness.

Occlusions and aliasing only add to a residual. So the fit starts from a low quantile, and then
averages the samples that chance can explain.
"""

import numpy as np

from lfgmm.core.types import Array

KNOT_COUNT = 32
# The constants of the fit were tuned on the eight benchmark scenes.
QUANTILE = 0.2
QUANTILE_ITERATION_COUNT = 10
MEAN_ITERATION_COUNT = 6


def fit_variance_curve(
    brightness: Array, variance: Array, relative_error: Array, max_value: float
) -> tuple[Array, Array]:
    """Fit a parabola to the lower envelope of the samples; return knots and the variance at them.

    `relative_error` is each sample's standard error over its expectation. Shot noise is
    extrapolated up to `max_value`, since single pixels are brighter than any sample's mean.
    """
    low, high = np.quantile(brightness, [0.005, 0.995])
    median_variance = np.median(variance)
    # Where brightness varies by less than the noise, the slope is not identifiable.
    unit = max(high - low, 4 * median_variance**0.5)
    powers = np.vander((brightness.clip(low, high) - low) / unit, 3)
    floor = 0.5 * np.quantile(variance, 0.02)
    expected = np.full_like(variance, median_variance)
    for iteration in range(QUANTILE_ITERATION_COUNT + MEAN_ITERATION_COUNT):
        excess = variance / expected - 1
        if iteration < QUANTILE_ITERATION_COUNT:  # iteratively reweighted least squares
            weights: Array = np.where(excess > 0, QUANTILE, 1 - QUANTILE) / np.maximum(
                abs(excess), 0.02
            )
        else:
            weights = (excess < 2.5 * relative_error + 0.04) + 1e-6
        weighted = powers.T * (weights / expected**2)
        # The ridge is relative to the highest variance, so that it does not flatten an HDR curve.
        ridge = np.diag([2e-5, 2e-5, 0]) * weights.sum() / expected.max() ** 2
        coefficients = np.linalg.solve(weighted @ powers + ridge, weighted @ variance)
        expected = (powers @ coefficients).clip(floor)

    # Cubic spacing resolves the dark end, where the relative change is fastest.
    knots = low + max(high - low, 1e-3 * unit) * np.linspace(0, 1, KNOT_COUNT - 8) ** 3
    curve = np.polyval(coefficients, (knots - low) / unit).clip(floor)
    max_ratio = np.clip((max_value - low) / (knots[-1] - low), 1.01, 100)
    ratios = np.geomspace(1, max_ratio, 9)[1:]
    growth = ratios if curve[-1] > 4 * curve[0] else np.ones(8)
    return np.r_[knots, low + (knots[-1] - low) * ratios], np.r_[curve, curve[-1] * growth]
