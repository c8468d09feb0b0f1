"""Photon counts: the distinction of true zeros from clipping, and the exact Poisson model."""

from dataclasses import replace

import numpy as np

from lfgmm.core.types import Array
from lfgmm.noise.curve import KNOT_COUNT
from lfgmm.noise.model import Noise
from lfgmm.noise.residuals import ResidualBlocks, compute_cell_means

# The range of the estimated variance over the Poisson variance. Sparse counts are underestimated.
POISSON_VARIANCE_RANGE = (0.4, 1.5)


def is_count_data(values: Array, black: float, sigma: float) -> bool:
    """Tell whether a gap separates `black` from the other values, as clipped noise has none."""
    near_count = np.count_nonzero((values > black) & (values < black + sigma / 2))
    return bool(near_count < 0.05 * np.count_nonzero(values == black))


def has_true_zeros(samples: list[ResidualBlocks], channel: int, black: float) -> bool:
    """Tell whether the pixels at `black` are zero photon counts, as opposed to clipped noise."""
    observed, residuals = (
        [getattr(sample, name)[:, sample.valid_view_mask, channel] for sample in samples]
        for name in ("observed", "residuals")
    )
    fractions, variances = (
        np.concatenate([compute_cell_means(a[:, :, None]).mean((1, 2)) for a in arrays])
        for arrays in ([a == np.float32(black) for a in observed], [a**2 for a in residuals])
    )
    is_dark = (fractions > 0.05) & (fractions < 1)
    if not is_dark.any():
        return False
    # Noise on a signal of at least `black` is clipped in at most half of the pixels.
    if np.quantile(fractions[is_dark], 0.25) > 0.65:
        return True
    sigma = float(np.quantile(variances[is_dark], 0.25)) ** 0.5
    return is_count_data(np.concatenate(observed, None), float(black), sigma)


def match_poisson_model(noise: Noise, samples: list[ResidualBlocks], blacks: Array) -> Noise | None:
    """Return the exact model if the values count photons above `blacks`, and `noise` agrees."""
    levels, deviations, mean_variances = [], [], []
    for channel, black in enumerate(blacks):
        values = np.concatenate(
            [sample.observed[:, sample.valid_view_mask, channel] for sample in samples], None
        )
        heights = values[values > black] - black
        if not np.isfinite(black) or not heights.size:
            return None
        gain = float(np.quantile(heights, 0.01, method="higher"))
        counts = heights / gain
        is_integer = np.mean(abs(counts - np.rint(counts)) < 0.05) > 0.95
        variance_ratio = np.mean(noise.deviation(channel, heights + black) ** 2) / (
            gain * heights.mean()
        )
        if not is_integer or variance_ratio != np.clip(variance_ratio, *POISSON_VARIANCE_RANGE):
            return None
        roots = np.linspace(0, 1, KNOT_COUNT) ** 2 * np.sqrt(2 * counts.max())
        levels.append(black + gain * roots**2)
        deviations.append(gain * roots.clip(roots[1] / 2))
        mean_variances.append(gain * heights.sum() / values.size)
    sigma = float(np.sqrt(np.mean(mean_variances)))
    white = Noise.white(sigma, noise.view_factors.shape, noise.limits)
    return replace(white, levels=np.array(levels), deviations=np.array(deviations))
