"""The disparity of a reference view: semi-global matching, then sub-pixel refinement.

Within this module, disparity is in pixels of the farthest source view, and intensity is in units
of the reference view's detail level, so that neither contrast nor noise needs a parameter.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from lfgmm.core.types import Array
from lfgmm.imaging.colour import to_grey
from lfgmm.imaging.filters import compute_gradient, max_3x3, median_3x3, sum_3x3
from lfgmm.imaging.interpolation import get_pixel_coordinates, sample_image
from lfgmm.imaging.resampling import downsample_mean
from lfgmm.imaging.smoothing import compute_neighbour_differences, solve_weighted_least_squares
from lfgmm.stereo.costs import compute_matching_costs
from lfgmm.stereo.projection import compute_occlusion_mask
from lfgmm.stereo.semi_global import aggregate_costs

MAX_COST_COUNT = 2**24  # elements of a cost volume; above it, the search runs at half the size

# These values were tuned on the eight benchmark scenes. A complete mismatch costs 1.
SMALL_PENALTY = 0.04  # for a disparity change of one pixel
LARGE_PENALTY = 0.7  # for any larger change
REGULARIZATION_VIEW_COUNT = 4.0  # regularization scales by 1 + this / the source view count
EDGE_CONTRAST = 3.0  # the image difference that halves LARGE_PENALTY
SMOOTHNESS_WEIGHT = 1.0
DISCONTINUITY_SCALE = 0.3  # the disparity difference at which the smoothness weight decays
INLIER_RESIDUAL = 2.0
OUTLIER_RESIDUAL = 20.0
MAX_UPDATE = 0.7  # per Gauss-Newton iteration
OCCLUDER_WEIGHT = 0.05  # of the data on the far side of an edge
GUIDE_CONTRAST = 10.0  # the image difference that halves the smoothness weight
MIN_GUIDE_WEIGHT = 0.02
ITERATION_COUNT = 3


class SourceViews(NamedTuple):
    """Images (view, y, x, channel) in which a pixel moves by ``translation - disparity * offset``.

    `view_offsets` and `translations` are (view, 2), as (dy, dx) from the reference view.
    """

    images: Array
    view_offsets: Array
    translations: Array

    def downsample(self) -> SourceViews:
        """Return the same views at half the size."""
        return SourceViews(downsample_mean(self.images), self.view_offsets, self.translations / 2)


class DisparityEstimate(NamedTuple):
    """A disparity map (y, x) and its confidence (y, x), from 0 to 1."""

    disparity: Array
    confidence: Array

    def compute_range(self) -> tuple[float, float]:
        """Return the disparities of the far and the near end, without 1% of outliers at each."""
        weights = self.confidence + 1e-3
        far, near = np.quantile(
            self.disparity, [0.01, 0.99], weights=weights, method="inverted_cdf"
        )
        return float(far), float(near)


def estimate_detail_level(image: Array) -> float:
    """Return the typical amplitude of the noise and finest texture of `image` (y, x, channel)."""
    grey = to_grey(image)
    detail = abs(grey - sum_3x3(grey) / 9)
    median = float(np.median(detail[::2, ::2]))
    return max(median, 0.2 * float(detail.mean()), 1e-5 * float(abs(grey).max())) or 1.0


def match_reference_view(
    images: Array, view_offsets: Array, disparity_range: tuple[float, float]
) -> DisparityEstimate:
    """Match ``images[0]`` against the other `images` (view, y, x, channel) of an ideal rig.

    `select_matching_views` returns views in this order. A single image has zero disparity.
    """
    if len(images) == 1:
        return DisparityEstimate(*np.zeros((2, *images.shape[1:3]), np.float32))
    relative_offsets = view_offsets[1:] - view_offsets[0]
    source_views = SourceViews(images[1:], relative_offsets, np.zeros_like(relative_offsets))
    return match_disparity(images[0], source_views, disparity_range)


def match_disparity(
    reference_view: Array,
    source_views: SourceViews,
    disparity_range: tuple[float, float],
    edge_aware: bool = False,
) -> DisparityEstimate:
    """Estimate the disparity of `reference_view` (y, x, channel) within about `disparity_range`.

    An occlusion edge pulls the background beside it towards the foreground. `edge_aware` prevents
    that, which suits a measurement; view synthesis only needs a map that aligns the views.
    """
    height, width, _ = reference_view.shape
    low, high = disparity_range
    baseline = float(abs(source_views.view_offsets).max())
    if height * width * (high - low) * baseline > MAX_COST_COUNT and min(height, width) >= 32:
        coarse = match_disparity(
            downsample_mean(reference_view), source_views.downsample(), (low / 2, high / 2)
        ).disparity
        padding = [(0, height % 2), (0, width % 2)]
        initial = np.pad(2 * coarse.repeat(2, 0).repeat(2, 1), padding, "edge")
    else:
        initial = search_disparity(reference_view, source_views, disparity_range)
    gain = np.float32(1 / estimate_detail_level(reference_view))
    normalized_views = SourceViews(
        to_grey(source_views.images)[..., None] * gain,
        source_views.view_offsets / baseline,
        source_views.translations,
    )
    refined = _refine_disparity(
        to_grey(reference_view) * gain,
        normalized_views,
        initial * baseline,
        reference_view * gain if edge_aware else None,
    )
    return DisparityEstimate(refined.disparity / baseline, refined.confidence)


def search_disparity(
    reference_view: Array, source_views: SourceViews, disparity_range: tuple[float, float]
) -> Array:
    """Run semi-global matching alone: accurate to about half a pixel in the farthest view."""
    low, high = disparity_range
    source_count = len(source_views.images)
    baseline = float(abs(source_views.view_offsets).max())
    detail_level = estimate_detail_level(reference_view)
    candidates = np.arange(math.floor(low * baseline) - 1, math.ceil(high * baseline) + 2)
    costs = compute_matching_costs(
        reference_view, *source_views, candidates / baseline, detail_level
    )
    if source_count < 4:  # the cost of a single pixel is ambiguous
        for cost_slice in costs.swapaxes(0, 1):
            cost_slice[:] = sum_3x3(cost_slice) / 9
    scale = 1 + REGULARIZATION_VIEW_COUNT / source_count
    contrasts = [
        difference / (EDGE_CONTRAST * detail_level)
        for difference in compute_neighbour_differences(reference_view)
    ]
    large_penalties = [
        scale * (2 * SMALL_PENALTY + LARGE_PENALTY / (1 + contrast**2))
        + (scale - 1) * LARGE_PENALTY / 3
        for contrast in contrasts
    ]
    costs = aggregate_costs(costs, scale * SMALL_PENALTY, large_penalties)
    best = costs.argmin(1)[:, None].clip(1, len(candidates) - 2)
    below, minimum, above = (np.take_along_axis(costs, best + i, 1)[:, 0] for i in (-1, 0, 1))
    fraction = (below - above) / (2 * (np.maximum(below, above) - minimum).clip(1e-6))
    return ((candidates[best[:, 0]] + fraction.clip(-1, 1)) / baseline).astype(np.float32)


def warp_backward(image: Array, disparity: Array, view_offset: Array, translation: Array) -> Array:
    """Warp a source view `image` (y, x, channel) onto the view that `disparity` belongs to."""
    y, x = get_pixel_coordinates(disparity.shape)
    dy, dx = view_offset.tolist()
    translation_y, translation_x = translation.tolist()
    return sample_image(
        image, y + translation_y - disparity * dy, x + translation_x - disparity * dx
    )


def _refine_disparity(
    reference_view: Array, source_views: SourceViews, disparity: Array, guide: Array | None
) -> DisparityEstimate:
    """Take regularized Gauss-Newton steps on the grey views in which each pixel is visible.

    The unknown is one value per pixel. `estimate_camera_errors` solves for four values per view,
    so the two share no normal equations.
    """
    gradient = compute_gradient(reference_view)
    tolerance = INLIER_RESIDUAL**2 + 0.1 * (gradient[0] ** 2 + gradient[1] ** 2)
    normalization = float((source_views.view_offsets**2).sum()) * (
        1 + REGULARIZATION_VIEW_COUNT / len(source_views.images)
    )
    for _ in range(ITERATION_COUNT):
        disparity = median_3x3(disparity)
        hessian = np.zeros_like(disparity)
        rhs = np.zeros_like(disparity)
        for image, view_offset, translation in zip(*source_views, strict=True):
            warped_view = warp_backward(image, disparity, view_offset, translation)[..., 0]
            residual = warped_view - reference_view
            jacobian = float(view_offset[0]) * gradient[0] + float(view_offset[1]) * gradient[1]
            visibility_mask = ~compute_occlusion_mask(disparity, view_offset)
            weight = visibility_mask / (1 + (residual / OUTLIER_RESIDUAL) ** 2) + np.float32(1e-4)
            # Gloss and vignetting vary smoothly, so the local means are subtracted.
            sums = sum_3x3(np.stack([weight, weight * residual, weight * jacobian]))
            residual = residual - sums[1] / sums[0]
            jacobian = jacobian - sums[2] / sums[0]
            weight *= jacobian * tolerance / (tolerance + residual**2) ** 2
            hessian += weight * jacobian
            rhs += weight * residual
        target = disparity + (rhs / (hessian + 1e-6)).clip(-MAX_UPDATE, MAX_UPDATE)
        hessian /= normalization
        smoothness_weights = [
            SMOOTHNESS_WEIGHT
            / (1 + (np.diff(disparity, axis=axis) / DISCONTINUITY_SCALE) ** 2) ** 2
            for axis in (0, 1)
        ]
        if guide is not None:
            is_beside_occluder = max_3x3(disparity) - disparity > 1
            hessian[is_beside_occluder] *= OCCLUDER_WEIGHT
            differences = compute_neighbour_differences(guide)
            for weights, difference in zip(smoothness_weights, differences, strict=True):
                weights *= MIN_GUIDE_WEIGHT + 1 / (1 + (difference / GUIDE_CONTRAST) ** 2)
        disparity = solve_weighted_least_squares(
            disparity, target, hessian + 1e-4, smoothness_weights, 20
        )
    support = sum_3x3(hessian / (1 + ((target - disparity) / DISCONTINUITY_SCALE) ** 2))
    return DisparityEstimate(disparity, support / (support + SMOOTHNESS_WEIGHT))
