"""The opacity of a subject's outline, such as hair, from the colours on both sides of it."""

from typing import NamedTuple

import cv2
import numpy as np

from lfgmm.core.types import Array
from lfgmm.imaging.filling import fill_smoothly

# These values were set by inspecting portraits of people and animals.
COLOUR_TOLERANCE = 0.1  # of the range of values: colours this close say little about the opacity
PRIOR_WEIGHT = 14  # the range of the log odds that the prior contributes
COLOUR_WEIGHT = 10
FILTER_RADIUS = 3  # pixels
FILTER_REGULARIZATION = 2e-4  # a variance, on the range of values
ITERATION_COUNT = 3


class Matte(NamedTuple):
    """A local linear model of the opacity: ``(coefficients * [*colour, 1]).sum(-1)``.

    It varies more slowly than the opacity, so it also applies to a larger copy of the image.
    """

    coefficients: Array

    def evaluate(self, guide: Array) -> Array:
        """Return the opacity (...) at colours `guide` (..., channel)."""
        slopes = self.coefficients[..., :-1]
        return (np.einsum("...c,...c", slopes, guide) + self.coefficients[..., -1]).clip(0, 1)


def estimate_matte(guide: Array, prior: Array, unknown_mask: Array) -> Matte:
    """Refine the opacity `prior` (y, x) within `unknown_mask`, for an image `guide` in [0, 1].

    Each pixel is explained as a mixture of the nearby foreground and background colours. Where
    these are alike, `prior` decides. Guided filtering then moves the transitions onto the edges.
    """
    is_foreground = prior > 0.5
    foreground = fill_smoothly(guide, is_foreground & ~unknown_mask)[unknown_mask]
    background = fill_smoothly(guide, ~is_foreground & ~unknown_mask)[unknown_mask]
    contrast = foreground - background
    offsets = guide[unknown_mask] - background
    squared_contrast = (contrast**2).sum(1) + 1e-9
    fractions = ((offsets * contrast).sum(1) / squared_contrast).clip(0, 1)
    variances = ((offsets - fractions[:, None] * contrast) ** 2).sum(1)
    confidence = squared_contrast / (squared_contrast + 9 * variances + COLOUR_TOLERANCE**2)
    opacity = is_foreground.astype(np.float32)
    log_odds = PRIOR_WEIGHT * (prior[unknown_mask] - 0.5)
    log_odds += COLOUR_WEIGHT * confidence * (fractions - 0.5)
    opacity[unknown_mask] = 1 / (1 + np.exp(-log_odds))

    mean = _filter_box(guide)
    channel_count = guide.shape[2]
    moments = np.stack([_filter_box(guide * guide[..., [c]]) for c in range(channel_count)], 2)
    window = np.ones((2 * FILTER_RADIUS + 1,) * 2, np.uint8)
    window_mask = cv2.dilate(unknown_mask.view(np.uint8), window) > 0
    mean = mean[window_mask]
    covariance = moments[window_mask] - mean[:, None] * mean[..., None]
    precision = np.linalg.inv(
        covariance + np.float32(FILTER_REGULARIZATION) * np.eye(channel_count, dtype=np.float32)
    )
    for _ in range(ITERATION_COUNT):
        mean_opacity = _filter_box(opacity[..., None])
        products = _filter_box(guide * opacity[..., None])[window_mask]
        slopes = np.einsum("nij,nj->ni", precision, products - mean * mean_opacity[window_mask])
        coefficients = np.dstack([np.zeros_like(guide), mean_opacity])
        coefficients[window_mask, :-1] = slopes
        coefficients[window_mask, -1] -= (slopes * mean).sum(1)
        matte = Matte(_filter_box(coefficients))
        opacity = np.where(unknown_mask, matte.evaluate(guide), opacity)
    return matte


def _filter_box(image: Array) -> Array:
    return np.atleast_3d(cv2.blur(image, (2 * FILTER_RADIUS + 1,) * 2))
