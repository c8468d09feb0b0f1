"""The weighted data term of one tile, and its proximal step.

For an estimate z, the step is the c that minimises

    sum (y - H(z + c))² / variance  +  sum c² / deviation².

An estimate has the axes (channel, row, column, y, x), so that its planes are contiguous.
"""

import math

import numpy as np
from scipy import ndimage, special

from lfgmm.core.conjugate_gradients import solve_conjugate_gradients
from lfgmm.core.levels import ToneCurve
from lfgmm.core.types import Array
from lfgmm.imaging.filters import max_3x3, min_3x3, sum_3x3
from lfgmm.noise.observation import WeightedObservation
from lfgmm.operators import Operator
from lfgmm.restoration.robust_scale import compute_robust_rms, draw_sample_indices

# These were tuned on two rendered scenes and a few crops of real ones.
MODEL_ERROR = 0.3  # the fraction of an estimate's residual that counts as noise
SATURATED_DEVIATION = 5  # added to the relative deviation of a pixel in a saturated region
MIN_ERROR_PER_NOISE = 1.25  # a greater remainder after a step is an error of the model
MAX_AMPLIFICATION = 2.5  # the deviation per error of the model; a step amplifies it by half of this
DENSITY_WINDOW_SIZE = 15  # pixels

MIN_DAMPING = 1e-5  # relative to H'H: less amplifies the rounding errors of float32
MAX_ITERATION_COUNT = 100  # of conjugate gradients
TOLERANCE = 0.3  # of conjugate gradients, in units of the weakest signal that the step resolves


