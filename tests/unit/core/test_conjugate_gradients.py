import numpy as np
import pytest

from lfgmm.core.conjugate_gradients import solve_conjugate_gradients


@pytest.mark.parametrize("is_preconditioned", [False, True])
def test_solution_equals_the_direct_one(is_preconditioned):
    rng = np.random.default_rng(0)
    factor = rng.standard_normal((20, 6))
    matrix = factor.T @ factor
    rhs = rng.standard_normal(6)
    diagonal = matrix.diagonal() if is_preconditioned else None
    result = solve_conjugate_gradients(matrix.__matmul__, rhs, np.ones(6), 6, diagonal)
    np.testing.assert_allclose(result, np.linalg.solve(matrix, rhs), atol=1e-5)


def test_a_zero_matrix_returns_the_initial_value():
    result = solve_conjugate_gradients(np.zeros_like, np.ones(3), np.arange(3.0), 5)
    assert result.tolist() == [0, 1, 2]


def test_an_exact_preconditioner_converges_in_one_iteration():
    eigenvalues = np.arange(1.0, 7)
    arguments = eigenvalues.__mul__, np.ones(6), np.zeros(6)
    result = solve_conjugate_gradients(*arguments, 1, precondition=lambda x: x / eigenvalues)
    np.testing.assert_allclose(result, 1 / eigenvalues)
    early_result = solve_conjugate_gradients(*arguments, 6, tolerance=0.3)
    assert 0.01 < np.linalg.norm(eigenvalues * early_result - 1) / 6**0.5 < 0.3
