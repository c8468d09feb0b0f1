"""Small filters on the last two axes. The 3x3 ones are several times faster than SciPy's."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from lfgmm.core.types import Array


def _reduce_3x3(reduce_three: Callable[[Array, Array, Array], Array], images: Array) -> Array:
    """Apply a separable reduction to each 3x3 neighbourhood, with replicated borders."""
    padded = np.pad(images, [(0, 0)] * (images.ndim - 2) + [(1, 1)] * 2, "edge")
    rows = reduce_three(padded[..., :-2, :], padded[..., 1:-1, :], padded[..., 2:, :])
    return reduce_three(rows[..., :-2], rows[..., 1:-1], rows[..., 2:])


def sum_3x3(images: Array) -> Array:
    """Compute the sum of each pixel and its eight neighbours."""
    return _reduce_3x3(lambda a, b, c: a + b + c, images)


def max_3x3(images: Array) -> Array:
    """Compute the maximum of each pixel and its eight neighbours."""
    return _reduce_3x3(lambda a, b, c: np.maximum(np.maximum(a, b), c), images)


def min_3x3(images: Array) -> Array:
    """Compute the minimum of each pixel and its eight neighbours."""
    return -max_3x3(-images)


def median_3x3(images: Array) -> Array:
    """Compute the separable median: the median of the three columns' medians."""
    return _reduce_3x3(
        lambda a, b, c: np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c)), images
    )


def compute_gradient(image: Array) -> Array:
    """Compute the gradient (2, y, x) along y and x, by fourth-order central differences."""
    return np.stack([ndimage.correlate1d(image, [1, -8, 0, 8, -1], axis) / 12 for axis in (0, 1)])
