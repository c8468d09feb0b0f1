"""Inpainting of a whole light field: from coarse to fine, and tile by tile."""

from dataclasses import replace
from functools import partial

import numpy as np

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.lightfield import read_region, read_view
from lfgmm.core.types import Array, Sliceable
from lfgmm.core.validation import check_finite
from lfgmm.execution.executor import TileExecutor
from lfgmm.execution.tiling import Box, Tile, plan_tiles
from lfgmm.imaging.filling import fill_smoothly
from lfgmm.noise.estimation import check_optional_sigma, resolve_noise
from lfgmm.operators import Mask, SelectViews
from lfgmm.restoration import hole_filling
from lfgmm.restoration.operator_tiling import MIN_MARGIN, TILE_COPY_COUNT, create_whole_tile
from lfgmm.restoration.pixel_inpainting import PixelInpainter, TileData
from lfgmm.restoration.plug_and_play import create_solver
from lfgmm.restoration.problem import InverseProblem, IterationOptions
from lfgmm.restoration.subspace_tiling import SubspaceSolver
from lfgmm.synthesis.grids import render_views

REFINED_FRACTION = 0.14  # two passes at 80% missing; tuned for speed on three benchmark scenes


def solve_inpainting(problem: InverseProblem[Mask]) -> None:
    """Fill missing pixels by plug and play, and missing views by view synthesis."""
    missing = _get_missing_values(problem.operator)
    analysis, sigma = _measure_known_pixels(problem)
    is_warm_start = problem.initial is not None or problem.operator.is_per_channel
    solver = create_solver(analysis, problem, is_warm_start)
    if not is_warm_start:
        solver = replace(solver, refined_fraction=REFINED_FRACTION)
    noise = resolve_noise(analysis.lf, problem.sigma, analysis, problem.executor) if sigma else None
    value_range = float(analysis.extremes.min()), float(analysis.extremes.max())
    inpainter = PixelInpainter(solver, analysis.geometry, noise, value_range)
    _inpaint_level(
        inpainter, problem.observed, missing, problem.initial, problem.out, problem.executor, True
    )


def solve_subspace_inpainting(problem: InverseProblem[Mask]) -> None:
    """Fill missing pixels with the subspace method."""
    analysis, sigma = _measure_known_pixels(problem)
    solver = SubspaceSolver(sigma, analysis.levels, analysis.order, problem.prior)
    solver.restore(analysis.lf, problem.operator, problem.out, problem.executor)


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

    def __getitem__(self, box: Box | slice) -> Array:
        box = box if isinstance(box, tuple) else (box,)
        known = ~self._missing[box[:4]]
        pixels = np.where(known, read_region(self._lf, box[:4]), 0)
        check_finite(pixels, "the light field, outside the mask,")
        if not known.all():
            pixels = fill_smoothly(pixels, known)
        return pixels[:, :, :, :, *box[4:]] if len(self.shape) == 5 else pixels[..., 0]


def _measure_known_pixels(problem: InverseProblem[Mask]) -> tuple[SceneAnalysis, float]:
    """Return the analysis of the smoothly filled light field, and the validated sigma or 0."""
    filled = _SmoothlyFilled(problem.observed, _get_missing_values(problem.operator))
    analysis = SceneAnalysis(filled, problem.executor)
    sigma = check_optional_sigma(problem.sigma, problem.observed.dtype, analysis.peak)
    return analysis, sigma or 0.0


def _get_missing_values(mask: Mask) -> Array:
    """Return the mask with a channel axis, of length 1 if the channels share it."""
    return mask.missing if mask.is_per_channel else mask.missing[..., None]


def _inpaint_level(
    inpainter: PixelInpainter,
    lf: Sliceable,
    missing: Array,
    initial: Sliceable | None,
    out: Sliceable,
    executor: TileExecutor,
    render_missing_views: bool,
) -> Sliceable:
    """Inpaint one level of the pyramid into `out`, after the coarser ones that its holes need."""
    is_missing_view = np.array([[view.all() for view in row] for row in missing])
    halo = inpainter.geometry.halo * (2 if is_missing_view.any() else 1)
    coarse = None
    if initial is None and hole_filling.has_large_holes(missing):
        halo = max(halo, MIN_MARGIN)
        low, high = (d / hole_filling.SCALE_FACTOR for d in inpainter.geometry.disparity_range)
        coarse_inpainter = PixelInpainter(
            replace(inpainter.solver, options=IterationOptions()),
            replace(inpainter.geometry, disparity_range=(low, high)),
            None,
            inpainter.value_range,
        )
        coarse_lf, coarse_missing = hole_filling.downsample_known_pixels(lf, missing)
        coarse = np.empty_like(coarse_lf)
        _inpaint_level(coarse_inpainter, coarse_lf, coarse_missing, None, coarse, executor, False)

    def read_tile(tile: Tile) -> TileData:
        known = ~missing[tile.outer]
        # Missing pixels may be NaN. The black level is inside the linear part of the tone curve.
        black = np.float32(inpainter.solver.tone_curve.black)
        data = TileData(np.where(known, read_region(lf, tile.outer), black), known)
        if initial is not None:
            return data._replace(initial=check_finite(read_region(initial, tile.outer), "initial"))
        if coarse is not None and not known.all():
            return data._replace(upsampled=hole_filling.upsample_region(coarse, tile.outer))
        return data

    tiles = plan_tiles(lf.shape, halo, copies=TILE_COPY_COUNT)
    if inpainter.solver.options.callback is not None:
        tiles = [create_whole_tile(lf.shape)]
    elif any(is_missing_view[tile.views].all() for tile in tiles):  # such a window has no source
        tiles = plan_tiles(lf.shape, halo, window=lf.shape[:2], copies=TILE_COPY_COUNT)
    job = partial(_inpaint_tile, inpainter, ~is_missing_view, render_missing_views)
    return executor.write_tiles(out, job, read_tile, tiles, "inpainting")


def _inpaint_tile(
    inpainter: PixelInpainter,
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
