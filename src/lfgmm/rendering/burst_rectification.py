"""Resampling of a burst's frames into the views of a planar camera array."""

import cv2
import numpy as np

from lfgmm.core.lightfield import as_float
from lfgmm.core.types import Array
from lfgmm.imaging.interpolation import sample_image
from lfgmm.stereo.burst_cameras import compute_normalization
from lfgmm.stereo.exposure import fit_exposure
from lfgmm.stereo.projection import project_disparity

SMOOTHING_SIGMA = 1.5  # pixels of the map; a discontinuity in the warp would split an outline
EXPOSURE_SAMPLE_COUNT = 128  # along the longer side


def rectify_frame(
    frame: Array, reference_frame: Array, homography: Array, position: Array, disparity: Array
) -> Array:
    """Return the float32 view (y, x, channel) with the orientation and exposure of the reference.

    `homography`, `position` and the reference frame's `disparity` (of any size) are in the units
    of `BurstCameras`. The disparity cancels the parallax of forward motion, which moves the view
    into the plane of the array. It also warps the reference frame into what `frame` does not cover.
    """
    height, width = size = frame.shape[:2]
    position = position.astype(np.float32)
    view_disparity = project_disparity(disparity, position[1::-1] * max(disparity.shape)).disparity
    view_disparity = cv2.GaussianBlur(view_disparity, (0, 0), SMOOTHING_SIGMA)
    view_disparity = cv2.resize(view_disparity, (width, height))
    normalization = compute_normalization(size)
    matrix = np.linalg.inv(normalization) @ homography
    y, x = np.indices(size, np.float32, sparse=True)
    scales = 1 - view_disparity * position[2]
    ray_x = (x - (width - 1) / 2) / max(size)
    ray_y = (y - (height - 1) / 2) / max(size)
    map_x, map_y, divisor = (a * ray_x + b * ray_y + c * scales for a, b, c in matrix.tolist())
    map_x /= divisor
    map_y /= divisor
    view = _remap_image(as_float(frame), map_x, map_y)
    is_covered = (map_x >= 0) & (map_x <= width - 1) & (map_y >= 0) & (map_y <= height - 1)

    def predict_pixels(rows: Array, columns: Array) -> Array:
        shifts = view_disparity[rows, columns] * max(size)
        return sample_image(
            reference_frame, rows + shifts * position[1], columns + shifts * position[0]
        )

    subset = np.s_[:: max(size) // EXPOSURE_SAMPLE_COUNT + 1]
    rows, columns = np.meshgrid(np.arange(height)[subset], np.arange(width)[subset], indexing="ij")
    predicted = predict_pixels(rows, columns)
    errors = abs(view[subset, subset] - predicted).sum(2)
    is_static = errors <= 3 * np.median(errors)
    gain, bias = fit_exposure(
        view[subset, subset], predicted, is_covered[subset, subset] & is_static
    )
    view *= gain
    view += bias
    view[~is_covered] = predict_pixels(*np.nonzero(~is_covered))
    return view


def _remap_image(image: Array, map_x: Array, map_y: Array) -> Array:
    return np.atleast_3d(
        cv2.remap(image, map_x, map_y, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REPLICATE)
    )
