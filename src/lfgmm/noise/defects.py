"""Hot and dead pixels: impulses of one or two pixels that the other views do not show."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from lfgmm.core.jit import compile_kernel
from lfgmm.core.types import Array
from lfgmm.core.view_stack import ViewStack
from lfgmm.noise.model import SIGNIFICANCE
from lfgmm.stereo.sweep import CostVolume

IMPULSE_THRESHOLD = SIGNIFICANCE  # standard deviations beyond all eight neighbours
# The next constants were tuned on the eight benchmark scenes.
MIN_RANGE_FRACTION = 0.75  # of the neighbours' range, so that fine texture is no impulse
PAIR_RANGE_FACTOR = 2  # a pair is compared with the range of only the middle six
MIN_PEAK_FRACTION = 0.2  # of its height, that a point retains when it is spread over 2x2 pixels
MAX_MOTION_COST_RATIO = 0.7  # of the cost at zero disparity, for a surface that moves
GLITTER_WINDOW_SIZE = 11  # pixels
COMPARED_VIEW_COUNT = 8  # the adjacent views
BATCH_SIZE = 4096  # impulses


class Defects(NamedTuple):
    """The `indices` (defect, axis) of defects in an array, and the values that replace them."""

    indices: Array
    replacements: Array

    def repair(self, pixels: Array) -> Array:
        """Return a repaired copy of `pixels`, or `pixels` itself if there is no defect."""
        if len(self.indices):
            pixels = pixels.copy()
            pixels[*self.indices.T] = self.replacements
        return pixels


def find_defects(pixels: Array, sigma: float | None = None) -> Defects:
    """Find the values that lie far beyond their spatial neighbours, alone or in pairs.

    A point of the scene that is as small as a pixel is found too; see `confirm_defects`.

    Parameters
    ----------
    pixels : float32 array, (y, x) or (view, y, x, channel)
        One frame, or a stack of views.
    sigma : float, optional
        The standard deviation of the noise. The default is an upper bound from adjacent pixels.

    Returns
    -------
    Defects
        Each replacement is the median of the eight neighbours.
    """
    if pixels.ndim == 2:
        indices, replacements = find_defects(pixels[None, :, :, None], sigma)
        return Defects(indices[:, 1:3], replacements)
    if sigma is None:
        sigma = _estimate_max_sigma(pixels)
    mask = np.zeros(pixels.shape, bool)
    if min(pixels.shape[1:3]) >= 3:
        _mark_impulses(np.ascontiguousarray(pixels, np.float32), IMPULSE_THRESHOLD * sigma, mask)
    indices = np.stack(np.unravel_index(np.flatnonzero(mask), mask.shape), 1)
    view, y, x, channel = indices.T
    neighbourhoods = _gather_neighbourhoods(pixels, view, y, x, channel, 1).reshape(-1, 9)
    return Defects(indices, np.median(np.delete(neighbourhoods, 4, 1), 1))


def confirm_defects(stack: ViewStack, candidates: Defects, cost_volume: CostVolume) -> Defects:
    """Keep the `candidates` that are not points of the scene, and add the other views' detail.

    The noise of `stack.pixels` must have variance 1. `cost_volume` should be computed with the
    candidates repaired, so that no defect affects the disparity.
    """
    valid_indices = np.flatnonzero(stack.valid_view_mask)
    if len(valid_indices) < 2:
        return Defects(candidates.indices[:0], candidates.replacements[:0])
    distances = np.linalg.norm(
        stack.view_offsets[:, None] - stack.view_offsets[valid_indices], axis=2
    )
    distances[distances == 0] = np.inf
    neighbour_count = min(COMPARED_VIEW_COUNT, len(valid_indices) - 1)
    neighbours = valid_indices[np.argsort(distances, kind="stable")[:, :neighbour_count]]
    is_defect = np.empty(len(candidates.indices), bool)
    replacements = candidates.replacements.copy()
    heights = stack.pixels[*candidates.indices.T] - replacements
    for start in range(0, len(is_defect), BATCH_SIZE):
        batch = slice(start, start + BATCH_SIZE)
        indices = candidates.indices[batch]
        is_defect[batch], detail = _compare_views(
            stack, cost_volume, indices, neighbours[indices[:, 0]], heights[batch]
        )
        replacements[batch] += detail
    # The comparison misses some points of the scene, such as glitter. So defects must outnumber
    # the points of similar height, and stand out from those that lie near them in any view.
    point_heights = np.zeros(stack.pixels.shape[1:3], heights.dtype)
    _, y, x, _ = candidates.indices.T
    np.maximum.at(point_heights, (y, x), abs(heights) * ~is_defect)
    is_defect &= _count_similar(heights, is_defect) > _count_similar(heights, ~is_defect)
    is_defect &= abs(heights) > 2 * ndimage.maximum_filter(point_heights, GLITTER_WINDOW_SIZE)[y, x]
    return Defects(candidates.indices[is_defect], replacements[is_defect])


def _count_similar(heights: Array, is_counted: Array) -> Array:
    """Return, for each of `heights`, how many of the counted ones are within a factor of 2."""
    counted = np.sort(heights[is_counted])
    return abs(np.searchsorted(counted, 2 * heights) - np.searchsorted(counted, heights / 2))


def _estimate_max_sigma(views: Array) -> float:
    differences = abs(np.diff(views[:: len(views) // 4 + 1, ::4], axis=2))
    differences = differences[differences > 0]  # so that a photon on black is no impulse
    # For Gaussian noise, the upper decile of the differences is 2.33 standard deviations.
    return float(np.quantile(differences, 0.9)) / 2.33 if differences.size else 0.0


def _compare_views(
    stack: ViewStack, cost_volume: CostVolume, indices: Array, others: Array, heights: Array
) -> tuple[Array, Array]:
    """Return which impulses their `others` (impulse, view) lack, and these views' detail there."""
    view, y, x, channel = indices.T
    baselines = stack.view_offsets[view, None] - stack.view_offsets[others]
    min_peaks = np.maximum(MIN_PEAK_FRACTION * abs(heights), IMPULSE_THRESHOLD)[:, None]

    def project_impulses(disparity: Array | float, selected: Array) -> Array:
        shifts = np.rint(np.reshape(disparity, (-1, 1, 1)) * baselines[selected]).astype(np.intp)
        return indices[selected, None, 1:3] + shifts

    def gather_at(positions: Array, radius: int, selected: Array) -> Array:
        rows, columns = positions.transpose(2, 0, 1)
        channels = channel[selected, None]
        return _gather_neighbourhoods(
            stack.pixels, others[selected], rows, columns, channels, radius
        )

    def compute_match_fraction(disparity: Array | float, tolerance: int, selected: Array) -> Array:
        positions = project_impulses(disparity, selected)
        signs = np.sign(heights)[selected, None, None, None]
        peaks = _compute_peak_heights(gather_at(positions, tolerance + 1, selected) * signs)
        # A view whose frame does not contain the position is no evidence of a defect.
        is_inside = ((positions >= 0) & (positions < stack.pixels.shape[1:3])).all(2)
        return np.sum((peaks > min_peaks[selected]) & is_inside, 1) / is_inside.sum(1).clip(1)

    everything = np.arange(len(indices))
    costs = cost_volume.get_costs(y, x, stack.view_offsets[view])
    surface_disparity = cost_volume.candidates[costs.argmin(0)]
    is_defect = compute_match_fraction(surface_disparity, 1, everything) <= 0.25
    for disparity in cost_volume.candidates:  # a small object does not determine the cost
        is_defect[is_defect] = compute_match_fraction(disparity, 1, is_defect) <= 0.5
    # A sensor's defect has the same position in all views, while the surface around it moves.
    is_stationary = compute_match_fraction(0, 0, everything) > 0.75
    is_defect |= is_stationary & (costs.min(0) < MAX_MOTION_COST_RATIO * costs[0])

    positions = project_impulses(surface_disparity, everything)
    pixels = gather_at(positions, 1, everything).reshape(*others.shape, 9)
    detail = np.median(pixels[..., 4] - np.median(np.delete(pixels, 4, 2), 2), 1)
    return is_defect, np.where(is_stationary, 0, detail)


