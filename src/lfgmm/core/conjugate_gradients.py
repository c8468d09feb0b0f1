"""Preconditioned conjugate gradients on arrays of any shape."""

from collections.abc import Callable

import numpy as np

from lfgmm.core.types import Array

MIN_SQUARED_NORM = 1e-30  # near the smallest normal float32


def solve_conjugate_gradients(
    apply_matrix: Callable[[Array], Array],
    rhs: Array,
    initial: Array,
    iteration_count: int,
    diagonal: Array | None = None,
    *,
    precondition: Callable[[Array], Array] | None = None,
    tolerance: float = 1e-5,
) -> Array:
    """Approximate the solution of ``apply_matrix(x) == rhs`` for a symmetric positive matrix.

    `apply_matrix` must return a new array. The preconditioner is either the matrix's `diagonal`
    or a function `precondition` that approximates its inverse. The iteration stops early once the
    preconditioned residual norm has fallen by the factor `tolerance`, whose default is about what
    float32 can reach. Unlike `scipy.sparse.linalg.cg`, this keeps the shape and dtype of `initial`,
    and stops without an error on a singular system.
    """
    solution = initial.copy()
    residual = rhs - apply_matrix(initial)
    direction = np.zeros_like(solution)
    initial_norm = 0.0
    previous_norm = 1.0
    for _ in range(iteration_count):
        if precondition is not None:
            preconditioned = precondition(residual)
        else:
            preconditioned = residual if diagonal is None else residual / diagonal
        squared_norm = float(np.vdot(residual, preconditioned))
        initial_norm = initial_norm or squared_norm
        if not squared_norm > tolerance**2 * initial_norm + MIN_SQUARED_NORM:
            break
        direction *= squared_norm / previous_norm
        direction += preconditioned
        previous_norm = squared_norm
        product = apply_matrix(direction)
        curvature = float(np.vdot(direction, product))
        if not curvature > 0:
            break
        step_size = squared_norm / curvature
        solution += step_size * direction
        product *= step_size
        residual -= product
    return solution
