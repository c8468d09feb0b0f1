"""Alignment of a disparity map's discontinuities with the edges of its image."""

import numpy as np

from lfgmm.core.types import Array
from lfgmm.imaging.filters import max_3x3, min_3x3

SIGMA_PER_RADIUS = 2.5 / 3  # of the spatial weights; tuned on the eight benchmark scenes
BATCH_SIZE = 2**14  # pixels; bounds the memory


def refine_disparity_edges(
    disparity: Array,
    image: Array,
    min_discontinuity: float,
    boundary_weight: float,
    radius: int = 3,
) -> Array:
    """Assign each pixel near a discontinuity to the side whose colour in `image` it matches.

    Neighbours vote for the foreground or the background, weighted by distance and by similarity in
    `image` (y, x, channel). Pixels on the foreground's boundary vote with `boundary_weight`.
    """
    height, width = disparity.shape
    colours = (image / (float(np.ptp(image)) or 1)).reshape(height * width, -1)
    eroded = min_3x3(disparity)
    background = min_3x3(eroded)
    foreground = max_3x3(max_3x3(disparity))
    is_boundary = disparity - eroded > min_discontinuity
    vote_weights = np.where(is_boundary, np.float32(boundary_weight), np.float32(1))
    window = np.indices((2 * radius + 1,) * 2).reshape(2, -1) - radius
    window = window[:, window.any(0)]
    spatial_sigma = SIGMA_PER_RADIUS * radius
    spatial_weights = np.exp(-(window**2).sum(0, dtype=np.float32) / (2 * spatial_sigma**2))
    result = disparity.copy()
    edge_indices = np.flatnonzero(foreground - background > min_discontinuity)
    for start in range(0, len(edge_indices), BATCH_SIZE):
        indices = edge_indices[start : start + BATCH_SIZE]
        y, x = np.divmod(indices[:, None], width)
        rows = (y + window[0]).clip(0, height - 1)
        neighbours = rows * width + (x + window[1]).clip(0, width - 1)
        differences = colours.take(neighbours, 0) - colours[indices, None]
        distances = np.einsum("nkc,nkc->nk", differences, differences)
        distances += 0.1 * distances.mean(1, keepdims=True) + 1e-5
        weights = vote_weights.take(neighbours) * spatial_weights / distances**2
        values = disparity.take(neighbours)
        threshold = (foreground.take(indices) + background.take(indices)) / 2
        votes_foreground = values > threshold[:, None]
        is_foreground = 2 * (weights * votes_foreground).sum(1) > weights.sum(1)
        weights *= votes_foreground == is_foreground[:, None]
        changed = is_foreground != (disparity.take(indices) > threshold)
        updated = (weights * values).sum(1) / weights.sum(1)
        result.put(indices[changed], updated[changed])
    return result
