"""The methods of `interpolate_views` and `from_stereo`."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.levels import Normalization
from lfgmm.core.types import Array
from lfgmm.execution.executor import TileExecutor
from lfgmm.noise import Noise
from lfgmm.noise.estimation import resolve_noise
from lfgmm.operators import SelectViews
from lfgmm.priors.disparity import DisparityPrior
from lfgmm.rendering.focus import Focus, interpolate_disparity
from lfgmm.rendering.stereo_pairs import PAIR_OFFSETS, align_pair, rectify_in_place
from lfgmm.restoration.denoising import denoise_sources
from lfgmm.restoration.subspace_tiling import SubspaceSolver
from lfgmm.stereo.rectification import Rectification
from lfgmm.stereo.views import DisparityEstimate
from lfgmm.synthesis.grids import render_views
from lfgmm.synthesis.renderer import ViewRenderer, match_sources


@dataclass(frozen=True)
class ViewSynthesisProblem:
    """The validated arguments of one public call.

    Attributes
    ----------
    views : float32 array, (row, column, y, x, channel)
    positions : array, (row, column, 2)
        The position of each output view in the grid of `views`.
    sigma, prior, executor
        As in `InverseProblem`.
    focus : float, (int, int) or None
        For a stereo pair, the plane that gets a disparity of 0.
    """

    views: Array
    positions: Array
    sigma: float | Noise | None
    prior: DisparityPrior | None
    executor: TileExecutor
    focus: Focus | None = None

    def create_output(self) -> tuple[Array, Array]:
        """Allocate the output, copy the input views into it, and return it with their mask."""
        positions = self.positions
        is_inside = (positions >= 0) & (positions < self.views.shape[:2])
        observed_mask = (is_inside & (positions == positions.round())).all(-1)
        output = np.empty((*observed_mask.shape, *self.views.shape[2:]), np.float32)
        output[observed_mask] = self.views[*positions[observed_mask].astype(int).T]
        return output, observed_mask


def solve_view_synthesis(problem: ViewSynthesisProblem) -> Array:
    """Render new views from the nearest input views and their disparity."""
    output, observed_mask = problem.create_output()
    analysis = SceneAnalysis(problem.views, problem.executor)
    if observed_mask.all():
        return output
    normalization = analysis.normalization
    views = render_views(
        normalization.apply(problem.views),
        normalization.apply(_denoise_views(problem, analysis)),
        analysis.geometry,
        problem.positions[~observed_mask],
        problem.executor,
    )
    return _store_views(views, normalization, ~observed_mask, output)


def solve_stereo_synthesis(problem: ViewSynthesisProblem) -> Array:
    """Rectify a pair in place, and render new views from it. The left view is known to be first."""
    pair = problem.views[0]
    executor = problem.executor
    rectification = rectify_in_place(pair)
    analysis = SceneAnalysis(problem.views, problem.executor)
    normalization = analysis.normalization
    calibration = align_pair(pair, analysis)
    output, observed_mask = problem.create_output()
    if observed_mask.all() and problem.focus is None:
        return output
    maps = match_sources(
        normalization.apply(pair), PAIR_OFFSETS, calibration, executor, PAIR_OFFSETS
    )
    denoised = normalization.apply(_denoise_views(problem, analysis)[0])
    renderer = ViewRenderer.create(denoised, PAIR_OFFSETS, calibration, maps)
    if problem.focus is not None:
        plane = _find_focal_plane(maps[0], problem.focus, rectification)
        renderer = renderer.stabilize(plane, PAIR_OFFSETS[0])
        observed_mask[:, -1] = False  # the right view is shifted as well
    results = executor.map_items(
        renderer.render, list(problem.positions[~observed_mask]), "rendering"
    )
    return _store_views((view for _, view in results), normalization, ~observed_mask, output)


def solve_subspace_stereo_synthesis(problem: ViewSynthesisProblem) -> Array:
    """Rectify a pair in place, and restore the other views with the per-disparity mixture."""
    if problem.focus is not None:
        raise ParameterError(
            Parameter("focus"), " is not supported by ", Parameter("method", "subspace")
        )
    rectify_in_place(problem.views[0])
    return solve_subspace_synthesis(problem)


def solve_subspace_synthesis(problem: ViewSynthesisProblem) -> Array:
    """Restore the missing views with the per-disparity mixture."""
    views = problem.views
    output, observed_mask = problem.create_output()
    if observed_mask.sum() < views.shape[0] * views.shape[1]:
        raise ParameterError(
            Parameter("method", "subspace"),
            f" requires the input's {views.shape[:2]} views to fall on the new grid, got "
            f"{observed_mask.shape}; for n views on an axis, choose 1 + k (n - 1)",
        )
    analysis = SceneAnalysis(views, problem.executor)
    noise = resolve_noise(views, problem.sigma, analysis, problem.executor)
    operator = SelectViews(output.shape, observed_mask)
    solver = SubspaceSolver(noise.sigma, analysis.levels, analysis.order, problem.prior)
    observed = output[observed_mask]
    solver.restore(observed.reshape(operator.output_shape), operator, output, problem.executor)
    output[observed_mask] = observed
    return output


def _denoise_views(problem: ViewSynthesisProblem, analysis: SceneAnalysis) -> Array:
    return denoise_sources(problem.views, problem.sigma, analysis, problem.executor)


def _find_focal_plane(disparity: Array, focus: Focus, rectification: Rectification) -> float:
    """Return the disparity of `focus`, whose pixel is one of the left view before rectification."""
    if not isinstance(focus, tuple):
        return interpolate_disparity(DisparityEstimate(disparity, np.ones_like(disparity)), focus)
    point = np.array([*focus, 1.0])
    if rectification.left is not None:
        point = rectification.left @ point
    pixel = np.rint(point[:2] / point[2]).astype(int).clip(0, np.subtract(disparity.shape, 1))
    return float(np.median(disparity[*map(slice, (pixel - 1).clip(0), pixel + 2)]))


def _store_views(
    views: Iterable[Array], normalization: Normalization, mask: Array, output: Array
) -> Array:
    for index, view in zip(np.argwhere(mask), views, strict=True):
        output[*index] = normalization.invert_in_place(view)
    return output
