import numpy as np
import pytest

from lfgmm import operators as ops
from lfgmm.restoration import data_term

SHAPE = (3, 2, 8, 10, 1)
RNG = np.random.default_rng(0)
SYMMETRIC_PSF = np.outer([1, 4, 6, 4, 1], [1, 2, 1])
WEIGHT = 0.01
EXACT_OPERATORS = {
    "symmetric blur": ops.Blur(SHAPE, SYMMETRIC_PSF),
    "coded aperture": ops.CodedAperture(SHAPE, RNG.random((3, 3, 2))),
    "repeated view": ops.SelectViews(SHAPE, [(0, 0), (2, 1), (0, 0)]),
}
ITERATIVE_OPERATORS = {
    "motion blur": ops.Blur(SHAPE, np.eye(3)),
    "even blur": ops.Blur(SHAPE, np.ones((2, 4))),
    "focal stack": ops.FocalStack(SHAPE, [-0.7, 0, 1]),
    "blurred code": ops.Blur((1, 3, 8, 10, 1), np.eye(3)) @ EXACT_OPERATORS["coded aperture"],
    "downsampled blur": ops.Downsample(SHAPE, 2) @ ops.Blur(SHAPE, SYMMETRIC_PSF),
    "masked blur": ops.Mask(SHAPE, RNG.random(SHAPE[:4]) < 0.5) @ ops.Blur(SHAPE, SYMMETRIC_PSF),
    "custom": ops.Custom(SHAPE, RNG.standard_normal((200, np.prod(SHAPE))) / 20),
}


def compute_relative_error(operator):
    """Compare the correction with the solution of the dense normal equations."""
    unit_vectors = np.eye(np.prod(SHAPE)).reshape(-1, *SHAPE)
    matrix = np.stack([operator.forward(vector).ravel() for vector in unit_vectors], 1)
    residual = np.random.default_rng(1).standard_normal(operator.output_shape, np.float32)
    normal_matrix = matrix.T @ matrix + WEIGHT * np.eye(matrix.shape[1])
    expected = np.linalg.solve(normal_matrix, matrix.T @ residual.ravel())
    actual = data_term.create_correction_solver(operator)(residual, WEIGHT)
    assert actual.dtype == np.float32
    return np.linalg.norm(actual.ravel() - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("name", EXACT_OPERATORS)
def test_direct_solution_is_exact(name, monkeypatch):
    monkeypatch.setattr(data_term, "MAX_ITERATION_COUNT", 0)
    assert compute_relative_error(EXACT_OPERATORS[name]) < 1e-4


@pytest.mark.parametrize("name", ITERATIVE_OPERATORS)
def test_iterative_solution_converges_to_dense_solution(name, monkeypatch):
    monkeypatch.setattr(data_term, "MAX_ITERATION_COUNT", 200)
    monkeypatch.setattr(data_term, "TOLERANCE", 1e-4)
    assert compute_relative_error(ITERATIVE_OPERATORS[name]) < 0.01


@pytest.mark.parametrize("name", ["motion blur", "focal stack", "downsampled blur"])
def test_preconditioner_accelerates_convergence(name, monkeypatch):
    monkeypatch.setattr(data_term, "MAX_ITERATION_COUNT", 6)
    error = compute_relative_error(ITERATIVE_OPERATORS[name])
    monkeypatch.setattr(data_term._ShiftInvariantSolver, "_precondition", lambda *args: args[-1])
    assert error < compute_relative_error(ITERATIVE_OPERATORS[name])


def test_preconditioner_is_exact_for_symmetric_composition(monkeypatch):
    monkeypatch.setattr(data_term, "MAX_ITERATION_COUNT", 1)
    operator = EXACT_OPERATORS["coded aperture"] @ EXACT_OPERATORS["symmetric blur"]
    assert compute_relative_error(operator) < 1e-3
