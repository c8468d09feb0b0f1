"""Deconvolution of one tile, whose observation is itself a light field.

Deconvolution amplifies whatever the blur cannot have produced. So noise and defective pixels are
removed first, saturated values are extrapolated, and the remainder sets the regularisation.
"""

from dataclasses import dataclass, replace

import numpy as np

from lfgmm.analysis import SceneAnalysis
from lfgmm.analysis.geometry import ParallaxGeometry
from lfgmm.core.conjugate_gradients import solve_conjugate_gradients
from lfgmm.core.types import Array
from lfgmm.execution.tiling import Tile
from lfgmm.imaging.filters import min_3x3
from lfgmm.imaging.resampling import upsample_bicubic
from lfgmm.networks.refiner import Refiner
from lfgmm.noise import Noise
from lfgmm.noise.estimation import is_negligible, resolve_noise
from lfgmm.operators import Operator
from lfgmm.restoration.data_term import create_correction_solver
from lfgmm.restoration.denoising import denoise_view_stack
from lfgmm.restoration.plug_and_play import (
    DENOISED_SCHEDULE,
    Observation,
    PlugAndPlaySolver,
)
from lfgmm.restoration.problem import InverseProblem
from lfgmm.restoration.robust_scale import compute_robust_rms

# All of these were tuned on the eight benchmark scenes.
STOPBAND_WEIGHT = 3e-5  # the squared frequency response below which the blur passes no signal
EXPECTED_STOPBAND_FRACTION = 0.12  # of white noise, that remains there after denoising
SIGMA_PER_STOPBAND_EXCESS = 35
MAX_MODEL_ERROR = 0.15  # of the span of the levels
MIN_SPIKE_PER_RMS = 5
MIN_SPIKE = 0.01  # of the span of the levels
INTERPOLATION_WEIGHT = 0.003
SPIKE_ITERATION_COUNT = 3  # of conjugate gradients; wide regions need more
SATURATION_ITERATION_COUNT = 30
MIN_SATURATED_FRACTION = 0.002  # in regions of 3x3 pixels; the denoiser handles smaller ones
EXTRAPOLATION_ERROR = 0.3  # relative to the amount by which saturated values are raised


