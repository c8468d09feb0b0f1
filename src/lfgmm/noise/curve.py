"""The fit of the noise's variance as a function of brightness.

Scene content that the contrasts of `residuals` leave adds to a cell's variance, and more to its
control. So each cell is weighted by how well its control agrees with the curve. Under Gaussian
noise the two are independent, so the fit prefers the quiet cells and is still unbiased in them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize

from lfgmm.core.types import Array
from lfgmm.noise.counts import compute_clipping_effect
from lfgmm.noise.model import SIGNIFICANCE

KNOT_COUNT = 32
ITERATION_COUNT = 8
# A constant, a line and a parabola, as the matrices that give `VarianceCurve.coefficients`.
NESTED_MODELS = (np.array([[1.0], [0], [1]]), np.eye(3)[:, ::2], np.eye(3))
ROUNDING_ERROR = 4 * np.finfo(np.float32).eps
# These constants were tuned on the eight benchmark scenes, under random exposures and sensors.
MAX_CLIPPED_FRACTION = 0.6  # of a cell's values; beyond that, the variance is not measurable
INITIAL_BIN_COUNT = 8  # of brightness, with equal numbers of cells
INITIAL_QUANTILE = 0.25  # of the controls in each bin
TAIL_FRACTION = 0.01  # of the weight, beyond each end of the fitted range and below its floor
WEIGHT_EXPONENT = 5
MIN_RESOLVED_GAIN = 2.5  # over the read noise; the histogram then gives the latter exactly
MAX_VARIANCE_RATIO = 3  # over the curve; beyond it, a cell holds content that its control missed


class Cells(NamedTuple):
    """Small regions: the variance in both sets of contrasts, the mean, the clipped fractions."""

    variance: Array
    control: Array
    brightness: Array
    fraction_below: Array
    fraction_above: Array

    def find_noisy(self, min_sigma: float) -> Array:
        """Mark the cells whose deviation exceeds `min_sigma`; a black border has no information."""
        resolution = np.maximum(ROUNDING_ERROR * abs(self.brightness), min_sigma)
        return np.minimum(self.variance, self.control) > resolution**2

    def find_clipped(self) -> Array:
        """Mark the cells with too many clipped values to measure the variance."""
        return self.fraction_below + self.fraction_above >= MAX_CLIPPED_FRACTION


class VarianceCurve(NamedTuple):
    """A concave parabola from brightness `low` to `high`, continued by its tangent if that rises.

    No sensor's variance grows faster than that of shot noise, but that of scene content does.
    `coefficients` are those of 1 - t, t (1 - t) and t, and none is negative.
    """

    low: float
    high: float
    coefficients: Array
    floor: float

    def evaluate(self, brightness: Array) -> Array:
        """Return the variance at `brightness`."""
        position = (brightness - self.low) / (self.high - self.low)
        first, bulge, last = self.coefficients
        growth = max(last - first - bulge, 0) * (position - 1).clip(0)
        return (_compute_basis(position.clip(0, 1)) @ self.coefficients + growth).clip(self.floor)

    def list_knots(self, max_brightness: float) -> Array:
        """Return `KNOT_COUNT` levels; cubic spacing resolves the fast change at the dark end."""
        max_position = max((max_brightness - self.low) / (self.high - self.low), 2)
        outer = np.geomspace(1, max_position, KNOT_COUNT // 4 + 1)[1:]
        inner = np.linspace(0, 1, KNOT_COUNT - len(outer)) ** 3
        return self.low + (self.high - self.low) * np.r_[inner, outer]

    def extrapolate(self, black: float) -> tuple[float, float]:
        """Return the slope at `low`, and the variance that this tangent has at `black`."""
        first, bulge, last = self.coefficients
        gain = max(last - first + bulge, 0) / (self.high - self.low)
        return gain, first - gain * (self.low - black)


def fit_variance_curve(
    cells: Cells, black: float, min_read_noise: float, min_sigma: float
) -> VarianceCurve:
    """Alternate between the curve, the weights, and the correction for clipping that it implies.

    `black` is the lower clipping level, and `min_read_noise` a bound on the deviation there, or 0.
    """
    is_used = cells.find_noisy(min_sigma) & ~cells.find_clipped()
    # Stabilising maps `low` to zero, so a constant channel stays small beside the others.
    low = float(np.median(cells.brightness))
    curve = VarianceCurve(low, low + abs(low) + min_sigma, np.zeros(3), min_sigma**2)
    if not is_used.any():
        return curve
    cells = Cells(*(column[is_used] for column in cells))
    bias_above, factor_above = compute_clipping_effect(cells.fraction_above, 0)
    relative_gain = 0.0
    for iteration in range(ITERATION_COUNT):
        bias_below, factor_below = compute_clipping_effect(cells.fraction_below, relative_gain)
        variance, control = np.array([cells.variance, cells.control]) / factor_above / factor_below
        brightness = cells.brightness + (bias_above - bias_below) * variance**0.5
        if iteration:
            expected = curve.evaluate(brightness)
        else:
            expected = _compute_lower_envelope(brightness, control)
        weights = compute_noise_weights(control / expected)
        weights /= 1 + (variance / expected / MAX_VARIANCE_RATIO) ** (2 * WEIGHT_EXPONENT)
        # An early constant would take all weight from the cells that contradict it.
        models = NESTED_MODELS if iteration == ITERATION_COUNT - 1 else NESTED_MODELS[1:]
        curve = _fit_parabola(brightness, variance, expected, weights, models)
        if min_read_noise:
            gain, read_variance = curve.extrapolate(black)
            relative_gain = gain / min_read_noise
            if relative_gain > MIN_RESOLVED_GAIN:
                correction = [min_read_noise**2 - read_variance, 0, 0]
                coefficients = (curve.coefficients + correction).clip(0)
                curve = curve._replace(coefficients=coefficients, floor=min_read_noise**2)
    return curve


def compute_noise_weights(ratios: Array) -> Array:
    """Return weights for samples whose control has `ratios` times the variance of the noise."""
    # The root keeps a region without noise, such as an interpolated one, from attracting the fit.
    return np.sqrt(ratios) / (1 + ratios**WEIGHT_EXPONENT)


def _compute_lower_envelope(brightness: Array, variance: Array) -> Array:
    envelope = np.empty_like(variance)
    for indices in np.array_split(np.argsort(brightness), min(INITIAL_BIN_COUNT, len(brightness))):
        envelope[indices] = np.quantile(variance[indices], INITIAL_QUANTILE)
    return envelope


def _fit_parabola(
    brightness: Array, variance: Array, expected: Array, weights: Array, models: Sequence[Array]
) -> VarianceCurve:
    """Minimise the weighted squares of the error in `variance`, relative to `expected`.

    Each of `models` replaces the simpler ones only if it improves the fit significantly.
    """
    (low, high), (floor, _) = (
        np.quantile(a, [TAIL_FRACTION, 1 - TAIL_FRACTION], weights=weights, method="inverted_cdf")
        for a in (brightness, variance)
    )
    high = max(high, low + floor**0.5)  # within the noise, the slope is not identifiable
    position = (brightness - low) / (high - low)
    roots = np.sqrt(weights) * (position <= 1)
    design = _compute_basis(position.clip(0, 1)) * (roots * floor / expected)[:, None]
    target = roots * variance / expected
    best_cost = np.inf
    for terms in models:
        solution = terms @ optimize.nnls(design @ terms, target)[0]
        squares = (design @ solution - target) ** 2
        error_variance = np.average(squares, weights=weights)
        if squares.sum() + SIGNIFICANCE**2 * error_variance < best_cost:
            best_cost, coefficients = squares.sum(), floor * solution
    return VarianceCurve(low, high, coefficients, floor)


def _compute_basis(position: Array) -> Array:
    return np.stack([1 - position, position * (1 - position), position], -1)
