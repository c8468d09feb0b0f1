"""The general linear inverse problem: preparation of the data term, and tiling."""

import math
from functools import partial

import numpy as np
from scipy import ndimage

from lfgmm.analysis import SceneAnalysis
from lfgmm.analysis.geometry import MAX_HALO
from lfgmm.analysis.order import ViewOrder
from lfgmm.core.conjugate_gradients import solve_conjugate_gradients
from lfgmm.core.levels import Levels
from lfgmm.core.lightfield import ALL_VIEWS, as_float
from lfgmm.core.types import Array, Sliceable
from lfgmm.core.validation import check_finite
from lfgmm.execution.output import write_region
from lfgmm.execution.resources import single_threaded_blas
from lfgmm.execution.tiling import Tile, plan_tiles
from lfgmm.networks.refiner import Refiner
from lfgmm.noise.estimation import check_optional_sigma, resolve_noise
from lfgmm.operators import FocalStack, Operator
from lfgmm.operators.custom import add_channel_axis
from lfgmm.restoration import plane_fitting
from lfgmm.restoration.deconvolution import create_deconvolution_job
from lfgmm.restoration.plug_and_play import (
    PER_VIEW_SCHEDULE,
    VIEW_MIXING_SCHEDULE,
    Observation,
    PlugAndPlaySolver,
)
from lfgmm.restoration.problem import InverseProblem
from lfgmm.restoration.robust_scale import compute_robust_rms
from lfgmm.restoration.subspace_tiling import SubspaceSolver, create_observation_reader

MIN_MARGIN = 12  # pixels around a tile, beyond twice the operator's support radius
TILE_COPY_COUNT = 12  # arrays of a tile's size that a job holds at once
PROBE_SIZE = 96  # pixels: the region in which the view order is detected
MAX_PROBE_COUNT = 16
INITIAL_SMOOTHNESS_WEIGHT = 0.01  # tuned on the eight benchmark scenes


def solve_general_problem(problem: InverseProblem) -> None:
    """Solve by plug and play: in tiles if the operator is local, and otherwise in one piece."""
    refiner = Refiner.resolve_prior(problem.prior)
    if problem.operator.reach is None:
        _solve_untiled(problem, refiner)
    elif _is_blur(problem.operator):
        statistics = SceneAnalysis(problem.observed)
        job = create_deconvolution_job(problem, statistics, refiner)
        tiles = _plan_operator_tiles(problem.operator, job.solver.geometry.halo)
        reader = create_observation_reader(problem.observed, problem.operator)
        problem.executor.write_tiles(problem.out, job, reader, tiles, "restoring")
    else:
        _solve_tiled(problem, refiner)


def solve_subspace_problem(problem: InverseProblem) -> None:
    """Apply the subspace method to any operator that acts within patches."""
    observed = problem.observed
    operator = problem.operator
    SubspaceSolver(0, Levels(0, 1), ViewOrder(), problem.prior).check_operator(operator)
    statistics = SceneAnalysis(observed)
    # Mixed views show no parallax, so their order can only be found by fitting planes.
    order = _probe_parallax(observed, operator)[0] if operator.mixes_views else statistics.order
    sigma = resolve_noise(observed, problem.sigma, statistics, problem.executor).sigma
    solver = SubspaceSolver(sigma, statistics.levels, order, problem.prior)
    solver.restore(observed, operator, problem.out, problem.executor)


def _is_blur(operator: Operator) -> bool:
    """Tell whether H filters each view and preserves constants, so that y is a light field."""
    if operator.mixes_views or not operator.uniform:
        return False
    box = tuple(slice(0, n) for n in (1, 1, operator.scale, operator.scale))
    probe = operator.on_patch(box, 1)
    return np.allclose(probe.forward(np.ones(probe.input_shape)), 1)


def _solve_tiled(problem: InverseProblem, refiner: Refiner) -> None:
    operator = problem.operator
    statistics = SceneAnalysis(problem.observed)
    sigma = check_optional_sigma(problem.sigma, problem.observed.dtype, statistics.peak)
    order = None
    margin = MIN_MARGIN
    if operator.mixes_views:
        order, parallax = _probe_parallax(problem.observed, operator)
        margin = min(MIN_MARGIN + max(MIN_MARGIN, math.ceil(2 * parallax)), MAX_HALO)
    reader = create_observation_reader(problem.observed, operator)
    job = partial(_restore_tile, sigma, order, refiner)
    tiles = _plan_operator_tiles(operator, margin)
    problem.executor.write_tiles(problem.out, job, reader, tiles, "restoring")


def _solve_untiled(problem: InverseProblem, refiner: Refiner) -> None:
    observed = check_finite(as_float(problem.observed), "the observation")
    sigma = check_optional_sigma(problem.sigma, problem.observed.dtype, float(abs(observed).max()))
    operator = add_channel_axis(problem.operator)
    with single_threaded_blas():
        order = None
        if operator.mixes_views and not _observes_views_separately(operator):
            order = plane_fitting.find_view_order(_remove_offset(observed, operator)[0], operator)
        lf = _restore_region(observed, operator, sigma, order, refiner)
    write_region(problem.out, (slice(None),), lf)


