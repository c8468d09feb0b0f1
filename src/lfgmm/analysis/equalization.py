"""Photometric equalisation of all views of a grid, including those too dim to be matched."""

from functools import partial

import numpy as np

from lfgmm.analysis.scene import SceneAnalysis
from lfgmm.core.types import Array
from lfgmm.imaging.resampling import downsample_mean
from lfgmm.stereo.calibration import get_downsampling_factor
from lfgmm.stereo.exposure import fit_exposure
from lfgmm.stereo.projection import compute_occlusion_mask
from lfgmm.stereo.view_selection import select_nearest_views
from lfgmm.stereo.views import warp_backward


def equalize_in_place(analysis: SceneAnalysis) -> None:
    """Give each view of the 5-D array `analysis.lf` the exposure of the most central valid one."""
    views = analysis.lf.reshape(-1, *analysis.lf.shape[2:])
    offsets = analysis.order.get_view_offsets(analysis.lf.shape[:2]).reshape(-1, 2)
    factor = get_downsampling_factor(views.shape[1:3])
    disparity = analysis.overview[0].disparity / factor
    valid_indices = np.flatnonzero(analysis.valid_view_mask)
    reference_index = valid_indices[select_nearest_views(offsets[valid_indices], (0, 0), 1)[0]]
    reference = _warp_view(views[reference_index], disparity, offsets[reference_index], factor)
    job = partial(_fit_view, *reference, disparity, offsets, factor)
    indices = np.delete(np.arange(len(views)), reference_index).tolist()
    fits = analysis.tile_executor.map_tiles(job, views.__getitem__, indices, "equalising")
    for index, (gain, bias) in fits:
        views[index] = views[index] * gain + bias


def _warp_view(view: Array, disparity: Array, offset: Array, factor: int) -> tuple[Array, Array]:
    """Return the thumbnail of `view`, warped to the central position, and its visible pixels."""
    warped = warp_backward(downsample_mean(view, factor), disparity, offset, np.zeros(2))
    return warped, ~compute_occlusion_mask(disparity, offset)


def _fit_view(
    reference_view: Array,
    reference_mask: Array,
    disparity: Array,
    offsets: Array,
    factor: int,
    view: Array,
    index: int,
) -> tuple[Array, Array]:
    warped, mask = _warp_view(view, disparity, offsets[index], factor)
    return fit_exposure(warped, reference_view, mask & reference_mask)
