"""The one decision on the view order, and on near and far.

The stored order is kept unless the pixels contradict it clearly.
"""

import math
from functools import cached_property

import numpy as np

from lfgmm.analysis.geometry import ParallaxGeometry
from lfgmm.analysis.order import ViewOrder, find_order
from lfgmm.core.lazy_slice import LazySlice
from lfgmm.core.levels import Normalization
from lfgmm.core.lightfield import read_view, select_central_views
from lfgmm.core.types import Array, Sliceable
from lfgmm.imaging.colour import to_grey
from lfgmm.imaging.resampling import average_blocks
from lfgmm.stereo.calibration import get_downsampling_factor
from lfgmm.stereo.costs import compute_misfit
from lfgmm.stereo.depth_order import compute_z_score, score_depth_order
from lfgmm.stereo.matching import ALIGNMENT, search_disparity
from lfgmm.stereo.sweep import estimate_disparity_range
from lfgmm.stereo.view_selection import select_matching_views
from lfgmm.stereo.views import MatchViews

THUMBNAIL_SIZE = 256  # pixels; occlusions are examined at between about half and twice this size
# In standard errors. Unmirrored crops of the eight benchmark scenes score down to about -3.
STRONG_EVIDENCE = 6
WEAK_EVIDENCE = 2


class CentralViews:
    """The central valid views of `lf`, in grey, from which its parallax is measured."""

    def __init__(self, lf: Sliceable, valid_view_mask: Array, normalization: Normalization) -> None:
        window = select_central_views(lf.shape, 5)
        if valid_view_mask[window].sum() < 2:
            window = select_central_views(lf.shape, valid_view_mask.size)
        self._views = LazySlice(lf, window)
        self._valid_view_mask = valid_view_mask
        self._mask = valid_view_mask[window]
        self._normalization = normalization
        self._factor = get_downsampling_factor(lf.shape[2:4], THUMBNAIL_SIZE)

    def resolve_geometry(self) -> tuple[ParallaxGeometry, bool]:
        """Return the geometry in which nearer is greater, and whether near and far are a guess."""
        geometry = self.estimate_geometry(find_order(self._thumbnails, self._mask))
        if geometry.order != ViewOrder():
            stored = self.estimate_geometry(ViewOrder())
            if self._compare_fits(geometry, stored) < WEAK_EVIDENCE:
                geometry = stored
        if self._mask.sum() < 2:
            return geometry, False
        is_stored = geometry.order == ViewOrder()
        factor = get_downsampling_factor(self._views.shape[2:4])
        # With up to four views, a wrong period of a pattern can pass for an occlusion.
        threshold = STRONG_EVIDENCE * (1.5 if self._mask.sum() <= 4 else 1)
        while True:
            score = self._score_depth_order(geometry, factor)
            is_decided = abs(score) > threshold or (is_stored and score > 0.5)
            if is_decided or 2 * factor <= max(self._factor, 2):
                break
            factor //= 2
        if score < (-threshold if is_stored else 0):
            geometry = geometry.swap_near_and_far()
        return geometry, not is_stored and abs(score) < WEAK_EVIDENCE

    def estimate_geometry(self, order: ViewOrder) -> ParallaxGeometry:
        """Return the geometry under `order`; its disparity range has a margin."""
        offsets = order.get_view_offsets(self._mask.shape)[self._mask]
        low, high = estimate_disparity_range(self._thumbnails[self._mask], offsets)
        disparity_range = low * self._factor, high * self._factor
        return ParallaxGeometry(order, self._valid_view_mask, disparity_range)

    @cached_property
    def _thumbnails(self) -> Array:
        greys = self._read_greys(np.argwhere(np.ones_like(self._mask)), self._factor)
        return greys.reshape(*self._mask.shape, *greys.shape[1:])

    def _read_greys(self, indices: Array, factor: int) -> Array:
        """Return views (view, y, x) reduced by `factor`, at equal contrast, without outliers."""
        greys = [average_blocks(to_grey(read_view(self._views, i)), factor) for i in indices]
        result = self._normalization.apply(np.array(greys)).clip(-1, 2)
        result -= result.mean((1, 2), keepdims=True)
        coarse = average_blocks(result, max(1, min(result.shape[1:]) // 16))
        return result / (coarse.std((1, 2), keepdims=True) + 1e-6)

    def _read_views(self, order: ViewOrder, factor: int) -> tuple[MatchViews, float]:
        """Return up to nine views reduced by `factor`, and their parallax per unit of disparity."""
        indices = np.argwhere(self._mask)
        indices = indices[select_matching_views(indices - np.array(self._mask.shape) // 2, 8)]
        offsets = order.to_view_offsets(indices - indices[0])
        baseline = float(abs(offsets).max())
        images = self._read_greys(indices, factor)[..., None]
        return MatchViews(images, offsets / baseline, np.zeros(offsets.shape)), baseline / factor

    def _score_depth_order(self, geometry: ParallaxGeometry, factor: int) -> float:
        views, scale = self._read_views(geometry.order, factor)
        low, high = geometry.disparity_range
        # Refinement would assume which side is the nearer.
        disparity = search_disparity(views, (low * scale, high * scale), ALIGNMENT)
        is_stored = geometry.order == ViewOrder()
        return score_depth_order(views.images, views.offsets, disparity, requires_texture=is_stored)

    def _compare_fits(self, first: ParallaxGeometry, second: ParallaxGeometry) -> float:
        """Return by how many standard errors the views match better under `first`."""
        # A periodic pattern can alias in the thumbnails, and so lie outside either range.
        limit = max(map(abs, first.disparity_range + second.disparity_range))
        misfits = []
        for order in (first.order, second.order):
            views, scale = self._read_views(order, self._factor)
            count = max(10, math.ceil(2 * limit * scale))
            misfits.append(compute_misfit(views, np.linspace(-limit, limit, 2 * count + 1) * scale))
        return compute_z_score((misfits[1] - misfits[0]) ** 3)  # the cube mutes blank areas
