"""What all tiles share, from thumbnails: exposures, camera positions and the disparity range.

`geometry.rig.calibrate_views` is the fast equivalent for view synthesis. This one fuses both
matchers, so that noise and blank surfaces corrupt neither the cameras nor the range.
"""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from lfgmm.core.types import Array
from lfgmm.execution.executor import TileExecutor
from lfgmm.imaging.resampling import downsample_mean
from lfgmm.stereo.calibration import MIN_PYRAMID_SIZE, fit_cameras
from lfgmm.stereo.fusion import fuse_disparities, match_details
from lfgmm.stereo.intensity import estimate_intensity_scale
from lfgmm.stereo.matching import DisparityEstimate, SourceViews, warp_backward
from lfgmm.stereo.projection import compute_occlusion_mask
from lfgmm.stereo.surfaces import estimate_surfaces

# These values are chosen by eye, and checked on the eight benchmark scenes.
THUMBNAIL_SIZE = 128
STRIPE_HEIGHT = 6  # pixels; alternate stripes give two independent fits of the cameras
EXPOSURE_RIDGE = 3.0  # detail levels of contrast below which a view's gain tends to 1
MAX_EXPOSURE_RESIDUAL = 8.0  # detail levels
MIN_CAMERA_ERROR = 0.02  # thumbnail pixels
MIN_EXPOSURE_ERROR = 0.007  # of the range of values
RANGE_QUANTILES = (0.002, 0.998)
RANGE_MARGIN = 0.15  # of the width, at each end, for objects that thumbnails do not resolve
EXPOSURE_WINDOW = 5  # pixels; smoothing keeps noise out of the contrast


class FusedCalibration(NamedTuple):
    """Views relative to view 0: `view_offsets` and `translations` (view, 2), and exposures.

    ``gains * images + biases`` has the exposure of view 0; both are (view, 1, 1, channel).
    """

    view_offsets: Array
    translations: Array
    gains: Array
    biases: Array
    disparity_range: tuple[float, float]


def calibrate_fused(
    images: Iterable[Array],
    view_offsets: Array,
    disparity_range: tuple[float, float],
    tile_executor: TileExecutor,
) -> FusedCalibration:
    """Calibrate `images` (y, x, channel) at nominal `view_offsets`, from coarse to fine."""
    thumbnails = []
    for image in images:
        height, width, _ = image.shape
        factor = min(math.ceil(math.sqrt(height * width) / THUMBNAIL_SIZE), height, width)
        thumbnails.append(downsample_mean(image, factor))
    pyramid = [np.stack(thumbnails)]
    while min(pyramid[-1].shape[1:3]) >= 2 * MIN_PYRAMID_SIZE:
        pyramid.append(downsample_mean(pyramid[-1]))
    detail_level = estimate_intensity_scale(pyramid[0][0]).detail_level
    quantiles = np.quantile(pyramid[-1], np.linspace(0.1, 0.9, 9), (1, 2))
    gains, biases = _match_moments(
        quantiles.swapaxes(0, 1)[:, None], np.ones((len(thumbnails), 1, 9)), detail_level
    )
    calibration = FusedCalibration(
        view_offsets.astype(float), np.zeros(view_offsets.shape), gains, biases, disparity_range
    )
    for level in reversed(range(len(pyramid))):
        calibration, estimate = _refine_calibration(
            calibration, pyramid[level], factor * 2**level, tile_executor
        )
    calibration = _suppress_small_corrections(
        calibration, view_offsets, pyramid[-1], estimate.disparity, factor
    )
    baseline = float(abs(view_offsets).max())
    low, high = factor * np.quantile(estimate.disparity, RANGE_QUANTILES)
    margin = RANGE_MARGIN * (high - low) + (1 + factor / 8) / baseline
    return calibration._replace(disparity_range=(float(low - margin), float(high + margin)))


