"""Inpainting of one tile by approximate message passing, with the adaptive mixture as denoiser."""

import numpy as np
from scipy import ndimage

from lfgmm.core.types import Array
from lfgmm.core.view_stack import ViewStack
from lfgmm.imaging.filters import sum_3x3
from lfgmm.networks.refiner import Refiner
from lfgmm.priors import adaptive
from lfgmm.restoration.hole_filling import compute_hole_aware_costs
from lfgmm.restoration.iterative_denoiser import FINAL_STRIDES, IterativeDenoiser
from lfgmm.restoration.robust_scale import compute_robust_rms
from lfgmm.stereo.sweep import CostVolume

# All of these were tuned on the eight benchmark scenes. A strength is the standard deviation that
# the denoiser assumes.
FIRST_STRENGTH = 0.21  # of the span of the levels
LAST_STRENGTH = 0.012
MIN_STRENGTH_PER_RESIDUAL = 1.25  # a weaker denoiser passes the amplified residual, and diverges
MIN_CHROMA_STRENGTH = 0.2  # relative to that of the first colour axis
MAX_MOMENTUM = 0.55
MAX_STEP_SIZE = 1.6  # times (1 + momentum); 2 is the limit of stability
DENSITY_WINDOW_SIZE = 15
BASE_ITERATION_COUNT = 3.4
ITERATIONS_PER_SPARSITY = 1.45  # further iterations, divided by the fraction of known pixels
MAX_ITERATION_COUNT = 18
GEOMETRY_UPDATE_ITERATIONS = (2, 7)
REFINED_FRACTION = 0.22  # of the planned iterations, the last ones
MIN_CONVERGED_ITERATION = 5  # the residual rises at first, while the momentum builds up
CONVERGED_RATIO = 0.96  # between residuals two iterations apart, which is a cluster's lifetime
CONVERGING_RATIO = 0.8
RESIDUAL_PRIOR_WEIGHT = 12  # of a zero residual; an adjacent known pixel has a weight of 6


def solve_masked_stack(
    stack: ViewStack,
    known: Array,
    cost_volume: CostVolume,
    disparity_range: tuple[float, float],
    span: float,
    sigma: float,
    refiner: Refiner,
) -> Array:
    """Estimate views (view, y, x, channel) from their `known` (view, y, x) pixels.

    The other pixels of `stack` are the initial estimate. The residual on the known pixels is
    amplified to stand for the missing ones too, and accumulated with momentum. The denoiser's input
    then has roughly white noise, whose level falls with each iteration, but not below `sigma`.
    """
    basis = adaptive.fit_colour_basis(stack.pixels)
    observed = basis.to_planes(stack.pixels)
    density = ndimage.uniform_filter(known.astype(np.float32), DENSITY_WINDOW_SIZE, axes=(1, 2))
    density = density.clip(1e-3, 1)
    momentum = np.minimum(MAX_MOMENTUM, 1 - density)
    step_size = known * np.minimum((1 - momentum) / density, MAX_STEP_SIZE * (1 + momentum))
    schedule = _plan_strengths(
        span, float(density.mean() if known.all() else density[~known].mean())
    )
    refined_count = round(REFINED_FRACTION * len(schedule))
    del density

    denoiser = IterativeDenoiser(cost_volume, stack.view_offsets)
    estimate = observed
    correction = np.zeros_like(observed)
    # There is no residual yet, so the detail of each colour axis sets their relative strengths.
    residual_levels = _measure_axis_levels(observed - np.roll(observed, 1, 3))
    level_history: list[float] = []
    iteration = 0
    while schedule:
        strength = schedule.pop(0)
        if iteration:
            correction *= momentum
            correction += step_size * (observed - estimate)
            residual_levels = _measure_axis_levels(correction)
            level = float(residual_levels[0])
            level_history.append(level)
            if (
                iteration >= MIN_CONVERGED_ITERATION
                and MIN_STRENGTH_PER_RESIDUAL * level > strength
            ):
                _adapt_schedule(schedule, iteration, level / (level_history[-3] or level))
            strength = max(strength, MIN_STRENGTH_PER_RESIDUAL * level)
        ratios = (residual_levels / (residual_levels[0] or 1)).clip(MIN_CHROMA_STRENGTH)
        strengths = np.maximum(strength * ratios, sigma).astype(np.float32)[:, None, None, None]

        noisy = estimate + correction
        noisy /= strengths
        estimate = denoiser.apply_mixture(noisy, len(schedule))
        if len(schedule) < refined_count:
            denoiser.apply_refiner(refiner, noisy, estimate, stack.valid_view_mask)
        estimate *= strengths
        del noisy
        if iteration in GEOMETRY_UPDATE_ITERATIONS and schedule:
            denoiser.set_cost_volume(
                compute_hole_aware_costs(estimate[0], known, stack, disparity_range)
            )
        iteration += 1
    if not sigma:
        for plane, observed_plane in zip(estimate, observed, strict=True):
            plane += _interpolate_residual((observed_plane - plane) * known, known)
    return basis.from_planes(estimate)


def _plan_strengths(span: float, density: float) -> list[float]:
    """Return a geometric sequence, which is the longer the lower the `density` of known pixels."""
    count = round(BASE_ITERATION_COUNT + ITERATIONS_PER_SPARSITY / density)
    strengths = np.geomspace(FIRST_STRENGTH, LAST_STRENGTH, min(count, MAX_ITERATION_COUNT))
    return (span * strengths).tolist()


def _adapt_schedule(schedule: list[float], iteration: int, residual_ratio: float) -> None:
    """Shorten or extend the remaining `schedule`, once the residual exceeds the planned strength.

    A residual that has stopped falling is the data's own noise; one that still falls fast is not.
    """
    final_count = len(FINAL_STRIDES)
    if residual_ratio > CONVERGED_RATIO:
        del schedule[:-final_count]
    elif (
        residual_ratio < CONVERGING_RATIO
        and len(schedule) == final_count
        and iteration + final_count + 1 < MAX_ITERATION_COUNT
    ):
        schedule.insert(0, schedule[0])


def _measure_axis_levels(planes: Array) -> Array:
    return np.array([compute_robust_rms(plane) for plane in planes])


def _interpolate_residual(residual: Array, known: Array) -> Array:
    """Predict each pixel's residual from those of its known neighbours in the same view.

    This recovers what is particular to a view, such as its exposure. The coefficient is regressed
    on the known pixels, so it is 0 if the residual is white noise.
    """
    weights = known.astype(np.float32)
    limit = 3 * compute_robust_rms(residual[known])
    residual = residual.clip(-limit, limit)
    neighbour_sum, neighbour_weight = (
        sum_3x3(sum_3x3(values)) - 9 * values for values in (residual, weights)
    )
    prediction = neighbour_sum / (neighbour_weight + RESIDUAL_PRIOR_WEIGHT)
    energy = np.square(prediction[known]).sum(dtype=np.float64)
    covariance = (prediction * residual).sum(dtype=np.float64)
    return np.float32(np.clip(covariance / (energy or 1), 0, 1.5)) * prediction
