"""Camera positions and exposures: gantries, arrays and stereo rigs deviate from their design."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from lfgmm.core.types import Array, Shape
from lfgmm.execution.resources import single_threaded_blas
from lfgmm.imaging.filters import compute_gradient, sum_3x3
from lfgmm.imaging.interpolation import sample_image
from lfgmm.imaging.resampling import downsample_mean
from lfgmm.stereo.alignment import estimate_camera_errors
from lfgmm.stereo.exposure import fit_exposure
from lfgmm.stereo.matching import ALIGNMENT, search_disparity
from lfgmm.stereo.projection import compute_occlusion_mask
from lfgmm.stereo.refinement import refine_disparity
from lfgmm.stereo.views import (
    DisparityEstimate,
    MatchViews,
    compute_luma,
    estimate_detail_level,
    warp_backward,
)

# These values were tuned on the eight benchmark scenes.
THUMBNAIL_SIZE = 150  # pixels; the geometric mean of height and width
MIN_PYRAMID_SIZE = 40  # pixels on the shorter axis
ITERATION_COUNT = 4  # of Gauss-Newton, per level


class Calibration(NamedTuple):
    """The cameras of a list of views.

    Attributes
    ----------
    positions : array, (view, 2)
        As (dy, dx). A point moves by its disparity times minus the change of position.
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

    @classmethod
    def create_nominal(
        cls, positions: Array, channel_count: int, disparity_range: tuple[float, float]
    ) -> Calibration:
        """Return ideal cameras at `positions`, with equal exposures."""
        gains = np.ones((len(positions), channel_count), np.float32)
        translations = np.zeros(positions.shape)
        return cls(positions.astype(float), translations, gains, 0 * gains, disparity_range)

    def equalize(self, images: Array, indices: Array | slice = np.s_[:]) -> Array:
        """Return `images` (view, y, x, channel), the views at `indices`, at the common exposure."""
        # Whole rows are several times faster than a broadcast over three channels.
        gains, biases = (
            np.tile(values[indices].astype(np.float32), images.shape[2])[:, None]
            for values in (self.gains, self.biases)
        )
        result = images.reshape(*images.shape[:2], -1) - biases
        result /= gains
        return result.reshape(images.shape)

    def prepare_views(self, images: Array, indices: Array, factor: int = 1) -> MatchViews:
        """Prepare `images`, the views at `indices` reduced by `factor`, to match the first one."""
        images = self.equalize(images, indices)
        return MatchViews(
            images if images.shape[3] <= 3 else compute_luma(images)[..., None],
            (self.positions[indices] - self.positions[indices[0]]) / self.get_baseline(indices),
            (self.translations[indices] - self.translations[indices[0]]) / factor,
        )

    def get_baseline(self, indices: Array) -> float:
        """Return the distance from the first of the views at `indices` to the farthest one."""
        return float(abs(self.positions[indices] - self.positions[indices[0]]).max())


def get_downsampling_factor(size: Shape, thumbnail_size: int = THUMBNAIL_SIZE) -> int:
    """Return the factor that reduces views of `size` (height, width) to thumbnails."""
    return min(math.ceil(math.sqrt(math.prod(size)) / thumbnail_size), *size)


def calibrate_views(
    images: Iterable[Array],
    positions: Array,
    disparity_range: tuple[float, float],
    thumbnail_size: int = THUMBNAIL_SIZE,
) -> Calibration:
    """Calibrate `images` (y, x, channel) at nominal `positions`, and narrow `disparity_range`.

    The most central view keeps its position and exposure. Only thumbnails are kept, so `images`
    may be a generator that reads one view at a time.
    """
    thumbnails = []
    for image in images:
        factor = get_downsampling_factor(image.shape[:2], thumbnail_size)
        thumbnails.append(downsample_mean(image, factor))
    indices = np.argsort(((positions - positions.mean(0)) ** 2).sum(1), kind="stable")
    pyramid = [np.stack([thumbnails[index] for index in indices])]
    while min(pyramid[-1].shape[1:3]) >= 2 * MIN_PYRAMID_SIZE:
        pyramid.append(downsample_mean(pyramid[-1]))
    calibration = Calibration.create_nominal(positions, pyramid[0].shape[3], disparity_range)
    _update_exposures(calibration, indices, pyramid[-1], np.ones(pyramid[-1].shape[:3], bool))
    with single_threaded_blas():
        for level in reversed(range(len(pyramid))):
            scale = factor * 2**level
            estimate = _update_cameras(calibration, indices, pyramid[level], scale)
            # Few views match falsely in a wide range; many resolve small objects at a fine level.
            if level == 0 or len(positions) <= 4:
                pixel_disparity = scale / calibration.get_baseline(indices)
                disparity_range = _estimate_range(estimate, pixel_disparity, len(positions) == 2)
                calibration = calibration._replace(disparity_range=disparity_range)
    return calibration


