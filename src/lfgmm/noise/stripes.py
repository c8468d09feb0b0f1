"""Removal of row and column noise: an offset for each line of each view."""

import numpy as np
from scipy import ndimage

from lfgmm.core.types import Array
from lfgmm.core.view_stack import ViewStack
from lfgmm.stereo.sweep import CostVolume

TREND_SIGMA = 12  # pixels: slower variation is the view's exposure or vignetting, and is kept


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
