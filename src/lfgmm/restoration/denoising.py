"""The default denoising method: defect removal and whitening around the adaptive mixture."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage

from lfgmm.analysis import SceneAnalysis
from lfgmm.analysis.geometry import ParallaxGeometry
from lfgmm.core.types import Array
from lfgmm.core.view_stack import ViewStack
from lfgmm.execution.executor import TileExecutor
from lfgmm.execution.tiling import TILE_SIZE, Tile, create_tile_reader, plan_tiles
from lfgmm.imaging.colour import to_grey
from lfgmm.networks.refiner import Refiner
from lfgmm.noise import Noise, whitening
from lfgmm.noise.estimation import MIN_DENOISE_SIGMA, is_negligible, resolve_noise
from lfgmm.noise.observation import locate_defects
from lfgmm.noise.spectrum import extract_residual_signal
from lfgmm.noise.stripes import remove_stripes
from lfgmm.operators import Identity
from lfgmm.priors.adaptive import AdaptiveDenoiser, Strides
from lfgmm.restoration.problem import InverseProblem

MAX_RESIDUAL_POWER = 2  # over 5x5 pixels; grey noise of variance 1 exceeds it once in 500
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
    is_aliasing = sigma is None and noise.sigma < MIN_DENOISE_SIGMA * statistics.span
    if is_aliasing or is_negligible(noise, statistics):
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
    views = whitening.stabilize(observed, noise, stack.window)
    defects, cost_volume = locate_defects(replace(stack, pixels=views), noise, disparity_range)
    views = defects.repair(views)
    valid = stack.valid_view_mask
    if noise.stripes.any():
        factors = noise.view_factors[stack.window].reshape(-1, 1, 1).astype(np.float32)
        views = remove_stripes(replace(stack, pixels=views), factors, cost_volume, noise.stripes)

    whitened = whitening.decorrelate(views, noise)
    denoiser = AdaptiveDenoiser(cost_volume, refiner, strides)
    views = denoiser.denoise(replace(stack, pixels=whitened), 1)
    if refiner is not None:
        scale = np.float32(views.shape[3] ** 0.5)  # gives the mean of the channels variance 1
        residual = (to_grey(whitened) - to_grey(views))[valid] * scale
        views[valid] += extract_residual_signal(residual, not noise.grain.any())[..., None] / scale
    _restore_excess_residual(views, whitened, noise.confidence)
    del whitened
    denoised = whitening.unwhiten(views, noise, stack.window)
    whitening.correct_low_count_bias(denoised, observed, noise)
    for view, result in zip(observed, denoised, strict=True):
        if (view[-1, -1] == view[0, 0]).all() and (view == view[0, 0]).all():  # a dead view
            result[:] = view
    return denoised


def _restore_excess_residual(estimate: Array, noisy: Array, confidence: float) -> None:
    """Add back, in place, the part of the residual that is not noise of variance 1."""
    residual = noisy - estimate
    squares = np.minimum(residual**2, 16)  # so that a remaining hot pixel alone adds nothing back
    power = ndimage.uniform_filter(to_grey(squares), 5, axes=(1, 2))
    is_excessive = power > MAX_RESIDUAL_POWER
    excess = residual[is_excessive] * (1 - MAX_RESIDUAL_POWER / power[is_excessive, None])
    estimate[is_excessive] += np.float32(confidence) * excess
    if confidence < 1:
        estimate += np.float32(1 - confidence) * residual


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
