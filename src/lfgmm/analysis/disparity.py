"""The disparity of the views of a grid, which `stereo` matches as a list with positions."""

import math
from dataclasses import dataclass

import numpy as np

from lfgmm.analysis.geometry import ParallaxGeometry
from lfgmm.core.lazy_slice import LazySlice
from lfgmm.core.levels import Normalization
from lfgmm.core.lightfield import read_view, select_central_views
from lfgmm.core.types import Array, Shape, Sliceable
from lfgmm.execution.executor import TileExecutor
from lfgmm.imaging.resampling import downsample_mean
from lfgmm.stereo.estimation import estimate_disparity
from lfgmm.stereo.projection import merge_disparity
from lfgmm.stereo.view_selection import select_matching_views
from lfgmm.stereo.views import DisparityEstimate

MAX_SOURCE_DISTANCE = 4  # view steps on each axis; tuned on the eight benchmark scenes
MAX_SOURCE_COUNT = 24


@dataclass(frozen=True)
class ViewList:
    """The views of `lf` at `grid_indices` (view, 2); indexing reduces and normalises them."""

    lf: Sliceable
    grid_indices: Array
    normalization: Normalization
    factor: int

    @property
    def shape(self) -> Shape:
        """The shape (view, y, x, channel)."""
        height, width, *channels = self.lf.shape[2:]
        size = height // self.factor, width // self.factor
        return len(self.grid_indices), *size, math.prod(channels)

    def __getitem__(self, key: int | tuple[int, slice, slice]) -> Array:
        index, *parts = key if isinstance(key, tuple) else (key,)
        box = tuple(slice(part.start * self.factor, part.stop * self.factor) for part in parts)
        view = read_view(self.lf, self.grid_indices[index], box)
        return self.normalization.apply(downsample_mean(view, self.factor))


def select_source_window(lf: Sliceable) -> Sliceable:
    """Return the views that the reference view can be matched with, without reading them."""
    return LazySlice(lf, select_central_views(lf.shape, 2 * MAX_SOURCE_DISTANCE + 1))


def estimate_view_disparity(
    lf: Sliceable,
    geometry: ParallaxGeometry,
    normalization: Normalization,
    view_offset: Array,
    tile_executor: TileExecutor,
    factor: int = 1,
) -> DisparityEstimate:
    """Estimate the disparity of the view at `view_offset` (dy, dx) from the reference view.

    If that view is invalid, the map of the nearest valid view is warped to it. With a `factor`, the
    map is of the reduced views, in their pixels, and is matched with a third of the sources.
    """
    mask = geometry.valid_view_mask
    if mask.sum() < 2:
        raise ValueError("all views but one are black or dim, so there is no parallax to measure")
    offsets = geometry.order.get_view_offsets(mask.shape)[mask]
    source_count = MAX_SOURCE_COUNT if factor == 1 else MAX_SOURCE_COUNT // 3
    selected = select_matching_views(offsets, source_count, view_offset, MAX_SOURCE_DISTANCE)
    views = ViewList(lf, np.argwhere(mask)[selected], normalization, factor)
    offsets = offsets[selected]
    low, high = geometry.disparity_range
    estimate, _ = estimate_disparity(
        views, offsets, 0, tile_executor, (low / factor, high / factor)
    )
    if (offsets[0] == view_offset).all():
        return estimate
    return estimate._replace(
        disparity=merge_disparity([estimate.disparity], offsets[:1], view_offset)
    )
