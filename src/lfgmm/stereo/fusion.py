"""Per-pixel matching, and its fusion with the piecewise smooth map according to the texture."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from lfgmm.core.types import Array
from lfgmm.imaging.colour import to_grey
from lfgmm.imaging.filters import max_3x3, min_3x3
from lfgmm.stereo.edges import refine_disparity_edges
from lfgmm.stereo.matching import DisparityEstimate, SourceViews, match_disparity, warp_backward

# These values were tuned on the eight benchmark scenes. Lengths are pixels of the farthest view.
MIN_DISCONTINUITY = 0.6
BOUNDARY_WEIGHT = 0.25
VOTING_RADIUS = 5  # image pixels
MIN_VOTE_MARGIN = 0.33
SNR_VIEW_COUNT = 8
SNR_WINDOW = 5
CLOSING_SIZE = 17  # image pixels
OPENING_SIZE = 15
THIN_OBJECT_SNR = 15.0
THIN_OBJECT_STEP = 1.5
MAX_BLANK_PENALTY = 0.7
TEXTURE_SIGMA = 3.0
SNR_RANGE = (2.5, 5.0)  # over which the per-pixel map takes over from the smooth one
DISCONTINUITY_SCALE = 0.3  # the change between neighbours that halves the confidence


class DetailMatch(NamedTuple):
    """A per-pixel `disparity` (y, x), and the power ratio `snr` of the texture that supports it."""

    disparity: Array
    snr: Array


def match_details(
    images: Array, view_offsets: Array, translations: Array, disparity_range: tuple[float, float]
) -> DetailMatch:
    """Match ``images[0]`` pixel by pixel; the arguments are those of `estimate_surfaces`."""
    source_views = SourceViews(images[1:], view_offsets[1:], translations[1:])
    disparity = match_disparity(images[0], source_views, disparity_range, edge_aware=True).disparity
    baseline = float(abs(view_offsets).max())
    disparity = refine_disparity_edges(
        disparity,
        images[0],
        MIN_DISCONTINUITY / baseline,
        BOUNDARY_WEIGHT,
        VOTING_RADIUS,
        MIN_VOTE_MARGIN,
    )
    disparity = ndimage.median_filter(disparity, 3)
    return DetailMatch(disparity, measure_snr(images, view_offsets, translations, disparity))


def measure_snr(images: Array, view_offsets: Array, translations: Array, disparity: Array) -> Array:
    """Return the local power of the reference view's texture over that of the matching residual.

    It is about 1 for pure noise and for a wrong disparity.
    """
    indices = slice(SNR_VIEW_COUNT + 1)
    views = zip(to_grey(images[indices])[..., None], view_offsets, translations, strict=False)
    warped = np.stack([warp_backward(view, disparity, *pose)[..., 0] for view, *pose in views])
    band = ndimage.uniform_filter(warped, 2, axes=(1, 2))
    band -= ndimage.uniform_filter(warped, 6, axes=(1, 2))
    band[1:] -= band[0]
    powers = ndimage.uniform_filter(band**2, SNR_WINDOW, axes=(1, 2)).clip(0)
    # The lower median ignores occluded views. A residual holds the noise of two views.
    noise = np.sort(powers[1:], 0)[(len(powers) - 2) // 2] / 2
    return powers[0] / (noise + np.float32(1e-2))


def fuse_disparities(details: DetailMatch, surfaces: Array, baseline: float) -> DisparityEstimate:
    """Take `details` where texture supports them, and `surfaces` (y, x) elsewhere."""
    log_snr = np.log(details.snr + np.float32(1e-3)).clip(0, 4)
    # Closing includes occlusion edges, where matching fails in some views. Opening excludes single
    # edges between blank regions, beside which the per-pixel map is unconstrained.
    closed = ndimage.grey_closing(ndimage.uniform_filter(log_snr, 3), CLOSING_SIZE)
    region_snr = ndimage.uniform_filter(ndimage.grey_opening(closed, OPENING_SIZE), 5)
    weight = _compute_ramp(region_snr, *np.log(SNR_RANGE))
    # A thin object in front of a blank background has an edge that the surfaces do not explain.
    elevation = (details.disparity - surfaces) * baseline
    is_thin_object = (min_3x3(log_snr) > np.log(THIN_OBJECT_SNR)) & (elevation > THIN_OBJECT_STEP)
    weight[is_thin_object] = 1
    # A blend of two different surfaces would belong to neither.
    weight = np.where(abs(elevation) > THIN_OBJECT_STEP, weight.round(), weight)
    disparity = surfaces + weight * (details.disparity - surfaces)
    return DisparityEstimate(
        disparity, _compute_confidence(disparity * baseline, log_snr, elevation)
    )


def _compute_confidence(disparity: Array, log_snr: Array, elevation: Array) -> Array:
    """Combine texture, distance from discontinuities, and the agreement of the two maps."""
    texture = 1 - MAX_BLANK_PENALTY * np.exp(-ndimage.gaussian_filter(log_snr, TEXTURE_SIGMA) / 2)
    local_range = max_3x3(disparity) - min_3x3(disparity)
    disagreement = ndimage.uniform_filter(np.minimum(abs(elevation), 1), 5)
    return texture / (1 + (local_range / DISCONTINUITY_SCALE) ** 2 + (2 * disagreement) ** 2)


def _compute_ramp(values: Array, low: float, high: float) -> Array:
    return ((values - float(low)) / float(high - low)).clip(0, 1)
