"""The input and the result of matching."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from lfgmm.core.types import Array
from lfgmm.imaging.colour import to_grey
from lfgmm.imaging.filters import sum_3x3
from lfgmm.imaging.interpolation import get_pixel_coordinates, sample_image

LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)  # sensors have least noise in green


class MatchViews(NamedTuple):
    """A reference view, followed by its source views, at equal exposure.

    A pixel of ``images[0]`` moves by ``translation - disparity * offset`` in each of `images`
    (view, y, x, channel). `offsets` and `translations` are (view, 2), as (dy, dx). The largest
    offset is 1, so disparity is in pixels of the farthest view.
    """

    images: Array
    offsets: Array
    translations: Array


class Effort(NamedTuple):
    """How much of each stage is run.

    Attributes
    ----------
    level_count : int
        Pyramid levels of the costs.
    message_iteration_count, refinement_iteration_count : int
    radii : tuple of int
        The windows of the refinement's planes, in pixels.
    aligns_edges : bool
        Whether narrow gaps are resolved, and discontinuities moved to the image's edges. Otherwise
        the foreground is dilated, which suits new views: its outline's mixed pixels move with it.
    """

    level_count: int
    message_iteration_count: int
    refinement_iteration_count: int
    radii: tuple[int, ...]
    aligns_edges: bool


class DisparityEstimate(NamedTuple):
    """A disparity map (y, x) and its confidence (y, x), from 0 to 1."""

    disparity: Array
    confidence: Array

    def compute_range(self, tail_fraction: float = 0.01) -> tuple[float, float]:
        """Return the far and the near end of the disparities, without `tail_fraction` at each."""
        far, near = np.quantile(
            self.disparity,
            [tail_fraction, 1 - tail_fraction],
            weights=self.confidence**2 + 1e-9,
            method="inverted_cdf",
        )
        return float(far), float(near)


def compute_luma(images: Array) -> Array:
    """Return the luma of RGB `images` (..., channel), and the mean of any other channels."""
    return images @ LUMA_WEIGHTS if images.shape[-1] == 3 else to_grey(images)


def estimate_detail_level(image: Array) -> float:
    """Return the typical amplitude of the noise and finest texture of `image` (y, x, channel)."""
    grey = to_grey(image)
    detail = abs(grey - sum_3x3(grey) / 9)
    median = float(np.median(detail[::2, ::2]))
    return max(median, 0.2 * float(detail.mean()), 1e-5 * float(abs(grey).max())) or 1.0


def warp_backward(image: Array, disparity: Array, view_offset: Array, translation: Array) -> Array:
    """Warp a source view `image` (y, x, channel) onto the view that `disparity` belongs to."""
    y, x = get_pixel_coordinates(disparity.shape)
    dy, dx = view_offset.tolist()
    translation_y, translation_x = translation.tolist()
    return sample_image(
        image, y + translation_y - disparity * dy, x + translation_x - disparity * dx
    )
