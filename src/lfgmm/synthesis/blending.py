"""The inner loop of view synthesis: resample each candidate of a pixel, and blend them."""

import numpy as np

from lfgmm.core.jit import compile_kernel
from lfgmm.core.types import Array
from lfgmm.imaging.interpolation import PHASE_COUNT, SINC_TABLE

TAP_COUNT = 6
# Tuned on the eight benchmark scenes.
OCCLUDED_WEIGHT = 0.03  # of a candidate that was filled from the background
BACKGROUND_WEIGHT = 2.0  # of a candidate behind another; matching tends to widen the foreground
CONSENSUS_SCALE = 2.0  # squared deviation, in variances, that halves a candidate's weight


def to_padded_planes(images: Array) -> Array:
    """Convert (view, y, x, channel) to (view, channel, y, x), with the sinc kernel's padding."""
    planes = np.moveaxis(images, 3, 1).astype(np.float32, copy=False)
    return np.ascontiguousarray(np.pad(planes, [(0, 0), (0, 0), (2, 3), (2, 3)], "edge"))


class Candidates:
    """The projections into one target view: for each, what every pixel samples from its source.

    Attributes
    ----------
    source_indices, weights : array, (candidate,)
        Candidates of one source are consecutive.
    gains : array, (candidate, channel)
    coordinates : array, (candidate, 2, y, x)
    disparity, visibility_mask : array, (candidate, y, x)
    """

    def __init__(self, count: int, height: int, width: int, channel_count: int) -> None:
        self.source_indices = np.empty(count, np.intp)
        self.weights = np.empty(count, np.float32)
        self.gains = np.empty((count, channel_count), np.float32)
        self.coordinates = np.empty((count, 2, height, width), np.float32)
        self.disparity = np.empty((count, height, width), np.float32)
        self.visibility_mask = np.empty((count, height, width), bool)


def blend_candidates(planes: Array, candidates: Candidates, min_discontinuity: float) -> Array:
    """Return the weighted mean (y, x, channel) of the candidates, sampled from padded `planes`.

    With three or more sources, candidates that are `min_discontinuity` behind another get more
    weight, and those that deviate from the mean get less. Two sources cannot outvote each other.
    """
    output = np.empty((*candidates.disparity.shape[1:], planes.shape[1]), np.float32)
    _blend_rows(
        planes,
        candidates.source_indices,
        candidates.weights,
        candidates.gains,
        candidates.coordinates,
        candidates.disparity,
        candidates.visibility_mask,
        np.float32(min_discontinuity),
        len(set(candidates.source_indices.tolist())) > 2,
        SINC_TABLE,
        output,
    )
    return output


@compile_kernel(fastmath=True, error_model="numpy")
def _blend_rows(
    planes: Array,
    source_indices: Array,
    candidate_weights: Array,
    gains: Array,
    coordinates: Array,
    disparity: Array,
    visibility_mask: Array,
    min_discontinuity: np.float32,
    use_consensus: bool,
    table: Array,
    output: Array,
) -> None:
    height, width, channel_count = output.shape
    count = len(source_indices)
    colours = np.empty((count, channel_count, width), np.float32)
    weights = np.empty((count, width), np.float32)
    mean = np.empty((channel_count, width), np.float32)
    is_new = np.empty(width, np.bool_)
    for y in range(height):
        for n in range(count):
            source_y = coordinates[n, 0, y]
            source_x = coordinates[n, 1, y]
            if n and source_indices[n] == source_indices[n - 1]:
                # The projections of one source differ only near discontinuities.
                previous_y = coordinates[n - 1, 0, y]
                previous_x = coordinates[n - 1, 1, y]
                for x in range(width):
                    is_new[x] = (source_y[x] != previous_y[x]) | (source_x[x] != previous_x[x])
                for channel in range(channel_count):
                    for x in range(width):
                        colours[n, channel, x] = colours[n - 1, channel, x]
            else:
                is_new[:] = True
            source = planes[source_indices[n]]
            _sample_row(source, source_y, source_x, is_new, gains[n], table, colours[n])
            weight = candidate_weights[n]
            occluded_weight = weight * np.float32(OCCLUDED_WEIGHT)
            for x in range(width):
                weights[n, x] = weight if visibility_mask[n, y, x] else occluded_weight
        if use_consensus:
            _weight_background(disparity, visibility_mask, y, min_discontinuity, weights)
            _compute_mean(colours, weights, mean)
            _weight_consensus(colours, mean, weights)
        _compute_mean(colours, weights, mean)
        for channel in range(channel_count):
            for x in range(width):
                output[y, x, channel] = mean[channel, x]