class Stopband:
    """The frequencies of an observation that a blur does not transmit."""

    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        self._solve_correction = create_correction_solver(operator)

    def extract(self, observed: Array) -> Array:
        """Return the component of `observed` in the stopband."""
        smooth = self._operator.forward(upsample_bicubic(observed, self._operator.scale, (2, 3)))
        return self._apply_inverse_gram(observed - smooth, STOPBAND_WEIGHT)

    def crop_borders(self, images: Array) -> Array:
        """Remove the pixels at which a tile's mirrored borders cause stopband energy."""
        top, left = (min((self._operator.reach or 0) + 2, n // 4) for n in images.shape[2:4])
        return images[:, :, top : -top or None, left : -left or None]

    def interpolate(self, observed: Array, is_unknown: Array, iteration_count: int) -> Array:
        """Replace the unknown values by those that minimise y'(HH' + μI)⁻¹(I - HH')y.

        That is the high-pass energy of the deconvolved light field, which a spike or a clipped edge
        inflates.
        """

        def apply_matrix(values: Array) -> Array:
            detail = values - self._operator.forward(self._operator.adjoint(values))
            return self._apply_inverse_gram(detail, INTERPOLATION_WEIGHT) * is_unknown

        rhs = -apply_matrix(observed - np.median(observed[is_unknown]))
        return observed + solve_conjugate_gradients(
            apply_matrix, rhs, np.zeros_like(rhs), iteration_count, tolerance=0.005
        )

    def _apply_inverse_gram(self, values: Array, weight: float) -> Array:
        """Return μ (HH' + μI)⁻¹ `values`, with μ = `weight`."""
        return values - self._operator.forward(self._solve_correction(values, weight))


@dataclass(frozen=True)
class DeconvolutionJob:
    """Restores a blurred tile. `noise` is None if it is negligible."""

    solver: PlugAndPlaySolver
    observed_geometry: ParallaxGeometry
    noise: Noise | None
    is_noise_estimated: bool
    saturation_levels: Array

    def __call__(self, data: tuple[Array, Operator], tile: Tile) -> Array:
        """Return the inner region of the tile whose observation and operator are `data`."""
        observed, operator = data
        if not self.solver.span:
            return tile.crop(upsample_bicubic(observed, operator.scale, (2, 3)))
        is_saturated = observed >= self.saturation_levels
        observed, sigma = self._denoise(observed, is_saturated, tile)
        band = Stopband(operator)
        if min_3x3(np.moveaxis(is_saturated, -1, 0).view(np.int8)).mean() > MIN_SATURATED_FRACTION:
            extrapolated = band.interpolate(observed, is_saturated, SATURATION_ITERATION_COUNT)
            increase = (extrapolated - observed).clip(0)
            observed = observed + increase
            sigma += min(
                EXTRAPOLATION_ERROR * compute_robust_rms(increase),
                MAX_MODEL_ERROR * self.solver.span,
            )
        if self.is_noise_estimated:
            observed, sigma = self._account_for_model_error(observed, sigma, band)
        initial = upsample_bicubic(observed, operator.scale, (2, 3))
        observation = Observation(observed, operator, sigma)
        return tile.crop(self.solver.solve(observation, initial, tile.views))

    def _denoise(self, observed: Array, is_saturated: Array, tile: Tile) -> tuple[Array, float]:
        """Return the denoised tile, and the RMS of what was removed on the tone curve's scale.

        A data term that assumes less noise than that fits what remains of it.
        """
        if self.noise is None:
            return observed, 0.0
        geometry = self.observed_geometry
        stack = geometry.create_view_stack(observed, tile.views)
        views = denoise_view_stack(stack, self.noise, geometry.disparity_range, self.solver.refiner)
        compress = self.solver.tone_curve.compress
        denoised = stack.unflatten(views)
        removed = compress(observed) - compress(denoised)
        return denoised, compute_robust_rms(
            removed if is_saturated.all() else removed[~is_saturated]
        )

    def _account_for_model_error(
        self, observed: Array, sigma: float, band: Stopband
    ) -> tuple[Array, float]:
        """Repair isolated errors that the denoiser kept, and add widespread ones to `sigma`.

        Both show in the stopband: weak hot pixels, JPEG artefacts, or a wrong kernel.
        """
        span = self.solver.span
        compress = self.solver.tone_curve.compress
        error = abs(compress(observed) - compress(observed - band.extract(observed)))
        error_rms = compute_robust_rms(band.crop_borders(error))
        is_spike = error > max(MIN_SPIKE_PER_RMS * error_rms, sigma, MIN_SPIKE * span)
        if band.crop_borders(is_spike).any():
            observed = band.interpolate(observed, is_spike, SPIKE_ITERATION_COUNT)
        excess = max(error_rms - EXPECTED_STOPBAND_FRACTION * sigma, 0)
        return observed, sigma + min(SIGMA_PER_STOPBAND_EXCESS * excess, MAX_MODEL_ERROR * span)


def create_deconvolution_job(
    problem: InverseProblem, statistics: SceneAnalysis, refiner: Refiner
) -> DeconvolutionJob:
    """Create the job from the noise model, levels and geometry of the observed light field."""
    noise = resolve_noise(problem.observed, problem.sigma, statistics, problem.executor)
    geometry = statistics.geometry
    low, high = (problem.operator.scale * value for value in geometry.disparity_range)
    solver = PlugAndPlaySolver(
        DENOISED_SCHEDULE,
        replace(geometry, disparity_range=(low, high)),
        statistics.tone_curve,
        statistics.tone_curve.compress_levels(statistics.levels).span,
        refiner,
    )
    return DeconvolutionJob(
        solver,
        geometry,
        None if is_negligible(noise, statistics) else noise,
        problem.sigma is None,
        statistics.clipping_levels[1],
    )
