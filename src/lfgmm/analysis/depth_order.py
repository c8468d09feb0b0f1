"""Near against far, for output that is unusable when they are swapped.

Rotating the grid by 180 degrees negates every disparity, which parallax cannot detect.
The evidence has to be strong enough to overrule the stored order, so three cues are summed.
"""

import numpy as np
from scipy import ndimage

from lfgmm.analysis.geometry import ParallaxGeometry
from lfgmm.analysis.order import ViewOrder
from lfgmm.core.levels import Normalization
from lfgmm.core.lightfield import read_view
from lfgmm.core.types import Array, Sliceable
from lfgmm.imaging.colour import to_grey
from lfgmm.imaging.filters import compute_gradient
from lfgmm.imaging.resampling import downsample_mean
from lfgmm.stereo.calibration import get_downsampling_factor
from lfgmm.stereo.matching import estimate_detail_level, match_reference_view, warp_backward
from lfgmm.stereo.projection import compute_occlusion_mask
from lfgmm.stereo.view_selection import select_matching_views

SOURCE_COUNT = 8
# In standard errors of the occlusion cue. Tuned on the grids, central rows and pairs of the eight
# benchmark scenes and five rendered ones.
STORED_ORDER_PRIOR = 10
MAX_CONTOUR_SCORE = 4
GROUND_WEIGHT = 10


def is_depth_order_reversed(
    lf: Sliceable, geometry: ParallaxGeometry, normalization: Normalization
) -> bool:
    """Tell whether nearer points have the smaller disparity in the resolved view order."""
    mask = geometry.valid_view_mask
    view_offsets = geometry.order.get_view_offsets(mask.shape)[mask]
    selected = select_matching_views(view_offsets, SOURCE_COUNT, max_distance=4)
    view_offsets = view_offsets[selected] - view_offsets[selected[0]]
    factor = get_downsampling_factor(lf.shape[2:4])
    images = np.stack(
        [downsample_mean(read_view(lf, i), factor) for i in np.argwhere(mask)[selected]]
    )
    images = normalization.apply(images)
    low, high = geometry.disparity_range
    disparity, confidence = match_reference_view(
        images, view_offsets, (low / factor, high / factor)
    )
    parallax = disparity * float(abs(view_offsets).max())
    score = _score_occlusions(images, view_offsets, disparity)
    score += np.clip(
        _score_contours(images[0], parallax) / 2, -MAX_CONTOUR_SCORE, MAX_CONTOUR_SCORE
    )
    score += GROUND_WEIGHT * _score_ground(disparity, confidence)
    return bool(score < (-STORED_ORDER_PRIOR if geometry.order == ViewOrder() else 0))


def _score_occlusions(images: Array, view_offsets: Array, disparity: Array) -> float:
    """Score that the pixels predicted to be occluded are those that do not match."""
    offsets = view_offsets[1:]
    pairs = zip(images[1:], offsets, strict=True)
    warped = np.stack(
        [warp_backward(image, disparity, offset, np.zeros(2)) for image, offset in pairs]
    )
    errors = to_grey(abs(warped - images[0]))
    mismatch = errors / (errors + 10 * estimate_detail_level(images[0]))
    mismatch -= mismatch.mean(0)
    mismatch *= [
        1.0 * compute_occlusion_mask(disparity, offset)
        - compute_occlusion_mask(-disparity, -offset)
        for offset in offsets
    ]
    return _compute_z_score(mismatch.sum(0))


def _score_contours(image: Array, parallax: Array) -> float:
    """Score that an occluding contour has the disparity of its nearer side."""
    gradient = np.hypot(*compute_gradient(ndimage.gaussian_filter(to_grey(image), 0.7)))
    edges = gradient / (gradient + 8 * estimate_detail_level(image))
    edges -= ndimage.uniform_filter(edges, 9)
    near = ndimage.maximum_filter(parallax, 9)
    far = ndimage.minimum_filter(parallax, 9)
    side = (2 * parallax - near - far) / np.maximum(near - far, 1)
    return _compute_z_score((side * edges)[near - far > 1])


def _score_ground(disparity: Array, confidence: Array) -> float:
    """Return the correlation between being low in the image and having a greater disparity."""
    rows = np.indices(disparity.shape)[0].ravel()
    ranks = np.searchsorted(np.sort(disparity, None), disparity.ravel())
    covariance = np.cov(rows, ranks, aweights=confidence.ravel() + 1e-3, ddof=0)
    return float(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1] + 1e-30))


def _compute_z_score(votes: Array) -> float:
    return float(votes.sum() / np.sqrt((votes**2).sum() + 1e-9))