class DataTerm:
    """An observation y of one tile, its operator H and its noise.

    `noise` is a standard deviation, or what the sensor model says about each value, which then
    replaces `values`. If it is None, the residual of each estimate is taken as the noise.
    `tone_curve` is the scale on which the estimate's error is uniform.
    """

    CAN_AMPLIFY = True  # whether a step can exceed the residual

    def __init__(
        self,
        operator: Operator,
        values: Array,
        noise: WeightedObservation | float | None,
        tone_curve: ToneCurve,
    ) -> None:
        self._operator = operator
        self._tone_curve = tone_curve
        self._residual_fraction = 1.0 if noise is None else MODEL_ERROR
        self._previous_step: Array | None = None
        self._variances: Array | float = 0.0
        self._clipping: tuple[tuple[Array, ...], Array] | None = None
        self._clipped_fraction = np.zeros((), np.float32)
        self._saturated_fraction: Array | float = 0.0
        self._is_used: Array | None = None
        self._values = values
        if isinstance(noise, WeightedObservation):
            self._read_sensor_model(noise)
        elif noise is not None:
            self._variances = noise**2

        self._gain = 1.0
        self._constant_response: Array | float = 1.0
        self._measure_operator()
        heights = self._values - np.float32(tone_curve.black) * self._constant_response
        self._slopes = self._compute_slopes(heights / np.float32(self._gain))
        self._sample_indices = self._select_sample()
        self._noise_variance = float(np.median(self._get_sample(self._variances)))

    @property
    def noise_level(self) -> float:
        """The typical standard deviation of the known noise, on the scale of the estimate."""
        return math.sqrt(self._noise_variance) / self._gain

    def compute_density(self) -> Array | float:
        """Return the local fraction of a constant error that one step corrects."""
        if self._operator.uniform or self._operator.is_filter:
            return 1.0
        weak_damping = (self._gain / 8) ** 2
        response = self._solve(np.asarray(self._constant_response), 1.0, weak_damping, 1.0)
        self._previous_step = None
        if self._operator.mixes_views:  # so does the denoiser, which spreads a step over them
            response = response.mean((1, 2), keepdims=True)
        return smooth_density(response)

    def compute_step(self, estimate: Array, deviation: float) -> tuple[Array, float]:
        """Return the step from `estimate`, and the noise level that it assumed.

        `deviation` is that of the estimate's error after the tone curve. Beyond the knee, it and
        the model error grow with the brightness, so a highlight cannot ring into its surroundings.
        """
        residual = self._values - self._forward(estimate)
        model_variance = max(
            (self._residual_fraction * compute_robust_rms(self._sample_residual(residual))) ** 2,
            MIN_DAMPING * (self._gain * deviation) ** 2,
        )
        slopes = self._compute_slopes(estimate - np.float32(self._tone_curve.black))
        # The added deviation falls as that of the estimate nears the noise, which it would amplify.
        added_deviation = SATURATED_DEVIATION * max(1 - 2 * self.noise_level / deviation, 0)
        slopes = slopes * (1 + added_deviation * self._saturated_fraction)
        step = self._solve_weighted(residual, model_variance, deviation, slopes)
        if self.CAN_AMPLIFY:
            # What even the step leaves unexplained is an error of the model, as of a wrong kernel.
            # The denoiser keeps what all views share, so the step must not amplify it. The median
            # ignores the borders, where a tile does not fit the operator.
            remainder = self._sample_residual(residual - self._forward(step))
            error = float(np.median(abs(remainder)) / special.ndtri(0.75))
            if error**2 > MIN_ERROR_PER_NOISE**2 * (self._noise_variance + model_variance):
                model_variance = error**2
                deviation = min(deviation, MAX_AMPLIFICATION * error / self._gain)
                step = self._solve_weighted(residual, model_variance, deviation, slopes)
        return step, math.sqrt(self._noise_variance + model_variance) / self._gain

    def compute_final_step(self, estimate: Array, deviation: float) -> Array:
        """Return the weak detail that the denoiser removed, as far as the data determine it."""
        return self.compute_step(estimate, deviation)[0]

    def _measure_operator(self) -> None:
        """Find the gain of H, its response to a constant, and the values that it leaves out."""
        if self._operator.is_filter:
            self._values = make_planar(self._values)
            return
        shape = (self._operator.input_shape[4], *self._operator.input_shape[:4])
        self._constant_response = self._forward(np.ones(shape, np.float32))
        response = self._forward(0.5 + np.random.default_rng(0).random(shape, np.float32))
        self._is_used = None if response.all() else response != 0
        self._gain = compute_robust_rms(response[response != 0]) if response.any() else 1.0

    def _read_sensor_model(self, observation: WeightedObservation) -> None:
        shape = self._values.shape
        self._values = observation.values.reshape(shape)
        variances = observation.variances.reshape(shape)
        self._variances = float(variances.flat[0])
        if variances.min() < variances.max():
            # A variance that follows the value's own noise would bias the mean towards the dark.
            self._variances = _compute_local_mean(variances)
        if observation.is_defect.any():
            self._is_used = make_planar(~observation.is_defect.reshape(shape))
        is_saturated = observation.is_clipped_above.reshape(shape)
        is_clipped = is_saturated | observation.is_clipped_below.reshape(shape)
        if is_clipped.any():
            indices = np.nonzero(is_clipped)
            self._clipping = indices, np.where(is_saturated[indices], 1, np.float32(-1))
            # An inequality is only as certain as the estimate, and so is an exact value among
            # inequalities: alone, it would be deconvolved to a spike.
            self._clipped_fraction = _compute_local_mean(is_clipped)
            self._clipped_fraction[indices] = 1
        if is_saturated.any():
            # Noise clips scattered values too, but only a solid region can hide much greater ones.
            is_solid = max_3x3(min_3x3(min_3x3(np.moveaxis(is_saturated, -1, 0).astype(np.int8))))
            if is_solid.any():
                weights = np.moveaxis(is_solid, 0, -1) * np.float32(self._operator.scale**2)
                self._saturated_fraction = self._adjoint(weights).clip(0)

    def _solve_weighted(
        self, residual: Array, model_variance: float, deviation: float, slopes: Array | float
    ) -> Array:
        """Weight the residual relative to the typical variance, and solve."""
        variances = self._variances + model_variance * self._slopes**2
        if self._clipping is not None:
            indices, signs = self._clipping
            variances = variances + (deviation * self._clipped_fraction) ** 2
            residual = residual.copy("K")
            residual[indices], variances[indices] = _linearize_inequalities(
                residual[indices], variances[indices], signs
            )
        typical_variance = self._noise_variance + model_variance
        weights = typical_variance / variances
        if self._is_used is not None:
            weights = self._is_used * np.float32(weights)
        return self._solve(residual, weights, typical_variance / deviation**2, slopes)

    def _solve(
        self, residual: Array, weights: Array | float, damping: float, slopes: Array | float
    ) -> Array:
        """Solve (H'WH + `damping` / `slopes`²) c = H'W `residual`, with `weights` W."""
        dampings = damping / slopes**2
        rhs = self._adjoint(weights * residual)
        has_inverse = self._operator.has_exact_inverse and not np.ndim(slopes)

        def apply_matrix(step: Array) -> Array:
            product = self._adjoint(weights * self._forward(step))
            product += dampings * step
            return product

        def precondition(gradient: Array) -> Array:
            # An approximate inverse would move the step into the null space of H, where no later
            # step could correct it. So there is none but the exact one.
            if not has_inverse:
                return gradient * slopes**2 if np.ndim(slopes) else gradient
            lf = self._operator.solve_normal_equations(np.moveaxis(gradient, 0, -1), damping)
            return np.ascontiguousarray(np.moveaxis(lf, -1, 0))

        if has_inverse and not np.ndim(weights):
            return precondition(rhs)
        initial = np.zeros_like(rhs)
        if self._previous_step is not None:  # its best multiple; most of both is the same noise
            curvature = float(np.vdot(self._previous_step, apply_matrix(self._previous_step)))
            initial = self._previous_step * float(np.vdot(self._previous_step, rhs))
            initial /= curvature or 1.0
        # The weakest components that matter have the eigenvalue `damping`, unless preconditioned.
        resolution = math.sqrt(min(damping / self._gain**2, 1))
        self._previous_step = solve_conjugate_gradients(
            apply_matrix,
            rhs,
            initial,
            MAX_ITERATION_COUNT,
            precondition=precondition,
            tolerance=TOLERANCE * (TOLERANCE if has_inverse else min(resolution, TOLERANCE)),
        )
        return self._previous_step

    def _compute_slopes(self, heights: Array) -> Array | float:
        """Return the slope of the inverse tone curve at `heights` above the black level."""
        knee = self._tone_curve.knee
        if max(heights.max(), -heights.min()) <= knee:
            return 1.0
        return (abs(heights) / np.float32(knee)).clip(1)

    def _select_sample(self) -> tuple[Array, ...]:
        """Return the indices of some values that are neither unused nor clipped."""
        is_exact = np.ones(self._values.shape, bool)
        if self._is_used is not None:
            is_exact &= self._is_used
        if self._clipping is not None:
            is_exact[self._clipping[0]] = False
        flat_indices = np.flatnonzero(is_exact) if is_exact.any() else np.zeros(1, int)
        sample = flat_indices[draw_sample_indices(flat_indices.size)]
        return np.unravel_index(sample, is_exact.shape)

    def _get_sample(self, array: Array | float) -> Array:
        return np.broadcast_to(array, self._values.shape)[self._sample_indices]

    def _sample_residual(self, residual: Array) -> Array:
        return self._get_sample(residual) / self._get_sample(self._slopes)

    def _forward(self, estimate: Array) -> Array:
        return self._operator.forward(np.moveaxis(estimate, 0, -1))

    def _adjoint(self, observed: Array) -> Array:
        return np.ascontiguousarray(np.moveaxis(self._operator.adjoint(observed), -1, 0))