def _observes_views_separately(operator: Operator) -> bool:
    """Tell from random inputs whether H'H couples no two views, and observes all of them."""
    shape = operator.input_shape
    probe = np.random.default_rng(0).standard_normal(shape, np.float32)
    view_indices = np.arange(shape[0] * shape[1]).reshape(shape[:2])
    # Any two views differ in some bit of their index, which separates them in one of the probes.
    for bit in range(max(1, (view_indices.size - 1).bit_length())):
        is_active = (view_indices >> bit) % 2 == 0
        response = operator.adjoint(operator.forward(probe * is_active[..., None, None, None]))
        if (abs(response).max((2, 3, 4)) > 1e-5 * abs(response).max())[~is_active].any():
            return False
    return bool(operator.adjoint(operator.forward(probe)).any((2, 3, 4)).all())


def _plan_operator_tiles(operator: Operator, margin: int) -> list[Tile]:
    return plan_tiles(
        operator.input_shape,
        max(margin, MIN_MARGIN) + 2 * (operator.reach or 0),
        window=operator.input_shape[:2] if operator.mixes_views else None,
        align=operator.scale,
        copies=TILE_COPY_COUNT,
    )


def _probe_parallax(observed: Sliceable, operator: Operator) -> tuple[ViewOrder, float]:
    """Return the view order and the parallax of the outermost view, from a textured region."""
    if isinstance(operator, FocalStack):  # it defines the order, and its reach covers its planes
        return ViewOrder(), 0.0
    grid = operator.input_shape[:2]
    size = math.ceil(PROBE_SIZE / operator.scale) * operator.scale
    tiles = plan_tiles(operator.input_shape, 0, window=grid, tile_size=size, align=operator.scale)
    read_tile = create_observation_reader(observed, operator)
    values, operator = max(
        map(read_tile, tiles[:: len(tiles) // MAX_PROBE_COUNT + 1]),
        key=lambda data: compute_robust_rms(data[0] - np.roll(data[0], 1, 3)),
    )
    values, _ = _remove_offset(values, operator)
    with single_threaded_blas():
        order = plane_fitting.find_view_order(values, operator)
        disparities = plane_fitting.find_scene_disparities(values, operator, order)
    return order, float(abs(disparities).max()) * (max(grid) // 2)


def _restore_tile(
    sigma: float | None,
    order: ViewOrder | None,
    refiner: Refiner,
    data: tuple[Array, Operator],
    tile: Tile,
) -> Array:
    return tile.crop(_restore_region(*data, sigma, order, refiner))


def _restore_region(
    observed: Array,
    operator: Operator,
    sigma: float | None,
    order: ViewOrder | None,
    refiner: Refiner,
) -> Array:
    """Restore from any observation. `order` is None unless the operator mixes views.

    The observation is not a light field, so levels and geometry come from the initial estimate.
    """
    rng = np.random.default_rng(0)
    response = operator.forward(rng.random(operator.input_shape, np.float32) + np.float32(0.5))
    is_observed = response != 0
    if not is_observed.any():
        return np.zeros(operator.input_shape, np.float32)
    gain = compute_robust_rms(response[is_observed])
    del response
    observed, offset = _remove_offset(np.where(is_observed, observed, 0), operator)
    if order is None:
        initial = _solve_smooth_least_squares(observed, operator, gain)
    else:
        disparities = plane_fitting.find_scene_disparities(observed, operator, order)
        initial = plane_fitting.blend_planes(observed, operator, order, disparities)
    statistics = SceneAnalysis(initial)
    if not statistics.span:
        return initial + offset
    solver = PlugAndPlaySolver(
        PER_VIEW_SCHEDULE if order is None else VIEW_MIXING_SCHEDULE,
        statistics.geometry,
        statistics.tone_curve,
        statistics.tone_curve.compress_levels(statistics.levels).span,
        refiner,
    )
    observation = Observation(observed, operator, sigma, gain, is_observed)
    return solver.solve(observation, initial, ALL_VIEWS) + offset


def _remove_offset(observed: Array, operator: Operator) -> tuple[Array, float]:
    """Return y - H(b) and b, for the constant light field b that fits y best."""
    ones = np.ones(operator.input_shape, np.float32)
    response = operator.forward(ones)
    energy = float(np.square(response).sum(dtype=np.float64))
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), ones.shape)
    if energy <= 1e-8 * float(np.square(operator.forward(signs)).sum()):  # H removes constants
        return observed, 0.0
    offset = float((response * observed).sum(dtype=np.float64)) / energy
    return observed - offset * response, offset


def _solve_smooth_least_squares(observed: Array, operator: Operator, gain: float) -> Array:
    """Approximate least squares with a penalty on spatial gradients."""
    weight = INITIAL_SMOOTHNESS_WEIGHT * gain**2

    def apply_matrix(lf: Array) -> Array:
        return operator.adjoint(operator.forward(lf)) - weight * ndimage.laplace(lf, axes=(2, 3))

    rhs = operator.adjoint(observed)
    return solve_conjugate_gradients(apply_matrix, rhs, np.zeros_like(rhs), 12)
