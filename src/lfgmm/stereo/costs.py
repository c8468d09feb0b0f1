"""Per-pixel matching costs that allow for occlusion in some of the source views.

`geometry.sweep` shifts by whole pixels and averages over a window, which suits patches. These costs
are sub-pixel and unaggregated, in the layout (y, candidate, x) that `aggregate_costs` vectorizes.
"""

import numpy as np
from scipy import ndimage

from lfgmm.core.jit import compile_kernel
from lfgmm.core.types import Array

# These values were tuned on the eight benchmark scenes. A complete mismatch costs 1.
COLOUR_SCALE = 3.0  # the difference, in detail levels, that costs half a mismatch
GRADIENT_SCALE = 1.5
GRADIENT_WEIGHT = 0.6  # gradients tolerate changes of lighting, but dilate the foreground
OUT_OF_FRAME_COST = 0.65
HALF_PLANE_PENALTY = 0.015
ALL_VIEWS_WEIGHT = 0.1
MIN_HALF_PLANE_FRACTION = 0.2  # of the source views


def compute_matching_costs(
    reference_view: Array,
    source_images: Array,
    view_offsets: Array,
    translations: Array,
    candidates: Array,
    detail_level: float,
) -> Array:
    """Return costs (y, candidate, x) of `reference_view` (y, x, channel).

    An occluder hides a point from the views on one side only, so the cost is that of the best half
    plane of `source_images` (view, y, x, channel).
    """
    order = np.argsort(np.arctan2(*view_offsets.T), kind="stable")
    images = (reference_view, *source_images[order])
    features = np.stack([_compute_features(image) for image in images])
    shifts = translations[order] - candidates[:, None, None] * view_offsets[order]
    # In angular order, a half plane is a cyclic interval (first, count).
    masks = list_half_planes(view_offsets[order])
    intervals = np.stack([(masks & ~np.roll(masks, 1, 1)).argmax(1), masks.sum(1)], 1)
    height, width, channel_count = reference_view.shape
    scales = np.array([channel_count * COLOUR_SCALE, 2 * GRADIENT_SCALE]) * detail_level
    costs = np.empty((height, len(candidates), width), np.float32)
    _fill_costs(features, shifts, intervals, (1 / scales).astype(np.float32), costs)
    return costs


def list_half_planes(view_offsets: Array) -> Array:
    """Return the distinct masks (half plane, view) of `view_offsets`, for eight directions."""
    directions = np.arange(8)[:, None] * np.pi / 4
    masks = np.cos(np.arctan2(*view_offsets.T) - directions) > 0.05
    fractions = masks.mean(1)
    return np.unique(masks[(fractions >= MIN_HALF_PLANE_FRACTION) & (fractions < 1)], axis=0)


def _compute_features(image: Array) -> Array:
    """Return (y, feature, x): the channels, and the two components of the grey gradient."""
    channels = np.moveaxis(image, 2, 0)
    grey = channels.sum(0) / (2 * len(channels))
    gradient = [ndimage.correlate1d(grey, [-1, 0, 1], axis) for axis in (0, 1)]
    return np.stack([*channels, *gradient], 1)


@compile_kernel(fastmath=True, error_model="numpy")
def _fill_costs(
    features: Array, shifts: Array, intervals: Array, gains: Array, costs: Array
) -> None:
    """Fill `costs` row by row, through cumulative sums over the views in angular order."""
    _, height, feature_count, width = features.shape
    view_count = len(features) - 1
    sums = np.zeros((view_count + 1, width), np.float32)
    differences = np.empty((2, width), np.float32)
    one = np.float32(1)
    colour_gain, gradient_gain = gains
    colour_weight = np.float32(1 - GRADIENT_WEIGHT)
    gradient_weight = np.float32(GRADIENT_WEIGHT)
    for y in range(height):
        for candidate in range(len(shifts)):
            for view in range(view_count):
                dy, dx = shifts[candidate, view]
                top, left = int(np.floor(dy)), int(np.floor(dx))
                fraction_y, fraction_x = np.float32(dy - top), np.float32(dx - left)
                step_y, step_x = int(fraction_y > 0), int(fraction_x > 0)
                start = max(0, -left)
                length = min(width, width - left - step_x) - start
                previous, current = sums[view], sums[view + 1]
                for x in range(width):
                    current[x] = previous[x] + np.float32(OUT_OF_FRAME_COST)
                if y + top < 0 or y + top + step_y >= height or length <= 0:
                    continue
                differences[:] = 0
                for feature in range(feature_count):
                    reference = features[0, y, feature, start:]
                    total = differences[int(feature >= feature_count - 2)]
                    upper_left = features[view + 1, y + top, feature, start + left :]
                    lower_left = features[view + 1, y + top + step_y, feature, start + left :]
                    upper_right, lower_right = upper_left[step_x:], lower_left[step_x:]
                    for x in range(length):
                        upper = upper_left[x] + fraction_x * (upper_right[x] - upper_left[x])
                        lower = lower_left[x] + fraction_x * (lower_right[x] - lower_left[x])
                        total[x] += abs(upper + fraction_y * (lower - upper) - reference[x])
                colour, gradient = differences[0], differences[1]
                previous, current = previous[start:], current[start:]
                for x in range(length):
                    colour_match = colour_weight / (colour_gain * colour[x] + one)
                    gradient_match = gradient_weight / (gradient_gain * gradient[x] + one)
                    current[x] = previous[x] + one - colour_match - gradient_match
            _select_half_plane(sums, intervals, costs[y, candidate])


@compile_kernel(fastmath=True, error_model="numpy", inline="always")
def _select_half_plane(sums: Array, intervals: Array, costs: Array) -> None:
    """Set `costs` (x,) from the cumulative `sums` (view + 1, x)."""
    view_count = len(sums) - 1
    total = sums[view_count]
    view_weight = np.float32(1 / view_count)
    for x in range(len(costs)):
        costs[x] = total[x] * view_weight
    for index in range(len(intervals)):
        first, count = intervals[index]
        before, after = sums[first], sums[min(first + count, view_count)]
        wrapped = sums[max(first + count - view_count, 0)]
        weight = np.float32(1 / count)
        for x in range(len(costs)):
            mean = (after[x] - before[x] + wrapped[x]) * weight
            costs[x] = min(costs[x], mean + np.float32(HALF_PLANE_PENALTY))
    for x in range(len(costs)):
        costs[x] += np.float32(ALL_VIEWS_WEIGHT) * (total[x] * view_weight - costs[x])
