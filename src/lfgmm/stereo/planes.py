"""Piecewise planar smoothing, whose window grows wherever the data allow it.

A weighted plane is fitted around every pixel, in exponential windows that end at discontinuities.
The result starts from the largest window, and takes from each smaller one what differs from it by
more than noise. A blank wall thus becomes one plane, and a textured face keeps its detail.
"""

import math

import cv2
import numpy as np

from lfgmm.core.jit import compile_kernel
from lfgmm.core.types import Array

# These values were tuned on rendered scenes and on three of the benchmark scenes.
MIN_SIGNIFICANCE = 0.3  # a squared difference over its variance
MAX_WINDOW_WEIGHT = 500  # of a pixel, times the squared radius


def smooth_by_planes(
    weights: Array, weighted_values: Array, couplings: list[Array], radii: tuple[int, ...]
) -> Array:
    """Smooth values (y, x), given as inverse variances `weights` and their products with them.

    `couplings` join each pixel to the next row and column, from 0 (cut) to 1. `radii` descend.
    """
    result = np.zeros_like(weights)
    local_weights = cv2.blur(weights, (5, 5)).clip(0)
    for index, radius in enumerate(radii):
        decays = [coupling * math.exp(-1 / radius) for coupling in couplings]
        # No surface is an exact plane, so strong texture must not decide a large window alone.
        scale = 1 / (1 + local_weights * (radius**2 / MAX_WINDOW_WEIGHT))
        values, variances = fit_planes(
            scale * weights, scale * weighted_values, decays, first_axis=index % 2
        )
        values -= result
        if index:
            significance = cv2.blur(values**2 / variances, (3 * radius + 1 | 1,) * 2)
            values *= 1 - MIN_SIGNIFICANCE / significance.clip(MIN_SIGNIFICANCE)
        result += values
    return result


def fit_planes(
    weights: Array, weighted_values: Array, decays: list[Array], first_axis: int
) -> tuple[Array, Array]:
    """Return each pixel's value on its plane, and the variance of that value.

    A neighbour's weight is multiplied by the `decays` on the path to it, which runs along one axis
    and then along the other.
    """
    moments = np.empty((*weights.shape, 9))
    _fill_moments(weights, weighted_values, moments)
    for axis in (first_axis, 1 - first_axis):
        if axis:
            _filter_rows(moments, decays[1])
        else:
            _filter_rows(moments.swapaxes(0, 1), decays[0].T)
    values, variances = np.empty((2, *weights.shape), np.float32)
    _solve_planes(moments, values, variances)
    return values, variances


@compile_kernel(fastmath=True)
def _fill_moments(weights: Array, weighted_values: Array, moments: Array) -> None:
    for y in range(len(weights)):
        for x in range(weights.shape[1]):
            weight, value = np.float64(weights[y, x]), np.float64(weighted_values[y, x])
            out = moments[y, x]
            out[0], out[1], out[2] = weight, weight * y, weight * x
            out[3], out[4], out[5] = weight * y * y, weight * y * x, weight * x * x
            out[6], out[7], out[8] = value, value * y, value * x


@compile_kernel(fastmath=True)
def _filter_rows(moments: Array, decays: Array) -> None:
    """Replace `moments` (y, x, 9) by their two-sided recursive sums along x."""
    height, width, _ = moments.shape
    from_left = np.zeros((width, 9))
    from_right = np.zeros(9)
    for y in range(height):
        for x in range(1, width):
            for k in range(9):
                from_left[x, k] = decays[y, x - 1] * (from_left[x - 1, k] + moments[y, x - 1, k])
        for x in range(width - 1, -1, -1):
            decay = decays[y, x] if x < width - 1 else 0
            for k in range(9):
                from_right[k] = moments[y, x, k] + decay * from_right[k]
                moments[y, x, k] = from_right[k] + from_left[x, k]


@compile_kernel(fastmath=True, error_model="numpy")
def _solve_planes(moments: Array, values: Array, variances: Array) -> None:
    for y in range(len(values)):
        for x in range(values.shape[1]):
            sums = moments[y, x]
            scale = 1 / sums[0]
            mean_y, mean_x, mean = sums[1] * scale, sums[2] * scale, sums[6] * scale
            ridge = 10 * scale + 0.1  # a prior on the slopes, of about 0.3 per pixel
            yy = sums[3] * scale - mean_y * mean_y + ridge
            yx = sums[4] * scale - mean_y * mean_x
            xx = sums[5] * scale - mean_x * mean_x + ridge
            dy, dx = y - mean_y, x - mean_x
            gain_y = (xx * dy - yx * dx) / (yy * xx - yx * yx)
            gain_x = (yy * dx - yx * dy) / (yy * xx - yx * yx)
            covariance_y = sums[7] * scale - mean_y * mean
            covariance_x = sums[8] * scale - mean_x * mean
            values[y, x] = mean + gain_y * covariance_y + gain_x * covariance_x
            variances[y, x] = scale * (1 + gain_y * dy + gain_x * dx)
