"""Near against far, for output that is unusable when they are swapped.

Rotating the grid by 180 degrees negates every disparity, which parallax cannot detect.
The evidence has to be strong enough to overrule the stored order, so three cues are summed.
"""

import numpy as np
from scipy import ndimage

from lfgmm.core.types import Array
from lfgmm.imaging.colour import to_grey
from lfgmm.imaging.filters import compute_gradient
from lfgmm.stereo.projection import compute_occlusion_mask
from lfgmm.stereo.views import estimate_detail_level, warp_backward

SOURCE_COUNT = 8
# In standard errors of the occlusion cue. Tuned on the grids, central rows and pairs of the eight
# benchmark scenes and five rendered ones.
STORED_ORDER_PRIOR = 10
MAX_CONTOUR_SCORE = 4
GROUND_WEIGHT = 10


def score_depth_order(images: Array, view_offsets: Array, estimate) -> float:
    """Score that nearer points have the greater disparity."""
    disparity, confidence = estimate
    parallax = disparity * float(abs(view_offsets).max())
    score = score_occlusions(images, view_offsets, disparity)
    score += np.clip(
        _score_contours(images[0], parallax) / 2, -MAX_CONTOUR_SCORE, MAX_CONTOUR_SCORE
    )
    score += GROUND_WEIGHT * _score_ground(disparity, confidence)
    return score


def score_occlusions(images: Array, view_offsets: Array, disparity: Array) -> float:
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
