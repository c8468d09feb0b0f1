"""The matrices that the refiner's network takes beside the pixels."""

import numpy as np
from scipy import ndimage

from lfgmm.core.types import Array

POWERS = [(i, degree - i) for degree in range(4) for i in range(degree, -1, -1)]  # of (dy, dx)
COMPONENT_COUNTS = (10, 3, 3)  # of the first three colour axes
MEAN_FILTER_SIZE = 7


def compute_polynomial_bases(view_offsets: Array) -> Array:
    """Return orthonormal polynomials (colour axis, component, view).

    Those that a colour axis does not use, or for which the grid is too small, are zero.
    """
    dy, dx = ((view_offsets - view_offsets.mean(0)) / np.maximum(np.ptp(view_offsets, axis=0), 1)).T
    basis = np.zeros((len(POWERS), len(view_offsets)))
    for row, (i, j) in zip(basis, POWERS, strict=True):
        term = dy**i * dx**j
        term -= basis.T @ (basis @ term)
        if (norm := np.linalg.norm(term)) > 1e-6:
            row[:] = term / norm
    is_used = np.greater.outer(COMPONENT_COUNTS, range(len(POWERS)))
    return (is_used[..., None] * basis).astype(np.float32)


def build_mean_filter(length: int) -> Array:
    """Return the matrix (length, length) of the local mean along an axis."""
    return ndimage.uniform_filter1d(np.eye(length, dtype=np.float32), MEAN_FILTER_SIZE, 0)
