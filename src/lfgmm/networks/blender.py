"""The network that blends warped source views into a new view, with its inputs and outputs.

It reads only differences of grey values, and predicts weights and a filter that sum to 1. One
network therefore serves any number of channels, and a constant image stays constant.
"""

from typing import NamedTuple

import numpy as np

from lfgmm.core.jit import compile_kernel
from lfgmm.core.types import Array
from lfgmm.networks.network import Network

SLOT_COUNT = 4  # sources of one view; fewer sources are repeated
FEATURE_COUNT = 24
GEOMETRY_COUNT = 16
OUTPUT_COUNT = 14  # a logit for each of 8 candidates, 4 filter taps and 2 penalties
HALO = 16  # pixels: the receptive radius, rounded up to the network's stride of 4


class Candidates(NamedTuple):
    """One to four sources, nearest first, warped to a target view with two disparities each.

    Disparities are in pixels per unit of `offsets`. The height and width are multiples of 4.

    Attributes
    ----------
    colours : array, (2, source, channel, y, x)
        At the source's own disparity, and at the end of `disparity_range` that is farther from it.
    disparity, visibility_mask : array, (source, y, x)
        Of the first of these.
    disparity_range : array, (2, y, x)
        The minimum and maximum disparity around each pixel.
    weights : array, (source,)
        Of an interpolation between the sources' positions.
    offsets : array, (source, 2)
        From each source to the target, each at most 1.
    """

    colours: Array
    disparity: Array
    visibility_mask: Array
    disparity_range: Array
    weights: Array
    offsets: Array


class Blender(Network):
    """Predicts a weight for each candidate of each pixel, and a filter for their mean."""

    KIND = "blender"
    ARCHITECTURE = "blender:BlenderModule"

    def blend(self, candidates: Candidates, span: float) -> Array:
        """Return the target view (y, x, channel). `span` is the white minus the black level."""
        features, geometry = compute_inputs(candidates, span)
        outputs = self.run_graph(features[None], geometry[None])[0]
        outputs = outputs.reshape(OUTPUT_COUNT, 2, 2, *outputs.shape[1:])
        channel_count, height, width = candidates.colours.shape[2:]
        view = np.empty((height, width, channel_count), np.float32)
        _apply_outputs(candidates.colours, features, geometry, outputs, view)
        return view


def compute_inputs(candidates: Candidates, span: float) -> tuple[Array, Array]:
    """Return the network's features (feature, y, x) in [0, 1], and its geometry vector.

    The vector starts with the weight of each slot. It ends with the strength of the filter, which
    vanishes at a source's position, so that the source itself is returned there.
    """
    source_count = len(candidates.weights)
    slots = np.arange(SLOT_COUNT) % source_count
    weights = (candidates.weights / np.bincount(slots))[slots].astype(np.float32)
    offsets = candidates.offsets[slots]
    filter_strength = min(1, 6 * np.hypot(*offsets[0]))  # training has offsets from 1 / 6
    geometry = [weights, abs(offsets).ravel(), abs(weights @ offsets)]
    geometry.append(np.array([source_count / SLOT_COUNT, filter_strength]))
    features = np.empty((FEATURE_COUNT, *candidates.disparity.shape[1:]), np.float32)
    _compute_features(*candidates[:4], weights, np.float32(span), features)
    return features, np.concatenate(geometry, dtype=np.float32)


@compile_kernel(inline="always", fastmath=True, error_model="numpy")
def _compress(difference: float) -> float:
    """Map a difference of grey values to [0, 1): 0.001 becomes 0.1, and 0.1 becomes 0.7."""
    return np.sqrt(abs(difference) / (abs(difference) + np.float32(0.1)))


