"""Photographs through an aperture within the grid: from the input views, or from new ones."""

import math
from functools import partial

import numpy as np

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.lightfield import get_white_level
from lfgmm.core.types import Array
from lfgmm.core.validation import check_finite
from lfgmm.execution.tiling import Tile, plan_tiles
from lfgmm.rendering.aperture import Aperture
from lfgmm.rendering.averaging import SAMPLE_COUNT_RANGE, integrate_aperture
from lfgmm.rendering.camera import create_renderer
from lfgmm.rendering.defocus import denoise_reference_source, render_defocus
from lfgmm.rendering.gamma import decode_gamma, encode_gamma
from lfgmm.rendering.shift_and_add import FALLBACK_WEIGHT, KERNEL_RADIUS, shift_and_add

DENSE_GRID_SIZE = 8  # views along one axis, from which the copies in a blur are too faint to see


def render_focal_stack(
    analysis: SceneAnalysis, planes: Array, aperture: Aperture, smooth: bool | None, gamma: str
) -> Array:
    """Return photographs (plane, y, x, channel). No plane's result depends on the others."""
    if aperture.size > 1:
        return encode_gamma(render_defocus(analysis, planes, aperture, gamma), gamma)
    shape = analysis.lf.shape
    images = np.empty((len(planes), *shape[2:4], math.prod(shape[4:])), np.float32)
    is_smooth = select_smooth_planes(analysis, planes, aperture, smooth)
    if is_smooth.any():
        renderer = create_renderer(analysis, gamma, is_moving=False)
        renderer = denoise_reference_source(renderer, gamma)
        positions, weights = aperture.sample_positions(SAMPLE_COUNT_RANGE[1])
        view_offsets = analysis.order.to_view_offsets(positions - np.array(aperture.grid) // 2)
        images[is_smooth] = integrate_aperture(
            renderer, view_offsets, weights, planes[is_smooth], analysis.tile_executor
        )
    if not is_smooth.all():
        _average_input_views(analysis, planes, np.flatnonzero(~is_smooth), aperture, gamma, images)
    return encode_gamma(check_finite(images), gamma)


def select_smooth_planes(
    analysis: SceneAnalysis, planes: Array, aperture: Aperture, smooth: bool | None
) -> Array:
    """Mark the `planes` that need new views, because the input views are too far apart."""
    grid_size = max(analysis.lf.shape[:2])
    is_candidate = grid_size < DENSE_GRID_SIZE if smooth is None else smooth
    if not (is_candidate and aperture.radius and analysis.has_parallax):
        return np.zeros(len(planes), bool)
    # Copies are visible when they are further apart than this; more views make them fainter.
    max_spacing = -1 if smooth else (grid_size + 1) / 2

    def has_copies(disparity_range: tuple[float, float]) -> Array:
        return abs(np.subtract.outer(disparity_range, planes)).max(0) > max_spacing

    is_sparse = has_copies(analysis.geometry.disparity_range)  # cheap, but with a margin
    return is_sparse & has_copies(analysis.depth_range) if is_sparse.any() else is_sparse


def _average_input_views(
    analysis: SceneAnalysis,
    planes: Array,
    indices: Array,
    aperture: Aperture,
    gamma: str,
    out: Array,
) -> None:
    """Write the photographs of ``planes[indices]`` to ``out[indices]``."""
    lf = analysis.lf
    grid = lf.shape[:2]
    is_valid = analysis.valid_view_mask
    weights = is_valid * aperture.compute_weights(np.moveaxis(np.indices(grid), 0, -1))
    if not weights[grid[0] // 2, grid[1] // 2]:
        weights = weights + is_valid * FALLBACK_WEIGHT * (weights.max() or 1)
    shifts = -planes[indices, None, None, None] * analysis.order.get_view_offsets(grid)
    halo = min(math.ceil(abs(shifts).max()), max(lf.shape[2:4])) + KERNEL_RADIUS
    tiles = plan_tiles(lf.shape, halo, copies=1 if gamma == "linear" else 3)
    tiles = [tile for tile in tiles if weights[tile.views].any()]
    job = partial(_sum_tile, weights, shifts, analysis.order.transposed, gamma)
    out[indices] = 0
    weight_sums = np.zeros((len(indices), *lf.shape[2:4], 1), np.float32)
    for tile, (sums, tile_weights) in analysis.tile_executor.map_tiles(
        job, lambda tile: np.asarray(lf[tile.outer]), tiles, "focusing"
    ):
        weight_sums[:, *tile.inner[2:]] += tile_weights
        for index, plane_sum in zip(indices, sums, strict=True):
            out[index, *tile.inner[2:]] += plane_sum
    for index, weight_sum in zip(indices, weight_sums, strict=True):
        out[index] /= np.maximum(weight_sum, 1e-30)


def _sum_tile(
    weights: Array, shifts: Array, transposed: bool, gamma: str, views: Array, tile: Tile
) -> tuple[Array, Array]:
    if gamma != "linear" or views.dtype not in (np.uint8, np.uint16):
        views = decode_gamma(views, gamma)
    views = views if views.ndim == 5 else views[..., None]
    weights = weights[tile.views]
    shifts = shifts[:, *tile.views]
    if transposed:
        views = views.swapaxes(0, 1)
        weights = weights.T
        shifts = shifts.swapaxes(1, 2)
    sums, weight_sums = shift_and_add(
        views, weights, shifts[:, :, 0, 0], shifts[:, 0, :, 1], tile.crop_box[2:]
    )
    return sums, weight_sums * get_white_level(views.dtype)
