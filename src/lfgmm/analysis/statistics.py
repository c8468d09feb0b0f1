"""Global properties of a light field that all tiles share, computed one view at a time."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lfgmm.analysis import photometry
from lfgmm.analysis.occlusion import is_depth_reversed
from lfgmm.analysis.order import ViewOrder, find_order
from lfgmm.core.levels import Levels, ToneCurve
from lfgmm.core.lightfield import read_view, select_central_views
from lfgmm.core.types import Array, Sliceable
from lfgmm.core.validation import check_finite
from lfgmm.core.view_stack import ViewStack
from lfgmm.imaging.colour import to_grey
from lfgmm.imaging.resampling import average_blocks
from lfgmm.stereo.sweep import CostVolume, estimate_disparity_range, sweep_planes

MAX_HALO = 64  # pixels
MIN_CLIPPED_FRACTION = 1e-4  # of the pixels that must share an extreme value to count as clipped


@dataclass(frozen=True)
class ParallaxGeometry:
    """The parallax of a light field.

    Attributes
    ----------
    order : ViewOrder
        How the stored grid relates to the reference order.
    valid_view_mask : bool array, (row, column)
        False for dead and low-contrast views.
    disparity_range : (float, float)
        The minimum and maximum disparity.
    """

    order: ViewOrder
    valid_view_mask: Array
    disparity_range: tuple[float, float]

    @property
    def halo(self) -> int:
        """Pixels around a tile that contain its patches in the views up to two steps away."""
        return min(6 + math.ceil(2 * max(map(abs, self.disparity_range))), MAX_HALO)

    def get_view_offsets(self, window: tuple[slice, ...]) -> Array:
        """Return the offsets (view, 2) of a window's views from its central view."""
        return self.order.get_view_offsets(self.valid_view_mask[window].shape).reshape(-1, 2)

    def get_valid_views(self, window: tuple[slice, ...]) -> Array:
        """Return a flat mask of a window's valid views, or of all its views if none is valid."""
        mask = self.valid_view_mask[window].ravel()
        return mask if mask.any() else ~mask

    def create_view_stack(self, pixels: Array, window: tuple[slice, ...]) -> ViewStack:
        """Wrap a tile (row, column, y, x, channel) that was read from a window of views."""
        return ViewStack(
            pixels.reshape(-1, *pixels.shape[2:]),
            self.get_view_offsets(window),
            self.get_valid_views(window),
            window,
            pixels.shape[:2],
        )

    def compute_cost_volume(self, pixels: Array, window: tuple[slice, ...]) -> CostVolume:
        """Sweep a tile (row, column, y, x, channel) that was read from a window of views."""
        mask = self.get_valid_views(window)
        grey = to_grey(pixels).reshape(-1, *pixels.shape[2:4])
        return sweep_planes(grey[mask], self.get_view_offsets(window)[mask], self.disparity_range)


