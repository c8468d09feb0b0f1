"""A scale estimate for the residuals of iterative solvers."""

import numpy as np

from lfgmm.core.types import Array

MAX_SAMPLE_COUNT = 20_000
OUTLIER_FRACTION = 0.005


def draw_sample_indices(length: int) -> Array:
    """Return all indices below `length`, or a fixed random sample of them, in ascending order."""
    if length <= MAX_SAMPLE_COUNT:
        return np.arange(length)
    return np.sort(np.random.default_rng(0).integers(length, size=MAX_SAMPLE_COUNT))


def compute_robust_rms(values: Array) -> float:
    """Return the RMS of a random sample of `values`, with the largest magnitudes clipped.

    Residuals are heavy-tailed, with their energy at edges, so a median would underestimate them.
    """
    magnitudes = abs(values.flat[draw_sample_indices(values.size)]).astype(np.float64)
    clipped = magnitudes.clip(max=2 * np.quantile(magnitudes, 1 - OUTLIER_FRACTION))
    return float(np.sqrt(np.mean(clipped**2)))