def _estimate_range(
    estimate: DisparityEstimate, pixel_disparity: float, is_pair: bool
) -> tuple[float, float]:
    """Return the range of `estimate`, with a margin. `pixel_disparity` is its resolution."""
    low, high = estimate.compute_range(0.002)
    if is_pair:  # it has distant false matches where it is occluded
        inner_low, inner_high = estimate.compute_range(0.03)
        max_extension = (inner_high - inner_low) / 2 + pixel_disparity
        low, high = max(low, inner_low - max_extension), min(high, inner_high + max_extension)
    margin = (high - low) / 10 + pixel_disparity / 2
    return low - margin, high + margin


def _update_cameras(
    calibration: Calibration, indices: Array, images: Array, factor: int
) -> DisparityEstimate:
    """Match `images`, the views at `indices` reduced by `factor`, and fit `calibration` to that."""
    views = calibration.prepare_views(images, indices, factor)
    baseline = calibration.get_baseline(indices)
    low, high = (value * baseline / factor for value in calibration.disparity_range)
    estimate = refine_disparity(views, search_disparity(views, (low, high), ALIGNMENT), ALIGNMENT)
    visibility = np.ones(images.shape[:3], bool)
    visibility[1:] = [~compute_occlusion_mask(estimate.disparity, o) for o in views.offsets[1:]]
    offset_errors, translation_errors = _fit_cameras(views, estimate, visibility)
    calibration.positions[indices] += baseline * offset_errors
    calibration.translations[indices] += factor * translation_errors
    cameras = views.offsets + offset_errors, views.translations + translation_errors
    warped = [
        warp_backward(image, estimate.disparity, offset, translation)
        for image, offset, translation in zip(images, *cameras, strict=True)
    ]
    _update_exposures(calibration, indices, np.array(warped), visibility)
    return estimate._replace(disparity=estimate.disparity * (factor / baseline))


def _update_exposures(
    calibration: Calibration, indices: Array, images: Array, masks: Array
) -> None:
    for index, image, mask in zip(indices[1:], images[1:], masks[1:], strict=True):
        gain, bias = fit_exposure(image, images[0], mask)
        calibration.gains[index] = 1 / gain
        calibration.biases[index] = -bias / gain


def _fit_cameras(views: MatchViews, estimate: DisparityEstimate, visibility: Array) -> Array:
    """Return corrections (2, view, 2) to the offsets and to the translations of `views`.

    Alternate stripes of the image give two independent fits. Their mean is scaled by their
    correlation, which is 0 for pure noise.
    """
    disparity = estimate.disparity
    greys = compute_luma(views.images)[..., None] / estimate_detail_level(views.images[0])
    gradient = compute_gradient(greys[0, ..., 0])
    gradient -= sum_3x3(gradient) / 9
    tolerance = 4 + 0.3 * (gradient**2).sum(0)
    # On a straight edge, the disparity has absorbed the cameras' errors, so corners count most.
    eigenvalues = cv2.cornerEigenValsAndVecs(greys[0], 5, 3)[..., :2].clip(0)
    visibility = visibility * (eigenvalues.min(2) / (eigenvalues.max(2) + 1e-9))
    pixels = np.indices(disparity.shape, np.float32)
    is_even = np.arange(len(disparity)) // 4 % 2 == 0
    fits = np.zeros((2, 2, *views.offsets.shape))
    for fit, rows in zip(fits, (is_even, ~is_even), strict=True):
        for _ in range(ITERATION_COUNT if rows.any() else 0):
            cameras = fit + np.array([views.offsets, views.translations])
            offsets, translations = cameras[:, 1:, :, None, None].astype(np.float32)
            coordinates = pixels[:, rows] + translations - disparity[rows] * offsets
            warped = [sample_image(g, *c) for g, c in zip(greys[1:], coordinates, strict=True)]
            residuals = (greys[0, rows] - warped)[..., 0]
            residuals -= sum_3x3(residuals) / 9
            weights = visibility[1:, rows] / (tolerance[rows] + residuals**2)
            # `estimate_camera_errors` damps and clips its updates for a baseline of four.
            update = estimate_camera_errors(
                gradient[:, rows], disparity[rows] / 4, residuals, weights
            )
            fit[:, 1:] += [-update[2:].T / 4, update[:2].T]
    # Components proportional to the offsets only scale or shift all disparities.
    direction = views.offsets / np.linalg.norm(views.offsets)
    fits -= direction * np.tensordot(fits, direction, 2)[..., None, None]
    shift_variances = np.array([np.mean(disparity**2), 1])
    covariance = (fits[0] * fits[1]).sum((1, 2)) @ shift_variances
    variance = (fits**2).mean(0).sum((1, 2)) @ shift_variances
    return max(covariance / (variance + 1e-12), 0) * fits.mean(0)
