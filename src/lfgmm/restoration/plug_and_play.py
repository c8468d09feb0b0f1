"""The plug-and-play iteration on one tile, for every operator.

    r <- m r + (1 - m) / density * step(x),        x <- denoise(x + r, strength).

Where the data term corrects only a `density` of the error, as under a mask, its step is amplified
to stand for the rest, and accumulated with the momentum m. That is approximate message passing; at
a density of 1 it is half-quadratic splitting. The iteration is bounded: the strength exceeds the
level of r, and each estimate is clipped to a range that the observation sets.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.levels import ToneCurve
from lfgmm.core.lightfield import read_view
from lfgmm.core.types import Array
from lfgmm.core.view_stack import ViewStack
from lfgmm.networks.refiner import Refiner
from lfgmm.priors import adaptive
from lfgmm.priors.denoiser import Denoiser
from lfgmm.restoration.data_term import DataTerm
from lfgmm.restoration.iterative_denoiser import SinglePassDenoiser
from lfgmm.restoration.problem import InverseProblem, IterationOptions
from lfgmm.restoration.robust_scale import compute_robust_rms, draw_sample_indices
from lfgmm.stereo.sweep import CostVolume

# These were tuned on two rendered scenes and a few crops of real ones. A strength is the standard
# deviation that the denoiser assumes; the first and the last are fractions of the levels' span.
FIRST_STRENGTH = 0.2
WARM_STRENGTH = 0.1  # the first, if the initial estimate has detail that is worth keeping
LAST_STRENGTH = 0.014
STRENGTH_PER_CORRECTION = 1.3  # at least; a weaker denoiser passes the amplified residual
DEVIATION_PER_STRENGTH = 3.5  # the error that the data term assumes, whose tails are heavy
MAX_DEVIATION = 0.5  # of the span: no error exceeds the contrast of the scene
MIN_CHROMA_STRENGTH = 0.2  # relative to that of the first colour axis
MAX_MOMENTUM = 0.55
MAX_STEP_SIZE = 1.6  # times (1 + momentum); 2 is the limit of stability
BASE_ITERATION_COUNT = 7
ITERATIONS_PER_SPARSITY = 2.4  # further iterations, divided by the density
GEOMETRY_UPDATE_ITERATIONS = (2, 7)
HDR_KNEE = 3  # times the upper quartile of the values, above the black level

COARSE_STRIDE = 4  # of the patches: the largest at which they overlap
FINAL_STRIDE = 2
MIN_ITERATION_COUNT = 2  # besides those for the sparsity
MAX_ITERATION_COUNT = 18
MAX_DYNAMIC_RANGE = 1000  # of the span over the knee


@dataclass(frozen=True)
class PlugAndPlaySolver:
    """The prior and the schedule that all tiles of a problem share.

    Attributes
    ----------
    tone_curve : ToneCurve
        The denoiser sees values that it has compressed, and so treats dark and bright regions of
        HDR data alike. The data term stays linear.
    span : float
        Of the compressed levels.
    first_strength, last_strength : float
        On the same scale. The first removes the error of the initial estimate, and its detail.
    refined_fraction : float
        Of the iterations, the last ones, that apply `refiner`. It triples the cost of each.
    """

    tone_curve: ToneCurve
    span: float
    first_strength: float
    last_strength: float
    refiner: Refiner
    options: IterationOptions
    refined_fraction: float = 1.0

    def iterate(
        self,
        data_term: DataTerm,
        initial: ViewStack,
        cost_volume: CostVolume,
        compute_costs: Callable[[Array], CostVolume],
        value_range: tuple[float, float],
    ) -> Iterator[Array]:
        """Yield the estimate (row, column, y, x, channel) after each iteration.

        `cost_volume` is that of `initial`; `compute_costs` updates it from grey views (view, y, x).
        """
        estimate = np.ascontiguousarray(np.moveaxis(initial.unflatten(initial.pixels), -1, 0))
        compressed = self.tone_curve.compress(estimate)
        compressed_range = self.tone_curve.compress(np.array(value_range, np.float32))
        basis = adaptive.fit_colour_basis(self.tone_curve.compress(initial.pixels))
        density = data_term.compute_density()
        momentum = np.minimum(MAX_MOMENTUM, 1 - density, dtype=np.float32)
        step_size = np.minimum((1 - momentum) / density, MAX_STEP_SIZE * (1 + momentum))
        strengths = self._plan_strengths(float(np.mean(density)), data_term.noise_level)
        correction = np.zeros_like(estimate)
        noise_level = 0.0
        for iteration, planned_strength in enumerate(strengths):
            remaining_count = len(strengths) - 1 - iteration
            strength = max(planned_strength, noise_level)
            deviation = min(DEVIATION_PER_STRENGTH * strength, MAX_DEVIATION * self.span)
            step, noise_level = data_term.compute_step(estimate, deviation)
            if compressed is not estimate:
                step = self.tone_curve.compress(estimate + step) - compressed
            correction *= momentum
            correction += step_size * step
            del step, estimate
            axis_levels = _measure_axis_levels(correction, basis)
            strength = max(planned_strength, noise_level, STRENGTH_PER_CORRECTION * axis_levels[0])
            if not axis_levels[0]:  # the initial estimate fits; its error is in its detail
                axis_levels = _measure_axis_levels(compressed - np.roll(compressed, 1, -1), basis)
            axis_scales = (axis_levels / (axis_levels[0] or 1)).clip(MIN_CHROMA_STRENGTH)

            denoiser = SinglePassDenoiser(
                cost_volume,
                self.refiner if remaining_count < self.refined_fraction * len(strengths) else None,
                COARSE_STRIDE if remaining_count else FINAL_STRIDE,
                iteration,
            )
            noisy = compressed + correction
            del compressed
            compressed = _denoise_colour_axes(
                denoiser, initial, noisy, basis, axis_scales, self.options.strength * strength
            )
            del noisy
            compressed.clip(*compressed_range, out=compressed)
            if iteration in GEOMETRY_UPDATE_ITERATIONS and remaining_count:
                cost_volume = compute_costs(compressed.mean(0).reshape(initial.pixels.shape[:3]))
            estimate = self.tone_curve.expand(compressed)
            if not remaining_count:
                deviation = self.last_strength / 2 / self.options.strength
                estimate = estimate + data_term.compute_final_step(estimate, deviation)
                estimate.clip(*value_range, out=estimate)
            yield np.moveaxis(estimate, 0, -1)

    def _plan_strengths(self, density: float, noise_level: float) -> list[float]:
        """Return a geometric sequence: the longer the lower `density`, and down to the noise."""
        last = max(self.last_strength, noise_level)
        # Noise ends the sequence early, and HDR extends it.
        extent = math.log(FIRST_STRENGTH * self.span / last, FIRST_STRENGTH / LAST_STRENGTH)
        count = max(
            BASE_ITERATION_COUNT * extent, MIN_ITERATION_COUNT + ITERATIONS_PER_SPARSITY / density
        )
        count = min(round(count), MAX_ITERATION_COUNT)
        first = max(self.first_strength, last)
        return np.geomspace(last, first, self.options.iteration_count or count)[::-1].tolist()


def create_solver(
    analysis: SceneAnalysis, problem: InverseProblem, is_warm_start: bool
) -> PlugAndPlaySolver:
    """Scale the schedule to the scene. `is_warm_start` keeps more of the initial estimate.

    If highlights far exceed the rest of the scene, the tone curve's knee lies just above the rest.
    """
    valid_indices = np.argwhere(analysis.valid_view_mask)
    view = read_view(analysis.lf, valid_indices[len(valid_indices) // 2])
    curve = analysis.tone_curve
    knee = HDR_KNEE * (float(np.quantile(view, 0.75)) - curve.black)
    if 2 * knee < np.quantile(view, 0.999) - curve.black:
        curve = curve._replace(knee=min(curve.knee, max(knee, analysis.span / MAX_DYNAMIC_RANGE)))
    span = curve.compress_levels(analysis.levels).span
    return PlugAndPlaySolver(
        curve,
        span,
        (WARM_STRENGTH if is_warm_start else FIRST_STRENGTH) * span,
        LAST_STRENGTH * min(span, curve.knee),
        Refiner.resolve_prior(problem.prior),
        problem.options,
    )


def _measure_axis_levels(estimate: Array, basis: adaptive.ColourBasis) -> Array:
    """Return the RMS of `estimate` (channel, ...) along each colour axis."""
    colours = estimate.reshape(len(estimate), -1)
    sample = basis.axes.T @ colours[:, draw_sample_indices(colours.shape[1])]
    return np.array([compute_robust_rms(values) for values in sample], np.float32)


def _denoise_colour_axes(
    denoiser: Denoiser,
    stack: ViewStack,
    noisy: Array,
    basis: adaptive.ColourBasis,
    axis_scales: Array,
    strength: float,
) -> Array:
    """Denoise `noisy` (channel, ...) with `strength` times `axis_scales` on the colour axes."""
    colours = noisy.reshape(len(noisy), -1)
    colours -= basis.mean[:, None]
    planes = ((basis.axes / axis_scales).T @ colours).reshape(-1, *stack.pixels.shape[:3])
    views = denoiser.denoise(replace(stack, pixels=np.moveaxis(planes, 0, -1)), strength)
    np.matmul(basis.axes * axis_scales, np.moveaxis(views, -1, 0).reshape(colours.shape), colours)
    colours += basis.mean[:, None]
    return colours.reshape(noisy.shape)
