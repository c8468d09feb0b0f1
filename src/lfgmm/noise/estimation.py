"""Resolution of a `sigma=` argument into a noise model, by validation or by estimation."""

import math
import numbers
from dataclasses import replace
from functools import partial

import numpy as np

from lfgmm.analysis import SceneAnalysis
from lfgmm.analysis.geometry import ParallaxGeometry
from lfgmm.core.errors import Parameter, ParameterError, Placeholder
from lfgmm.core.lightfield import get_white_level, read_view
from lfgmm.core.types import Array, Sliceable
from lfgmm.execution.executor import TileExecutor
from lfgmm.execution.resources import single_threaded_blas
from lfgmm.execution.tiling import TILE_SIZE, Tile, create_tile_reader, plan_tiles
from lfgmm.noise import Noise
from lfgmm.noise.blocks import AlignedBlocks, sample_blocks
from lfgmm.noise.counts import is_count_data
from lfgmm.noise.defects import find_defects
from lfgmm.noise.fitting import fit_noise

MIN_RELATIVE_SIGMA = 1e-9  # of the span: far below its float32 rounding, but safe to divide by
# Of the span: a lower estimate is mostly aliasing. Tuned on the eight benchmark scenes.
MIN_DENOISE_SIGMA = 0.004
SAMPLED_TILE_COUNT = 12  # but at least one for each window of views
SMALL_TILE_SIZE = 112
SAMPLED_VIEW_BLOCK_COUNT = 5000  # blocks times views, but at least 10 blocks per tile


def resolve_noise(
    lf: Sliceable,
    sigma: float | Noise | None,
    statistics: SceneAnalysis,
    tile_executor: TileExecutor,
) -> Noise:
    """Convert a `sigma=` argument to a noise model; estimate the model if `sigma` is None."""
    if isinstance(sigma, Noise):
        rows, columns = sigma.view_factors.shape
        channel_count = len(sigma.levels)
        if (rows, columns, channel_count) != (*lf.shape[:2], statistics.extremes.shape[1]):
            raise ValueError(
                f"the noise was estimated on {rows}x{columns} views of {channel_count} channels, "
                f"which does not match shape {lf.shape}; pass float(noise), or no sigma"
            )
        return sigma
    if sigma is not None:
        return _create_white_noise(lf, check_sigma(sigma, lf.dtype, statistics.peak), statistics)
    if not statistics.span:
        return _create_white_noise(lf, 0.0, statistics)

    # A large light field has enough blocks in small tiles, which are cheaper to sweep.
    is_large = math.prod(lf.shape[2:4]) > SAMPLED_TILE_COUNT * SMALL_TILE_SIZE**2
    tile_size = max(SMALL_TILE_SIZE, 6 * statistics.geometry.halo) if is_large else TILE_SIZE
    tile_size = min(tile_size, TILE_SIZE)
    tiles = _select_tiles(plan_tiles(lf.shape, 0, window=(7, 7), tile_size=tile_size, copies=5))
    view_count = statistics.valid_view_mask[tiles[0].views].size
    block_count = max(10, SAMPLED_VIEW_BLOCK_COUNT // view_count // len(tiles))
    job = partial(_sample_tile, statistics.geometry, block_count)
    results = tile_executor.map_tiles(job, create_tile_reader(lf), tiles, "measuring noise")
    samples = [sample for _, sample in results]
    with single_threaded_blas():
        return fit_noise(
            samples,
            statistics.valid_view_mask,
            statistics.clipping_levels,
            _get_min_sigma(statistics),
        )


def is_negligible(noise: Noise, statistics: SceneAnalysis) -> bool:
    """Tell whether there is no noise to remove."""
    return not statistics.span or noise.sigma <= _get_min_sigma(statistics)


def is_worth_removing(noise: Noise, is_estimated: bool, statistics: SceneAnalysis) -> bool:
    """Tell whether a task other than denoising gains from removing the noise first."""
    linear_span = min(statistics.span, statistics.tone_curve.knee)
    is_faint = is_estimated and noise.sigma < MIN_DENOISE_SIGMA * linear_span
    return not (is_faint or is_negligible(noise, statistics))


def check_optional_sigma(sigma: object, dtype: np.dtype, peak: float) -> float | None:
    """Apply `check_sigma` unless `sigma` is None."""
    return None if sigma is None else check_sigma(sigma, dtype, peak)


def check_sigma(sigma: object, dtype: np.dtype, peak: float) -> float:
    """Return `sigma` as a float, if it is plausible for data whose maximum magnitude is `peak`."""
    if not isinstance(sigma, numbers.Real | Noise) or not 0 <= float(sigma) < math.inf:
        raise ParameterError(
            Parameter("sigma"), f" must be a number of at least 0, or omitted; got {sigma!r}"
        )
    value = float(sigma)
    if value >= 1 and (dtype.kind == "u" or value > peak > 0):
        white = get_white_level(dtype) if dtype.kind == "u" else 255
        raise ParameterError(
            Parameter("sigma", Placeholder(f"{value:g}", f"{value:g}")),
            " exceeds the brightest value: it is on the scale of the result, where white is 1; "
            f"for {value:g} grey levels, pass ",
            Parameter("sigma", Placeholder(f"{value:g} / {white}", f"{value:g}/{white}")),
        )
    return value


def _get_min_sigma(statistics: SceneAnalysis) -> float:
    return MIN_RELATIVE_SIGMA * statistics.span


def _create_white_noise(lf: Sliceable, sigma: float, statistics: SceneAnalysis) -> Noise:
    clipping_levels = statistics.clipping_levels.copy()
    if np.isfinite(clipping_levels[0]).any():
        view = read_view(lf, np.argwhere(statistics.valid_view_mask)[0])
        for channel, black in enumerate(clipping_levels[0]):
            if is_count_data(view[..., channel], black, sigma):
                clipping_levels[0, channel] = -np.inf
    return Noise.white(sigma, lf.shape[:2], clipping_levels)


def _select_tiles(tiles: list[Tile]) -> list[Tile]:
    """Select random tiles from each window of views; `plan_tiles` lists them window by window."""
    tiles_per_window = sum(tile.views == tiles[0].views for tile in tiles)
    starts = range(0, len(tiles), tiles_per_window)
    count = max(1, SAMPLED_TILE_COUNT // len(starts))
    rng = np.random.default_rng(0)
    return [tiles[start + i] for start in starts for i in rng.permutation(tiles_per_window)[:count]]


def _sample_tile(
    geometry: ParallaxGeometry, block_count: int, pixels: Array, tile: Tile
) -> AlignedBlocks:
    stack = geometry.create_view_stack(pixels, tile.views)
    stack = replace(stack, pixels=find_defects(stack.pixels).repair(stack.pixels))
    cost_volume = geometry.compute_cost_volume(stack.unflatten(stack.pixels), tile.views)
    return sample_blocks(stack, cost_volume, block_count)
