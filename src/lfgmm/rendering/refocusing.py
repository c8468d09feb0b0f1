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
from lfgmm.rendering.camera import create_renderer
from lfgmm.rendering.defocus import render_defocus
from lfgmm.rendering.gamma import decode_gamma, encode_gamma
from lfgmm.rendering.shift_and_add import KERNEL_RADIUS, shift_and_add
from lfgmm.synthesis.renderer import ViewRenderer

DENSE_GRID_SIZE = 8  # views along one axis, from which the copies in a blur are too faint to see
SOURCE_COUNT = 5
MIN_SAMPLE_COUNT = 25
MAX_SAMPLE_COUNT = 200
SAMPLES_PER_JOB = 5
TILE_SIZE = 256
# Relative weight of views that matter only at pixels which no view of the aperture covers.
FALLBACK_WEIGHT = 1e-6


def render_focal_stack(
    analysis: SceneAnalysis, planes: Array, aperture: Aperture, smooth: bool | None, gamma: str
) -> Array:
    """Return photographs (plane, y, x, channel). No plane's result depends on the others."""
    if aperture.size > 1:
        return encode_gamma(render_defocus(analysis, planes, aperture, gamma), gamma)
    shape = analysis.lf.shape
    images = np.empty((len(planes), *shape[2:4], math.prod(shape[4:])), np.float32)
    sample_counts = count_samples(analysis, planes, aperture, smooth)
    is_smooth = sample_counts > 0
    if is_smooth.any():
        images[is_smooth] = _average_new_views(
            analysis, planes[is_smooth], sample_counts[is_smooth], aperture, gamma
        )
    if not is_smooth.all():
        _average_input_views(analysis, planes, np.flatnonzero(~is_smooth), aperture, gamma, images)
    return encode_gamma(check_finite(images), gamma)


def count_samples(
    analysis: SceneAnalysis, planes: Array, aperture: Aperture, smooth: bool | None
) -> Array:
    """Return how many new views each plane needs: 0 where the input views are dense enough."""
    grid_size = max(analysis.lf.shape[:2])
    is_candidate = grid_size < DENSE_GRID_SIZE if smooth is None else smooth
    if not (is_candidate and aperture.radius and analysis.has_parallax):
        return np.zeros(len(planes), int)
    # Copies are visible when they are further apart than this; more views make them fainter.
    max_spacing = -1 if smooth else max(1.5, grid_size - 1)

    def get_copy_spacing(disparity_range: tuple[float, float]) -> Array:
        return abs(np.subtract.outer(disparity_range, planes)).max(0)

    is_sparse = get_copy_spacing(analysis.geometry.disparity_range) > max_spacing
    if not is_sparse.any():  # by the range of the statistics, which is cheap but has a margin
        return np.zeros(len(planes), int)
    spacing = get_copy_spacing(analysis.depth_range)
    counts = np.clip((2 * aperture.radius * spacing) ** 2, MIN_SAMPLE_COUNT, MAX_SAMPLE_COUNT)
    return np.where(is_sparse & (spacing > max_spacing), counts.astype(int), 0)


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
    tiles = plan_tiles(lf.shape, halo, tile_size=TILE_SIZE, copies=1 if gamma == "linear" else 3)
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


def _average_new_views(
    analysis: SceneAnalysis, planes: Array, sample_counts: Array, aperture: Aperture, gamma: str
) -> Array:
    """Average views rendered across the aperture. Each is rendered once, for all planes."""
    renderer = create_renderer(analysis, SOURCE_COUNT, gamma, equalize=False)
    positions, weights = aperture.sample_positions(int(sample_counts.max()))
    view_offsets = analysis.order.to_view_offsets(positions - np.array(aperture.grid) // 2)
    plane_weights = weights[:, None] * (np.arange(len(weights))[:, None] < sample_counts)
    samples = [(np.zeros(2), np.full(len(planes), FALLBACK_WEIGHT))]
    samples += [
        sample for sample in zip(view_offsets, plane_weights, strict=True) if sample[1].any()
    ]
    batches = [samples[i : i + SAMPLES_PER_JOB] for i in range(0, len(samples), SAMPLES_PER_JOB)]
    job = partial(_sum_new_views, renderer, planes)
    results = analysis.tile_executor.map_items(job, batches, "focusing")
    _, (sums, weight_sums) = next(results)
    for _, (batch_sums, batch_weights) in results:
        sums += batch_sums
        weight_sums += batch_weights
    return sums / weight_sums


def _sum_new_views(
    renderer: ViewRenderer, planes: Array, samples: list[tuple[Array, Array]]
) -> tuple[Array, Array]:
    height, width, channel_count = renderer.view_shape
    sums = np.zeros((len(planes), height, width, channel_count), np.float32)
    weight_sums = np.zeros((len(planes), height, width, 1), np.float32)
    for view_offset, weights in samples:
        view = renderer.render(view_offset, source_count=1)[None, None]
        for index in np.flatnonzero(weights):
            dy, dx = -planes[index] * view_offset.reshape(2, 1, 1)
            view_sum, view_weights = shift_and_add(
                view, np.full((1, 1), weights[index]), dy, dx, np.s_[0:height, 0:width]
            )
            sums[index] += view_sum[0]
            weight_sums[index] += view_weights[0]
    return sums, weight_sums
