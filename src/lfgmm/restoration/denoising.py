"""The default denoising method: defect removal and whitening around the adaptive mixture."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from lfgmm.analysis import SceneAnalysis
from lfgmm.analysis.geometry import ParallaxGeometry
from lfgmm.core.types import Array
from lfgmm.core.view_stack import ViewStack
from lfgmm.execution.executor import TileExecutor
from lfgmm.execution.tiling import TILE_SIZE, Tile, create_tile_reader, plan_tiles
from lfgmm.networks.refiner import Refiner
from lfgmm.noise import Noise, whitening
from lfgmm.noise.counts import conserve_photons
from lfgmm.noise.estimation import is_negligible, is_worth_removing, resolve_noise
from lfgmm.noise.observation import locate_defects
from lfgmm.noise.risk import limit_risk, limit_spectral_risk
from lfgmm.noise.stripes import remove_stripes
from lfgmm.operators import Identity
from lfgmm.priors.adaptive import AdaptiveDenoiser, Strides
from lfgmm.restoration.problem import InverseProblem

# Values are denoised up to twice the interdecile range from the median, since a highlight would
# dominate its cluster. In deviations of the noise, that distance is at least the range of 8-bit
# data, and at most what float32 moments resolve.
HIGHLIGHT_DISTANCE_RANGE = (255, 1000)
LARGE_TILE_SIZE = 272  # for views that are larger still: large tiles have the least halo
TILE_COPY_COUNT = 6  # see `plan_tiles`
MAX_JOINT_HALO = 40  # pixels: views with more parallax add little to each other, at a high cost
# Blending averages the sources again: at noise of 8/255, these cost new views 0.15 dB.
SOURCE_STRIDES = (Strides(3, 3), Strides(3, 3))


def solve_denoising(problem: InverseProblem[Identity]) -> None:
    """Denoise with the adaptive mixture and the refiner."""
    lf = problem.observed
    reader = create_tile_reader(lf)
    statistics = SceneAnalysis(lf)
    noise = resolve_noise(lf, problem.sigma, statistics, problem.executor)
    if is_negligible(noise, statistics):
        tiles = plan_tiles(lf.shape, 0)
        problem.executor.write_tiles(problem.out, _copy_tile, reader, tiles, "copying")
        return
    geometry = statistics.geometry  # the refiner has learnt that near occludes far
    tile_size = LARGE_TILE_SIZE if max(lf.shape[2:4]) > LARGE_TILE_SIZE else TILE_SIZE
    tiles = plan_tiles(lf.shape, geometry.halo, tile_size=tile_size, copies=TILE_COPY_COUNT)
    job = partial(_denoise_tile, noise, geometry, Refiner.resolve_prior(problem.prior), None)
    problem.executor.write_tiles(problem.out, job, reader, tiles, "denoising")


def denoise_sources(
    lf: Array,
    sigma: float | Noise | None,
    statistics: SceneAnalysis,
    tile_executor: TileExecutor,
) -> Array:
    """Denoise views that will be blended into new ones, for which the mixture alone suffices."""
    noise = resolve_noise(lf, sigma, statistics, tile_executor)
    if not is_worth_removing(noise, sigma is None, statistics):
        return lf
    geometry = statistics.geometry
    if geometry.halo > MAX_JOINT_HALO:
        tiles = plan_tiles(lf.shape, 6, window=(1, 1))
    else:
        tiles = plan_tiles(lf.shape, geometry.halo)
    job = partial(_denoise_tile, noise, geometry, None, SOURCE_STRIDES)
    return tile_executor.write_tiles(
        np.empty_like(lf), job, create_tile_reader(lf), tiles, "denoising"
    )


def denoise_view_stack(
    stack: ViewStack,
    noise: Noise,
    disparity_range: tuple[float, float],
    refiner: Refiner | None = None,
    strides: Sequence[Strides] | None = None,
) -> Array:
    """Return the denoised views (view, y, x, channel) of one tile."""
    observed = stack.pixels
    valid = slice(None) if stack.valid_view_mask.all() else stack.valid_view_mask
    views, highlights = _split_highlights(whitening.stabilize(observed, noise, stack.window), valid)
    defects, cost_volume = locate_defects(replace(stack, pixels=views), noise, disparity_range)
    views = defects.repair(views)
    if noise.stripes.any():
        factors = noise.view_factors[stack.window].reshape(-1, 1, 1).astype(np.float32)
        views = remove_stripes(replace(stack, pixels=views), factors, cost_volume, noise.stripes)

    whitened = whitening.decorrelate(views, noise)
    denoiser = AdaptiveDenoiser(cost_volume, refiner, strides)
    views = denoiser.denoise(replace(stack, pixels=whitened), 1)
    views[valid] = limit_spectral_risk(views[valid], whitened[valid])
    views = limit_risk(views, whitened)
    del whitened
    views = whitening.correlate(views, noise)
    if highlights is not None:
        highlights[*defects.indices.T] = 0
        views += highlights
    denoised = whitening.destabilize(views, noise, stack.window)
    conserve_photons(denoised, observed, noise)
    for view, result in zip(observed, denoised, strict=True):
        if (view[-1, -1] == view[0, 0]).all() and (view == view[0, 0]).all():  # a dead view
            result[:] = view
    return denoised


def _split_highlights(views: Array, valid: Array | slice) -> tuple[Array, Array | None]:
    """Return stabilised `views` clipped far from their median, and what was clipped, if any."""
    dark, median, bright = np.quantile(views[valid, ::8, ::8], [0.1, 0.5, 0.9], (0, 1, 2))
    distance = np.clip(2 * (bright - dark), *HIGHLIGHT_DISTANCE_RANGE)
    low, high = np.array([median - distance, median + distance], np.float32)
    if low.max() <= views.min() and views.max() <= high.min():
        return views, None
    bounded = views.clip(low, high)
    return bounded, views - bounded


def _copy_tile(pixels: Array, tile: Tile) -> Array:
    return pixels


def _denoise_tile(
    noise: Noise,
    geometry: ParallaxGeometry,
    refiner: Refiner | None,
    strides: Sequence[Strides] | None,
    pixels: Array,
    tile: Tile,
) -> Array:
    stack = geometry.create_view_stack(pixels, tile.views)
    denoised = denoise_view_stack(stack, noise, geometry.disparity_range, refiner, strides)
    return tile.crop(stack.unflatten(denoised))
