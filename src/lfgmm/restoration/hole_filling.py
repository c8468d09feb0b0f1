"""The initial estimate inside holes: from a coarser scale, other channels and other views.

A mask has a channel axis, of length 1 if the channels share it.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from lfgmm.core.lightfield import read_view
from lfgmm.core.types import Array, Sliceable
from lfgmm.core.view_stack import ViewStack
from lfgmm.execution.tiling import Box
from lfgmm.imaging.colour import to_grey
from lfgmm.imaging.filling import fill_smoothly
from lfgmm.imaging.filters import max_3x3
from lfgmm.imaging.resampling import apply_matrix_along_axis, build_resampling_matrix
from lfgmm.patches.sheared import create_patch_layout, pad_planes
from lfgmm.priors.adaptive import PATCH_SIZE
from lfgmm.stereo.sweep import CostVolume, sweep_planes

SCALE_FACTOR = 4  # between pyramid levels: the coarse level takes 1/16 of the memory
INFLUENCE_SIGMA = 2.0  # pixels: a known pixel's influence ends at about three times this
HALF_INFLUENCE_DENSITY = 0.02
MISSING_PIXEL_WEIGHT = 0.002  # in a mean over views, where a known pixel has a weight of 1
CHANNEL_ITERATION_COUNT = 8  # a Bayer mosaic has converged by then
MIN_HOLE_FRACTION = 0.02  # of the missing pixels; a random mask reaches it with 85% missing
MAX_HOLE_VIEW_FRACTION = 0.5  # where more views have a hole, matching costs are meaningless


def find_holes(known: Array) -> Array:
    """Return the values (..., y, x, channel) that have no `known` one in their 5x5 pixels."""
    return ~_dilate(_dilate(known))


def _dilate(mask: Array) -> Array:
    return np.moveaxis(max_3x3(np.moveaxis(mask, -1, 0)), 0, -1)


def has_significant_holes(known: Array) -> bool:
    """Tell whether `known` has more holes than the few small ones of a random mask."""
    holes = find_holes(known)
    if not holes.any():
        return False
    is_frequent = np.count_nonzero(holes) > MIN_HOLE_FRACTION * np.count_nonzero(~known)
    return bool(is_frequent or find_holes(~holes).any())


def has_large_holes(missing: Array) -> bool:
    """Tell whether a partly known plane of `missing` has a hole of 3x3 coarse pixels."""
    for view in np.ndindex(missing.shape[:2]):
        coarse_known = _sum_blocks(~missing[view]) > 0
        if (coarse_known.any((0, 1)) & ~_dilate(coarse_known)).any():
            return True
    return False


def downsample_known_pixels(lf: Sliceable, missing: Array) -> tuple[Array, Array]:
    """Return the next pyramid level: block means of the known pixels, and its missing mask."""
    means = []
    counts = []
    for view in np.ndindex(missing.shape[:2]):
        known = ~missing[view]
        count = _sum_blocks(known)
        total = _sum_blocks(np.where(known, read_view(lf, view), 0))
        means.append(total / count.clip(1))
        counts.append(count)
    shape = (*missing.shape[:2], *counts[0].shape[:2], -1)
    return np.reshape(means, shape), np.reshape(counts, shape) == 0


def _sum_blocks(image: Array) -> Array:
    """Sum blocks of an image (y, x, ...), including the partial ones at its far borders."""
    for axis in (0, 1):
        starts = np.arange(0, image.shape[axis], SCALE_FACTOR)
        image = np.add.reduceat(image, starts, axis, np.float32)
    return image


def upsample_region(coarse: Array, box: Box) -> Array:
    """Interpolate the coarse level linearly at `box` (rows, columns, ys, xs) of the fine one."""
    region = coarse[box[:2]]
    for axis in (2, 3):
        centres = (np.arange(box[axis].start, box[axis].stop) + 0.5) / SCALE_FACTOR - 0.5
        matrix = build_resampling_matrix(centres, coarse.shape[axis], lambda t: 1 - abs(t), 1)
        region = apply_matrix_along_axis(matrix, region, axis)
    return region


def compute_influence(known: Array) -> Array:
    """Return a weight that is near 1 close to `known` (view, y, x, channel), and 0 far away."""
    density = ndimage.gaussian_filter(known.astype(np.float32), INFLUENCE_SIGMA, axes=(1, 2))
    return np.tanh(density / np.float32(2 * HALF_INFLUENCE_DENSITY))


def fill_from_coarse_level(views: Array, known: Array, upsampled: Array) -> Array:
    """Fill views (view, y, x, channel) with `upsampled`, adjusted to meet their known pixels.

    Far from those, the result depends only on the coarse level, so neighbouring tiles agree.
    """
    adjustment = compute_influence(known) * fill_smoothly(views - upsampled, known)
    return np.where(known, views, upsampled + adjustment)


def fill_from_other_channels(views: Array, known: Array) -> Array:
    """Refill views (view, y, x, channel) so that all channels share the detail that any one shows.

    This interpolates each channel's difference from the mean, which is smoother than the channel.
    """
    influence = compute_influence(known.any(-1, keepdims=True))
    for _ in range(CHANNEL_ITERATION_COUNT):
        differences = views - to_grey(views)[..., None]
        views = views + influence * (fill_smoothly(differences, known) - differences)
    return views


def compute_hole_aware_costs(
    grey: Array, known: Array, stack: ViewStack, disparity_range: tuple[float, float]
) -> CostVolume:
    """Sweep the filled views `grey` (view, y, x), and interpolate the costs across shared holes.

    The fill of a hole at the same pixels of all views has no parallax of its own.
    """
    valid = stack.valid_view_mask
    cost_volume = sweep_planes(grey[valid], stack.view_offsets[valid], disparity_range)
    is_shared_hole = find_holes(known[valid]).all(-1).mean(0) > MAX_HOLE_VIEW_FRACTION
    if not is_shared_hole.any():
        return cost_volume
    is_shared_hole = np.pad(is_shared_hole, cost_volume.margin, "edge")
    is_reliable = ~ndimage.maximum_filter(is_shared_hole, 11)  # the costs' window, and find_holes'
    if not is_reliable.any():
        return cost_volume
    costs = fill_smoothly(np.moveaxis(cost_volume.costs, 0, -1), is_reliable)
    return replace(cost_volume, costs=np.ascontiguousarray(np.moveaxis(costs, -1, 0)))


def fill_from_other_views(
    stack: ViewStack, known: Array, cost_volume: CostVolume
) -> tuple[Array, Array]:
    """Fill the holes of `stack` with the mean of the views that show the same scene point.

    Known pixels dominate that mean. Where no view has one, it makes the existing fill consistent
    across views. Returns the views, and `compute_influence` of the points that some view observes.
    """
    size = PATCH_SIZE
    layout = create_patch_layout(
        cost_volume, stack.view_offsets, known.shape[1:3], size, size - 1, 0
    )
    patch_weights = np.ones(layout.starts.shape, np.float32)
    window = np.outer(*[np.hanning(size + 2)[1:-1]] * 2).astype(np.float32).ravel()

    def sum_over_views(values: Array) -> Array:
        sums = []
        for padded in pad_planes(np.moveaxis(values, -1, 0).copy(), size):
            patches = layout.gather(padded)
            patches[:] = patches.sum(0)
            padded[:] = 0
            layout.scatter(padded, patches, patch_weights, window)
            sums.append(padded[:, size:-size, size:-size])
        return np.stack(sums, -1)

    views = stack.pixels
    weights = np.where(known, 1, np.float32(MISSING_PIXEL_WEIGHT))
    weights[~stack.valid_view_mask] *= MISSING_PIXEL_WEIGHT
    mean = sum_over_views(weights * views) / sum_over_views(weights)
    influence = compute_influence(sum_over_views(known.astype(np.float32)) > 0)
    # A view's difference from the mean, such as its vignetting, continues into its holes.
    limit = np.quantile(abs(views - mean)[np.broadcast_to(known, views.shape)], 0.9)
    mean += influence * fill_smoothly((views - mean).clip(-limit, limit), known)
    return np.where(find_holes(known), mean, views), influence
