"""Half-quadratic splitting on one tile: least squares alternates with the adaptive mixture."""

import math
from dataclasses import dataclass

import numpy as np

from lfgmm.analysis.geometry import ParallaxGeometry
from lfgmm.core.levels import ToneCurve
from lfgmm.core.types import Array
from lfgmm.networks.refiner import Refiner
from lfgmm.operators import Operator
from lfgmm.priors import adaptive
from lfgmm.restoration.data_term import create_correction_solver
from lfgmm.restoration.iterative_denoiser import IterativeDenoiser
from lfgmm.restoration.robust_scale import compute_robust_rms

# All of these were tuned on the eight benchmark scenes. A strength is the standard deviation that
# the denoiser assumes, and is given as a fraction of the span of the levels.
STRENGTH_RATIO = 0.68  # between consecutive iterations
FINAL_CORRECTION_STRENGTH = 0.007  # the assumed error of the last denoised estimate
MIN_SIGMA = 1e-3  # of the span: noise-free data is still regularised
CONVERGENCE_TOLERANCE = 0.1  # of the last strength: the change of an iterate that has converged
GEOMETRY_UPDATE_ITERATION = 2


@dataclass(frozen=True)
class Schedule:
    """The denoiser's first and last strength, and the factor λ in μ = λ (sigma / strength)²."""

    first_strength: float
    last_strength: float
    prior_weight: float
    min_strength_per_sigma: float = 2.0
    max_final_weight: float = math.inf

    def compute_strengths(self, span: float, sigma: float) -> list[float]:
        """Return a geometric sequence, which is the shorter the greater the noise `sigma` is."""
        last = max(self.last_strength * span, self.min_strength_per_sigma * sigma)
        first = max(self.first_strength * span, last / STRENGTH_RATIO)
        count = 1 + round(math.log(last / first, STRENGTH_RATIO))
        return np.geomspace(first, last, count).tolist()


# A denoised observation has less noise than its sigma says, and its residual is mostly signal.
DENOISED_SCHEDULE = Schedule(0.2, 0.018, 0.12, min_strength_per_sigma=1.0, max_final_weight=0.1)
PER_VIEW_SCHEDULE = Schedule(0.2, 0.018, 0.12)
VIEW_MIXING_SCHEDULE = Schedule(0.07, 0.016, 0.4)  # unmixing views amplifies noise more


@dataclass(frozen=True)
class Observation:
    """The data term of one tile.

    Attributes
    ----------
    values : array
        y, with a channel axis.
    operator : Operator
        H, restricted to the tile.
    sigma : float or None
        The standard deviation of the noise. None estimates it from each iterate's residual.
    gain : float
        The RMS of an observed value for a light field of ones.
    is_observed : bool array, optional
        False where H has a row of zeros.
    """

    values: Array
    operator: Operator
    sigma: float | None
    gain: float = 1.0
    is_observed: Array | None = None

    def compute_residual(self, estimate: Array) -> Array:
        """Return y - Hx."""
        return self.values - self.operator.forward(estimate)

    def estimate_sigma(self, residual: Array) -> float:
        """Return `sigma`, or without it the RMS of `residual` on the observed values."""
        if self.sigma is not None:
            return self.sigma
        return compute_robust_rms(
            residual if self.is_observed is None else residual[self.is_observed]
        )


@dataclass(frozen=True)
class PlugAndPlaySolver:
    """The prior of the general solver, and the iteration.

    The denoiser sees values that `tone_curve` has compressed, whose levels span `span`, so that
    it treats dark and bright regions of HDR data alike. The data term stays linear.
    """

    schedule: Schedule
    geometry: ParallaxGeometry
    tone_curve: ToneCurve
    span: float
    refiner: Refiner

    def solve(self, observation: Observation, initial: Array, window: tuple[slice, ...]) -> Array:
        """Restore a tile (row, column, y, x, channel) of the views `window`, from `initial`."""
        solve_correction = create_correction_solver(observation.operator)
        estimate = initial
        residual = observation.compute_residual(estimate)
        sigma = self._get_sigma(observation, residual)
        strengths = self.schedule.compute_strengths(
            self.span, (observation.sigma or 0) / observation.gain
        )
        stack = self.geometry.create_view_stack(self.tone_curve.compress(initial), window)
        basis = adaptive.fit_colour_basis(stack.pixels)
        denoiser = IterativeDenoiser(
            self.geometry.compute_cost_volume(stack.unflatten(stack.pixels), window),
            stack.view_offsets,
        )
        previous_sample = None
        iteration = 0
        while strengths:
            strength = max(strengths.pop(0), sigma / observation.gain)
            weight = self.schedule.prior_weight * (sigma / strength) ** 2
            corrected = self.tone_curve.compress(estimate + solve_correction(residual, weight))
            sample = corrected[:, :, ::3, ::3].copy()
            if previous_sample is not None and strengths:
                change = compute_robust_rms(sample - previous_sample)
                if change < CONVERGENCE_TOLERANCE * strengths[-1]:
                    del strengths[:-1]  # the data determine the solution
            previous_sample = sample

            noisy = basis.to_planes(corrected.reshape(stack.pixels.shape)) / np.float32(strength)
            value_range = corrected.min() - self.span, corrected.max() + self.span
            del corrected, residual, estimate
            planes = denoiser.apply_mixture(noisy, len(strengths))
            denoiser.apply_refiner(self.refiner, noisy, planes, stack.valid_view_mask)
            del noisy
            planes *= np.float32(strength)
            compressed = stack.unflatten(basis.from_planes(planes))
            del planes
            if iteration == GEOMETRY_UPDATE_ITERATION and strengths:
                denoiser.set_cost_volume(self.geometry.compute_cost_volume(compressed, window))
            estimate = self.tone_curve.expand(compressed.clip(*value_range, out=compressed))
            residual = observation.compute_residual(estimate)
            sigma = self._get_sigma(observation, residual)
            iteration += 1
        # The denoiser also removes weak detail that the data determine well; this restores it.
        weight = (sigma / (FINAL_CORRECTION_STRENGTH * self.span)) ** 2
        return estimate + solve_correction(residual, min(weight, self.schedule.max_final_weight))

    def _get_sigma(self, observation: Observation, residual: Array) -> float:
        return max(observation.estimate_sigma(residual), MIN_SIGMA * self.span * observation.gain)
