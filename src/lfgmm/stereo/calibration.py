"""Calibration of the camera positions: gantries, arrays and stereo rigs deviate from a grid."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lfgmm.core.types import Array, Shape
from lfgmm.execution.resources import single_threaded_blas
from lfgmm.imaging.filters import compute_gradient, sum_3x3
from lfgmm.imaging.resampling import downsample_mean
from lfgmm.stereo.alignment import estimate_camera_errors
from lfgmm.stereo.matching import (
    DisparityEstimate,
    SourceViews,
    estimate_detail_level,
    match_disparity,
    warp_backward,
)
from lfgmm.stereo.projection import compute_occlusion_mask

# These values were tuned on the eight benchmark scenes.
MIN_PYRAMID_SIZE = 40  # pixels on the shorter axis
MAX_PIXEL_COUNT = 200 * 200  # per view, at the finest level
ITERATION_COUNT = 5  # of Gauss-Newton, per level


class Calibration(NamedTuple):
    """The calibrated cameras of a set of views.

    Attributes
    ----------
    positions : array, (view, 2)
        In view steps.
    translations : array, (view, 2)
        Of each image, in pixels.
    gains, biases : array, (view, channel)
        The exposures: a view is ``gains * common + biases``.
    disparity_range : (float, float)
    """

    positions: Array
    translations: Array
    gains: Array
    biases: Array
    disparity_range: tuple[float, float]

    def get_source_views(
        self, images: Array, reference_index: int, source_indices: Array
    ) -> SourceViews:
        """Return ``images[source_indices]``, relative to the reference view and at its exposure."""
        gains = (self.gains[reference_index] / self.gains[source_indices]).astype(np.float32)
        return SourceViews(
            images[source_indices] * gains[:, None, None],
            self.positions[source_indices] - self.positions[reference_index],
            self.translations[source_indices] - self.translations[reference_index],
        )

    def rescale(self, factor: float) -> "Calibration":
        """Return the rig for images that are `factor` times as large."""
        low, high = self.disparity_range
        return self._replace(
            translations=self.translations * factor, disparity_range=(low * factor, high * factor)
        )


def get_downsampling_factor(size: Shape) -> int:
    """Return the factor that reduces views of `size` (height, width) to MAX_PIXEL_COUNT."""
    return min(math.ceil(math.sqrt(math.prod(size) / MAX_PIXEL_COUNT)), *size)


def calibrate_views(
    images: Iterable[Array], view_offsets: Array, disparity_range: tuple[float, float]
) -> Calibration:
    """Fit a rig to `images` (y, x, channel) at nominal `view_offsets`, from coarse to fine.

    Only downsampled copies are kept, so `images` may be a generator that reads one at a time.
    """
    thumbnails = []
    for image in images:
        factor = get_downsampling_factor(image.shape[:2])
        thumbnails.append(downsample_mean(image, factor))
    pyramid = [np.stack(thumbnails)]
    while min(pyramid[-1].shape[1:3]) >= 2 * MIN_PYRAMID_SIZE:
        pyramid.append(downsample_mean(pyramid[-1]))
    gains = np.ones((len(view_offsets), pyramid[0].shape[3]))
    rig = Calibration(
        view_offsets.astype(float), np.zeros(view_offsets.shape), gains, 0 * gains, disparity_range
    )
    with single_threaded_blas():
        for level in reversed(range(len(pyramid))):
            scale = factor * 2**level
            rig = _refine_rig(rig.rescale(1 / scale), pyramid[level], view_offsets).rescale(scale)
    return rig


def _refine_rig(rig: Calibration, images: Array, view_offsets: Array) -> Calibration:
    """Match the central one of `images` with `rig`, and correct the other cameras to that map."""
    reference_index = int(((view_offsets - view_offsets.mean(0)) ** 2).sum(1).argmin())
    source_indices = np.flatnonzero(np.arange(len(images)) != reference_index)
    nominal_offsets = view_offsets[source_indices] - view_offsets[reference_index]
    reference_view = images[reference_index]
    source_views = rig.get_source_views(images, reference_index, source_indices)
    estimate = match_disparity(reference_view, source_views, rig.disparity_range)
    offsets, translations, gains = fit_cameras(reference_view, source_views, estimate.disparity)
    # Components proportional to the nominal offsets only scale or shift all disparities.
    squared_norm = np.vdot(nominal_offsets, nominal_offsets)
    for correction in (offsets, translations):
        correction -= nominal_offsets * np.vdot(correction, nominal_offsets) / squared_norm
    rig.positions[source_indices] += offsets
    rig.translations[source_indices] += translations
    rig.gains[source_indices] *= gains
    low, high = _estimate_range(estimate, is_pair=len(images) == 2)
    margin = 0.1 * (high - low) + 1 / float(abs(nominal_offsets).max())
    return rig._replace(disparity_range=(low - margin, high + margin))


def _estimate_range(estimate: DisparityEstimate, is_pair: bool) -> tuple[float, float]:
    """Return the range of confident disparities; for a pair, without distant false matches."""
    minimum, low, high, maximum = np.quantile(
        estimate.disparity,
        [0.003, 0.03, 0.97, 0.997],
        weights=estimate.confidence**2 + 1e-9,
        method="inverted_cdf",
    )
    max_extension = (high - low) / 2 + 1 if is_pair else np.inf
    return float(max(minimum, low - max_extension)), float(min(maximum, high + max_extension))


def fit_cameras(
    reference_view: Array,
    source_views: SourceViews,
    disparity: Array,
    confidence: Array | float = 1.0,
) -> tuple[Array, Array, Array]:
    """Return corrections to the source views' offsets and translations, and their gains.

    `confidence` (y, x) weights the pixels of `disparity`.
    """
    images, view_offsets, translations = source_views
    grey = reference_view.mean(-1)
    detail_level = estimate_detail_level(reference_view)
    # `estimate_camera_errors` damps and clips its updates for a baseline of four view steps.
    scale = float(abs(view_offsets).max()) / 4
    gradient = compute_gradient(grey / detail_level)
    gradient -= sum_3x3(gradient) / 9
    tolerance = 4 + 0.3 * (gradient**2).sum(0)
    visibility = np.stack([~compute_occlusion_mask(disparity, offset) for offset in view_offsets])
    errors = np.zeros((len(images), 4))
    for _ in range(ITERATION_COUNT):
        cameras = zip(
            images, view_offsets - errors[:, 2:], translations + errors[:, :2], strict=True
        )
        warped = np.stack([warp_backward(image, disparity, *pose) for image, *pose in cameras])
        residuals = (grey - warped.mean(-1)) / detail_level
        residuals -= sum_3x3(residuals) / 9
        weights = confidence * visibility / (tolerance + residuals**2)
        update = estimate_camera_errors(gradient, disparity * scale, residuals, weights)
        errors += update.T * [1, 1, scale, scale]
    weights = visibility[..., None] / (1 + (residuals[..., None] / 4) ** 2)
    ridge = 1e-6 * float(np.sum(reference_view**2)) + 1e-30
    covariance = (weights * warped * reference_view).sum((1, 2)) + ridge
    gains = covariance / ((weights * reference_view**2).sum((1, 2)) + ridge)
    return -errors[:, 2:], errors[:, :2], gains.clip(0.2, 5)
