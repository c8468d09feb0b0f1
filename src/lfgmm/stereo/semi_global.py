"""Cost aggregation by Hirschmüller's semi-global matching."""

import numpy as np

from lfgmm.core.jit import compile_kernel
from lfgmm.core.types import Array


def aggregate_costs(costs: Array, small_penalty: float, large_penalties: list[Array]) -> Array:
    """Sum the path costs (y, candidate, x) of four directions.

    `small_penalty` applies to a change of one candidate. `large_penalties` apply to any change,
    towards the next row and towards the next column.
    """
    transposed_costs = np.ascontiguousarray(costs.T)
    vertical_penalties = large_penalties[0]
    horizontal_penalties = np.ascontiguousarray(large_penalties[1].T)
    vertical = np.zeros_like(costs)
    horizontal = np.zeros_like(transposed_costs)
    penalty = np.float32(small_penalty)
    for is_reversed in (False, True):
        _scan_rows(costs, penalty, vertical_penalties, is_reversed, vertical)
        _scan_rows(transposed_costs, penalty, horizontal_penalties, is_reversed, horizontal)
    vertical += horizontal.T
    return vertical


@compile_kernel(fastmath=True)
def _scan_rows(
    costs: Array, small_penalty: np.float32, large_penalties: Array, is_reversed: bool, total: Array
) -> None:
    """Add the costs of the paths along axis 0 to `total`."""
    height, candidate_count, width = costs.shape
    previous = np.zeros((candidate_count, width), np.float32)
    current = np.empty_like(previous)
    previous_minimum = np.zeros(width, np.float32)
    minimum = np.empty_like(previous_minimum)
    for row in range(height):
        y = height - 1 - row if is_reversed else row
        # The first row has no predecessor: `previous_minimum` is then zero.
        large_penalty = large_penalties[y if is_reversed else y - 1] if row else previous_minimum
        minimum[:] = 1e30
        for candidate in range(candidate_count):
            same = previous[candidate]
            below = previous[max(candidate - 1, 0)]
            above = previous[min(candidate + 1, candidate_count - 1)]
            cost, path, output = costs[y, candidate], current[candidate], total[y, candidate]
            for x in range(width):
                adjacent = min(same[x], min(below[x], above[x]) + small_penalty)
                path[x] = cost[x] + min(adjacent - previous_minimum[x], large_penalty[x])
            for x in range(width):
                output[x] += path[x]
                minimum[x] = min(minimum[x], path[x])
        previous, current = current, previous
        previous_minimum, minimum = minimum, previous_minimum
