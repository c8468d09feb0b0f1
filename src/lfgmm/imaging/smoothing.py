"""Edge-aware smoothing by weighted least squares."""

import numpy as np

from lfgmm.core.conjugate_gradients import solve_conjugate_gradients
from lfgmm.core.types import Array


def compute_neighbour_differences(image: Array) -> list[Array]:
    """Return the mean absolute difference of (y, x, channel) to the next row and next column."""
    channel_weights = np.full(image.shape[2], 1 / image.shape[2], np.float32)
    return [abs(np.diff(image, axis=axis)) @ channel_weights for axis in (0, 1)]


def solve_weighted_least_squares(
    initial: Array,
    target: Array,
    data_weights: Array,
    smoothness_weights: list[Array],
    iteration_count: int,
) -> Array:
    """Minimize sum(data_weights (d - target)²) + sum(smoothness_weights (d - neighbour)²).

    All arrays are (y, x); `smoothness_weights` couple each pixel to the next row and to the next
    column. The solver is conjugate gradients from `initial`, with a Jacobi preconditioner.
    """
    vertical_weights, horizontal_weights = smoothness_weights

    def apply_system_matrix(values: Array) -> Array:
        result = data_weights * values
        difference = vertical_weights * (values[1:] - values[:-1])
        result[1:] += difference
        result[:-1] -= difference
        difference = horizontal_weights * (values[:, 1:] - values[:, :-1])
        result[:, 1:] += difference
        result[:, :-1] -= difference
        return result

    diagonal = data_weights + np.float32(1e-12)
    diagonal[1:] += vertical_weights
    diagonal[:-1] += vertical_weights
    diagonal[:, 1:] += horizontal_weights
    diagonal[:, :-1] += horizontal_weights
    return solve_conjugate_gradients(
        apply_system_matrix, data_weights * target, initial, iteration_count, diagonal
    )
