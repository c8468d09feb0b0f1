import numpy as np
import pytest
from scipy import stats

from lfgmm import operators as ops
from lfgmm.noise.observation import WeightedObservation
from lfgmm.restoration import data_term
from lfgmm.restoration.data_term import DataTerm
from lfgmm.restoration.mask_term import LINEAR_CURVE, MaskDataTerm

SHAPE = (3, 2, 8, 10, 2)
RNG = np.random.default_rng(0)
SYMMETRIC_PSF = np.outer([1, 4, 6, 4, 1], [1, 2, 1])
SIGMA = 0.1
DEVIATION = 1.0
MISSING = RNG.random(SHAPE) < 0.5
EXACT_OPERATORS = {
    "symmetric blur": ops.Blur(SHAPE, SYMMETRIC_PSF),
    "blur per channel": ops.Blur(SHAPE, np.dstack([SYMMETRIC_PSF, np.ones((5, 3))])),
    "coded aperture": ops.CodedAperture(SHAPE, RNG.random((3, 3, 2))),
}
ITERATIVE_OPERATORS = {
    "motion blur": ops.Blur(SHAPE, np.eye(3)),
    "even blur": ops.Blur(SHAPE, np.ones((2, 4))),
    "focal stack": ops.FocalStack(SHAPE, [-0.7, 0, 1]),
    "downsampled blur": ops.Downsample(SHAPE, 2) @ ops.Blur(SHAPE, SYMMETRIC_PSF),
    "masked blur": ops.Mask(SHAPE, MISSING) @ ops.Blur(SHAPE, SYMMETRIC_PSF),
    "custom": ops.Custom(SHAPE, RNG.standard_normal((200, np.prod(SHAPE))) / 20),
}


@pytest.fixture(autouse=True)
def remove_model_error(monkeypatch):
    monkeypatch.setattr(data_term, "MODEL_ERROR", 0)
    monkeypatch.setattr(data_term, "MIN_DAMPING", 0)


def observe(operator):
    return operator.forward(np.random.default_rng(1).standard_normal(SHAPE, np.float32))


def compute_relative_error(term, operator, observed, weights):
    """Compare the step from zero with the solution of the dense normal equations."""
    unit_vectors = np.eye(np.prod(SHAPE)).reshape(-1, *SHAPE)
    matrix = np.stack([operator.forward(vector).ravel() for vector in unit_vectors], 1)
    weighted = matrix.T * np.ravel(weights)
    normal_matrix = weighted @ matrix + np.eye(matrix.shape[1]) / DEVIATION**2
    expected = np.linalg.solve(normal_matrix, weighted @ observed.ravel())
    step, _ = term.compute_step(np.zeros((SHAPE[4], *SHAPE[:4]), np.float32), DEVIATION)
    assert step.dtype == np.float32
    return np.linalg.norm(np.moveaxis(step, 0, -1).ravel() - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("name", EXACT_OPERATORS | ITERATIVE_OPERATORS)
def test_step_equals_dense_solution(name, monkeypatch):
    operator = (EXACT_OPERATORS | ITERATIVE_OPERATORS)[name]
    monkeypatch.setattr(data_term, "MAX_ITERATION_COUNT", 0 if name in EXACT_OPERATORS else 200)
    monkeypatch.setattr(data_term, "TOLERANCE", 0.01)
    observed = observe(operator)
    term = DataTerm(operator, observed, SIGMA, LINEAR_CURVE)
    assert compute_relative_error(term, operator, observed, SIGMA**-2) < 0.01


@pytest.mark.parametrize("name", ["symmetric blur", "motion blur"])
def test_each_value_has_its_own_weight(name, monkeypatch):
    monkeypatch.setattr(data_term, "TOLERANCE", 0.01)
    operator = (EXACT_OPERATORS | ITERATIVE_OPERATORS)[name]
    rng = np.random.default_rng(2)
    is_defect = rng.random(SHAPE) < 0.05
    observed = observe(operator) + np.float32(100) * is_defect
    variances = np.float32(SIGMA**2 * rng.uniform(0.2, 5, (3, 2, 1, 1, 2)) * np.ones(SHAPE))
    unclipped = np.zeros(SHAPE, bool)
    noise = WeightedObservation(observed, variances, is_defect, unclipped, unclipped)
    term = DataTerm(operator, observed, noise, LINEAR_CURVE)
    assert compute_relative_error(term, operator, observed, ~is_defect / variances) < 0.01


def test_mask_step_equals_dense_solution():
    operator = ops.Mask(SHAPE, MISSING)
    observed = observe(operator)
    term = MaskDataTerm(observed, ~MISSING, SIGMA)
    assert compute_relative_error(term, operator, observed, SIGMA**-2) < 1e-5


def test_previous_step_is_the_start_of_conjugate_gradients(monkeypatch):
    monkeypatch.setattr(data_term, "MAX_ITERATION_COUNT", 4)
    monkeypatch.setattr(DataTerm, "CAN_AMPLIFY", False)
    operator = ITERATIVE_OPERATORS["motion blur"]
    observed = observe(operator)
    term = DataTerm(operator, observed, SIGMA, LINEAR_CURVE)
    first, second = (compute_relative_error(term, operator, observed, SIGMA**-2) for _ in range(2))
    assert second < 0.8 * first


@pytest.mark.parametrize("sign", [1, -1])
def test_inequality_has_the_derivatives_of_the_tobit_likelihood(sign):
    residuals = np.linspace(-1, 1, 9)

    def compute_loss(prediction):
        return -stats.norm.logcdf(sign * (prediction - residuals) / 0.5)

    actual, variances = data_term._linearize_inequalities(residuals, np.full(9, 0.25), sign)
    lower, centre, upper = map(compute_loss, (-1e-3, 0, 1e-3))
    np.testing.assert_allclose(actual / variances, (lower - upper) / 2e-3, 1e-3)
    np.testing.assert_allclose(1 / variances, (lower - 2 * centre + upper) / 1e-6, 1e-3)
