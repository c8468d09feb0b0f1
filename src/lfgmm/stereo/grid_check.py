"""A test that images were not taken on the regular grid that their count suggests."""

import math

import numpy as np

from lfgmm.core.lightfield import read_view, select_central_views
from lfgmm.core.types import Array, Sliceable
from lfgmm.stereo.burst_tracking import (
    MIN_MATCH_COUNT,
    THUMBNAIL_PIXEL_COUNT,
    PointTracker,
    convert_to_grey,
    is_trackable,
)

POINT_COUNT = 300
# On the eight benchmark scenes, which include a gantry and a camera array, the residuals are at
# most a third of the two tolerances, and the cosine is at most 0.4.
MAX_RELATIVE_RESIDUAL = 0.6  # of the motion in one view step
MAX_DEFORMATION = 0.001  # of the longer side, after each image's translation is removed
MAX_TRANSLATION = 0.01  # of the longer side
MAX_AXIS_COSINE = 0.8  # between the motions along a row and along a column


def is_grid_irregular(lf: Sliceable) -> bool:
    """Tell whether points in up to nine views clearly do not move as on a regular grid.

    There, a point's motion is linear in the row and the column, in perpendicular directions.
    Views that cannot be tracked, such as very noisy ones, give False.
    """
    grid = np.array(lf.shape[:2])
    if grid.prod() < 4 or not is_trackable(lf.shape[2:4]):
        return False
    reference_index = grid // 2
    indices = np.moveaxis(np.indices(grid), 0, -1)
    if grid.min() > 1:
        indices = indices[select_central_views(lf.shape, 3)].reshape(-1, 2)
    else:  # neighbouring frames of a video are nearly regular, however the camera moves
        indices = indices.reshape(-1, 2)[:: math.ceil(grid.max() / 9)]
    indices = indices[(indices != reference_index).any(1)]

    def read_thumbnail(index: Array) -> Array:
        return convert_to_grey(np.nan_to_num(read_view(lf, index)), THUMBNAIL_PIXEL_COUNT)

    thumbnail = read_thumbnail(reference_index)
    tracker = PointTracker(thumbnail, POINT_COUNT)
    tracks = np.array([tracker.track_points(read_thumbnail(index)) for index in indices])
    is_tracked = np.isfinite(tracks[..., 0])
    # Take as many of the best-tracked views as still have enough points in common.
    order = np.argsort(-is_tracked.sum(1), kind="stable")
    is_common = np.logical_and.accumulate(is_tracked[order])
    selected = order[is_common.sum(1) >= MIN_MATCH_COUNT]
    view_offsets = indices[selected] - reference_index
    if len(selected) < 3 or np.linalg.matrix_rank(view_offsets) < (grid > 1).sum():
        return False
    motions = (tracks[selected] - tracker.points)[:, is_common[len(selected) - 1]]
    motions /= max(thumbnail.shape)
    deformations = motions - motions.mean(1, keepdims=True)
    return _is_motion_irregular(view_offsets, motions, MAX_TRANSLATION) or _is_motion_irregular(
        view_offsets, deformations, MAX_DEFORMATION
    )


def _is_motion_irregular(view_offsets: Array, motions: Array, tolerance: float) -> bool:
    """Test `motions` (view, point, 2); what is below `tolerance` is a rig's inaccuracy."""
    steps = np.tensordot(np.linalg.pinv(view_offsets), motions, 1)
    residuals = np.linalg.norm(motions - np.tensordot(view_offsets, steps, 1), axis=2)
    residual = np.sqrt(np.mean(np.median(residuals, 1) ** 2))
    lengths = np.linalg.norm(steps, axis=2)
    step = np.median(lengths, 1)[view_offsets.any(0)].min()
    cosine = np.median(abs((steps[0] * steps[1]).sum(1)) / (lengths.prod(0) + 1e-30))
    is_collinear = cosine > MAX_AXIS_COSINE and np.median(lengths, 1).max() > tolerance
    return bool(is_collinear or residual > max(tolerance, MAX_RELATIVE_RESIDUAL * step))