class LightFieldStatistics:
    """The result of one pass over a light field, which also rejects NaN and infinity.

    Attributes
    ----------
    valid_view_mask : bool array, (row, column)
        False for views with under 40% of the best views' contrast.
    levels : Levels
        The black and white level: quantiles that outliers and glints do not move, so some values
        lie outside them.
    tone_curve : ToneCurve
        The identity for ordinary data; it compresses outliers and the highlights of HDR data.
    extremes : array, (2, channel)
        The minimum and the maximum.
    clipping_levels : array, (2, channel)
        The extreme values that many pixels share; infinite where there is none.
    """

    valid_view_mask: Array
    levels: Levels
    tone_curve: ToneCurve
    extremes: Array
    clipping_levels: Array

    def __init__(self, source: Sliceable, thumbnail_size: int = 256) -> None:
        rows, columns, height, width = source.shape[:4]
        factor = min(math.ceil(math.sqrt(height * width) / thumbnail_size), height, width)
        self._thumbnail_factor = factor
        self._thumbnails = np.empty((rows, columns, height // factor, width // factor), np.float32)
        sampled_rows = photometry.select_sampled_rows(height)
        summaries = []
        for index in np.ndindex(rows, columns):
            view = read_view(source, index)
            extremes, counts = _count_extremes(view)
            block_means = photometry.compute_block_means(view[sampled_rows])
            levels = photometry.estimate_view_levels(view[sampled_rows])
            summaries.append((extremes, counts, block_means, levels))
            self._thumbnails[index] = average_blocks(to_grey(view), factor)
        view_extremes, view_counts, view_means, view_levels = map(
            np.array, zip(*summaries, strict=True)
        )

        is_valid = photometry.classify_views(view_means)
        self.valid_view_mask = is_valid.reshape(rows, columns)
        self.extremes = np.stack([view_extremes[:, 0].min(0), view_extremes[:, 1].max(0)])
        self.levels = photometry.combine_levels(view_levels[is_valid], self.extremes)
        self.clipping_levels = _find_clipping_levels(
            view_extremes[is_valid], view_counts[is_valid], height * width
        )
        valid_indices = np.argwhere(self.valid_view_mask)
        sample = read_view(source, valid_indices[len(valid_indices) // 2], (sampled_rows,))
        self.tone_curve = photometry.fit_tone_curve(sample, self.levels)

    @property
    def span(self) -> float:
        """The white level minus the black level; 0 only for a constant light field."""
        return self.levels.span

    @property
    def peak(self) -> float:
        """The maximum magnitude. It is not robust, so serves only to validate arguments."""
        return float(abs(self.extremes).max())

    @cached_property
    def order(self) -> ViewOrder:
        """The view order up to a rotation by 180°, detected in the central views."""
        return find_order(*self._central_thumbnails)

    @cached_property
    def geometry(self) -> ParallaxGeometry:
        """The view order and the disparity range, in which near and far may be swapped."""
        return ParallaxGeometry(
            self.order, self.valid_view_mask, self.estimate_disparity_range(self.order)
        )

    def estimate_disparity_range(self, order: ViewOrder) -> tuple[float, float]:
        """Return the minimum and maximum disparity, with a margin, under the given view order."""
        low, high = estimate_disparity_range(*self._get_valid_thumbnails(order))
        return low * self._thumbnail_factor, high * self._thumbnail_factor

    @cached_property
    def resolved_order(self) -> ViewOrder:
        """The view order in which nearer points have greater disparity.

        If the two view axes are consistent, the stored order is assumed. Otherwise occlusions
        decide.
        """
        if self.order == ViewOrder():
            return self.order
        low, high = (value / self._thumbnail_factor for value in self.geometry.disparity_range)
        is_reversed = is_depth_reversed(*self._get_valid_thumbnails(self.order), (low, high))
        return self.order._replace(turned=is_reversed)

    def resolve_geometry(self, invert: bool = False) -> ParallaxGeometry:
        """Return `geometry` in the resolved order, or with `invert` in the opposite one."""
        low, high = self.geometry.disparity_range
        is_rotated = self.resolved_order.turned != invert
        return ParallaxGeometry(
            self.order._replace(turned=is_rotated),
            self.valid_view_mask,
            (-high, -low) if is_rotated else (low, high),
        )

    @cached_property
    def _central_thumbnails(self) -> tuple[Array, Array]:
        """The central thumbnails without outliers and at equal contrast, and the valid ones."""
        grid = self.valid_view_mask.shape
        window = select_central_views(grid, 5)
        if self.valid_view_mask[window].sum() < 2:
            window = select_central_views(grid, max(grid))
        levels = self.tone_curve.compress_levels(self.levels)
        grey = self.tone_curve.compress(self._thumbnails[window]) - np.float32(levels.black)
        grey = (grey / np.float32(levels.span or 1)).clip(-1, 2)
        grey -= grey.mean((2, 3), keepdims=True)
        coarse = average_blocks(grey, max(1, min(grey.shape[2:]) // 16))
        return grey / (coarse.std((2, 3), keepdims=True) + 1e-6), self.valid_view_mask[window]

    def _get_valid_thumbnails(self, order: ViewOrder) -> tuple[Array, Array]:
        """Return the valid central thumbnails (view, y, x) and their offsets (view, 2)."""
        grey, mask = self._central_thumbnails
        return grey[mask], order.get_view_offsets(mask.shape)[mask]


def _count_extremes(view: Array) -> tuple[Array, Array]:
    """Return a view's minimum and maximum (2, channel), and the numbers of pixels equal to them."""
    planes = np.ascontiguousarray(view.reshape(-1, view.shape[2]).T)
    extremes = check_finite(np.stack([planes.min(1), planes.max(1)]))
    counts = [
        [np.count_nonzero(plane == value) for plane, value in zip(planes, values, strict=True)]
        for values in extremes
    ]
    return extremes, np.array(counts)


def _find_clipping_levels(extremes: Array, counts: Array, pixels_per_view: int) -> Array:
    """Find the clipping levels (2, channel) from `_count_extremes` of each valid view."""
    # An outlier changes one view's extreme, so a value that most views share takes precedence.
    median = np.quantile(extremes, 0.5, axis=0, method="lower")
    overall = np.stack([extremes[:, 0].min(0), extremes[:, 1].max(0)])
    candidates = np.where((extremes == median).mean(0) > 0.5, median, overall)
    clipped_count = (counts * (extremes == candidates)).sum(0)
    min_count = max(4, len(extremes), MIN_CLIPPED_FRACTION * len(extremes) * pixels_per_view)
    return np.where(clipped_count > min_count, candidates, [[-np.inf], [np.inf]])
