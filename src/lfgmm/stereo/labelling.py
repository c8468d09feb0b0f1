"""Labelling of a grid by sequential tree-reweighted message passing (Kolmogorov's TRW-S).

Semi-global matching gathers evidence along lines only. On a blank surface under noise, only the
whole area has enough, and message passing gathers it from there.
"""

import numpy as np

from lfgmm.core.jit import compile_kernel
from lfgmm.core.types import Array

INFINITY = np.float32(1e30)


def solve_labelling(
    costs: Array, small_penalty: float, large_penalties: Array, iteration_count: int
) -> Array:
    """Return labels (y, x) that approximately minimize `costs` (y, x, label) plus penalties.

    Neighbours whose labels differ pay `large_penalties` (2, y, x), indexed by the axis and the
    first of the two nodes; if the difference is 1, they pay at most `small_penalty`.
    """
    messages = np.zeros((2, *costs.shape), np.float32)
    for step in (1, -1) * iteration_count:
        _pass_messages(costs, np.float32(small_penalty), large_penalties, step, messages)
    return _decode_labels(costs, np.float32(small_penalty), large_penalties, messages)


@compile_kernel(fastmath=True)
def _pass_messages(
    costs: Array, small_penalty: np.float32, large_penalties: Array, step: int, messages: Array
) -> None:
    """Visit the nodes in raster order, or reversed. Each edge stores its latest message."""
    height, width, label_count = costs.shape
    belief = np.empty(label_count, np.float32)
    reduced = np.full(label_count + 2, INFINITY, np.float32)
    for row in range(height):
        y = row if step > 0 else height - 1 - row
        for column in range(width):
            x = column if step > 0 else width - 1 - column
            # Index -1 is the edge after the last row or column, whose message stays zero.
            above, below = messages[0, y - 1, x], messages[0, y, x]
            left, right = messages[1, y, x - 1], messages[1, y, x]
            cost = costs[y, x]
            for label in range(label_count):
                incoming = above[label] + below[label] + left[label] + right[label]
                belief[label] = np.float32(0.5) * (cost[label] + incoming)
            for axis in range(2):
                next_y, next_x = (y + step, x) if axis == 0 else (y, x + step)
                if not (0 <= next_y < height and 0 <= next_x < width):
                    continue
                message = messages[axis, min(y, next_y), min(x, next_x)]
                large_penalty = large_penalties[axis, min(y, next_y), min(x, next_x)]
                minimum = INFINITY
                for label in range(label_count):
                    reduced[label + 1] = belief[label] - message[label]
                    minimum = min(minimum, reduced[label + 1])
                for label in range(label_count):
                    adjacent = min(reduced[label], reduced[label + 2]) + small_penalty
                    message[label] = min(min(reduced[label + 1], adjacent) - minimum, large_penalty)


@compile_kernel(fastmath=True)
def _decode_labels(
    costs: Array, small_penalty: np.float32, large_penalties: Array, messages: Array
) -> Array:
    """Select each label given those before it, and the messages from the nodes after it."""
    height, width, label_count = costs.shape
    labels = np.zeros((height, width), np.intp)
    for y in range(height):
        for x in range(width):
            minimum = INFINITY
            for label in range(label_count):
                total = costs[y, x, label] + messages[0, y, x, label] + messages[1, y, x, label]
                for axis in range(2):
                    last_y, last_x = (y - 1, x) if axis == 0 else (y, x - 1)
                    if min(last_y, last_x) >= 0 and label != labels[last_y, last_x]:
                        penalty = large_penalties[axis, last_y, last_x]
                        is_adjacent = abs(label - labels[last_y, last_x]) == 1
                        total += min(penalty, small_penalty) if is_adjacent else penalty
                if total < minimum:
                    minimum = total
                    labels[y, x] = label
    return labels
