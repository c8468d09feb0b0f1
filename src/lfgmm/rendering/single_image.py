"""Light fields from one image: the default method, and the tiling that all methods share."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lfgmm.core.levels import Levels
from lfgmm.core.lightfield import compute_view_offsets
from lfgmm.core.types import Array
from lfgmm.execution.executor import TileExecutor
from lfgmm.execution.output import write_region
from lfgmm.execution.tiling import Tile, plan_tiles
from lfgmm.imaging.interpolation import sample_image
from lfgmm.imaging.resampling import resize_image
from lfgmm.networks.depth_models import (
    DepthModel,
    estimate_inverse_depth,
    load_default_model,
    normalize_image,
)
from lfgmm.rendering.focus import Focus
from lfgmm.rendering.parallax import (
    scale_inverse_depth,
    smooth_discontinuities,
    subtract_focus_disparity,
    upsample_edge_aware,
)
from lfgmm.stereo.projection import dilate_foreground, project_disparity

# Maps a view offset (dy, dx) to that view (y, x, channel) and its disparity (y, x).
type RenderView = Callable[[Array], tuple[Array, Array]]
# Maps a tile of the image and of its disparity to the function that renders its views.
type PrepareTile = Callable[[Array, Array], RenderView]

TILE_SIZE = 512
MIN_HALO = 16  # pixels, in addition to the parallax and the point-spread function
MIN_DILATED_DISCONTINUITY = 0.7  # pixels of shift; as in `compute_occlusion_mask`


@dataclass(frozen=True)
class SingleImageProblem:
    """The validated arguments of `from_image`.

    `image` is (y, x, channel). At most one of `disparity`, `inverse_depth` and `model` is set. The
    maps have any size and no holes.
    """

    image: Array
    levels: Levels
    grid: tuple[int, int]
    disparity: Array | None
    inverse_depth: Array | None
    model: DepthModel | None
    device: str
    parallax: float
    focus: Focus | None
    psf: float
    return_disparity: bool
    rng: np.random.Generator

    @property
    def max_view_offset(self) -> int:
        """The offset of the outermost view, or 1 for a single view."""
        return max(max(self.grid) // 2, 1)

    def resolve_disparity(
        self, load_model: Callable[[], DepthModel]
    ) -> tuple[Array, DepthModel | None]:
        """Return the disparity at the size of its source, and the model that estimated it."""
        model = None
        disparity = self.disparity
        if disparity is None:
            inverse_depth = self.inverse_depth
            if inverse_depth is None:
                model = self.model or load_model()
                inverse_depth = estimate_inverse_depth(model, self.image, self.levels, self.device)
            disparity = scale_inverse_depth(inverse_depth, self.image.shape, self.max_view_offset)
        return disparity * np.float32(self.parallax), model


def synthesize_by_warping(
    problem: SingleImageProblem, tile_executor: TileExecutor
) -> tuple[Array, Array | None]:
    """Warp the pixels of the image to each view, and mirror the background into disocclusions."""
    disparity, model = problem.resolve_disparity(load_default_model)
    if model is not None:  # an estimated outline is off by pixels, and would tear off fur and hair
        disparity = resize_image(smooth_discontinuities(disparity), problem.image.shape)
    else:
        guide = normalize_image(problem.image, problem.levels)
        disparity = upsample_edge_aware(disparity, guide, problem.max_view_offset)
    disparity = subtract_focus_disparity(disparity, problem.focus)
    return render_tiles(problem, disparity, _TileWarper(problem.max_view_offset), tile_executor)


def dilate_outlines(disparity: Array, max_view_offset: float) -> Array:
    """Make an object's boundary pixels move with it, because they have part of its colour."""
    return dilate_foreground(disparity, MIN_DILATED_DISCONTINUITY / max_view_offset)


@dataclass(frozen=True)
class _TileWarper:
    max_view_offset: int

    def __call__(self, image: Array, disparity: Array) -> RenderView:
        dilated = dilate_outlines(disparity, self.max_view_offset)

        def render_view(view_offset: Array) -> tuple[Array, Array]:
            projection = project_disparity(dilated, view_offset)
            view = sample_image(image, *projection.coordinates, sharp=True)
            return view.clip(image.min(), image.max()), projection.disparity

        return render_view


def render_tiles(
    problem: SingleImageProblem,
    disparity: Array,
    prepare_tile: PrepareTile,
    tile_executor: TileExecutor,
    min_halo: int = MIN_HALO,
) -> tuple[Array, Array | None]:
    """Return the light field and, with `problem.return_disparity`, the disparity of each view."""
    image = problem.image
    channel_count = image.shape[2]
    lf = np.empty((*problem.grid, *image.shape), np.float32)
    maps = np.empty(lf.shape[:4], np.float32) if problem.return_disparity else None
    max_shift = float(max(abs(disparity).max(), np.ptp(disparity))) * problem.max_view_offset
    halo = min_halo + math.ceil(min(max_shift, max(image.shape)) + 4 * problem.psf)
    tiles = plan_tiles(lf.shape, halo, window=(5, 5), tile_size=TILE_SIZE, align=4, copies=1)
    job = _RenderTile(
        prepare_tile, compute_view_offsets(problem.grid), problem.psf, problem.return_disparity
    )

    def read_tile(tile: Tile) -> tuple[Array, Array]:
        return image[tile.outer[2:]], disparity[tile.outer[2:]]

    for tile, result in tile_executor.map_tiles(job, read_tile, tiles, "rendering"):
        write_region(lf, tile.inner, result[..., :channel_count])
        if maps is not None:
            maps[tile.inner] = result[..., channel_count]
    return lf, maps


@dataclass(frozen=True)
class _RenderTile:
    """Renders the views of a tile; with `return_disparity`, the disparity is a last channel."""

    prepare_tile: PrepareTile
    view_offsets: Array
    psf: float
    return_disparity: bool

    def __call__(self, data: tuple[Array, Array], tile: Tile) -> Array:
        image, disparity = data
        render_view = self.prepare_tile(image, disparity)
        view_offsets = self.view_offsets[tile.views]
        crop_box = tile.crop_box[2:]
        channel_count = image.shape[2]
        shape = (*view_offsets.shape[:2], *disparity[crop_box].shape)
        result = np.empty((*shape, channel_count + self.return_disparity), np.float32)
        for index in np.ndindex(shape[:2]):
            offset = view_offsets[index]
            view, view_disparity = render_view(offset) if offset.any() else data
            if self.psf:
                view = ndimage.gaussian_filter(view, self.psf, axes=(0, 1))
            result[index][..., :channel_count] = view[crop_box]
            result[index][..., channel_count:] = view_disparity[crop_box][..., None]
        return result
