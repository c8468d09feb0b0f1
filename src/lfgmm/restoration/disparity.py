"""The methods of `estimate_disparity`."""

from dataclasses import dataclass

import numpy as np

from lfgmm.analysis.statistics import LightFieldStatistics, ParallaxGeometry
from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array, Sliceable
from lfgmm.execution.executor import TileExecutor
from lfgmm.priors.disparity import DisparityPrior
from lfgmm.restoration.subspace_tiling import SubspaceSolver
from lfgmm.stereo.pipeline import estimate_all_disparities, estimate_view_disparity


@dataclass(frozen=True)
class DisparityProblem:
    """The validated arguments of `estimate_disparity`."""

    lf: Sliceable
    statistics: LightFieldStatistics
    geometry: ParallaxGeometry
    all_views: bool
    confidence: bool
    prior: DisparityPrior | None
    executor: TileExecutor


def solve_disparity(problem: DisparityProblem) -> Array | tuple[Array, Array]:
    """Apply the default method."""
    lf, geometry = problem.lf, problem.geometry
    disparity, confidence = estimate_view_disparity(lf, geometry, np.zeros(2), problem.executor)
    if problem.all_views:
        disparity = estimate_all_disparities(lf, geometry, disparity, problem.executor)
    return (disparity, confidence) if problem.confidence else disparity


def solve_subspace_disparity(problem: DisparityProblem) -> Array:
    """Average, per pixel, the integer disparities that the subspace method selects for patches."""
    if problem.all_views or problem.confidence:
        raise ParameterError(
            Parameter("method", "subspace"),
            " gives one map and no confidence; omit it, or omit ",
            Parameter("all_views" if problem.all_views else "confidence", True),
        )
    solver = SubspaceSolver(0, problem.statistics.levels, problem.geometry.order, problem.prior)
    return solver.estimate_disparity(problem.lf, problem.executor)