def _refine_calibration(
    calibration: FusedCalibration, thumbnails: Array, factor: int, tile_executor: TileExecutor
) -> tuple[FusedCalibration, DisparityEstimate]:
    """Match views that were reduced by `factor`, and correct the cameras and exposures."""
    view_offsets, translations, gains, biases, (low, high) = calibration
    scale = estimate_intensity_scale(thumbnails[0])
    equalized = gains * thumbnails + biases
    images = scale.normalize(equalized)
    arguments = (images, view_offsets, translations / factor, (low / factor, high / factor))
    details, surfaces = _run_jobs(
        [partial(match, *arguments) for match in (match_details, estimate_surfaces)], tile_executor
    )
    estimate = fuse_disparities(details, surfaces, float(abs(view_offsets).max()))
    source_views = SourceViews(images[1:], view_offsets[1:], translations[1:] / factor)
    corrections = np.pad(
        _fit_corrections(images[0], source_views, estimate, tile_executor), [(0, 0), (1, 0), (0, 0)]
    )
    view_offsets = view_offsets + corrections[0]
    translations = translations + factor * corrections[1]

    cameras = zip(equalized, view_offsets, translations / factor, strict=True)
    warped = np.stack([warp_backward(image, estimate.disparity, *pose) for image, *pose in cameras])
    warped = ndimage.uniform_filter(warped, EXPOSURE_WINDOW, axes=(1, 2))
    residuals = abs(warped - warped[0]).max(-1) / (MAX_EXPOSURE_RESIDUAL * scale.detail_level)
    residuals /= np.maximum(3 * np.median(residuals, (1, 2), keepdims=True), 1)
    weights = (1 - np.minimum(residuals, 1) ** 2) + 1e-30
    for weight, view_offset in zip(weights[1:], view_offsets[1:], strict=True):
        weight[compute_occlusion_mask(estimate.disparity, view_offset)] = 1e-30
    gain_updates, bias_updates = _match_moments(warped, weights, scale.detail_level)
    refined = FusedCalibration(
        view_offsets,
        translations,
        gain_updates * gains,
        gain_updates * biases + bias_updates,
        calibration.disparity_range,
    )
    return refined, estimate


def _suppress_small_corrections(
    calibration: FusedCalibration,
    nominal_offsets: Array,
    images: Array,
    disparity: Array,
    factor: int,
) -> FusedCalibration:
    """Return to the nominal cameras and exposures if the corrections are within the fit's bias.

    `disparity` belongs to thumbnails that were reduced by `factor`; `images` have any size.
    """
    view_offsets, translations, gains, biases, disparity_range = calibration
    errors = view_offsets - nominal_offsets
    disparities = disparity.mean() + disparity.std() * np.array([-1, 1])[:, None, None]
    shift = np.sqrt(np.mean((translations / factor - disparities * errors) ** 2))
    camera_weight = shift**4 / (shift**4 + MIN_CAMERA_ERROR**4)
    levels = np.quantile(images[0], [0.1, 0.9], (0, 1))
    change = float(np.mean(((gains - 1) * levels + biases) ** 2))
    tolerance = (MIN_EXPOSURE_ERROR * float(np.ptp(levels, axis=0).mean())) ** 2
    exposure_weight = 1 - 1 / (1 + (change / tolerance) ** 2) if tolerance else 1.0
    return FusedCalibration(
        nominal_offsets + camera_weight * errors,
        camera_weight * translations,
        1 + exposure_weight * (gains - 1),
        exposure_weight * biases,
        disparity_range,
    )


def _fit_corrections(
    reference_view: Array,
    source_views: SourceViews,
    estimate: DisparityEstimate,
    tile_executor: TileExecutor,
) -> Array:
    """Return corrections (2, view, 2) to the source views' offsets and translations.

    They are scaled by the correlation of two independent fits, which is 0 for pure noise.
    """
    is_even = np.arange(len(reference_view))[:, None] // STRIPE_HEIGHT % 2 == 0
    weights = estimate.confidence**2
    fit = partial(fit_cameras, reference_view, source_views, estimate.disparity)
    jobs = [partial(fit, weights * mask) for mask in (is_even, ~is_even)]
    first, second = (np.array(result[:2]) for result in _run_jobs(jobs, tile_executor))
    offsets = source_views.view_offsets
    for correction in (*first, *second):  # these components only scale or shift all disparities
        correction -= offsets * np.vdot(correction, offsets) / np.vdot(offsets, offsets)
    variances = np.array([np.average(estimate.disparity**2, weights=weights + 1e-12), 1])
    covariance = (first * second).sum((1, 2)) @ variances
    variance = (first**2 + second**2).sum((1, 2)) @ variances / 2
    return max(covariance / (variance + 1e-12), 0) * (first + second) / 2


def _run_jobs(jobs: Sequence[Callable[[], Any]], tile_executor: TileExecutor) -> list[Any]:
    """Run independent calls in parallel; they are too short for a progress bar."""
    results = replace(tile_executor, progress=False).map_items(operator.call, jobs, "calibrating")
    return [result for _, result in results]


def _match_moments(images: Array, weights: Array, detail_level: float) -> tuple[Array, Array]:
    """Return the gains and biases that give `images` the weighted mean and variance of view 0."""
    weights = (weights / weights.sum((1, 2), keepdims=True))[..., None].astype(float)
    moments = []
    for values in (images, images[:1]):
        mean = (weights * values).sum((1, 2), keepdims=True)
        variance = (weights * (values - mean) ** 2).sum((1, 2), keepdims=True)
        moments.append((mean, variance + (EXPOSURE_RIDGE * detail_level) ** 2))
    (mean, variance), (reference_mean, reference_variance) = moments
    gains = np.sqrt(reference_variance / variance).astype(np.float32)
    return gains, (reference_mean - gains * mean).astype(np.float32)
