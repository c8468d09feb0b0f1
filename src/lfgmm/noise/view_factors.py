"""The fit of each view's noise, relative to that of the other views."""

from dataclasses import replace

import numpy as np

from lfgmm.core.types import Array
from lfgmm.noise.blocks import MIN_BLOCK_COUNT, AlignedBlocks, find_dense_blocks
from lfgmm.noise.model import Noise

MIN_VIEW_FACTOR = 0.5  # a dead view has no residual, but receives the errors of the other views
MAX_BLOCK_COUNT = 64  # of each window; they give a factor to about 1%
ITERATION_COUNT = 3


def fit_view_factors(noise: Noise, samples: list[AlignedBlocks], valid_view_mask: Array) -> Noise:
    """Fit `view_factors` to the residual of each view's regression on all the others."""
    log_variances = np.zeros(valid_view_mask.shape)
    squared_errors = np.zeros(valid_view_mask.shape)
    for window, valid in {sample.window: sample.valid_view_mask for sample in samples}.items():
        blocks = np.concatenate([sample.pixels for sample in samples if sample.window == window])
        blocks = blocks[find_dense_blocks(blocks[:, valid])]
        if len(blocks) >= MIN_BLOCK_COUNT and blocks[0, 0].size > 2 * len(valid):
            fit = _fit_window(noise, blocks[:: len(blocks) // MAX_BLOCK_COUNT + 1], valid)
            shape = (2, *log_variances[window].shape)
            log_variances[window], squared_errors[window] = np.reshape(fit, shape)
    # Differences between views count only as far as they exceed twice their sampling variance.
    variance = log_variances[valid_view_mask].var()
    shrinkage = 1 - 2 * squared_errors[valid_view_mask].mean() / variance if variance else 0
    log_variances[valid_view_mask] *= max(shrinkage, 0)
    return replace(noise, view_factors=np.exp(log_variances / 2).clip(MIN_VIEW_FACTOR))


def _fit_window(noise: Noise, blocks: Array, valid: Array) -> tuple[Array, Array]:
    """Return each view's log variance, whose median is 0, and its squared standard error."""
    block_count, view_count, channel_count = blocks.shape[:3]
    brightness = blocks.mean((3, 4), np.float64)
    curves = sum(noise.deviation(c, brightness[..., c]) ** 2 for c in range(channel_count))
    vectors = (blocks - brightness[..., None, None]).reshape(block_count, view_count, -1)
    covariance = vectors @ vectors.mT
    covariance += 1e-12 * covariance.max((1, 2), keepdims=True) * np.eye(view_count)
    # Each row of the inverse is a view's residual, and C⁻¹ C C⁻¹ holds the rows' variances.
    contrasts = np.linalg.inv(covariance)
    log_variances = np.zeros(view_count)
    for _ in range(ITERATION_COUNT):
        expected = np.matvec(contrasts**2, curves * np.exp(log_variances))
        errors = np.log(contrasts.diagonal(0, 1, 2) / expected)
        errors -= np.median(errors[:, valid], 1, keepdims=True)
        log_variances = (log_variances + np.median(errors, 0)).clip(2 * np.log(MIN_VIEW_FACTOR))
    return log_variances - np.median(log_variances[valid]), np.pi / 2 * errors.var(0) / block_count
