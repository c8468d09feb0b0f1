"""New views from source views and their disparity maps."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from lfgmm.core.types import Array, Shape
from lfgmm.imaging.interpolation import sample_image
from lfgmm.stereo.calibration import Calibration
from lfgmm.stereo.projection import dilate_foreground, project_disparity
from lfgmm.stereo.view_selection import select_nearest_views
from lfgmm.synthesis.blending import TAP_COUNT, Candidates, blend_candidates, to_padded_planes

SOURCE_COUNT = 4  # of a new view
# In pixels of parallax between the sources; tuned on the eight benchmark scenes.
OUTLINE_DISCONTINUITY = 1.0
OCCLUSION_DISCONTINUITY = 1.5
MIN_SOURCE_WEIGHT = 0.1  # omitting lighter sources costs 0.02 dB there, and saves a quarter


@dataclass(frozen=True)
class ViewRenderer:
    """Renders the view at any offset. Build one with `create`.

    Attributes
    ----------
    planes : array
        The source views, as `to_padded_planes` returns them.
    view_offsets : array, (view, 2)
        Their nominal offsets.
    rig : Calibration
        Their calibration.
    hypotheses : dict
        From the index of a source to its disparity maps (map, y, x). Pixels on an object's outline
        mix it with the background, so a second map has the foreground dilated by a pixel.
    """

    planes: Array
    view_offsets: Array
    rig: Calibration
    hypotheses: dict[int, Array]

    @classmethod
    def create(
        cls,
        images: Array,
        view_offsets: Array,
        rig: Calibration,
        disparity_maps: dict[int, Array],
        dilate_outlines: bool = True,
    ) -> ViewRenderer:
        """Prepare `images` (view, y, x, channel), of which those that are used need a map.

        Without `dilate_outlines`, each source has only the map that is passed.
        """
        hypotheses = {}
        for index, disparity in disparity_maps.items():
            nearest = select_nearest_views(view_offsets, view_offsets[index], SOURCE_COUNT)
            threshold = OUTLINE_DISCONTINUITY / _get_extent(view_offsets[nearest])
            maps = [disparity]
            if dilate_outlines:
                maps.append(dilate_foreground(disparity, threshold))
            hypotheses[index] = np.array(maps, np.float32)
        return cls(to_padded_planes(images), view_offsets, rig, hypotheses)

    @property
    def view_shape(self) -> Shape:
        """The shape (y, x, channel) of a view."""
        _, channel_count, padded_height, padded_width = self.planes.shape
        return padded_height - TAP_COUNT + 1, padded_width - TAP_COUNT + 1, channel_count

    def render(self, view_offset: Array, source_count: int = SOURCE_COUNT) -> Array:
        """Blend the nearest sources into the view (y, x, channel) at `view_offset`."""
        sources, linear_weights, weights = compute_blend_weights(
            self.view_offsets, view_offset, source_count
        )
        position, translation, gain = self._interpolate_camera(view_offset, sources, linear_weights)
        is_used = weights >= MIN_SOURCE_WEIGHT
        sources = sources[is_used]
        weights = weights[is_used]
        # The sources differ at outlines anyway, so the dilated map of the nearest one suffices.
        maps = [self.hypotheses[sources[0]], *(self.hypotheses[i][:1] for i in sources[1:])]
        map_counts = np.array([len(source_maps) for source_maps in maps])
        candidates = Candidates(int(map_counts.sum()), *self.view_shape)
        candidates.source_indices[:] = sources.repeat(map_counts)
        candidates.weights[:] = (weights / map_counts).repeat(map_counts)
        candidates.gains[:] = gain / self.rig.gains[candidates.source_indices]
        for n, disparity in enumerate(chain.from_iterable(maps)):
            source = candidates.source_indices[n]
            projection = project_disparity(disparity, position - self.rig.positions[source])
            shift = (self.rig.translations[source] - translation).astype(np.float32)
            np.add(projection.coordinates, shift[:, None, None], out=candidates.coordinates[n])
            candidates.disparity[n] = projection.disparity
            candidates.visibility_mask[n] = projection.visibility_mask
        min_discontinuity = OCCLUSION_DISCONTINUITY / _get_extent(self.view_offsets[sources])
        return blend_candidates(self.planes, candidates, min_discontinuity)

    def stabilize(self, plane: float, anchor_offset: Array) -> ViewRenderer:
        """Return a renderer whose views all have the exposure of the view at `anchor_offset`.

        Points at disparity `plane` have the same pixel in all of them as in that view.
        """
        sources, weights, _ = compute_blend_weights(self.view_offsets, anchor_offset, SOURCE_COUNT)
        position, translation, gain = self._interpolate_camera(anchor_offset, sources, weights)
        images = np.moveaxis(self.planes[..., 2:-3, 2:-3], 1, 3).copy()
        pixels = np.indices(images.shape[1:3], np.float32)
        hypotheses = {}
        nearest = int(sources[0])
        for index in dict.fromkeys([nearest, *self.hypotheses]):
            shift = plane * (self.rig.positions[index] - position)
            shift -= self.rig.translations[index] - translation
            coordinates = pixels - shift[:, None, None]
            shifted = sample_image(images[index], *coordinates, sharp=True)
            images[index] = shifted * (gain / self.rig.gains[index])
            y, x = np.rint(coordinates).astype(np.intp)
            clipped_y = y.clip(0, images.shape[1] - 1)
            clipped_x = x.clip(0, images.shape[2] - 1)
            hypotheses[index] = self.hypotheses[index][:, clipped_y, clipped_x] - np.float32(plane)
            is_outside = (y != clipped_y) | (x != clipped_x)
            if index != nearest and is_outside.any():  # the anchor's frame covers those pixels
                offset = self.rig.positions[index] - self.rig.positions[nearest]
                projection = project_disparity(hypotheses[nearest][0], offset)
                fill_coordinates = projection.coordinates[:, is_outside]
                images[index, is_outside] = sample_image(
                    images[nearest], *fill_coordinates, sharp=True
                )
                hypotheses[index][:, is_outside] = projection.disparity[is_outside]
        rig = self.rig._replace(
            translations=np.zeros_like(self.rig.translations), gains=np.ones_like(self.rig.gains)
        )
        return replace(self, planes=to_padded_planes(images), rig=rig, hypotheses=hypotheses)

    def _interpolate_camera(
        self, view_offset: Array, sources: Array, weights: Array
    ) -> tuple[Array, Array, Array]:
        """Return a position, translation and gain that vary smoothly between the sources'."""
        position_errors = self.rig.positions[sources] - self.view_offsets[sources]
        return (
            view_offset + weights @ position_errors,
            weights @ self.rig.translations[sources],
            weights @ self.rig.gains[sources],
        )


def compute_blend_weights(
    view_offsets: Array, target_offset: Array, source_count: int
) -> tuple[Array, Array, Array]:
    """Return the nearest sources, weights that interpolate linearly, and weights for pixels.

    Linear weights reproduce gloss, and inverse-distance weights average out more noise. Pixels
    take the mean of both.
    """
    sources = select_nearest_views(view_offsets, target_offset, source_count)
    distance_weights = 1 / (np.hypot(*(view_offsets[sources] - target_offset).T) + 1e-6)
    distance_weights /= distance_weights.sum()
    centroid = distance_weights @ view_offsets[sources]
    centred = view_offsets[sources] - centroid
    covariance = centred.T * distance_weights @ centred
    gradient = np.linalg.pinv(covariance, 1e-6) @ (target_offset - centroid)
    linear_weights = (distance_weights * (1 + centred @ gradient)).clip(0)
    linear_weights /= linear_weights.sum()
    return sources, linear_weights, (linear_weights + distance_weights) / 2


def _get_extent(view_offsets: Array) -> float:
    return float(np.ptp(view_offsets, axis=0).max() or 1)
