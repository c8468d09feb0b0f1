"""Conversion of a view and its disparity to points in space."""

import numpy as np

from lfgmm.core.point_cloud import Camera, PointCloud
from lfgmm.core.types import Array
from lfgmm.imaging.colour import to_grey

NOMINAL_RELIEF = 0.5  # the range of inverse depth, about 1, without a camera; chosen by eye


def unproject_view(
    image: Array, disparity: Array, confidence: Array, mask: Array, camera: Camera | None
) -> PointCloud:
    """Return the pixels of `mask` (y, x) that have a finite, positive depth."""
    height, width = disparity.shape
    mask = mask & np.isfinite(disparity)
    values = disparity[mask].astype(float)
    centre = ((height - 1) / 2, (width - 1) / 2)
    if camera is None:
        focal_length = float(max(height, width))
        low, high = np.quantile(values, [0.01, 0.99]) if len(values) else (0, 0)
        # Under one pixel per view step, the relief shrinks too, so that a plane stays flat.
        inverse_depth = 1 + NOMINAL_RELIEF * (values - (low + high) / 2) / max(high - low, 1)
    else:
        focal_length = camera.focal_length
        centre = centre if camera.principal_point is None else camera.principal_point
        inverse_depth = values / (focal_length * camera.baseline) + 1 / camera.focus_distance
    is_in_front = inverse_depth > 1e-30
    pixels = np.argwhere(mask)[is_in_front]
    rays = np.column_stack([(pixels - centre)[:, ::-1] / focal_length, np.ones(len(pixels))])
    points = (rays / inverse_depth[is_in_front, None]).astype(np.float32)
    return PointCloud(
        points, _encode_colours(image)[*pixels.T], confidence[*pixels.T], pixels, camera
    )


def _encode_colours(image: Array) -> Array:
    """Return 8-bit RGB. Data on another scale than [0, 1] is stretched to its 0.5% quantiles."""
    rgb = image if image.shape[2] == 3 else to_grey(image)[..., None].repeat(3, 2)
    low, high = np.quantile(rgb, [0.005, 0.995])
    if low < -0.25 or high > 1.25 or 0 < high < 0.1:
        rgb = (rgb - low) / ((high - low) or 1)
    return np.rint(255 * rgb.clip(0, 1)).astype(np.uint8)
