"""A scale estimate for the residuals of iterative solvers."""

import numpy as np

from lfgmm.core.types import Array

MAX_SAMPLE_COUNT = 50_000
OUTLIER_FRACTION = 0.005


def compute_robust_rms(values: Array) -> float:
    """Return the RMS of a random sample of `values`, with the largest magnitudes clipped.

    Residuals are heavy-tailed, with their energy at edges, so a median would underestimate them.
    """
    sample = values.reshape(-1)
    if sample.size > MAX_SAMPLE_COUNT:
        sample = sample[np.random.default_rng(0).integers(sample.size, size=MAX_SAMPLE_COUNT)]
    magnitudes = abs(sample).astype(np.float64)
    clipped = magnitudes.clip(max=2 * np.quantile(magnitudes, 1 - OUTLIER_FRACTION))
    return float(np.sqrt(np.mean(clipped**2)))
