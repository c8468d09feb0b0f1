"""Sub-pixel refinement of a disparity map, by Gauss-Newton steps on the views that see a pixel.

After warping, a disparity error e makes the intensity vary across the views by e times the image
gradient. Both sides of that equation are split into frequency bands, and each band is weighted by
its local signal-to-noise ratio. Disparity is in pixels of the farthest view.
"""

import cv2
import numpy as np

from lfgmm.core.types import Array
from lfgmm.imaging.filters import compute_gradient
from lfgmm.stereo.edges import refine_disparity_edges
from lfgmm.stereo.labelling import compute_edge_contrast
from lfgmm.stereo.planes import smooth_by_planes
from lfgmm.stereo.projection import compute_occlusion_mask
from lfgmm.stereo.views import DisparityEstimate, Effort, MatchViews, compute_luma, warp_backward

# These values were tuned on rendered scenes and on three of the benchmark scenes. A weight is an
# inverse variance of the disparity, per pixel.
WEIGHT_RANGE = (3e-4, 30.0)
GRADIENT_NOISE_GAIN = 0.6  # noise power of the finest band's gradient, over that of its residual
DISCONTINUITY_RANGE = (0.4, 0.9)  # the step that separates surfaces, with and without texture
EDGE_SENSITIVITY = 50  # by which an image edge multiplies the square of a step
GLOSS_AMPLITUDE = 0.003  # of the white level, per band: the change of shading between views


def refine_disparity(views: MatchViews, disparity: Array, effort: Effort) -> DisparityEstimate:
    """Refine a `disparity` (y, x) that is right to about a pixel."""
    image = views.images[0]
    greys = compute_luma(views.images)
    min_step, max_step = DISCONTINUITY_RANGE
    edges = np.zeros((2, *disparity.shape), np.float32)
    if effort.aligns_edges:
        edges = 1 - 1 / (1 + (compute_edge_contrast(image, 2) / 5) ** 2)
    last_iteration = effort.refinement_iteration_count - 1
    for iteration in range(last_iteration + 1):
        if effort.aligns_edges and iteration in (0, last_iteration):
            min_discontinuity = 1.5 * (min_step if iteration else max_step)
            disparity = refine_disparity_edges(
                disparity, image, min_discontinuity, boundary_weight=0.7, radius=4
            )
        terms = _linearize(greys, views, disparity)
        weights, rhs = _weigh_bands(terms, float(views.offsets.var(0).sum()), disparity, effort)
        texture = 1 - 1 / (1 + cv2.blur(weights, (9, 9)).clip(0))
        # A small step is believed only in a textured area, and sooner at an image edge.
        interior = cv2.blur(texture, (25, 25)).clip(0) ** 3
        steps = max_step + (min_step - max_step) * interior
        sensitivities = (1 + EDGE_SENSITIVITY * (interior + 0.15) * edges) / steps**2
        couplings = [
            np.exp(-((np.diff(disparity, axis=axis) ** 2 * sensitivities[axis][box]) ** 2))
            for axis, box in enumerate((np.s_[:-1], np.s_[:, :-1]))
        ]
        weights += WEIGHT_RANGE[0]
        smoothed = smooth_by_planes(weights, weights * disparity + rhs, couplings, effort.radii)
        disparity = cv2.medianBlur(smoothed.clip(disparity - 1, disparity + 1), 3)
    local_range = cv2.morphologyEx(disparity, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    confidence = (1 + 3 * texture) / 4 / (1 + (local_range / min_step) ** 2)
    return DisparityEstimate(disparity, confidence)


def _linearize(greys: Array, views: MatchViews, disparity: Array) -> list[Array]:
    """Regress each pixel's warped intensities on the offsets of the views that see it.

    Return two Jacobians and two residuals (y, x), whitened so that the residuals have the noise of
    one view.
    """
    visibility = np.ones_like(greys)
    differences = np.zeros_like(greys)
    for index in range(1, len(greys)):
        offset, translation = views.offsets[index], views.translations[index]
        warped = warp_backward(greys[index, ..., None], disparity, offset, translation)[..., 0]
        visibility[index] = ~compute_occlusion_mask(disparity, offset)
        differences[index] = visibility[index] * (warped - greys[0])
    dy, dx = views.offsets.T.astype(np.float32)
    monomials = np.stack([np.ones_like(dy), dy, dx, dy * dy, dy * dx, dx * dx])
    count, sum_y, sum_x, yy, yx, xx = np.tensordot(monomials, visibility, 1)
    total, covariance_y, covariance_x = np.tensordot(monomials[:3], differences, 1)
    mean = total / count
    gradient_y, gradient_x = compute_gradient(greys[0] + mean)
    # The Cholesky factor of the offsets' scatter matrix, which is singular for a row of views.
    upper = np.sqrt((yy - sum_y**2 / count).clip(0) + 1e-3)
    mixed = (yx - sum_y * sum_x / count) / upper
    lower = np.sqrt((xx - sum_x**2 / count - mixed**2).clip(0) + 1e-3)
    first = (covariance_y - sum_y * mean) / upper
    second = (covariance_x - sum_x * mean - mixed * first) / lower
    return [upper * gradient_y + mixed * gradient_x, lower * gradient_x, first, second]


def _weigh_bands(
    terms: list[Array], offset_variance: float, disparity: Array, effort: Effort, level: int = 0
) -> tuple[Array, Array]:
    """Return the normal equation (weight, rhs) of each pixel's update, summed over the bands."""
    size = disparity.shape[::-1]
    # The edge of an occluder moves with it, so it must not count for the background beside it.
    window = np.ones((7, 7) if level else (5, 5), np.uint8)
    mask = 1 / (1 + effort.aligns_edges * (cv2.dilate(disparity, window) - disparity) ** 4)
    if not level:
        terms = [term * mask for term in terms]
    coarse_terms = [cv2.pyrDown(term) for term in terms]
    first_jacobian, second_jacobian, first, second = (
        term - cv2.pyrUp(coarse, dstsize=size)
        for term, coarse in zip(terms, coarse_terms, strict=True)
    )
    power = first_jacobian**2 + second_jacobian**2
    noise = cv2.blur(first**2 + second**2, (5, 5)).clip(0) + 1e-10
    gradient_noise = GRADIENT_NOISE_GAIN * offset_variance / 4**level * cv2.blur(noise, (13, 13))
    wiener_gain = (1 - gradient_noise / cv2.blur(power, (13, 13)).clip(1e-12)).clip(0, 1)
    # About a third of the samples of a band are independent.
    scale = wiener_gain / (3 * (noise + (GLOSS_AMPLITUDE * level) ** 2))
    weights = wiener_gain * scale * power
    limit = mask / (1 + cv2.blur(weights, (3, 3)).clip(0) / WEIGHT_RANGE[1])
    weights *= limit
    rhs = limit * scale * (first_jacobian * first + second_jacobian * second)
    if level < len(effort.radii):
        coarse_weights, coarse_rhs = _weigh_bands(
            coarse_terms, offset_variance, disparity[::2, ::2], effort, level + 1
        )
        # A coarse band would blur the detail that this one resolves.
        fraction = 1 / (2 + 2 * cv2.blur(weights, (9, 9)).clip(0)) ** 2
        weights += fraction * cv2.pyrUp(coarse_weights, dstsize=size)
        rhs += fraction * cv2.pyrUp(coarse_rhs, dstsize=size)
    return weights, rhs
