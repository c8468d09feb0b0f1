"""Photometric equalisation: a gain and an offset for each channel of each view."""

from functools import partial

import numpy as np

from lfgmm.core.types import Array
from lfgmm.execution.executor import TileExecutor
from lfgmm.imaging.filters import max_3x3, sum_3x3
from lfgmm.imaging.resampling import downsample_mean
from lfgmm.stereo.calibration import get_downsampling_factor
from lfgmm.stereo.matching import match_reference_view, warp_backward
from lfgmm.stereo.projection import compute_occlusion_mask
from lfgmm.stereo.view_selection import select_matching_views

MATCHING_VIEW_COUNT = 8
# Relative to the reference view. This is far below the contrast of a valid view, because the
# purpose of equalisation is to make dim views valid; only a view without signal is skipped.
MIN_CONTRAST = 0.05
OUTLIER_MARGIN = 1.0  # beyond the range of the central 96% of the values, in widths of that range


def equalize_in_place(
    views: Array,
    view_offsets: Array,
    valid_view_mask: Array,
    disparity_range: tuple[float, float],
    tile_executor: TileExecutor,
) -> None:
    """Match each of `views` (view, y, x, channel) to the valid view nearest to offset 0."""
    factor = get_downsampling_factor(views.shape[1:3])
    valid_indices = np.flatnonzero(valid_view_mask)
    selected = valid_indices[
        select_matching_views(view_offsets[valid_indices], MATCHING_VIEW_COUNT)
    ]
    view_offsets = view_offsets - view_offsets[selected[0]]
    images = downsample_mean(views[selected], factor)
    reference_view = images[0].copy()
    all_pixels = np.ones(reference_view.shape[:2], bool)
    for image in images:
        gain, offset = match_moments(image, reference_view, all_pixels)
        image[:] = image * gain + offset
    low, high = disparity_range
    images = images.clip(*_get_inlier_range(reference_view))
    estimate = match_reference_view(images, view_offsets[selected], (low / factor, high / factor))

    job = partial(_fit_view, reference_view, estimate.disparity, view_offsets, factor)
    indices = np.flatnonzero(view_offsets.any(1)).tolist()
    fits = tile_executor.map_tiles(job, views.__getitem__, indices, "equalising")
    for index, (gain, offset) in fits:
        views[index] = views[index] * gain + offset


def match_moments(image: Array, reference_view: Array, mask: Array) -> tuple[Array, Array]:
    """Return the gain and offset (channel,) that match the mean and deviation within `mask`."""
    gain = np.ones(image.shape[2], np.float32)
    for pixels in (image, reference_view):
        low, high = _get_inlier_range(pixels)
        is_outlier = ((pixels < low) | (pixels > high)).any(2)
        if is_outlier.any():
            mask = mask & ~max_3x3(max_3x3(max_3x3(is_outlier)))  # with its interpolation taps
    if not mask.any():
        return gain, np.zeros_like(gain)
    # Smoothing keeps noise, and the blur of interpolation, out of the standard deviation.
    values, expected = (
        sum_3x3(np.moveaxis(pixels, 2, 0))[:, mask].astype(float) / 9
        for pixels in (image, reference_view)
    )
    has_signal = values.std(1) > MIN_CONTRAST * expected.std(1)
    if not has_signal.any():
        return gain, np.zeros_like(gain)
    np.divide(expected.std(1), values.std(1), out=gain, where=has_signal)
    return gain, (expected.mean(1) - gain * values.mean(1)).astype(np.float32)


def _get_inlier_range(image: Array) -> tuple[float, float]:
    low, high = np.quantile(image[::3, ::3], [0.02, 0.98]).tolist()
    margin = OUTLIER_MARGIN * (high - low) or np.inf
    return low - margin, high + margin


def _fit_view(
    reference_view: Array,
    disparity: Array,
    view_offsets: Array,
    factor: int,
    view: Array,
    index: int,
) -> tuple[Array, Array]:
    view_offset = view_offsets[index]
    warped = warp_backward(downsample_mean(view, factor), disparity, view_offset, np.zeros(2))
    return match_moments(warped, reference_view, ~compute_occlusion_mask(disparity, view_offset))
