"""The disparity of the views of a grid, which `stereo` matches as a list with positions."""

from dataclasses import dataclass

import numpy as np

from lfgmm.analysis.geometry import ParallaxGeometry
from lfgmm.core.lazy_slice import LazySlice
from lfgmm.core.levels import Normalization
from lfgmm.core.lightfield import read_view, select_central_views
from lfgmm.core.types import Array, Shape, Sliceable
from lfgmm.execution.executor import TileExecutor
from lfgmm.stereo.estimation import DisparityEstimate, estimate_disparity
from lfgmm.stereo.projection import merge_disparity
from lfgmm.stereo.view_selection import select_matching_views

MAX_SOURCE_DISTANCE = 4  # view steps on each axis; tuned on the eight benchmark scenes
MAX_SOURCE_COUNT = 24


@dataclass(frozen=True)
class ViewList:
    """The normalised views of `lf` at `grid_indices` (view, 2), read when they are indexed."""

    lf: Sliceable
    grid_indices: Array
    normalization: Normalization

    @property
    def shape(self) -> Shape:
        """The shape (view, y, x, channel)."""
        return (len(self.grid_indices), *self.lf.shape[2:], 1)[:4]

    def __getitem__(self, key: int | tuple[int, slice, slice]) -> Array:
        index, *box = key if isinstance(key, tuple) else (key,)
        return self.normalization.apply(read_view(self.lf, self.grid_indices[index], tuple(box)))


def select_source_window(lf: Sliceable) -> Sliceable:
    """Return the views that the reference view can be matched with, without reading them."""
    return LazySlice(lf, select_central_views(lf.shape, 2 * MAX_SOURCE_DISTANCE + 1))


def estimate_view_disparity(
    lf: Sliceable,
    geometry: ParallaxGeometry,
    normalization: Normalization,
    view_offset: Array,
    tile_executor: TileExecutor,
) -> DisparityEstimate:
    """Estimate the disparity of the view at `view_offset` (dy, dx) from the reference view.

    If that view is invalid, the map of the nearest valid view is warped to it.
    """
    mask = geometry.valid_view_mask
    if mask.sum() < 2:
        raise ValueError("all views but one are black or dim, so there is no parallax to measure")
    offsets = geometry.order.get_view_offsets(mask.shape)[mask]
    selected = select_matching_views(offsets, MAX_SOURCE_COUNT, view_offset, MAX_SOURCE_DISTANCE)
    views = ViewList(lf, np.argwhere(mask)[selected], normalization)
    offsets = offsets[selected]
    estimate, _ = estimate_disparity(views, offsets, 0, tile_executor, geometry.disparity_range)
    if (offsets[0] == view_offset).all():
        return estimate
    return estimate._replace(
        disparity=merge_disparity([estimate.disparity], offsets[:1], view_offset)
    )
