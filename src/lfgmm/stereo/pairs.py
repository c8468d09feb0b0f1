"""The disparity of points that only one view of a rectified pair contains."""

import numpy as np

from lfgmm.core.types import Array
from lfgmm.imaging.filters import median_3x3
from lfgmm.stereo.projection import sample_other_view


def cross_check(disparity: Array, other_disparity: Array, view_offset: Array) -> Array:
    """Replace a disparity (y, x) where that of the view at `view_offset` differs by over a pixel.

    Such points are occluded in the other view, so they get the disparity of the background.
    """
    difference = sample_other_view(other_disparity, disparity, view_offset) - disparity
    is_consistent = abs(difference) * float(abs(view_offset).max()) < 1
    if abs(view_offset[0]) > abs(view_offset[1]):
        return median_3x3(fill_from_background(disparity.T, is_consistent.T).T)
    return median_3x3(fill_from_background(disparity, is_consistent))


def fill_from_background(disparity: Array, valid_mask: Array) -> Array:
    """Give each invalid pixel the smaller of the nearest valid disparities in its row."""
    columns = np.arange(valid_mask.shape[1])
    candidates = []
    for direction in (np.s_[:, :], np.s_[:, ::-1]):
        nearest_index = np.maximum.accumulate(np.where(valid_mask[direction], columns, -1), 1)
        values = np.take_along_axis(disparity[direction], nearest_index, 1)
        candidates.append(np.where(nearest_index < 0, np.inf, values)[direction])
    filled = np.minimum(candidates[0], candidates[1])
    return np.where(np.isfinite(filled), filled, disparity)
