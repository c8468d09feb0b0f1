"""The general linear inverse problem: what all tiles share, and the job of one tile."""

import numbers
from dataclasses import dataclass, replace

import numpy as np

from lfgmm.analysis import SceneAnalysis
from lfgmm.analysis.geometry import ParallaxGeometry
from lfgmm.analysis.order import ViewOrder
from lfgmm.core.levels import Levels
from lfgmm.core.lightfield import as_float, read_region
from lfgmm.core.types import Array
from lfgmm.core.validation import check_finite
from lfgmm.execution.tiling import Tile
from lfgmm.imaging.colour import to_grey
from lfgmm.noise import Noise
from lfgmm.noise.estimation import check_optional_sigma, resolve_noise
from lfgmm.noise.observation import WeightedObservation, weigh_observation
from lfgmm.operators import Operator
from lfgmm.restoration.data_term import DataTerm
from lfgmm.restoration.initial_estimate import compute_initial_estimate, probe_parallax
from lfgmm.restoration.operator_tiling import (
    MIN_MARGIN,
    create_observation_reader,
    create_whole_tile,
    plan_operator_tiles,
)
from lfgmm.restoration.plug_and_play import PlugAndPlaySolver, create_solver
from lfgmm.restoration.problem import InverseProblem
from lfgmm.restoration.subspace_tiling import SubspaceSolver
from lfgmm.stereo.sweep import CostVolume

# The range of a result beyond that of the initial estimate, in spans of the levels.
MAX_OVERSHOOT = 10  # a saturated or blurred highlight is far brighter than its observation
MAX_UNDERSHOOT = 2
HDR_UNDERSHOOT = 0.25  # in knees, because there the highlights set the span


def solve_general_problem(problem: InverseProblem) -> None:
    """Solve by plug and play: in tiles if the operator is local, and otherwise in one piece."""
    operator = problem.operator
    analysis = _analyze_scene(problem)
    initial = analysis.lf if problem.initial is None else problem.initial
    solver = create_solver(analysis, problem, operator.mixes_views or problem.initial is not None)
    knee = solver.tone_curve.knee
    undershoot = HDR_UNDERSHOOT * knee if knee < analysis.span else MAX_UNDERSHOOT * analysis.span
    value_range = (
        float(analysis.extremes.min()) - undershoot,
        float(analysis.extremes.max()) + MAX_OVERSHOOT * analysis.span,
    )
    job = _RestorationJob(solver, analysis.geometry, _resolve_noise(problem, analysis), value_range)
    read_observation = create_observation_reader(problem.observed, operator)

    def read_tile(tile: Tile) -> tuple[Array, Operator, Array]:
        return *read_observation(tile), read_region(initial, tile.outer)

    tiles = plan_operator_tiles(operator, max(analysis.geometry.halo, MIN_MARGIN))
    if problem.options.callback is not None:
        tiles = [create_whole_tile(operator.input_shape)]
    problem.executor.write_tiles(problem.out, job, read_tile, tiles, "restoring")


def solve_subspace_problem(problem: InverseProblem) -> None:
    """Apply the subspace method to any operator that acts within patches."""
    observed = problem.observed
    operator = problem.operator
    SubspaceSolver(0, Levels(0, 1), ViewOrder(), problem.prior).check_operator(operator)
    analysis = SceneAnalysis(observed)
    # Mixed views show no parallax, so their order can only be found by fitting planes.
    order = probe_parallax(observed, operator)[0] if operator.mixes_views else analysis.order
    sigma = resolve_noise(observed, problem.sigma, analysis, problem.executor).sigma
    solver = SubspaceSolver(sigma, analysis.levels, order, problem.prior)
    solver.restore(observed, operator, problem.out, problem.executor)


def _analyze_scene(problem: InverseProblem) -> SceneAnalysis:
    """Analyse a first estimate of x: the caller's, unless that is constant or y shows the scene."""
    if problem.initial is not None and not problem.operator.is_filter:
        analysis = SceneAnalysis(problem.initial, problem.executor)
        if analysis.span:
            return analysis
    return SceneAnalysis(compute_initial_estimate(problem), problem.executor)


def _resolve_noise(problem: InverseProblem, analysis: SceneAnalysis) -> Noise | float | None:
    """Return the sensor model if y is a light field, and otherwise the validated `sigma`."""
    observed = problem.observed
    if not problem.operator.is_filter:
        # A sigma below 1 is always plausible, so the observation is read only for a larger one.
        is_large = isinstance(problem.sigma, numbers.Real) and problem.sigma >= 1
        peak = float(np.abs(as_float(observed)).max()) if is_large else 0.0
        return check_optional_sigma(problem.sigma, observed.dtype, peak)
    if analysis.lf is not observed:
        analysis = SceneAnalysis(observed, problem.executor)
    return resolve_noise(observed, problem.sigma, analysis, problem.executor)


@dataclass(frozen=True)
class _RestorationJob:
    """Restores one tile. `noise` is a sensor model, a standard deviation, or None if unknown."""

    solver: PlugAndPlaySolver
    geometry: ParallaxGeometry
    noise: Noise | float | None
    value_range: tuple[float, float]

    def __call__(self, data: tuple[Array, Operator, Array], tile: Tile) -> Array:
        observed, operator, initial = data
        check_finite(observed, "the observation")
        check_finite(initial, "initial")
        if not self.solver.span:
            return tile.crop(initial.clip(*self.value_range))
        geometry = self.geometry
        tone_curve = self.solver.tone_curve
        stack = geometry.create_view_stack(initial, tile.views)
        noise: WeightedObservation | float | None
        if isinstance(self.noise, Noise):
            noise = self._weigh_observation(self.noise, observed, operator.scale, tile)
            if operator.scale == 1 and noise.is_defect.any():
                stack = replace(stack, pixels=np.where(noise.is_defect, noise.values, stack.pixels))
        else:
            noise = self.noise
        data_term = DataTerm(operator, observed, noise, tone_curve)
        del noise

        def compute_costs(grey: Array) -> CostVolume:
            return geometry.compute_cost_volume(stack.unflatten(grey[..., None]), tile.views)

        cost_volume = compute_costs(to_grey(tone_curve.compress(stack.pixels)))
        for estimate in self.solver.iterate(
            data_term, stack, cost_volume, compute_costs, self.value_range
        ):
            self.solver.options.report_estimate(estimate)
        return tile.crop(estimate)

    def _weigh_observation(
        self, noise: Noise, observed: Array, scale: int, tile: Tile
    ) -> WeightedObservation:
        low, high = (disparity / scale for disparity in self.geometry.disparity_range)
        stack = self.geometry.create_view_stack(observed, tile.views)
        return weigh_observation(stack, noise, (low, high))
