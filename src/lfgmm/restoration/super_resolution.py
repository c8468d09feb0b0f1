"""Super-resolution of a whole light field, tile by tile."""

import math
from dataclasses import dataclass, replace

import numpy as np

from lfgmm.analysis import SceneAnalysis
from lfgmm.analysis.geometry import ParallaxGeometry
from lfgmm.core.levels import Levels, Normalization
from lfgmm.core.types import Array, Shape
from lfgmm.core.view_stack import ViewStack
from lfgmm.execution.output import write_region
from lfgmm.execution.tiling import Selection, Tile, create_tile_reader, plan_tiles
from lfgmm.imaging.resampling import (
    apply_matrix_along_axis,
    build_resampling_matrix,
    upsample_bicubic,
)
from lfgmm.networks.camera import Camera, describe_camera
from lfgmm.networks.upscaler import Upscaler
from lfgmm.noise import Noise
from lfgmm.noise.estimation import is_worth_removing, resolve_noise
from lfgmm.noise.observation import weigh_observation
from lfgmm.noise.risk import limit_risk
from lfgmm.operators import Downsample
from lfgmm.restoration.denoising import denoise_view_stack
from lfgmm.restoration.problem import InverseProblem
from lfgmm.stereo.alignment import NEIGHBOUR_COUNT

NETWORK_HALO = 6  # input pixels; farther ones hardly affect the result
MIN_VIEW_MARGIN = 2  # without a margin, the view in a window's corner loses up to 1.6 dB
WORKING_COPY_COUNT = 10  # of a tile, that the denoiser holds
MAX_NETWORK_SIGMA = 12 / 255  # of the range of values: the most that the networks were trained on
MAX_NOISE_DEVIATION = 4  # in sigmas: a larger difference is a defect, which stays removed


def solve_upsampling(problem: InverseProblem[Downsample]) -> None:
    """Super-resolve the selected views with the upscaler."""
    lf = problem.observed
    factor = problem.operator.scale
    selection = problem.selection or Selection(lf.shape[:2])
    statistics = problem.statistics or SceneAnalysis(lf)
    noise = resolve_noise(lf, problem.sigma, statistics, problem.executor)
    job = _UpsampleTile(
        problem.prior if isinstance(problem.prior, Upscaler) else Upscaler.shipped(),
        describe_camera(factor, problem.operator.blur),
        factor,
        problem.operator.blur,
        selection,
        statistics.geometry,
        _limit_scale(statistics.normalization),
        noise if is_worth_removing(noise, problem.sigma is None, statistics) else None,
    )
    tiles = _plan_selected_tiles(lf.shape, job.geometry.halo + NETWORK_HALO, factor, selection)
    for tile, result in problem.executor.map_tiles(
        job, create_tile_reader(lf), tiles, "upsampling"
    ):
        write_region(problem.out, selection.get_output_box(tile.upscale(factor)), result)


def _limit_scale(normalization: Normalization) -> Normalization:
    """Give the scene between the highlights of HDR data the contrast that the networks expect."""
    black, white = normalization.levels
    white = min(white, black + normalization.tone_curve.knee)
    return normalization._replace(levels=Levels(black, white))


def _plan_selected_tiles(shape: Shape, halo: int, factor: int, selection: Selection) -> list[Tile]:
    """Plan tiles in which no selected view lacks neighbours that the light field has."""
    output_copy_count = 1.5 * factor**2
    tiles = plan_tiles(shape, halo, copies=WORKING_COPY_COUNT + output_copy_count)
    if tiles[0].views == tiles[-1].views:
        return tiles
    # A narrow grid has its nearest views farther along the other axis.
    margins = [
        max(MIN_VIEW_MARGIN, math.ceil(NEIGHBOUR_COUNT / 2 / length)) for length in shape[1::-1]
    ]
    windows = {tile.views: tile for tile in tiles}.values()
    tiles = []
    for window in filter(selection.overlaps, windows):
        window = selection.centre_window(window, margins)
        grid = tuple(views.stop - views.start for views in window.views)
        selected_fraction = selection.get_window_indices(window).size / math.prod(grid)
        copies = WORKING_COPY_COUNT + selected_fraction * output_copy_count
        for tile in plan_tiles((*grid, *shape[2:]), halo, window=grid, copies=copies):
            tiles.append(Tile(window.views + tile.outer[2:], window.inner[:2] + tile.inner[2:]))
    return tiles


