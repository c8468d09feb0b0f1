"""Near against far. Negating all offsets and disparities changes no parallax, only occlusions."""

import cv2
import numpy as np

from lfgmm.core.types import Array
from lfgmm.imaging.filters import compute_gradient
from lfgmm.imaging.resampling import average_blocks
from lfgmm.stereo.projection import compute_occlusion_mask
from lfgmm.stereo.views import compute_luma, estimate_detail_level, warp_backward

BLOCK_SIZE = 8  # pixels; blocks of this size are taken as independent votes
GROUND_WEIGHT = 3  # in standard errors; tuned on crops of the eight benchmark scenes


def score_depth_order(
    images: Array, positions: Array, disparity: Array, requires_texture: bool = False
) -> float:
    """Return the evidence, in standard errors, that the greater `disparity` (y, x) is the nearer.

    It is the sum of three cues: the pixels that would be occluded do not match, an outline moves
    with its nearer side, and the bottom of an image is usually nearer. `disparity` is that of the
    first of `images` (view, y, x, channel), which is at position 0 of `positions` (view, 2).

    The disparity of a blank background is arbitrary, and so is its order. With `requires_texture`,
    a discontinuity counts only if both of its sides are textured.
    """
    greys = compute_luma(images)[..., None]
    detail_level = estimate_detail_level(greys[0])
    warped = [
        warp_backward(grey, disparity, offset, np.zeros(2))
        for grey, offset in zip(greys[1:], positions[1:], strict=True)
    ]
    errors = abs(warped - greys[0])[..., 0]
    mismatch = errors / (errors + 10 * detail_level)
    mismatch -= mismatch.mean(0)
    occlusion_votes = np.zeros_like(disparity)
    for values, offset in zip(mismatch, positions[1:], strict=True):
        occlusion_votes += values * compute_occlusion_mask(disparity, offset)
        occlusion_votes -= values * compute_occlusion_mask(-disparity, -offset)

    gradient = np.hypot(*compute_gradient(cv2.GaussianBlur(greys[0], (0, 0), 0.7)))
    edges = np.log(gradient + detail_level)
    parallax = disparity * float(abs(positions).max())
    window = np.ones((7, 7), np.uint8)
    near, far = cv2.dilate(parallax, window), cv2.erode(parallax, window)
    side = (2 * parallax - near - far) / np.maximum(near - far, 1)
    outline_votes = side * (edges - cv2.blur(edges, (7, 7))) * np.minimum((near - far) / 2, 1) ** 2

    # Where a match can lie outside the frame, a periodic pattern has false discontinuities.
    y, x = np.ogrid[: parallax.shape[0], : parallax.shape[1]]
    border_distance = np.minimum(np.minimum(y, y[::-1]), np.minimum(x, x[:, ::-1]))
    weights = (border_distance > np.maximum(near, -far)).astype(np.float32)
    if requires_texture:
        texture, noise = (
            cv2.erode(cv2.blur(values, (5, 5)), window, iterations=2)
            for values in (gradient, errors.mean(0))
        )
        weights *= (3 * texture / (noise.clip(0) + 1e-4) - 1.2).clip(0, 1)
    score = sum(compute_z_score(weights * votes) for votes in (occlusion_votes, outline_votes))
    return score + GROUND_WEIGHT * _correlate_with_rows(parallax)


def compute_z_score(votes: Array) -> float:
    """Return the sum of `votes` (y, x) in standard errors. No block counts more than 1."""
    block_size = min(BLOCK_SIZE, *votes.shape)
    sums = np.tanh(average_blocks(votes, block_size) * block_size**2 / 2)
    return float(sums.sum() / np.sqrt((sums**2).sum() + 1))


def _correlate_with_rows(parallax: Array) -> float:
    """Return the correlation between the row and the parallax, which is 0 for a frontal plane."""
    rows = np.indices(parallax.shape)[0].ravel()
    clipped = parallax.clip(*np.quantile(parallax, [0.1, 0.9]))
    covariance = np.cov(rows, clipped.ravel(), ddof=0)
    return float(covariance[0, 1] / np.sqrt((covariance[0, 0] + 1) * (covariance[1, 1] + 0.05**2)))