def _compute_peak_heights(pixels: Array) -> Array:
    """Return the maximum over (..., y, x) of a response that is zero on edges and lines."""
    windows = sliding_window_view(pixels, (3, 3), (-2, -1))
    opposite_sums = [
        windows[..., y, x] + windows[..., 2 - y, 2 - x] for y, x in [(0, 0), (0, 1), (0, 2), (1, 0)]
    ]
    return (windows[..., 1, 1] - np.max(opposite_sums, 0) / 2).max((-2, -1))


def _gather_neighbourhoods(
    views: Array, view: Array, y: Array, x: Array, channel: Array, radius: int
) -> Array:
    """Return the pixels (..., y, x) around broadcast indices, reflected at the border."""
    offsets = np.arange(-radius, radius + 1)
    rows, columns = (
        (length - 1 - abs(length - 1 - abs(centre[..., None] + offsets))).clip(0)
        for centre, length in zip((y, x), views.shape[1:3], strict=True)
    )
    return views[
        view[..., None, None], rows[..., None], columns[..., None, :], channel[..., None, None]
    ]


@compile_kernel(fastmath=True)
def _mark_impulses(views: Array, threshold: float, mask: Array) -> None:
    view_count, height, width, channel_count = views.shape
    length = width * channel_count
    min_excess = np.float32(threshold)
    single_ratio = np.float32(MIN_RANGE_FRACTION)
    pair_ratio = np.float32(PAIR_RANGE_FACTOR * MIN_RANGE_FRACTION)
    padded = np.empty((height + 2, length + 2 * channel_count), np.float32)
    for view in range(view_count):
        for y in range(height + 2):
            source = views[view, height - 1 - abs(height - 1 - abs(y - 1))].ravel()
            target = padded[y, channel_count:]
            for i in range(length):
                target[i] = source[i]
            for channel in range(channel_count):
                padded[y, channel] = source[channel_count + channel]
                target[length + channel] = source[length - 2 * channel_count + channel]
        # One array per neighbour, all indexed alike, lets the compiler vectorise the loop.
        left, centre, right = 0, channel_count, 2 * channel_count
        for y in range(height):
            a, b, c = padded[y, left:], padded[y, centre:], padded[y, right:]
            d, row, e = padded[y + 1, left:], padded[y + 1, centre:], padded[y + 1, right:]
            f, g, h = padded[y + 2, left:], padded[y + 2, centre:], padded[y + 2, right:]
            marks = mask[view, y].ravel()
            for i in range(length):
                maximum = high = np.float32(-3e38)  # `high` is the second highest neighbour
                minimum = low = np.float32(3e38)
                for value in (a[i], b[i], c[i], d[i], e[i], f[i], g[i], h[i]):
                    high = max(high, min(maximum, value))
                    maximum = max(maximum, value)
                    low = min(low, max(minimum, value))
                    minimum = min(minimum, value)
                value = row[i]
                excess = max(value - maximum, minimum - value)
                pair_excess = max(min(value, maximum) - high, low - max(value, minimum))
                is_single = excess > max(min_excess, single_ratio * (maximum - minimum))
                marks[i] = is_single | (pair_excess > max(min_excess, pair_ratio * (high - low)))