@dataclass(frozen=True)
class _UpsampleTile:
    """The job for one tile. `noise` is removed first, unless it is None."""

    network: Upscaler
    camera: Camera
    factor: int
    blur: str | Array
    selection: Selection
    geometry: ParallaxGeometry
    normalization: Normalization
    noise: Noise | None

    def __call__(self, pixels: Array, tile: Tile) -> Array:
        stack = self.geometry.create_view_stack(pixels, tile.views)
        cost_volume = self.geometry.compute_cost_volume(pixels, tile.views)
        observed, denoised, variances = self._denoise(stack)
        noisy = normalized = self.normalization.apply(denoised)
        sigma = 0.0
        if self.noise is not None:
            estimated = self.noise.sigma / self.normalization.scale
            sigma = min(estimated, MAX_NETWORK_SIGMA)
            noisy = normalized + sigma / estimated * (
                self.normalization.apply(observed) - normalized
            )
        indices = self.selection.get_window_indices(tile)
        # The rest of the halo only holds these pixels' correspondences in the other views.
        region = tuple(
            slice(max(part.start - NETWORK_HALO, 0), min(part.stop + NETWORK_HALO, length))
            for part, length in zip(tile.crop_box[2:], pixels.shape[2:4], strict=True)
        )
        views = self.network.upsample_views(
            replace(stack, pixels=normalized),
            noisy,
            cost_volume,
            self.camera._replace(sigma=sigma),
            indices.ravel().tolist(),
            region,
        )
        box = Tile((*tile.views, *region), tile.crop_box).upscale(self.factor).crop_box[2:]
        # Ringing around a highlight would otherwise fall far below black. No output pixel can have
        # more than all the light of an input pixel.
        min_value = min(normalized.min(), 0) - abs(np.median(normalized[:, ::4, ::4]))
        max_value = min_value + self.factor**2 * (normalized.max() - min_value)
        results = []
        for index, view in zip(indices.flat, map(self._resample, views), strict=True):
            view = self._back_project(view, observed[index][region], variances[index][region])
            view = view[box].clip(min_value, max_value)
            results.append(self.normalization.invert_in_place(view))
        return np.reshape(results, (*indices.shape, *results[0].shape))

    def _denoise(self, stack: ViewStack) -> tuple[Array, Array, Array]:
        """Return the views without defects, the denoised views, and the variances of the noise."""
        if self.noise is None:
            return stack.pixels, stack.pixels, np.broadcast_to(np.float32(0), stack.pixels.shape)
        denoised = denoise_view_stack(stack, self.noise, self.geometry.disparity_range)
        observation = weigh_observation(replace(stack, pixels=denoised), self.noise, None)
        limit = MAX_NOISE_DEVIATION * observation.variances**0.5
        observed = denoised + (stack.pixels - denoised).clip(-limit, limit)
        return observed, denoised, observation.variances

    def _back_project(self, view: Array, observed: Array, variances: Array) -> Array:
        """Add to a normalised view the part of its residual that noise does not explain."""
        operator = Downsample((1, 1, *view.shape), self.factor, self.blur)
        predicted = operator.forward(self.normalization.invert_in_place(view[None, None].copy()))[0]
        corrected = limit_risk(predicted, observed[None], variances[None])
        correction = self.normalization.apply(corrected) - self.normalization.apply(predicted)
        return view + upsample_bicubic(correction[0], self.factor, (0, 1))

    def _resample(self, view: Array) -> Array:
        """Interpolate the networks' result to another factor, or to samples that are off centre."""
        for axis, offset in enumerate(self.camera.sample_offset):
            if self.factor != self.camera.factor or abs(offset) > 1e-3:
                length = view.shape[axis]
                centres = np.arange(length // self.camera.factor * self.factor) + 0.5 - offset
                positions = centres * self.camera.factor / self.factor - 0.5
                view = apply_matrix_along_axis(
                    build_resampling_matrix(positions, length), view, axis
                )
        return view
