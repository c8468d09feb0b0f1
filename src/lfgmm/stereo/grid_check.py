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
MIN_ISOTROPY = 0.2
REGULAR_FRACTION = 0.25  # of the points: if so many move regularly, the rest may be mismatches
MIN_TRACKED_FRACTION = 0.7  # of the points, for motion to count as small
MIN_TOLERANCE = 0.5  # pixels of the thumbnails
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
    indices = np.moveaxis(np.indices(lf.shape[:2]), 0, -1)
    if grid.min() > 1:
        indices = indices[select_central_views(lf.shape, 3)].reshape(-1, 2)
    else:  # neighbouring frames of a video are nearly regular, however the camera moves
        indices = indices.reshape(-1, 2)[:: math.ceil(grid.max() / 9)]
    indices = indices[(indices != reference_index).any(1)]

    def read_thumbnail(index: Array) -> Array:
        return convert_to_grey(np.nan_to_num(read_view(lf, index)), THUMBNAIL_PIXEL_COUNT)

    thumbnail = read_thumbnail(reference_index)
    tracker = PointTracker(thumbnail, POINT_COUNT, MIN_ISOTROPY)
    thumbnails = [read_thumbnail(index) for index in indices]
    view_offsets = indices - reference_index
    # The general tracker may follow a wrong period of a repetitive texture, and this one does not.
    motions = np.array(list(map(tracker.track_small_motion, thumbnails))) - tracker.points
    is_complete = np.isfinite(motions).sum() > MIN_TRACKED_FRACTION * motions.size
    if is_complete and not _contradicts_grid(view_offsets, motions, max(thumbnail.shape)):
        return False
    motions = np.array(list(map(tracker.track_points, thumbnails))) - tracker.points
    return _contradicts_grid(view_offsets, motions, max(thumbnail.shape))


def _contradicts_grid(view_offsets: Array, motions: Array, image_length: int) -> bool:
    """Test `motions` (view, point, 2), which may be NaN, with and without their translations."""
    rank = np.linalg.matrix_rank(view_offsets)
    view_offsets, motions = _select_common_points(view_offsets, motions)
    if len(motions) < 3 or np.linalg.matrix_rank(view_offsets) < rank:
        return False
    deformations = motions - motions.mean(1, keepdims=True)
    return any(
        _is_motion_irregular(view_offsets, values, max(fraction * image_length, MIN_TOLERANCE))
        for values, fraction in ((motions, MAX_TRANSLATION), (deformations, MAX_DEFORMATION))
    )


def _select_common_points(view_offsets: Array, motions: Array) -> tuple[Array, Array]:
    """Keep as many of the best-tracked views as still have enough points in common."""
    is_tracked = np.isfinite(motions[..., 0])
    order = np.argsort(-is_tracked.sum(1), kind="stable")
    selected = order[np.logical_and.accumulate(is_tracked[order]).sum(1) >= MIN_MATCH_COUNT]
    return view_offsets[selected], motions[selected][:, is_tracked[selected].all(0)]


def _is_motion_irregular(view_offsets: Array, motions: Array, tolerance: float) -> bool:
    """Test `motions` (view, point, 2); what is below `tolerance` is a rig's inaccuracy."""
    # The reference view's noise biases all tracks alike, which a constant term absorbs.
    design = np.column_stack([view_offsets, np.full(len(motions), len(motions) > 3)])
    coefficients = np.tensordot(np.linalg.pinv(design), motions, 1)
    residuals = np.linalg.norm(motions - np.tensordot(design, coefficients, 1), axis=2)
    steps = coefficients[:2]
    residual = np.quantile(np.sqrt(np.mean(residuals**2, 0)), REGULAR_FRACTION)
    lengths = np.linalg.norm(steps, axis=2)
    step = np.median(lengths, 1)[view_offsets.any(0)].min()
    cosine = np.quantile(
        abs((steps[0] * steps[1]).sum(1)) / (lengths.prod(0) + 1e-30), REGULAR_FRACTION
    )
    is_moving = np.median(lengths, 1).max() > max(tolerance / 2, MIN_TOLERANCE)
    is_collinear = is_moving and cosine > MAX_AXIS_COSINE
    return bool(is_collinear or residual > max(tolerance, MAX_RELATIVE_RESIDUAL * step))