def smooth_density(response: Array) -> Array:
    """Return the local mean of `response` (channel, row, column, y, x), as a positive fraction."""
    return ndimage.uniform_filter(response, DENSITY_WINDOW_SIZE, axes=(3, 4)).clip(1e-3, 1)


def _compute_local_mean(lf: Array) -> Array:
    """Average (row, column, y, x, channel) over a triangular window of 5x5 pixels."""
    planes = np.ascontiguousarray(np.moveaxis(lf, -1, 0), np.float32)
    return np.moveaxis(sum_3x3(sum_3x3(planes)) / np.float32(81), 0, -1)


def _linearize_inequalities(
    residuals: Array, variances: Array, signs: Array
) -> tuple[Array, Array]:
    """Return the residuals and variances of the equalities that approximate clipped values.

    This is Newton's step on the Tobit likelihood -log Φ(margin). A violated inequality acts as an
    equality, and a satisfied one loses its weight. `signs` is 1 for a lower bound, else -1.
    """
    deviations = np.sqrt(variances)
    margins = (-signs * residuals / deviations).clip(-20, 5)  # beyond, float32 loses the tails
    hazards = math.sqrt(2 / math.pi) / special.erfcx(margins / -math.sqrt(2))
    gaps = hazards + margins
    return signs * deviations / gaps, variances / (hazards * gaps)


def make_planar(lf: Array) -> Array:
    """Return `lf` with the same axes, but stored channel by channel as an estimate is."""
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(lf, -1, 0)), 0, -1)
