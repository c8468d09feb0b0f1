"""Conversion of a relative or low-resolution map to the disparity of every pixel of an image."""

import math

import numpy as np
from scipy import ndimage

from lfgmm.core.types import Array, Shape
from lfgmm.imaging.resampling import resize_image
from lfgmm.rendering.depth_maps import resize_nearest
from lfgmm.rendering.edge_sharpening import sharpen_discontinuities
from lfgmm.rendering.focus import Focus
from lfgmm.stereo.edges import refine_disparity_edges

# The shift between the nearest and farthest points in the outermost view, as a fraction of the
# image's longer side. It was chosen by inspecting animations.
DEFAULT_PARALLAX_FRACTION = 0.02
RANGE_QUANTILES = (0.02, 0.98)  # that define the farthest and the nearest disparity
MAX_SHARPENING_PIXEL_COUNT = 2**20  # bounds the time; a map with more pixels keeps its size


def scale_inverse_depth(inverse_depth: Array, image_shape: Shape, max_view_offset: float) -> Array:
    """Map inverse depth to a disparity of the default range, with median 0 in the image centre."""
    far, near = np.quantile(inverse_depth, RANGE_QUANTILES)
    if near == far:
        far = inverse_depth.min()
        near = inverse_depth.max()
    span = float(near - far) or 1.0
    clipped = inverse_depth.clip(far - span / 4, near + span / 4)
    centre = clipped[tuple(slice(n // 4, n - n // 4) for n in clipped.shape)]
    scale = DEFAULT_PARALLAX_FRACTION * max(image_shape[:2]) / max_view_offset / span
    return ((clipped - np.median(centre)) * scale).astype(np.float32)


def smooth_discontinuities(disparity: Array) -> Array:
    """Replace the discontinuities of a low-resolution map by ramps on their background side.

    A false discontinuity splits an object, whereas a false ramp only distorts it slightly.
    """
    radius = 0.6 * DEFAULT_PARALLAX_FRACTION * max(disparity.shape)
    return ndimage.gaussian_filter(ndimage.maximum_filter(disparity, 2 * round(radius) + 1), radius)


def upsample_edge_aware(disparity: Array, guide: Array, max_view_offset: float) -> Array:
    """Resize a map to the image `guide`, with its discontinuities on the edges of that image."""
    size = guide.shape[:2]
    scale = min(1, math.sqrt(max(MAX_SHARPENING_PIXEL_COUNT, disparity.size) / math.prod(size)))
    working_size = tuple(max(1, round(n * scale)) for n in size)
    shift_per_disparity = np.float32(max_view_offset * scale)
    shift = resize_image(disparity, working_size) * shift_per_disparity
    sharp = sharpen_discontinuities(shift, resize_image(guide, working_size)) / shift_per_disparity
    if working_size == size:
        return sharp
    # Cubic interpolation blurs the discontinuities, and nearest-neighbour quantizes the ramps.
    cubic = resize_image(sharp, size)
    nearest = resize_nearest(sharp, size)
    combined = np.where(abs(cubic - nearest) * max_view_offset > 0.5, nearest, cubic)
    return refine_disparity_edges(
        combined, guide, 1 / float(shift_per_disparity), boundary_weight=1.0
    )


def upsample_inverse_depth(inverse_depth: Array, guide: Array) -> Array:
    """Apply `upsample_edge_aware` as at the default parallax, and keep the range of values."""
    span = float(np.ptp(np.quantile(inverse_depth, RANGE_QUANTILES))) or 1.0
    scale = np.float32(DEFAULT_PARALLAX_FRACTION * max(guide.shape[:2]) / span)
    result = upsample_edge_aware(inverse_depth * scale, guide, 1) / scale
    return result.clip(inverse_depth.min(), inverse_depth.max())


def subtract_focus_disparity(disparity: Array, focus: Focus | None) -> Array:
    """Offset a full-size map so that the plane that `focus` selects has disparity 0."""
    if focus is None:
        return disparity
    if isinstance(focus, tuple):
        return disparity - disparity[focus]
    far, near = np.quantile(disparity, RANGE_QUANTILES)
    return disparity - np.float32(far + focus * (near - far))
