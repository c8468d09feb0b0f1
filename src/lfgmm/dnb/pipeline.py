"""`from_image(method="dnb")`: learn the layers from the image, then render each tile with them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lfgmm.core.levels import Levels
from lfgmm.core.types import Array
from lfgmm.dnb.colourization import refine_reference_disparity
from lfgmm.dnb.dictionary import Dictionary
from lfgmm.dnb.joint_training import train_jointly
from lfgmm.dnb.layers import encode_layers, learn_layers
from lfgmm.dnb.rendering import DnbRenderer
from lfgmm.execution.executor import TileExecutor
from lfgmm.execution.resources import single_threaded_blas
from lfgmm.imaging.interpolation import sample_image
from lfgmm.imaging.resampling import resize_image
from lfgmm.networks.depth_network import DepthNetwork
from lfgmm.rendering.parallax import subtract_focus_disparity
from lfgmm.rendering.single_image import (
    RenderView,
    SingleImageProblem,
    dilate_outlines,
    render_tiles,
)
from lfgmm.stereo.projection import project_disparity

# A large image is learnt from a grid of blocks, which bounds the time.
BLOCK_SIZE = 64
BLOCKS_PER_AXIS = 4
MIN_HALO = 32  # pixels: twice the support of a patch of the coarsest layer
CODED_RANGE = (-0.25, 1.25)  # with the black level at 0 and the white level at 1


def synthesize_by_dnb(
    problem: SingleImageProblem, tile_executor: TileExecutor
) -> tuple[Array, Array | None]:
    """Return the light field and, with `problem.return_disparity`, the disparity of each view."""
    disparity, depth_model = problem.resolve_disparity(DepthNetwork.shipped)
    disparity = resize_image(disparity, problem.image.shape)
    disparity = subtract_focus_disparity(disparity, problem.focus)
    temperature = 1.0
    if isinstance(depth_model, DepthNetwork):
        temperature = float(depth_model.arrays["softness"])
    with single_threaded_blas():
        model = learn_model(
            problem.image,
            disparity,
            problem.levels,
            problem.max_view_offset,
            temperature,
            problem.rng,
        )
    return render_tiles(problem, disparity, model.prepare_tile, tile_executor, MIN_HALO)


@dataclass(frozen=True)
class DnbModel:
    """What training inferred from an image; see `DnbRenderer` for the attributes."""

    dictionaries: Sequence[Dictionary]
    unpooling_sigmas: Sequence[float]
    levels: Levels
    max_view_offset: float
    temperature: float

    def create_renderer(self, image: Array, disparity: Array) -> DnbRenderer:
        """Encode an image that is normalized to `levels`."""
        disparity = refine_reference_disparity(
            disparity, self.max_view_offset, image, self.dictionaries[0]
        )
        layers = encode_layers(self.dictionaries, image, disparity)
        # Pooling dilates the map of each coarser layer.
        layers[0] = replace(layers[0], disparity=dilate_outlines(disparity, self.max_view_offset))
        return DnbRenderer(layers, self.unpooling_sigmas, self.max_view_offset, self.temperature)

    def prepare_tile(self, image: Array, disparity: Array) -> RenderView:
        """Encode a tile of the image, and return the function that renders its views."""
        normalized = _normalize_image(image, self.levels)
        clipped = normalized.clip(*CODED_RANGE)
        # Outliers would dominate the weights' variance, so their excess is warped as pixels.
        excess = normalized - clipped
        renderer = self.create_renderer(clipped, disparity)

        def render_view(view_offset: Array) -> tuple[Array, Array]:
            view, view_disparity = renderer.render_layers(view_offset)[0]
            if excess.any():
                coordinates = project_disparity(disparity, view_offset).coordinates
                view = view + sample_image(excess, *coordinates)
            view = view * np.float32(self.levels.span or 1) + np.float32(self.levels.black)
            return view.clip(image.min(), image.max()), view_disparity

        return render_view


def learn_model(
    image: Array,
    disparity: Array,
    levels: Levels,
    max_view_offset: float,
    temperature: float,
    rng: np.random.Generator,
) -> DnbModel:
    """Learn the layers (Algorithm 1), and then train them jointly with the renderer."""
    blocks = _normalize_image(_select_blocks(image), levels).clip(*CODED_RANGE)
    layers = learn_layers(blocks, _select_blocks(disparity), rng)
    dictionaries, sigmas = train_jointly(layers, max_view_offset, temperature, rng)
    return DnbModel(dictionaries, sigmas, levels, max_view_offset, temperature)


def _normalize_image(image: Array, levels: Levels) -> Array:
    return (image - np.float32(levels.black)) / np.float32(levels.span or 1)


def _select_blocks(values: Array) -> Array:
    for axis, length in enumerate(values.shape[:2]):
        if length > BLOCK_SIZE * BLOCKS_PER_AXIS:
            starts = np.linspace(0, length - BLOCK_SIZE, BLOCKS_PER_AXIS).astype(int)
            values = values.take(np.add.outer(starts, np.arange(BLOCK_SIZE)).ravel(), axis)
    return values
