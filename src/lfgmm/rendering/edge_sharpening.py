"""Sharpening of the blurred discontinuities of a disparity map, guided by an image.

The constants were tuned on the benchmark scenes, with their disparity at 1/16 of the size.
"""

import numpy as np
from scipy import ndimage

from lfgmm.core.types import Array
from lfgmm.imaging.resampling import downsample_mean
from lfgmm.rendering.depth_maps import resize_nearest
from lfgmm.stereo.edges import refine_disparity_edges

MIN_EDGE_WIDTH = 3.0  # pixels; a map with narrower transitions is sharp already
MAX_EDGE_WIDTH = 48.0
MIN_DISCONTINUITY = 1.5  # pixels of shift; a smaller one opens no visible disocclusion


def sharpen_discontinuities(shift: Array, guide: Array) -> Array:
    """Replace the blurred discontinuities of `shift` (y, x) by sharp ones on the edges of `guide`.

    `shift` is the disparity in pixels of the outermost view. Ramps and sharp maps are unchanged.
    """
    gradient = np.hypot(*(ndimage.correlate1d(shift, [-0.5, 0, 0.5], axis) for axis in (0, 1)))
    edge_width = _estimate_edge_width(shift, gradient)
    if edge_width < MIN_EDGE_WIDTH:
        return shift
    far, near = _compute_local_extrema(shift, 0.45 * edge_width)
    edge_height = _compute_local_extrema(gradient, 0.45 * edge_width)[1] * edge_width
    # A discontinuity changes only within `edge_width`, whereas a ramp continues beyond it.
    wide_range = np.ptp(_compute_local_extrema(shift, 1.5 * edge_width), axis=0)
    height_fraction = edge_height / (wide_range + 1e-6)
    weight = (edge_height / MIN_DISCONTINUITY - 1).clip(0, 1) * (5 * height_fraction - 2).clip(0, 1)
    result = shift + weight * (np.where(2 * shift > near + far, near, far) - shift)
    for factor in (4, 2, 1):
        if factor <= min(*shift.shape, max(edge_width / 3, 1)):
            small_guide = downsample_mean(guide, factor)
            initial = resize_nearest(result, small_guide.shape[:2])
            refined = refine_disparity_edges(initial, small_guide, 1.0, boundary_weight=1.0)
            changed_mask = resize_nearest(initial != refined, result.shape)
            result = np.where(changed_mask, resize_nearest(refined, result.shape), result)
    return result


def _estimate_edge_width(values: Array, gradient: Array) -> float:
    """Estimate the width in pixels of the steepest transitions of a map."""
    steep_mask = gradient >= np.quantile(gradient, 0.998)
    width = 2.0
    for _ in range(6):
        far, near = _compute_local_extrema(values, width)
        previous_width = width
        widths = (near - far)[steep_mask] / (gradient[steep_mask] + 1e-9)
        width = min(float(np.median(widths)), MAX_EDGE_WIDTH)
        if width < 1.2 * previous_width:
            break
    return width


def _compute_local_extrema(values: Array, radius: float) -> tuple[Array, Array]:
    size = 2 * round(radius) + 1
    return ndimage.minimum_filter(values, size), ndimage.maximum_filter(values, size)
