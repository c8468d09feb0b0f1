"""The initial estimate for an operator whose observation is not a light field of the same size."""

import math
import tempfile
from functools import partial

import numpy as np
from scipy import ndimage

from lfgmm.analysis.geometry import MAX_HALO
from lfgmm.analysis.order import ViewOrder
from lfgmm.core.conjugate_gradients import solve_conjugate_gradients
from lfgmm.core.types import Array, Sliceable
from lfgmm.core.validation import check_finite
from lfgmm.execution.resources import single_threaded_blas
from lfgmm.execution.tiling import Tile, plan_tiles
from lfgmm.imaging.resampling import upsample_bicubic
from lfgmm.operators import FocalStack, Operator
from lfgmm.restoration import plane_fitting
from lfgmm.restoration.operator_tiling import (
    MIN_MARGIN,
    create_observation_reader,
    plan_operator_tiles,
)
from lfgmm.restoration.problem import InverseProblem
from lfgmm.restoration.robust_scale import compute_robust_rms

PROBE_SIZE = 96  # pixels: the region in which the view order is detected
MAX_PROBE_COUNT = 16
SMOOTHNESS_WEIGHT = 0.015  # relative to the squared gain of H; tuned on the benchmark scenes


def compute_initial_estimate(problem: InverseProblem) -> Sliceable:
    """Return a light field that explains the observation, and shows the scene's parallax."""
    operator = problem.operator
    if operator.is_filter and operator.scale == 1:
        return problem.observed
    order = None
    margin = MIN_MARGIN
    if operator.mixes_views:
        order, parallax = probe_parallax(problem.observed, operator)
        margin = min(MIN_MARGIN + max(MIN_MARGIN, math.ceil(2 * parallax)), MAX_HALO)
    if type(problem.out) is np.ndarray:
        estimate = np.empty(operator.input_shape, np.float32)
    else:  # the result may not fit into memory
        with tempfile.TemporaryFile() as file:
            estimate = np.memmap(file, np.float32, shape=operator.input_shape)
    reader = create_observation_reader(problem.observed, operator)
    tiles = plan_operator_tiles(operator, margin)
    job = partial(_estimate_tile, order)
    return problem.executor.write_tiles(estimate, job, reader, tiles, "initializing")


def probe_parallax(observed: Sliceable, operator: Operator) -> tuple[ViewOrder, float]:
    """Return the view order and the parallax of the outermost view, from a textured region."""
    if isinstance(operator, FocalStack):  # it defines the order, and its reach covers its planes
        return ViewOrder(), 0.0
    grid = operator.input_shape[:2]
    size = math.ceil(PROBE_SIZE / operator.scale) * operator.scale
    tiles = plan_operator_tiles(operator, 0)
    if operator.reach is not None:
        tiles = plan_tiles(
            operator.input_shape, 0, window=grid, tile_size=size, align=operator.scale
        )
    read_tile = create_observation_reader(observed, operator)
    values, operator = max(
        map(read_tile, tiles[:: len(tiles) // MAX_PROBE_COUNT + 1]),
        key=lambda data: compute_robust_rms(data[0] - np.roll(data[0], data[0].shape[-1])),
    )
    values, _ = _remove_offset(check_finite(values, "the observation"), operator)
    with single_threaded_blas():
        order = plane_fitting.find_view_order(values, operator)
        if operator.reach is None:  # it has no tiles whose margin the parallax would set
            return order, 0.0
        disparities = plane_fitting.find_scene_disparities(values, operator, order)
    return order, float(abs(disparities).max()) * (max(grid) // 2)


def _estimate_tile(order: ViewOrder | None, data: tuple[Array, Operator], tile: Tile) -> Array:
    """Estimate the inner region of a tile. `order` is None unless the operator mixes views."""
    observed, operator = data
    check_finite(observed, "the observation")
    if operator.is_filter:
        return tile.crop(upsample_bicubic(observed, operator.scale, (2, 3)))
    observed, offset = _remove_offset(observed, operator)
    if order is None:
        return tile.crop(_solve_smooth_least_squares(observed, operator)) + offset
    disparities = plane_fitting.find_scene_disparities(observed, operator, order)
    return tile.crop(plane_fitting.blend_planes(observed, operator, order, disparities)) + offset


def _remove_offset(observed: Array, operator: Operator) -> tuple[Array, float]:
    """Return y - H(b) and b, for the constant light field b that fits y best.

    Values that do not depend on the light field, as under a mask, become 0.
    """
    ones = np.ones(operator.input_shape, np.float32)
    response = operator.forward(ones)
    energy = float(np.square(response).sum(dtype=np.float64))
    noise_response = operator.forward(np.random.default_rng(0).standard_normal(ones.shape, "f"))
    observed = np.where(noise_response != 0, observed, 0)
    if energy <= 1e-8 * float(np.square(noise_response).sum()):  # H removes constants
        return observed, 0.0
    offset = float((response * observed).sum(dtype=np.float64)) / energy
    return observed - offset * response, offset


def _solve_smooth_least_squares(observed: Array, operator: Operator) -> Array:
    """Approximate least squares with a penalty on spatial gradients."""
    rhs = operator.adjoint(observed)
    squared_gain = compute_robust_rms(rhs) ** 2 / (compute_robust_rms(observed) ** 2 or 1)
    weight = SMOOTHNESS_WEIGHT * squared_gain

    def apply_matrix(lf: Array) -> Array:
        return operator.adjoint(operator.forward(lf)) - weight * ndimage.laplace(lf, axes=(2, 3))

    return solve_conjugate_gradients(
        apply_matrix, rhs, np.zeros_like(rhs), plane_fitting.FIT_ITERATION_COUNT
    )
