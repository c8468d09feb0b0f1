"""Removal of row and column noise: an offset for each line of each view."""

import numpy as np
from scipy import fft, ndimage

from lfgmm.core.types import Array
from lfgmm.core.view_stack import ViewStack
from lfgmm.noise.blocks import BLOCK_SIZE, MIN_BLOCK_COUNT
from lfgmm.stereo.sweep import CostVolume

TREND_SIGMA = 12  # pixels: slower variation is the view's exposure or vignetting, and is kept
MIN_STRIPE_POWER_RATIO = 1.6  # corresponds to offsets of a fifth of the noise's deviation


def detect_stripes(samples: list[Array]) -> Array:
    """Return `Noise.stripes` from sets of aligned blocks (block, view, channel, y, x)."""
    ratios = []
    for blocks in samples:
        if blocks.shape[1] > 1 and blocks.shape[3:] == (BLOCK_SIZE, BLOCK_SIZE):
            planes = blocks[:, :, blocks.shape[2] // 2]
            power = fft.dctn(planes - planes.mean(1, keepdims=True), axes=(2, 3), norm="ortho") ** 2
            # At high frequencies across the lines: constant along them, and the next two terms.
            fine = [spectrum[:, :, BLOCK_SIZE // 2 :] for spectrum in (power, power.mT)]
            constant = np.stack([np.median(p[..., 0], (1, 2)) for p in fine], 1)
            varying = np.stack([np.median(p[..., 1:3], (1, 2, 3)) for p in fine], 1)
            is_used = varying.all(1)
            ratios += list(constant[is_used] / varying[is_used])
    if len(ratios) < MIN_BLOCK_COUNT:
        return np.zeros(2, bool)
    # Stripes are in nearly every block, unlike edges along an axis.
    return np.quantile(ratios, 0.1, axis=0) > MIN_STRIPE_POWER_RATIO


def subtract_line_means(blocks: Array, stripes: Array) -> Array:
    """Give each line of blocks (block, view, channel, y, x) the same mean in all views."""
    for axis in np.flatnonzero(stripes).tolist():
        means = blocks.mean(4 - axis, keepdims=True)
        blocks = blocks - (means - means.mean(1, keepdims=True))
    return blocks


def remove_stripes(
    stack: ViewStack, gains: Array, cost_volume: CostVolume, stripes: Array
) -> Array:
    """Return `stack.pixels` less the line offsets along the axes that `Noise.stripes` marks.

    `gains` (view, 1, 1) bring the views to a common scale.
    """
    views = stack.pixels
    _, height, width, _ = views.shape
    margin = cost_volume.margin
    y, x = np.indices((height, width)) + margin
    indices = np.empty(views.shape[:3], np.intp)  # of each pixel in the central view's frame
    for index, view_offset in zip(indices, stack.view_offsets, strict=True):
        disparity = cost_volume.get_disparity_map(view_offset)
        dy, dx = np.rint(disparity * view_offset[:, None, None]).astype(np.intp)
        index[:] = (y + dy) * (width + 2 * margin) + x + dx
    valid = stack.valid_view_mask
    valid_indices = indices[valid].ravel()
    point_count = indices.max() + 1
    counts = np.bincount(valid_indices, minlength=point_count).clip(1)

    result = views.copy()
    for plane in np.moveaxis(result, 3, 0):
        means = np.bincount(valid_indices, (plane * gains)[valid].ravel(), point_count) / counts
        residuals = (plane - means[indices] / gains)[valid]
        for axis in np.flatnonzero(stripes).tolist():
            plane[valid] -= _estimate_offsets(residuals, across=1 + axis, along=2 - axis)
    return result


def _estimate_offsets(residuals: Array, across: int, along: int) -> Array:
    """Return each line's median residual, shrunk by the agreement between the line's halves."""
    first, second = (
        np.median(half, along, keepdims=True) for half in np.array_split(residuals, 2, along)
    )
    offsets = np.median(residuals, along, keepdims=True)
    offsets -= ndimage.gaussian_filter1d(offsets, TREND_SIGMA, across)
    spread = np.median(abs(offsets))
    error = np.median(abs(first - second)) / 2
    if spread <= error:
        return np.zeros_like(offsets)
    # The bound, four standard deviations, limits the effect of a misaligned edge along the line.
    return offsets.clip(-6 * spread, 6 * spread) * (1 - (error / spread) ** 2)