@compile_kernel(fastmath=True, error_model="numpy")
def _compute_features(
    colours: Array,
    disparity: Array,
    visibility_mask: Array,
    disparity_range: Array,
    slot_weights: Array,
    span: np.float32,
    features: Array,
) -> None:
    """Fill `features`. Each source has one candidate in a near layer, and one in a far layer.

    0 to 7: each candidate's deviation from its layer's mean. 8 to 11: each slot's occlusion.
    12 to 15: the layer of its first candidate. 16: the disparity between the layers. 17, 18: each
    layer's mean deviation. 19: the difference of their means. 20 to 23: derivatives of the view.
    """
    _, source_count, channel_count, height, width = colours.shape
    one = np.float32(1)
    half = np.float32(0.5)
    grey = np.empty((2, SLOT_COUNT, width), np.float32)
    is_near = np.empty((SLOT_COUNT, width), np.float32)
    weights = np.empty((SLOT_COUNT, width), np.float32)
    sums = np.empty((5, width), np.float32)
    image = np.zeros((height + 2, width + 2), np.float32)
    channel_weight = one / (span * np.float32(channel_count))
    for y in range(height):
        far = disparity_range[0, y]
        near = disparity_range[1, y]
        gap = features[16, y]
        for x in range(width):
            gap[x] = (near[x] - far[x]) / (near[x] - far[x] + np.float32(2))
        grey[:] = 0
        sums[:] = 0
        weight_sum, near_mean, far_mean = sums[0], sums[1], sums[2]
        near_deviation, far_deviation = sums[3], sums[4]
        for slot in range(SLOT_COUNT):
            source = slot % source_count
            for n in range(2):
                for channel in range(channel_count):
                    for x in range(width):
                        grey[n, slot, x] += channel_weight * colours[n, source, channel, y, x]
            for x in range(width):
                is_near[slot, x] = disparity[source, y, x] > half * (far[x] + near[x])
            for x in range(width):
                features[8 + slot, y, x] = not visibility_mask[source, y, x]
            slot_weight = slot_weights[slot]
            for x in range(width):
                weights[slot, x] = slot_weight * (one - np.float32(0.9) * features[8 + slot, y, x])
            for x in range(width):
                features[12 + slot, y, x] = half + (is_near[slot, x] - half) * gap[x]
            for x in range(width):
                weight_sum[x] += weights[slot, x]
                swap = is_near[slot, x] * (grey[0, slot, x] - grey[1, slot, x])
                near_mean[x] += weights[slot, x] * (grey[1, slot, x] + swap)
                far_mean[x] += weights[slot, x] * (grey[0, slot, x] - swap)
        for x in range(width):
            near_mean[x] /= weight_sum[x]
            far_mean[x] /= weight_sum[x]
        for slot in range(SLOT_COUNT):
            for x in range(width):
                weights[slot, x] /= weight_sum[x]
            for x in range(width):
                image[y + 1, x + 1] += weights[slot, x] * grey[0, slot, x]
            for x in range(width):
                swap = is_near[slot, x] * (near_mean[x] - far_mean[x])
                grey[0, slot, x] = abs(grey[0, slot, x] - far_mean[x] - swap)
                grey[1, slot, x] = abs(grey[1, slot, x] - near_mean[x] + swap)
            for x in range(width):
                swap = is_near[slot, x] * (grey[0, slot, x] - grey[1, slot, x])
                near_deviation[x] += weights[slot, x] * (grey[1, slot, x] + swap)
                far_deviation[x] += weights[slot, x] * (grey[0, slot, x] - swap)
            for n in range(2):
                for x in range(width):
                    features[n * SLOT_COUNT + slot, y, x] = _compress(grey[n, slot, x])
        for n in range(2):
            for x in range(width):
                features[17 + n, y, x] = _compress(sums[3 + n, x])
        for x in range(width):
            features[19, y, x] = _compress(near_mean[x] - far_mean[x])
    _replicate_border(image)
    for y in range(height):
        centre = image[y + 1, 1:]
        for axis in range(2):
            before = image[y + axis, 1 - axis :]
            after = image[y + 2 - axis, 1 + axis :]
            for x in range(width):
                features[20 + axis, y, x] = _compress(after[x] - before[x])
            for x in range(width):
                features[22 + axis, y, x] = _compress(after[x] + before[x] - centre[x] - centre[x])


@compile_kernel()
def _replicate_border(image: Array) -> None:
    height, width = image.shape
    for x in range(width):
        image[0, x] = image[1, x]
        image[height - 1, x] = image[height - 2, x]
    for y in range(height):
        image[y, 0] = image[y, 1]
        image[y, width - 1] = image[y, width - 2]


@compile_kernel(fastmath=True, error_model="numpy")
def _apply_outputs(
    colours: Array, features: Array, geometry: Array, outputs: Array, view: Array
) -> None:
    """Compute `training.blender_training.apply_outputs`, which defines the outputs' meaning."""
    _, source_count, channel_count, height, width = colours.shape
    one = np.float32(1)
    rows = np.empty((OUTPUT_COUNT, width), np.float32)
    weights = np.empty((2, source_count, width), np.float32)
    weight_sum = np.empty(width, np.float32)
    mean = np.zeros((channel_count, height + 2, width + 2), np.float32)
    taps = np.empty((height, 4, width), np.float32)
    filter_strength = geometry[-1] / np.float32(4)
    for y in range(height):
        for n in range(OUTPUT_COUNT):
            for x in range(width // 2):
                rows[n, 2 * x] = outputs[n, y % 2, 0, y // 2, x]
                rows[n, 2 * x + 1] = outputs[n, y % 2, 1, y // 2, x]
        weights[:] = 0
        weight_sum[:] = 0
        for n in range(2 * SLOT_COUNT):
            slot = n % SLOT_COUNT
            slot_weight = geometry[slot]
            source_weights = weights[n // SLOT_COUNT, slot % source_count]
            for x in range(width):
                logit = rows[n, x] - (one + rows[12, x]) * features[8 + slot, y, x]
                logit -= np.float32(2) * (one + rows[13, x]) * features[n, y, x]
                weight = max(one + logit / np.float32(8), np.float32(0.125))
                for _ in range(4):
                    weight *= weight
                source_weights[x] += slot_weight * weight
                weight_sum[x] += slot_weight * weight
        for channel in range(channel_count):
            row = mean[channel, y + 1, 1:]
            for n in range(2):
                for source in range(source_count):
                    for x in range(width):
                        row[x] += weights[n, source, x] * colours[n, source, channel, y, x]
            for x in range(width):
                row[x] /= weight_sum[x]
        for n in range(4):
            for x in range(width):
                taps[y, n, x] = filter_strength * rows[8 + n, x]
    result = np.empty(width, np.float32)
    for channel in range(channel_count):
        image = mean[channel]
        _replicate_border(image)
        for y in range(height):
            above, centre, below = image[y, 1:], image[y + 1, 1:], image[y + 2, 1:]
            left, right = image[y + 1], image[y + 1, 2:]
            for x in range(width):
                value = centre[x]
                vertical = taps[y, 0, x] * (above[x] - value) + taps[y, 1, x] * (below[x] - value)
                horizontal = taps[y, 2, x] * (left[x] - value) + taps[y, 3, x] * (right[x] - value)
                result[x] = value + vertical + horizontal
            for x in range(width):
                view[y, x, channel] = result[x]
