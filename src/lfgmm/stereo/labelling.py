"""From a cost volume to a disparity map, by tree-reweighted message passing (Kolmogorov, 2006).

Semi-global matching gathers evidence along lines only. On a blank surface under noise, only the
whole area has enough, so messages are passed in both axes and from coarse to fine.
"""

import cv2
import numpy as np

from lfgmm.core.jit import compile_kernel
from lfgmm.core.types import Array
from lfgmm.stereo.views import compute_luma

# These values were tuned on rendered scenes and on three of the benchmark scenes.
STEP_PENALTY = 0.5  # between neighbours whose labels differ by 1
JUMP_PENALTY_RANGE = (0.2, 2.0)  # for any larger difference: at an image edge, and in a blank area
EDGE_CONTRAST = 1.8  # times the median gradient: halfway between these two


def select_labels(costs: Array, image: Array, iteration_count: int) -> Array:
    """Return the fractional label (y, x) of each pixel of `image`, from `costs` (y, label, x).

    This is the whole step from cost volume to disparity. `costs` is overwritten.
    """
    contrast = np.sqrt(compute_edge_contrast(image, 1) * compute_edge_contrast(image, 2.5))
    low, high = JUMP_PENALTY_RANGE
    jump_penalties = low + (high - low) / (1 + (contrast / EDGE_CONTRAST) ** 4)
    beliefs, _ = pass_messages(costs, STEP_PENALTY, jump_penalties, iteration_count)
    labels = beliefs.argmin(1, keepdims=True).clip(1, beliefs.shape[1] - 2)
    below, centre, above = (np.take_along_axis(beliefs, labels + i, 1) for i in (-1, 0, 1))
    slope = (np.maximum(below, above) - centre).clip(0) + STEP_PENALTY / 40
    fractions = ((below - above) / (2 * slope)).clip(-0.5, 0.5)
    return cv2.medianBlur((labels.astype(np.float32) + fractions)[:, 0], 3)


def compute_edge_contrast(image: Array, sigma: float) -> Array:
    """Return the differences (2, y, x) to the next row and column, relative to their median.

    `image` (y, x, channel) is first smoothed by `sigma` pixels, and its chroma is halved.
    """
    guide = np.atleast_3d(cv2.GaussianBlur(image, (0, 0), sigma))
    guide = guide + compute_luma(guide)[..., None]
    differences = np.stack([np.diff(guide, axis=i, append=guide.take([-1], i)) for i in (0, 1)])
    norms = np.sqrt(np.einsum("ayxc,ayxc->ayx", differences, differences))
    return norms / (np.median(norms[:, ::2, ::2]) + norms.mean() / 100 + np.float32(1e-9))


def pass_messages(
    costs: Array, step_penalty: float, jump_penalties: Array, iteration_count: int
) -> tuple[Array, list[Array]]:
    """Turn `costs` (y, label, x) into beliefs, and return them with the messages of both axes.

    `jump_penalties` (2, y, x) apply between a node and the next row and column. The messages are
    (direction, y, label, x) along y, and (direction, x, label, y) along x.
    """
    height, label_count, width = costs.shape
    shapes = (height, label_count, width), (width, label_count, height)
    messages = [np.zeros((2, *shape), np.float32) for shape in shapes]
    if min(height, width) > 16:
        coarse_costs = _reduce_pairs(np.add, _reduce_pairs(np.add, costs, 0), 2)
        coarse_penalties = [
            _reduce_pairs(np.add, _reduce_pairs(np.minimum, penalties, axis), 1 - axis)
            for axis, penalties in enumerate(jump_penalties)
        ]
        coarse_beliefs, coarse_messages = pass_messages(
            coarse_costs.copy(),
            2 * step_penalty,
            np.array(coarse_penalties),
            min(2 * iteration_count, 16),
        )
        _add_upsampled(costs, coarse_beliefs - coarse_costs)
        for fine, coarse in zip(messages, coarse_messages, strict=True):
            _add_upsampled(fine[0], coarse[0])
            _add_upsampled(fine[1], coarse[1])
    penalties_by_axis = jump_penalties[0], np.ascontiguousarray(jump_penalties[1].T)
    buffers = costs, np.empty(shapes[1], np.float32)
    for axis in (0, 1) * iteration_count:
        _sweep_rows(
            buffers[axis], messages[axis], np.float32(step_penalty), penalties_by_axis[axis]
        )
        for label in range(label_count):
            cv2.transpose(buffers[axis][:, label], buffers[1 - axis][:, label])
    return costs, messages


def _reduce_pairs(function: np.ufunc, values: Array, axis: int) -> Array:
    """Combine elements 2i and 2i + 1 along `axis`; an odd last element stays as it is."""
    result = values[(slice(None),) * axis + (np.s_[::2],)].copy()
    second = values[(slice(None),) * axis + (np.s_[1::2],)]
    first = result[tuple(map(slice, second.shape))]
    function(first, second, out=first)
    return result


@compile_kernel(fastmath=True)
def _add_upsampled(fine: Array, coarse: Array) -> None:
    """Add messages (y, label, x) of the next coarser level, where one edge stands for two."""
    height, label_count, width = fine.shape
    for y in range(height):
        for label in range(label_count):
            target, source = fine[y, label], coarse[y // 2, label]
            for x in range(width):
                target[x] += np.float32(0.5) * source[x >> 1]


@compile_kernel(fastmath=True)
def _sweep_rows(
    beliefs: Array, messages: Array, step_penalty: np.float32, jump_penalties: Array
) -> None:
    """Update the `messages` that each row receives, downwards and then upwards, and `beliefs`."""
    height, label_count, width = beliefs.shape
    reduced = np.full((label_count + 2, width), np.float32(1e30))
    minimum = np.empty(width, np.float32)
    for direction in range(2):
        for index in range(height - 1):
            y = height - 1 - index if direction else index
            target = y - 1 if direction else y + 1
            jump_penalty = jump_penalties[min(y, target)]
            minimum[:] = 1e30
            for label in range(label_count):
                belief, opposite = beliefs[y, label], messages[1 - direction, y, label]
                same = reduced[label + 1]
                for x in range(width):
                    same[x] = np.float32(0.5) * belief[x] - opposite[x]
                    minimum[x] = min(minimum[x], same[x])
            for label in range(label_count):
                below, same, above = reduced[label], reduced[label + 1], reduced[label + 2]
                belief, message = beliefs[target, label], messages[direction, target, label]
                for x in range(width):
                    nearby = min(same[x], min(below[x], above[x]) + step_penalty)
                    value = min(nearby - minimum[x], jump_penalty[x])
                    belief[x] += value - message[x]
                    message[x] = value
