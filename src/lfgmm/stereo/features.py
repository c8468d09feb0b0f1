"""Sparse point matches between two grey images, for an unknown relative pose."""

import numpy as np
from scipy import ndimage

from lfgmm.core.types import Array
from lfgmm.imaging.filters import compute_gradient
from lfgmm.imaging.interpolation import sample_image

MAX_CORNER_COUNT = 1000
PATCH_RADIUS = 5
MIN_CORRELATION = 0.7  # of two patches that match
MAX_DISTANCE_RATIO = 0.8  # between the best and the second-best descriptor
REFINEMENT_ITERATION_COUNT = 5
_PATCH_OFFSETS = np.indices((2 * PATCH_RADIUS + 1,) * 2).reshape(2, -1).T - PATCH_RADIUS


def detect_corners(image: Array) -> Array:
    """Return the pixels (corner, 2) at the strongest maxima of the Shi-Tomasi response."""
    dy, dx = compute_gradient(image)
    yy, xx, xy = ndimage.gaussian_filter(np.stack([dy * dy, dx * dx, dy * dx]), 1.5, axes=(1, 2))
    response = (yy + xx) / 2 - np.hypot((yy - xx) / 2, xy)
    is_corner = (response == ndimage.maximum_filter(response, 5)) & (response > 1e-4 * (yy + xx))
    interior = np.s_[PATCH_RADIUS:-PATCH_RADIUS, PATCH_RADIUS:-PATCH_RADIUS]
    corners = np.argwhere(is_corner[interior]) + PATCH_RADIUS
    return corners[np.argsort(-response[*corners.T], kind="stable")[:MAX_CORNER_COUNT]]


def match_corners(first: Array, second: Array, angles: list[float]) -> tuple[Array, Array, Array]:
    """Return the mutually best corners (match, 2) of each image, and the rotation between them.

    The patches of `second` are rotated by each of `angles` (radians); the most matches win.
    """
    first_corners = detect_corners(first)
    second_corners = detect_corners(second)
    best = np.empty((0, 2)), np.empty((0, 2)), np.eye(2)
    if min(len(first_corners), len(second_corners)) < 2:
        return best
    descriptors = _normalize(_sample_patches(first, first_corners, np.eye(2)))
    for angle in angles:
        rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        correlation = descriptors @ _normalize(_sample_patches(second, second_corners, rotation)).T
        nearest = correlation.argmax(1)
        runner_up, highest = np.partition(correlation, -2, axis=1)[:, -2:].T
        is_match = correlation.argmax(0)[nearest] == np.arange(len(nearest))
        is_match &= highest > MIN_CORRELATION
        is_match &= 1 - highest < MAX_DISTANCE_RATIO**2 * (1 - runner_up)
        if is_match.sum() > len(best[0]):
            best = first_corners[is_match], second_corners[nearest[is_match]], rotation
    return best


def refine_matches(
    first: Array, second: Array, first_points: Array, second_points: Array, transform: Array
) -> Array:
    """Return `second_points` to a fraction of a pixel, by Lucas-Kanade steps.

    `transform` (2, 2) maps a displacement in `first` to one in `second`.
    """
    identity = np.eye(2)
    template = _sample_patches(first, first_points, identity)
    contrast = np.linalg.norm(template, axis=1, keepdims=True) + 1e-30
    gradients = [
        _sample_patches(first, first_points + step, identity)
        - _sample_patches(first, first_points - step, identity)
        for step in identity / 2
    ]
    jacobian = np.stack(gradients, 1) / contrast[..., None]
    solver = np.linalg.solve(jacobian @ jacobian.swapaxes(1, 2) + 1e-4 * identity, jacobian)
    for _ in range(REFINEMENT_ITERATION_COUNT):
        patches = _normalize(_sample_patches(second, second_points, transform))
        steps = np.einsum("nak,nk->na", solver, template / contrast - patches)
        second_points = second_points + steps.clip(-1, 1) @ transform.T
    return second_points


def _sample_patches(image: Array, points: Array, transform: Array) -> Array:
    """Return zero-mean patches (point, pixel)."""
    positions = points[:, None] + _PATCH_OFFSETS @ transform.T
    patches = sample_image(image[..., None], positions[..., 0], positions[..., 1])[..., 0]
    return patches - patches.mean(1, keepdims=True)


def _normalize(patches: Array) -> Array:
    return patches / (np.linalg.norm(patches, axis=1, keepdims=True) + 1e-30)
