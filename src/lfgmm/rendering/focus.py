"""The choice of a focal plane: from a `focus=` argument, or on the main subject."""

import numbers

import numpy as np
from scipy import ndimage

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array, Shape
from lfgmm.core.validation import check_pixel
from lfgmm.imaging.colour import to_grey
from lfgmm.imaging.filters import compute_gradient
from lfgmm.stereo.calibration import get_downsampling_factor
from lfgmm.stereo.views import DisparityEstimate

type Focus = float | tuple[int, int]  # a fraction of the depth range from far to near, or a pixel

# Chosen by inspecting the results on the eight benchmark scenes and the Middlebury pairs.
CENTRE_SIGMA = 0.25  # of the image's height and width
BACKGROUND_WEIGHT = 0.1  # of the farthest pixels; the nearest have 1 more
BANDWIDTH = 0.08  # of the depth range: how far one object's disparity is from its mode


def check_focus(focus: object, size: Shape) -> Focus | None:
    """Validate a `focus=` argument for views of `size`."""
    if focus is None:
        return None
    if not isinstance(focus, numbers.Real):
        return check_pixel(focus, size, "focus")
    if not 0 <= float(focus) <= 1:
        raise ParameterError(
            Parameter("focus"), f" must be from 0 (far) to 1 (near), or a pixel; got {focus!r}"
        )
    return float(focus)


def find_focal_plane(analysis: SceneAnalysis, focus: Focus | None) -> float:
    """Return the disparity of a validated `focus`; by default that of the main subject."""
    if isinstance(focus, tuple):
        return analysis.estimate_disparity_at(np.array(focus))
    estimate, image = analysis.overview
    if focus is not None:
        return interpolate_disparity(estimate, focus)
    pixel, disparity = locate_subject(estimate, image)
    factor = get_downsampling_factor(analysis.lf.shape[2:4])
    if factor <= 4:  # the error of a mode is then a fraction of a pixel
        return disparity
    return analysis.estimate_disparity_at(pixel * factor + factor // 2, radius=2 * factor)


def interpolate_disparity(estimate: DisparityEstimate, fraction: float) -> float:
    """Return the disparity at `fraction` of the scene's range, from 0 (far) to 1 (near)."""
    far, near = estimate.compute_range()
    return far + fraction * (near - far)


def locate_subject(estimate: DisparityEstimate, image: Array) -> tuple[Array, float]:
    """Return a pixel inside the main subject of `image` (y, x, channel), and its disparity.

    The subject is the mode of the disparities, weighted for being central, near and textured.
    """
    disparity = estimate.disparity
    radius = BANDWIDTH * np.ptp(estimate.compute_range())
    y, x = np.meshgrid(*((np.arange(n) + 0.5) / n - 0.5 for n in disparity.shape), indexing="ij")
    gradient = ndimage.uniform_filter(np.hypot(*compute_gradient(to_grey(image))), 5).clip(0)
    texture = gradient / (gradient + np.quantile(gradient, 0.75) + 1e-30)
    weights = np.exp(-(y**2 + x**2) / (2 * CENTRE_SIGMA**2))
    weights *= estimate.confidence * texture + 1e-9
    order = disparity.argsort(None)
    values, masses = disparity.ravel()[order], weights.ravel()[order]
    nearness = masses.cumsum() / masses.sum()
    saliency = np.r_[0, (masses * (BACKGROUND_WEIGHT + nearness)).cumsum()]
    stops = saliency[values.searchsorted(values + radius, "right")]
    mode = values[(stops - saliency[values.searchsorted(values - radius)]).argmax()]
    weights *= abs(disparity - mode) <= radius
    subject = np.quantile(disparity, 0.5, weights=weights + 1e-30, method="inverted_cdf")
    weights *= abs(disparity - subject) <= radius / 4
    interior = ndimage.gaussian_filter(weights, 3, mode="constant") * (weights > 0)
    return np.array(np.unravel_index(interior.argmax(), interior.shape)), float(subject)
