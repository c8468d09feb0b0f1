"""The methods of `estimate_disparity`."""

from dataclasses import dataclass

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array
from lfgmm.priors.disparity import DisparityPrior
from lfgmm.restoration.subspace_tiling import SubspaceSolver


@dataclass(frozen=True)
class DisparityProblem:
    """The validated arguments of `estimate_disparity`."""

    analysis: SceneAnalysis
    all_views: bool
    confidence: bool
    prior: DisparityPrior | None


def solve_disparity(problem: DisparityProblem) -> Array | tuple[Array, Array]:
    """Apply the default method."""
    disparity, confidence = problem.analysis.estimate
    if problem.all_views:
        disparity = problem.analysis.estimate_all_disparities()
    return (disparity, confidence) if problem.confidence else disparity


def solve_subspace_disparity(problem: DisparityProblem) -> Array:
    """Average, per pixel, the integer disparities that the subspace method selects for patches."""
    if problem.all_views or problem.confidence:
        raise ParameterError(
            Parameter("method", "subspace"),
            " gives one map and no confidence; omit it, or omit ",
            Parameter("all_views" if problem.all_views else "confidence", True),
        )
    analysis = problem.analysis
    solver = SubspaceSolver(0, analysis.levels, analysis.order, problem.prior)
    return solver.estimate_disparity(analysis.lf, analysis.tile_executor)