@compile_kernel(fastmath=True)
def _sample_row(
    source: Array, ys: Array, xs: Array, mask: Array, gains: Array, table: Array, output: Array
) -> None:
    """Compute ``sample_image(sharp=True)`` times `gains`, as (channel, x), where `mask` is set.

    Disparity is smooth, so runs of pixels share the integer part of their shift. Within a run the
    taps are contiguous in x, which vectorises, and is 2.5 times as fast as pixel by pixel.
    """
    channel_count, padded_height, padded_width = source.shape
    width = len(xs)
    flat = source.ravel()
    y_taps = np.empty((TAP_COUNT, width), np.float32)
    x_taps = np.empty((TAP_COUNT, width), np.float32)
    offsets = np.empty(width, np.intp)
    max_y = np.float32(padded_height - TAP_COUNT)
    max_x = np.float32(padded_width - TAP_COUNT)
    phase_count = np.uint64(PHASE_COUNT)
    for x in range(width):
        if mask[x]:
            fixed_y = np.uint64(np.int64(min(max(ys[x], 0), max_y) * PHASE_COUNT + 0.5))
            fixed_x = np.uint64(np.int64(min(max(xs[x], 0), max_x) * PHASE_COUNT + 0.5))
            top = np.int64(fixed_y // phase_count)
            offsets[x] = top * padded_width + np.int64(fixed_x // phase_count) - x
            for tap in range(TAP_COUNT):
                y_taps[tap, x] = table[fixed_y % phase_count, tap]
                x_taps[tap, x] = table[fixed_x % phase_count, tap]
    start = 0
    while start < width:
        stop = start + 1
        if mask[start]:
            while stop < width and mask[stop] and offsets[stop] == offsets[start]:
                stop += 1
            for channel in range(channel_count):
                base = np.uint64(channel * padded_height * padded_width + offsets[start] + start)
                gain = gains[channel]
                for k in range(stop - start):
                    index = np.uint64(start + k)
                    total = np.float32(0)
                    for i in range(TAP_COUNT):
                        line = np.float32(0)
                        for j in range(TAP_COUNT):
                            value = flat[base + np.uint64(i * padded_width + j + k)]
                            line += x_taps[j, index] * value
                        total += y_taps[i, index] * line
                    output[channel, index] = gain * total
        start = stop


@compile_kernel(fastmath=True, error_model="numpy")
def _compute_mean(colours: Array, weights: Array, mean: Array) -> None:
    count, channel_count, width = colours.shape
    weight_sum = np.zeros(width, np.float32)
    mean[:] = 0
    for n in range(count):
        for x in range(width):
            weight_sum[x] += weights[n, x]
        for channel in range(channel_count):
            for x in range(width):
                mean[channel, x] += weights[n, x] * colours[n, channel, x]
    for channel in range(channel_count):
        for x in range(width):
            mean[channel, x] /= weight_sum[x]


@compile_kernel(fastmath=True)
def _weight_background(
    disparity: Array, visibility_mask: Array, y: int, min_discontinuity: np.float32, weights: Array
) -> None:
    count, width = weights.shape
    lowest = np.float32(-1e30)
    threshold = np.full(width, lowest)
    for n in range(count):
        for x in range(width):
            value = disparity[n, y, x] - min_discontinuity
            threshold[x] = max(threshold[x], value if visibility_mask[n, y, x] else lowest)
    for n in range(count):
        for x in range(width):
            is_behind = disparity[n, y, x] < threshold[x]
            weights[n, x] *= np.float32(BACKGROUND_WEIGHT) if is_behind else np.float32(1)


@compile_kernel(fastmath=True, error_model="numpy")
def _weight_consensus(colours: Array, mean: Array, weights: Array) -> None:
    count, channel_count, width = colours.shape
    deviations = np.zeros((count, 1, width), np.float32)
    for n in range(count):
        for channel in range(channel_count):
            for x in range(width):
                deviations[n, 0, x] += (colours[n, channel, x] - mean[channel, x]) ** 2
    variance = np.empty((1, width), np.float32)
    _compute_mean(deviations, weights, variance)
    for n in range(count):
        for x in range(width):
            scale = np.float32(CONSENSUS_SCALE) * variance[0, x] + np.float32(1e-30)
            weights[n, x] *= scale / (scale + deviations[n, 0, x])
