"""New views from source views at any positions, and their disparity maps."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from lfgmm.core.types import Array, Shape
from lfgmm.execution.executor import TileExecutor
from lfgmm.execution.tiling import Tile, plan_tiles
from lfgmm.imaging import photometry
from lfgmm.imaging.resampling import downsample_mean
from lfgmm.networks.blender import HALO, SLOT_COUNT, Blender, Candidates
from lfgmm.stereo.calibration import Calibration
from lfgmm.stereo.estimation import estimate_source_disparities
from lfgmm.stereo.projection import project_disparity
from lfgmm.stereo.view_selection import select_nearest_views
from lfgmm.synthesis.warping import fit_splines, warp_candidates, warp_source


@dataclass(frozen=True)
class ViewRenderer:
    """Renders the view at any position, between the sources or beyond. Build one with `create`.

    Attributes
    ----------
    view_shape : (y, x, channel)
    span : float
        The white level minus the black level, which is the blender's unit of contrast.
    positions : array, (view, 2)
        The nominal positions (dy, dx) of the sources.
    calibration : Calibration
    splines, disparity_maps : dict
        From the index of a source to its `fit_splines` at the common exposure, and to its disparity
        (y, x). Sources that no view uses need neither.
    """

    view_shape: Shape
    span: float
    positions: Array
    calibration: Calibration
    splines: dict[int, Array]
    disparity_maps: dict[int, Array]

    @classmethod
    def create(
        cls,
        images: Array,
        positions: Array,
        calibration: Calibration,
        disparity_maps: dict[int, Array],
    ) -> ViewRenderer:
        """Prepare `images` (view, y, x, channel). Their values may have any scale."""
        splines = {index: fit_splines(images[index]) for index in disparity_maps}
        for index, planes in splines.items():
            planes -= np.float32(calibration.biases[index, :, None, None])
            planes /= np.float32(calibration.gains[index, :, None, None])
        samples = images[:, photometry.select_sampled_rows(images.shape[1])]
        view_levels = np.array([photometry.estimate_view_levels(sample) for sample in samples])
        span = photometry.combine_levels(view_levels, samples).span or 1.0
        return cls(images.shape[1:], span, positions, calibration, splines, disparity_maps)

    def render(self, position: Array) -> Array:
        """Blend the four nearest sources into the view (y, x, channel) at `position`."""
        view = np.empty(self.view_shape, np.float32)
        for tile, candidates in self.warp_tiles(position):
            pixels = Blender.shipped().blend(candidates, self.span)
            view[tile.inner[2:]] = pixels[tile.crop_box[2:]]
        return self._apply_exposure(view, position, SLOT_COUNT)

    def warp_tiles(self, position: Array) -> Iterator[tuple[Tile, Candidates]]:
        """Yield the input of the blender for each tile of the view at `position`."""
        sources, linear_weights, weights = compute_source_weights(self.positions, position)
        offsets, shifts = self._locate_sources(position, sources, linear_weights)
        splines = [self.splines[index] for index in sources]
        projections = [
            project_disparity(self.disparity_maps[index], offset)
            for index, offset in zip(sources, offsets, strict=True)
        ]
        shape = (1, 2 * SLOT_COUNT, *self.view_shape)  # the candidates, as one row of views
        for tile in plan_tiles(shape, HALO, window=shape[:2], tile_size=24 * HALO, align=4):
            yield (
                tile,
                warp_candidates(splines, projections, weights, offsets, shifts, tile.outer[2:]),
            )

    def warp_nearest(self, position: Array) -> Array:
        """Return the view at `position` from its nearest source alone, for averages of many."""
        sources = select_nearest_views(self.positions, position, 1)
        (offset,), (shift,) = self._locate_sources(position, sources, np.ones(1))
        coordinates = project_disparity(self.disparity_maps[sources[0]], offset).coordinates
        coordinates += shift[:, None, None].astype(np.float32)
        return self._apply_exposure(warp_source(self.splines[sources[0]], coordinates), position, 1)

    def stabilize(self, plane: float, anchor_position: Array) -> ViewRenderer:
        """Return a renderer whose views all have the exposure of the view at `anchor_position`.

        Points at disparity `plane` have the same pixel in all of them as in that view.
        """
        sources, linear_weights, _ = compute_source_weights(self.positions, anchor_position)
        indices = np.arange(len(self.positions))
        weights = np.bincount(sources, linear_weights, len(indices))
        offsets, shifts = self._locate_sources(anchor_position, indices, weights)
        height, width, _ = self.view_shape
        pixels = np.indices((height, width), np.float32)
        nearest = int(sources[0])
        splines: dict[int, Array] = {}
        maps: dict[int, Array] = {}
        for index in dict.fromkeys([nearest, *self.splines]):
            shift = (plane * offsets[index] + shifts[index]).astype(np.float32)
            coordinates = pixels + shift[:, None, None]
            image = warp_source(self.splines[index], coordinates)
            y, x = np.rint(coordinates).astype(np.intp)
            disparity = self.disparity_maps[index][y.clip(0, height - 1), x.clip(0, width - 1)]
            disparity -= np.float32(plane)
            is_outside = (y < 0) | (y >= height) | (x < 0) | (x >= width)
            if index != nearest and is_outside.any():  # the anchor's frame covers those pixels
                projection = project_disparity(maps[nearest], offsets[nearest] - offsets[index])
                fill = warp_source(splines[nearest], projection.coordinates)
                image[is_outside] = fill[is_outside]
                disparity[is_outside] = projection.disparity[is_outside]
            splines[index] = fit_splines(image)
            maps[index] = disparity
        calibration = self.calibration._replace(
            translations=np.zeros_like(shifts),
            gains=np.tile(weights @ self.calibration.gains, (len(indices), 1)),
            biases=np.tile(weights @ self.calibration.biases, (len(indices), 1)),
        )
        return replace(self, calibration=calibration, splines=splines, disparity_maps=maps)

    def downsample(self, factor: int) -> ViewRenderer:
        """Return a renderer of views that are `factor` times smaller, as by `downsample_mean`."""
        height, width, channel_count = self.view_shape
        pixels = np.indices((height, width), np.float32)
        centres = tuple(slice(factor // 2, n // factor * factor, factor) for n in (height, width))
        translations = self.calibration.translations / factor
        return replace(
            self,
            view_shape=(height // factor, width // factor, channel_count),
            calibration=self.calibration._replace(translations=translations),
            splines={
                index: fit_splines(downsample_mean(warp_source(splines, pixels), factor))
                for index, splines in self.splines.items()
            },
            disparity_maps={i: d[centres] / factor for i, d in self.disparity_maps.items()},
        )

    def _locate_sources(
        self, position: Array, sources: Array, weights: Array
    ) -> tuple[Array, Array]:
        """Return the offset from each source to the target, and the shift of the source's image.

        The target's camera has the errors of the sources' cameras, interpolated with `weights`.
        """
        positions = self.calibration.positions[sources]
        translations = self.calibration.translations[sources]
        position = position + weights @ (positions - self.positions[sources])
        return position - positions, translations - weights @ translations

    def _apply_exposure(self, view: Array, position: Array, source_count: int) -> Array:
        """Give `view` the interpolated exposure of the nearest sources, in place."""
        sources, weights, _ = compute_source_weights(self.positions, position, source_count)
        rows = view.reshape(len(view), -1)  # broadcasting over few channels is slow
        rows *= np.tile(np.float32(weights @ self.calibration.gains[sources]), view.shape[1])
        rows += np.tile(np.float32(weights @ self.calibration.biases[sources]), view.shape[1])
        return view


def match_sources(
    images: Array,
    positions: Array,
    calibration: Calibration,
    tile_executor: TileExecutor,
    target_positions: Array,
) -> dict[int, Array]:
    """Return the disparity of those `images` (view, y, x, channel) that the targets need."""
    nearest = [select_nearest_views(positions, target, SLOT_COUNT) for target in target_positions]
    indices = np.unique(nearest).tolist()
    return estimate_source_disparities(images, positions, calibration, tile_executor, indices)


def compute_source_weights(
    positions: Array, target_position: Array, source_count: int = SLOT_COUNT
) -> tuple[Array, Array, Array]:
    """Return the nearest sources, weights that interpolate linearly, and weights for pixels.

    Linear weights reproduce gloss, and inverse-distance weights average out more noise. Pixels
    start from the mean of both.
    """
    sources = select_nearest_views(positions, target_position, source_count)
    distance_weights = 1 / (np.hypot(*(positions[sources] - target_position).T) + 1e-6)
    distance_weights /= distance_weights.sum()
    centroid = distance_weights @ positions[sources]
    centred = positions[sources] - centroid
    covariance = centred.T * distance_weights @ centred
    gradient = np.linalg.pinv(covariance, 1e-6) @ (target_position - centroid)
    linear_weights = (distance_weights * (1 + centred @ gradient)).clip(0)
    linear_weights /= linear_weights.sum()
    return sources, linear_weights, (linear_weights + distance_weights) / 2
