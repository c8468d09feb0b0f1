"""The properties of a light field that all tasks and all tiles share."""

import functools
import math
import warnings
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.analysis.disparity import estimate_view_disparity
from lfgmm.analysis.geometry import ParallaxGeometry
from lfgmm.analysis.order import ViewOrder
from lfgmm.analysis.orientation import CentralViews
from lfgmm.core.lazy_slice import LazySlice
from lfgmm.core.levels import Levels, Normalization, ToneCurve
from lfgmm.core.lightfield import read_view
from lfgmm.core.types import Array, Sliceable
from lfgmm.core.validation import check_finite
from lfgmm.execution.executor import TileExecutor
from lfgmm.imaging import photometry
from lfgmm.imaging.resampling import downsample_mean
from lfgmm.stereo.calibration import get_downsampling_factor
from lfgmm.stereo.projection import merge_disparity
from lfgmm.stereo.view_selection import select_farthest_views
from lfgmm.stereo.views import DisparityEstimate

MIN_CLIPPED_FRACTION = 1e-4  # of the pixels that must share an extreme value to count as clipped
CROP_RADIUS = 64  # pixels around a point in which its disparity is matched, beyond the parallax


class SceneAnalysis:
    """The analysis of one light field. A public function creates one, and every stage reads it.

    The constructor reads each view once, and rejects NaN and infinity. The properties are computed
    on first use. `invert` swaps near and far; it is None in a task that has no such parameter.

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

    def __init__(
        self,
        source: Sliceable,
        tile_executor: TileExecutor | None = None,
        invert: bool | None = None,
    ) -> None:
        self.lf = source
        self.tile_executor = tile_executor or TileExecutor()
        self._invert = invert
        rows, columns, height, width = source.shape[:4]
        sampled_rows = photometry.select_sampled_rows(height)
        summaries = []
        for index in np.ndindex(rows, columns):
            view = read_view(source, index)
            extremes, counts = _count_extremes(view)
            block_means = photometry.compute_block_means(view[sampled_rows])
            levels = photometry.estimate_view_levels(view[sampled_rows])
            summaries.append((extremes, counts, block_means, levels))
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

    @property
    def normalization(self) -> Normalization:
        """The value scale on which views are matched, blended and passed to networks."""
        extremes = Levels(float(self.extremes.min()), float(self.extremes.max()))
        return Normalization(self.tone_curve, self.levels, extremes)

    @property
    def has_parallax(self) -> bool:
        """Whether at least two views are valid."""
        return bool(self.valid_view_mask.sum() > 1)

    @property
    def order(self) -> ViewOrder:
        """The view order in which nearer points have greater disparity."""
        return self.geometry.order

    @cached_property
    def geometry(self) -> ParallaxGeometry:
        """The view order, the valid views and the disparity range."""
        views = CentralViews(self.lf, self.valid_view_mask, self.normalization)
        geometry, is_guess = views.resolve_geometry()
        if is_guess and self._invert is False:
            warnings.warn(
                "a view axis is mirrored or transposed, and occlusions give only weak evidence of "
                "near and far; if they are swapped in the result, pass invert=True (--invert)",
                stacklevel=2,
                skip_file_prefixes=(str(Path(__file__).parents[1]), functools.__file__),
            )
        return geometry.swap_near_and_far() if self._invert else geometry

    def estimate_disparity_range(self, order: ViewOrder) -> tuple[float, float]:
        """Return the minimum and maximum disparity, with a margin, under a known view order."""
        views = CentralViews(self.lf, self.valid_view_mask, self.normalization)
        return views.estimate_geometry(order).disparity_range

    @cached_property
    def estimate(self) -> DisparityEstimate:
        """The disparity and confidence of the reference view. It requires `has_parallax`."""
        return self._match_view(self.lf)

    @property
    def disparity(self) -> Array:
        """The disparity (y, x) of the reference view; 0 without parallax."""
        if not self.has_parallax:
            return np.zeros(self.lf.shape[2:4], np.float32)
        return self.estimate.disparity

    @cached_property
    def overview(self) -> tuple[DisparityEstimate, Array]:
        """The reference view's disparity and pixels, reduced by `get_downsampling_factor`.

        The disparity is in pixels of the full resolution.
        """
        factor = get_downsampling_factor(self.lf.shape[2:4])
        image = downsample_mean(read_view(self.lf, np.array(self.lf.shape[:2]) // 2), factor)
        if not self.has_parallax:
            return DisparityEstimate(*np.zeros((2, *image.shape[:2]), np.float32)), image
        disparity, confidence = self._match_view(self.lf, factor=factor)
        return DisparityEstimate(disparity * factor, confidence), image

    @cached_property
    def depth_range(self) -> tuple[float, float]:
        """The disparities of the far and the near end of the scene, without outliers."""
        return self.overview[0].compute_range()

    def estimate_disparity_at(self, pixel: Array, radius: int = 0) -> float:
        """Return the median disparity within `radius` of `pixel` (y, x), matching only a crop."""
        if not self.has_parallax:
            return 0.0
        margin = CROP_RADIUS + math.ceil(4 * max(map(abs, self.geometry.disparity_range)))
        start = (pixel - margin).clip(0)
        stop = np.minimum(pixel + margin, self.lf.shape[2:4])
        crop = LazySlice(self.lf, (slice(None), slice(None), *map(slice, start, stop)))
        disparity = self._match_view(crop).disparity
        box = map(slice, (pixel - start - radius).clip(0), pixel - start + radius + 1)
        return float(np.median(disparity[*box]))

    def estimate_all_disparities(self) -> Array:
        """Match the four outermost views, and warp their maps and `disparity` to every view."""
        view_offsets = self.order.get_view_offsets(self.lf.shape[:2])
        valid_offsets = view_offsets[self.valid_view_mask]
        outer_offsets = valid_offsets[select_farthest_views(valid_offsets, 4)]
        estimates = [self._match_view(self.lf, offset) for offset in outer_offsets]
        maps = [estimate.disparity for estimate in (self.estimate, *estimates)]
        map_offsets = np.vstack([[0, 0], outer_offsets])
        return np.array(
            [[merge_disparity(maps, map_offsets, offset) for offset in row] for row in view_offsets]
        )

    def _match_view(
        self, lf: Sliceable, view_offset: ArrayLike = (0, 0), factor: int = 1
    ) -> DisparityEstimate:
        return estimate_view_disparity(
            lf, self.geometry, self.normalization, np.array(view_offset), self.tile_executor, factor
        )


def _count_extremes(view: Array) -> tuple[Array, Array]:
    """Return a view's minimum and maximum (2, channel), and the numbers of pixels equal to them."""
    height, width, channel_count = view.shape
    rows = view.reshape(height, -1)  # reductions over whole rows are several times faster
    columns = np.stack([rows.min(0), rows.max(0)]).reshape(2, width, channel_count)
    extremes = check_finite(np.stack([columns[0].min(0), columns[1].max(0)]))
    counts = [(rows == np.tile(values, width)).sum(0, np.int32) for values in extremes]
    return extremes, np.reshape(counts, columns.shape).sum(1)


def _find_clipping_levels(extremes: Array, counts: Array, pixels_per_view: int) -> Array:
    """Find the clipping levels (2, channel) from `_count_extremes` of each valid view."""
    # An outlier changes one view's extreme, so a value that most views share takes precedence.
    median = np.quantile(extremes, 0.5, axis=0, method="lower")
    overall = np.stack([extremes[:, 0].min(0), extremes[:, 1].max(0)])
    candidates = np.where((extremes == median).mean(0) > 0.5, median, overall)
    clipped_count = (counts * (extremes == candidates)).sum(0)
    min_count = max(4, len(extremes), MIN_CLIPPED_FRACTION * len(extremes) * pixels_per_view)
    return np.where(clipped_count > min_count, candidates, [[-np.inf], [np.inf]])
