"""Inpainting of a whole light field: from coarse to fine, and tile by tile."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lfgmm.analysis import SceneAnalysis
from lfgmm.analysis.geometry import ParallaxGeometry
from lfgmm.core.levels import ToneCurve
from lfgmm.core.lightfield import read_region, read_view
from lfgmm.core.types import Array, Sliceable
from lfgmm.core.validation import check_finite
from lfgmm.core.view_stack import ViewStack
from lfgmm.execution.executor import TileExecutor
from lfgmm.execution.tiling import Box, Tile, plan_tiles
from lfgmm.imaging.colour import to_grey
from lfgmm.imaging.filling import fill_smoothly
from lfgmm.networks.refiner import Refiner
from lfgmm.noise.estimation import check_optional_sigma
from lfgmm.operators import Mask, SelectViews
from lfgmm.restoration import hole_filling
from lfgmm.restoration.message_passing import solve_masked_stack
from lfgmm.restoration.problem import InverseProblem
from lfgmm.restoration.subspace_tiling import SubspaceSolver
from lfgmm.synthesis.grids import render_views

TILE_COPY_COUNT = 12  # arrays of a tile's size that a job holds at once
MIN_HOLE_HALO = 12  # pixels: covers the influence of known pixels on a large hole

type TileData = tuple[Array, Array, Array | None]  # pixels, known mask, upsampled coarse level


def solve_inpainting(problem: InverseProblem[Mask]) -> None:
    """Fill missing pixels with the adaptive mixture, and missing views by view synthesis."""
    missing = problem.operator.missing
    statistics, sigma = _measure_known_pixels(problem)
    inpainter = _PixelInpainter(
        statistics.geometry,
        statistics.tone_curve,
        statistics.tone_curve.compress_levels(statistics.levels).span,
        sigma,
        Refiner.resolve_prior(problem.prior),
    )
    _inpaint_level(inpainter, problem.observed, missing, problem.out, problem.executor, True)


def solve_subspace_inpainting(problem: InverseProblem[Mask]) -> None:
    """Fill missing pixels with the subspace method."""
    statistics, sigma = _measure_known_pixels(problem)
    solver = SubspaceSolver(sigma, statistics.levels, statistics.order, problem.prior)
    filled = _SmoothlyFilled(problem.observed, problem.operator.missing)
    solver.restore(filled, problem.operator, problem.out, problem.executor)


def convert_view_selection(observed: Sliceable, operator: SelectViews) -> tuple[Sliceable, Mask]:
    """Return the equivalent inpainting problem, without reading `observed`."""
    shape = operator.input_shape
    is_selected = np.isin(np.arange(shape[0] * shape[1]), operator.indices).reshape(shape[:2])
    missing = np.broadcast_to(~is_selected[..., None, None], shape[:4])
    return _EmbeddedViews(observed, operator), Mask(shape, missing)


class _EmbeddedViews:
    """The full grid of a `SelectViews` observation. Repeated views are averaged, absent ones 0."""

    def __init__(self, observed: Sliceable, operator: SelectViews) -> None:
        self._observed = observed
        self._indices = operator.indices
        self.shape = operator.input_shape
        self.dtype = np.dtype(np.float32)

    def __getitem__(self, box: Box) -> Array:
        box = (*box, *[slice(None)] * (4 - len(box)))
        size = [len(range(length)[part]) for length, part in zip(self.shape, box, strict=False)]
        region = np.zeros((*size, *(self.shape[4:] or (1,))), np.float32)
        view_indices = np.arange(self.shape[0] * self.shape[1]).reshape(self.shape[:2])
        for position, index in np.ndenumerate(view_indices[box[:2]]):
            sources = np.argwhere(self._indices == index)
            for source in sources:
                region[position] += read_view(self._observed, source, box[2:]) / len(sources)
        return region


class _SmoothlyFilled:
    """A light field whose missing pixels are filled smoothly as they are read."""

    def __init__(self, lf: Sliceable, missing: Array) -> None:
        self._lf = lf
        self._missing = missing
        self.shape = lf.shape
        self.dtype = np.dtype(np.float32)

    def __getitem__(self, box: Box) -> Array:
        pixels = read_region(self._lf, box)
        known = ~self._missing[box]
        if known.all():
            return check_finite(pixels, "the light field, outside the mask,")
        pixels = np.where(known[..., None], pixels, 0)
        return fill_smoothly(check_finite(pixels, "the light field, outside the mask,"), known)


def _measure_known_pixels(problem: InverseProblem[Mask]) -> tuple[SceneAnalysis, float]:
    """Return the statistics of the smoothly filled light field, and the validated sigma or 0."""
    statistics = SceneAnalysis(_SmoothlyFilled(problem.observed, problem.operator.missing))
    sigma = check_optional_sigma(problem.sigma, problem.observed.dtype, statistics.peak)
    return statistics, sigma or 0.0


def _find_missing_views(missing: Array) -> Array:
    return np.array([[view.all() for view in row] for row in missing])


@dataclass(frozen=True)
class _PixelInpainter:
    """Fills the missing pixels of a tile. `span` is that of the levels after `tone_curve`."""

    geometry: ParallaxGeometry
    tone_curve: ToneCurve
    span: float
    sigma: float
    refiner: Refiner

    def fill_tile(self, data: TileData, window: Box, is_observed: Array) -> Array:
        """Return the tile with its views `is_observed` (row, column) filled."""
        pixels, known, upsampled = data
        views = pixels[is_observed]
        known = known[is_observed]
        if known.all() and not self.sigma:
            return pixels
        # Masking commutes with a pointwise curve, which keeps outliers and highlights local.
        compressed = self.tone_curve.compress(views)
        compressed = compressed.clip(*self._estimate_value_range(compressed))
        if upsampled is None:
            filled = fill_smoothly(compressed, known)
        else:
            coarse = self.tone_curve.compress(upsampled[is_observed])
            filled = hole_filling.fill_from_coarse_level(compressed, known, coarse)
        if self.span and known.any():
            valid = self.geometry.valid_view_mask[window][is_observed]
            offsets = self.geometry.get_view_offsets(window)[is_observed.ravel()]
            valid = valid if valid.any() else ~valid
            filled = self._solve(ViewStack(filled, offsets, valid, window, (1, len(views))), known)
        filled = self.tone_curve.expand(filled)
        result = pixels.copy()
        result[is_observed] = filled if self.sigma else np.where(known[..., None], views, filled)
        return result

    def _estimate_value_range(self, views: Array) -> tuple[float, float]:
        """Return bounds that exclude only outliers which few of the views have."""
        low = np.quantile(views.min((1, 2, 3)), 0.25, method="higher")
        high = np.quantile(views.max((1, 2, 3)), 0.75, method="lower")
        return float(low) - self.span / 2, float(high) + self.span / 2

    def _solve(self, stack: ViewStack, known: Array) -> Array:
        disparity_range = self.geometry.disparity_range
        cost_volume = hole_filling.compute_hole_aware_costs(
            to_grey(stack.pixels), known, stack, disparity_range
        )
        value_range = stack.pixels.min(), stack.pixels.max()
        influence = None
        if hole_filling.has_significant_holes(known):
            views, influence = hole_filling.fill_from_other_views(stack, known, cost_volume)
            stack = replace(stack, pixels=views)
        solved = solve_masked_stack(
            stack, known, cost_volume, disparity_range, self.span, self.sigma, self.refiner
        )
        if influence is not None:  # without data, the iteration drifts differently in each tile
            solved = stack.pixels + influence * (solved - stack.pixels)
        return solved.clip(*value_range, out=solved)


def _inpaint_level(
    inpainter: _PixelInpainter,
    lf: Sliceable,
    missing: Array,
    out: Sliceable,
    executor: TileExecutor,
    render_missing_views: bool,
) -> Sliceable:
    """Inpaint one level of the pyramid into `out`, after the coarser ones that its holes need."""
    is_missing_view = _find_missing_views(missing)
    halo = inpainter.geometry.halo * (2 if is_missing_view.any() else 1)
    coarse = None
    if hole_filling.has_large_holes(missing):
        halo = max(halo, MIN_HOLE_HALO)
        low, high = (d / hole_filling.SCALE_FACTOR for d in inpainter.geometry.disparity_range)
        geometry = replace(inpainter.geometry, disparity_range=(low, high))
        coarse_lf, coarse_missing = hole_filling.downsample_known_pixels(lf, missing)
        coarse = _inpaint_level(
            replace(inpainter, geometry=geometry, sigma=0.0),
            coarse_lf,
            coarse_missing,
            np.empty_like(coarse_lf),
            executor,
            False,
        )

    def read_tile(tile: Tile) -> TileData:
        known = ~missing[tile.outer]
        pixels = read_region(lf, tile.outer)
        # Missing pixels may be NaN. The black level is inside the linear part of the tone curve.
        pixels = np.where(known[..., None], pixels, np.float32(inpainter.tone_curve.black))
        if coarse is None or known.all():
            return pixels, known, None
        return pixels, known, hole_filling.upsample_region(coarse, tile.outer)

    tiles = plan_tiles(lf.shape, halo, copies=TILE_COPY_COUNT)
    if any(is_missing_view[tile.views].all() for tile in tiles):  # such a window has no source
        tiles = plan_tiles(lf.shape, halo, window=lf.shape[:2], copies=TILE_COPY_COUNT)
    job = partial(_inpaint_tile, inpainter, ~is_missing_view, render_missing_views)
    return executor.write_tiles(out, job, read_tile, tiles, "inpainting")


def _inpaint_tile(
    inpainter: _PixelInpainter,
    observed_view_mask: Array,
    render_missing_views: bool,
    data: TileData,
    tile: Tile,
) -> Array:
    is_observed = observed_view_mask[tile.views]
    pixels = inpainter.fill_tile(data, tile.views, is_observed)
    if render_missing_views and not is_observed.all():
        valid = inpainter.geometry.valid_view_mask[tile.views]
        geometry = replace(inpainter.geometry, valid_view_mask=valid)
        # Rendering within the tile bounds the memory. This job is already one of the caller's.
        serial = TileExecutor(1, None, False)
        positions = np.argwhere(~is_observed)
        pixels[~is_observed] = list(
            render_views(pixels, pixels, geometry, positions, serial, is_observed)
        )
    return tile.crop(pixels)
