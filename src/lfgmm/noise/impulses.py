"""Hot and dead pixels: single-pixel impulses that the other views do not show."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lfgmm.core.jit import compile_kernel
from lfgmm.core.types import Array
from lfgmm.core.view_stack import ViewStack
from lfgmm.stereo.sweep import CostVolume

# In standard deviations beyond all eight neighbours; Gaussian noise exceeds it once in 50,000.
IMPULSE_THRESHOLD = 3.5
MIN_RANGE_FRACTION = 0.75  # of the neighbours' range, so that fine texture is no impulse
COMPARED_VIEW_COUNT = 8
BATCH_SIZE = 4096  # impulses
MIN_PEAK_FRACTION = 0.2  # of its height, that a point retains when it is spread over 2x2 pixels


class Impulses(NamedTuple):
    """Indices (impulse, 4) into views (view, y, x, channel), and the neighbours' mean at each."""

    indices: Array
    backgrounds: Array

    def interpolate(self, views: Array) -> Array:
        """Return `views` with each impulse replaced by its neighbours' mean."""
        if len(self.indices):
            views = views.copy()
            views[*self.indices.T] = self.backgrounds
        return views


def estimate_impulse_threshold(views: Array) -> float:
    """Return a threshold for `find_impulses` without a noise model, from adjacent pixels."""
    differences = abs(np.diff(views[:: len(views) // 4 + 1, ::4], axis=2))
    differences = differences[differences > 0]  # so that a photon on black is no impulse
    if not differences.size:
        return 0.0
    # For Gaussian noise, the upper decile of the differences is 2.33 standard deviations.
    return IMPULSE_THRESHOLD * float(np.quantile(differences, 0.9)) / 2.33


def find_impulses(views: Array, threshold: float) -> Impulses:
    """Find the values that lie more than `threshold` beyond all eight spatial neighbours."""
    mask = np.zeros(views.shape, bool)
    if min(views.shape[1:3]) >= 3:
        _mark_impulses(np.ascontiguousarray(views), threshold, mask)
    indices = np.stack(np.unravel_index(np.flatnonzero(mask), mask.shape), 1)
    view, y, x, channel = indices.T
    neighbourhoods = _gather_neighbourhoods(views, view, y, x, channel, 1).reshape(-1, 9)
    return Impulses(indices, np.delete(neighbourhoods, 4, 1).mean(1))


def repair_defects(
    stack: ViewStack, impulses: Impulses, interpolated: Array, cost_volume: CostVolume
) -> Array:
    """Return whitened `stack.pixels` without those `impulses` that are not points of the scene.

    `interpolated` is ``impulses.interpolate(stack.pixels)``, and is overwritten. `cost_volume` was
    computed on it, so that no defect affects the disparity.
    """
    valid_indices = np.flatnonzero(stack.valid_view_mask)
    if len(valid_indices) < 2:
        return stack.pixels
    distances = np.linalg.norm(
        stack.view_offsets[:, None] - stack.view_offsets[valid_indices], axis=2
    )
    distances[distances == 0] = np.inf
    neighbour_count = min(COMPARED_VIEW_COUNT, len(valid_indices) - 1)
    neighbours = valid_indices[np.argsort(distances, kind="stable")[:, :neighbour_count]]
    for start in range(0, len(impulses.indices), BATCH_SIZE):
        indices, backgrounds = (array[start : start + BATCH_SIZE] for array in impulses)
        values = stack.pixels[*indices.T]
        is_scene_point, detail = _compare_views(
            stack, cost_volume, indices, neighbours[indices[:, 0]], values - backgrounds
        )
        interpolated[*indices.T] = np.where(is_scene_point, values, backgrounds + detail)
    return interpolated


def _compare_views(
    stack: ViewStack, cost_volume: CostVolume, indices: Array, others: Array, heights: Array
) -> tuple[Array, Array]:
    """Return which impulses their `others` (impulse, view) show, and these views' detail there."""
    view, y, x, channel = indices.T
    baselines = stack.view_offsets[view, None] - stack.view_offsets[others]
    min_peaks = np.maximum(MIN_PEAK_FRACTION * abs(heights), IMPULSE_THRESHOLD)[:, None]

    def gather_at(disparity: Array | float, radius: int) -> Array:
        shifts = np.rint(np.reshape(disparity, (-1, 1, 1)) * baselines).astype(np.intp)
        rows, columns = (indices[:, None, 1:3] + shifts).transpose(2, 0, 1)
        return _gather_neighbourhoods(stack.pixels, others, rows, columns, channel[:, None], radius)

    def compute_match_fraction(disparity: Array | float, tolerance: int) -> Array:
        pixels = gather_at(disparity, tolerance + 1) * np.sign(heights)[:, None, None, None]
        return (_compute_peak_heights(pixels) > min_peaks).mean(1)

    costs = cost_volume.get_costs(y, x, stack.view_offsets[view])
    surface_disparity = cost_volume.candidates[costs.argmin(0)]
    is_scene_point = compute_match_fraction(surface_disparity, 1) > 0.3
    for disparity in cost_volume.candidates:  # a small object does not determine the cost
        is_scene_point |= compute_match_fraction(disparity, 1) > 0.5
    # A sensor's defect has the same position in all views, while the surface around it moves.
    is_stationary = compute_match_fraction(0, 0) > 0.75
    is_scene_point &= ~(is_stationary & (costs.min(0) < 0.7 * costs[0]))

    pixels = gather_at(surface_disparity, 1)
    detail = np.median(9 * pixels[..., 1, 1] - pixels.sum((2, 3)), 1) / 8
    return is_scene_point, np.where(is_stationary, 0, detail)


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
                high = max(a[i], b[i], c[i], d[i], e[i], f[i], g[i], h[i])
                low = min(a[i], b[i], c[i], d[i], e[i], f[i], g[i], h[i])
                excess = max(row[i] - high, low - row[i])
                marks[i] = excess > max(threshold, np.float32(MIN_RANGE_FRACTION) * (high - low))
