"""What photographs, animations and quilts need to know about a light field."""

from functools import cached_property

import numpy as np

from lfgmm.analysis.order import ViewOrder
from lfgmm.analysis.photometry import find_valid_views
from lfgmm.analysis.statistics import LightFieldStatistics, ParallaxGeometry
from lfgmm.core.lazy_slice import LazySlice
from lfgmm.core.lightfield import read_view, select_central_views
from lfgmm.core.types import Array, Sliceable
from lfgmm.execution.executor import TileExecutor
from lfgmm.imaging.resampling import downsample_mean
from lfgmm.rendering.depth_order import is_depth_order_reversed
from lfgmm.rendering.equalization import equalize_in_place
from lfgmm.rendering.focus import Focus, interpolate_disparity, locate_subject
from lfgmm.rendering.gamma import decode_gamma
from lfgmm.rendering.normalization import Normalization
from lfgmm.rendering.synthesis import ViewRenderer
from lfgmm.rendering.view_interpolation import match_sources
from lfgmm.stereo.matching import DisparityEstimate
from lfgmm.stereo.pipeline import estimate_view_disparity
from lfgmm.stereo.rig import calibrate_rig, get_downsampling_factor
from lfgmm.stereo.view_selection import select_matching_views

CROP_RADIUS = 64  # pixels around a point in which its disparity is matched, beyond the parallax
OVERVIEW_WINDOW_SIZE = 5  # views
OVERVIEW_SOURCE_COUNT = 8


