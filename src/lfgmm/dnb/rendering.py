"""Sigmoid dictionary rendering (SDR): a new view and its disparity, from coarse to fine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lfgmm.core.types import Array
from lfgmm.dnb.colourization import refine_view_disparity
from lfgmm.dnb.layers import Layer, aggregate_patches, get_unpooled_positions
from lfgmm.dnb.probability import (
    LEVEL_SPACING,
    MarginalCodes,
    compute_depth_levels,
    marginalize_shifts,
)
from lfgmm.dnb.unpooling import infer_assignments, unpool_codes
from lfgmm.stereo.projection import project_disparity

MAX_VISIBILITY = 0.99  # above it, a patch takes nothing from the coarser view


class RenderedView(NamedTuple):
    """A view (y, x, channel) at the size of one layer, and its disparity (y, x)."""

    image: Array
    disparity: Array


@dataclass(frozen=True)
class DnbRenderer:
    """The layers of an image, from fine to coarse, and the parameters that render them.

    Attributes
    ----------
    unpooling_sigmas : sequence of float
        For each layer, the noise level of Equation 13.
    temperature : float
        The scale of the depth probabilities, in levels.
    """

    layers: Sequence[Layer]
    unpooling_sigmas: Sequence[float]
    max_view_offset: float
    temperature: float = 1.0

    def render_layers(self, view_offset: Array) -> list[RenderedView]:
        """Return the view at a nonzero offset (dy, dx) in each layer, from fine to coarse."""
        views: list[RenderedView] = []
        for index in reversed(range(len(self.layers))):
            views.insert(0, self._render_layer(index, view_offset, views[0] if views else None))
        return views

    def _render_layer(
        self, index: int, view_offset: Array, coarser: RenderedView | None
    ) -> RenderedView:
        layer = self.layers[index]
        height, width = shape = layer.disparity.shape
        coordinates, disparity, visibility_mask = project_disparity(layer.disparity, view_offset)
        if coarser is not None:
            upsampled = 2 * coarser.disparity.repeat(2, 0).repeat(2, 1)[:height, :width]
            disparity = np.where(visibility_mask, disparity, np.minimum(disparity, upsampled))
        source_pixels = np.rint(coordinates).astype(np.int32)
        source_pixels = source_pixels.clip(0, np.array(shape, np.int32)[:, None, None] - 1)

        # The view has one patch in each 2x2 region, at the pooling index that moved there.
        pooling_index = layer.pooling_index[:, *source_pixels[:, ::2, ::2] // 2]
        positions = get_unpooled_positions(pooling_index, shape)
        sources = source_pixels[:, *positions]
        levels, probabilities = compute_depth_levels(
            disparity[*positions],
            layer.disparity_gradient[*sources],
            LEVEL_SPACING / self.max_view_offset / 2**index,
            self.temperature,
        )
        marginal = marginalize_shifts(layer, positions, levels, probabilities, view_offset)
        codes, _, means, visibility = marginal

        hidden = np.flatnonzero(visibility < MAX_VISIBILITY)
        if len(hidden):
            if coarser is None:  # the coarsest layer mirrors the background into disocclusions
                indices = np.ravel_multi_index(tuple(sources[:, hidden]), shape)
                unpooled = layer.codes[indices].toarray(), layer.means[indices]
            else:
                unpooled = unpool_codes(layer.dictionary, coarser.image, positions[:, hidden])
            subset = MarginalCodes(*(values[hidden] for values in marginal))
            sigma = self.unpooling_sigmas[index]
            codes[hidden] = infer_assignments(layer.dictionary, subset, unpooled[0], sigma)
            means[hidden] += (1 - subset.visibility[:, None]) * unpooled[1]
            visibility[hidden] = 1
        codes /= visibility[:, None]
        patches = layer.dictionary.decode_patches(codes, means / visibility[:, None])

        # A patch says little about pixels at another shift, or across the border of a disocclusion.
        guide = np.dstack([disparity * float(abs(view_offset).max()), visibility_mask])
        image = aggregate_patches(patches, positions, guide)
        disparity = refine_view_disparity(disparity, visibility_mask, image, layer.dictionary)
        return RenderedView(image, disparity)