class SceneAnalysis:
    """The properties of one light field, each computed on first use and at most once."""

    def __init__(self, lf: Sliceable, tile_executor: TileExecutor) -> None:
        self.lf = lf
        self.tile_executor = tile_executor

    @cached_property
    def statistics(self) -> LightFieldStatistics:
        """The statistics of all views. They cost several times as much as one photograph."""
        return LightFieldStatistics(self.lf)

    @cached_property
    def geometry(self) -> ParallaxGeometry:
        """The view order, the valid views and the disparity range."""
        return self.statistics.resolve_geometry()

    @cached_property
    def valid_view_mask(self) -> Array:
        """That of `geometry`, without the cost of `statistics`."""
        if "statistics" in vars(self):
            return self.statistics.valid_view_mask
        return find_valid_views(self.lf)

    @cached_property
    def order(self) -> ViewOrder:
        """That of `geometry`, without the cost of `statistics` for the reference order."""
        if "statistics" not in vars(self):
            central_views = LazySlice(self.lf, select_central_views(self.lf.shape, 3))
            if LightFieldStatistics(central_views, 128).order == ViewOrder():
                return ViewOrder()
        return self.geometry.order

    @property
    def has_parallax(self) -> bool:
        """Whether at least two views are valid."""
        return bool(self.geometry.valid_view_mask.sum() > 1)

    @cached_property
    def disparity(self) -> Array:
        """The disparity (y, x) of the reference view."""
        return self._estimate_disparity(self.lf, self.geometry).disparity

    @cached_property
    def overview(self) -> tuple[DisparityEstimate, Array]:
        """The reference view's disparity and pixels, at a low resolution.

        The disparity is in pixels of the full resolution.
        """
        factor = get_downsampling_factor(self.lf.shape[2:4])
        mask = self.geometry.valid_view_mask
        window = select_central_views(mask.shape, OVERVIEW_WINDOW_SIZE)
        if mask[window].sum() < 2:
            window = select_central_views(mask.shape, mask.size)
        source = LazySlice(self.lf, window)
        grid = source.shape[:2]
        views = np.stack([downsample_mean(read_view(source, i), factor) for i in np.ndindex(grid)])
        views = views.reshape(*grid, *views.shape[1:])
        low, high = self.geometry.disparity_range
        valid_indices = np.argwhere(mask[window])
        selected = select_matching_views(valid_indices - np.array(grid) // 2, OVERVIEW_SOURCE_COUNT)
        source_mask = np.zeros(grid, bool)
        source_mask[*valid_indices[selected].T] = True
        geometry = ParallaxGeometry(self.order, source_mask, (low / factor, high / factor))
        disparity, confidence = self._estimate_disparity(views, geometry)
        return DisparityEstimate(disparity * factor, confidence), views[grid[0] // 2, grid[1] // 2]

    @cached_property
    def depth_range(self) -> tuple[float, float]:
        """The disparities of the far and the near end of the scene, without outliers."""
        estimate = self.overview[0]
        return interpolate_disparity(estimate, 0), interpolate_disparity(estimate, 1)

    def resolve_depth_order(self, invert: bool) -> None:
        """Let the pixels decide near and far, even for views that seem to be in reference order.

        Call this before any other use. With `invert`, the opposite order is taken.
        """
        self.geometry = self.statistics.resolve_geometry()
        if self.has_parallax and is_depth_order_reversed(self.lf, self.statistics) != invert:
            self.geometry = self.statistics.resolve_geometry(invert=True)

    def find_focal_plane(self, focus: Focus | None) -> float:
        """Return the disparity of a validated `focus`; by default that of the main subject."""
        if isinstance(focus, tuple):
            return self._estimate_disparity_at(np.array(focus))
        if focus is not None:
            return interpolate_disparity(self.overview[0], focus)
        estimate, image = self.overview
        pixel, disparity = locate_subject(estimate, image)
        factor = get_downsampling_factor(self.lf.shape[2:4])
        if factor <= 4:  # the error of a mode is then a fraction of a pixel
            return disparity
        return self._estimate_disparity_at(pixel * factor + factor // 2, radius=2 * factor)

    def create_renderer(self, max_source_count: int, gamma: str, equalize: bool) -> ViewRenderer:
        """Match the central and widely spaced valid views. The renderer returns linear light.

        With `equalize`, all sources get the exposure of the central one.
        """
        mask = self.geometry.valid_view_mask
        view_offsets = self.geometry.order.get_view_offsets(mask.shape)[mask]
        selected = select_matching_views(view_offsets, max_source_count - 1)
        view_offsets = view_offsets[selected]
        images = np.stack([read_view(self.lf, index) for index in np.argwhere(mask)[selected]])
        disparity_range = self.geometry.disparity_range
        if equalize:
            is_valid = np.ones(len(images), bool)
            equalize_in_place(images, view_offsets, is_valid, disparity_range, self.tile_executor)
        normalized = Normalization.from_statistics(self.statistics).apply(images)
        rig = calibrate_rig(normalized, view_offsets, disparity_range)
        maps = match_sources(normalized, view_offsets, rig, self.tile_executor)
        rig = rig._replace(gains=np.ones_like(rig.gains))
        return ViewRenderer.create(decode_gamma(images, gamma), view_offsets, rig, maps)

    def _estimate_disparity_at(self, pixel: Array, radius: int = 0) -> float:
        """Return the median disparity within `radius` pixels, matching only a crop."""
        margin = CROP_RADIUS + int(np.ceil(4 * max(map(abs, self.geometry.disparity_range))))
        start = (pixel - margin).clip(0)
        stop = np.minimum(pixel + margin, self.lf.shape[2:4])
        crop = LazySlice(self.lf, (slice(None), slice(None), *map(slice, start, stop)))
        disparity = self._estimate_disparity(crop, self.geometry).disparity
        box = map(slice, (pixel - start - radius).clip(0), pixel - start + radius + 1)
        return float(np.median(disparity[*box]))

    def _estimate_disparity(self, lf: Sliceable, geometry: ParallaxGeometry) -> DisparityEstimate:
        if not self.has_parallax:
            zeros = np.zeros(lf.shape[2:4], np.float32)
            return DisparityEstimate(zeros, zeros)
        return estimate_view_disparity(lf, geometry, np.zeros(2), self.tile_executor)
