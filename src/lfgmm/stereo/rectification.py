"""Rectification of a handheld stereo pair: homographies that put matching points on one row.

With coordinates (y, x) relative to the image centre, a point of the right view is on the row of its
match in the left view when

    y_l - tilt * x_l = (a * x_r + b * y_r + c) / (1 + p * x_r + q * y_r).

(a, b) is roll and scale, c is pitch, (p, q) is keystone, and `tilt` is the slope of the baseline.
The left view is changed only for `tilt`, and for half of an offset c that comes alone.
"""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft, ndimage

from lfgmm.core.types import Array, Shape
from lfgmm.imaging.interpolation import sample_image
from lfgmm.stereo.burst_tracking import PointTracker, convert_to_grey, is_trackable

# These values were set on rendered pairs, and checked on the Middlebury pairs.
MAX_TRACKING_PIXEL_COUNT = 1280 * 720
MIN_MATCH_COUNT = 20
MAX_TILT = np.tan(np.radians(25))
INLIER_TOLERANCE = 0.8  # pixels of the tracked images
MIN_CORRECTION = 0.7  # pixels; calibration absorbs smaller errors without resampling the views
# Without enough matches, a pair is taken as rectified if its rows correlate this well.
MIN_ROW_CORRELATION = 0.2


class Rectification(NamedTuple):
    """Homographies (3, 3) from pixels (y, x, 1) of each view to rectified ones; None for none."""

    left: Array | None = None
    right: Array | None = None


def estimate_rectification(pair: Array) -> Rectification:
    """Fit the rectification of a pair (2, y, x, channel), or raise if it has none."""
    size = pair.shape[1:3]
    if not is_trackable(size):
        return Rectification()
    greys = [convert_to_grey(view, MAX_TRACKING_PIXEL_COUNT) for view in pair]
    points, is_inlier = _match_points(*greys)
    radius = max(size) / 2
    centre = (np.array(size) - 1) / 2
    points = (points + 0.5) * np.divide(size, greys[0].shape) - 0.5
    design, target = _build_system(*(points - centre) / radius)
    if is_inlier.any():  # the fundamental matrix also admits motions that are not sideways
        errors = design @ _fit_robustly(design[is_inlier], target[is_inlier]) - target
        is_inlier = abs(errors) * max(greys[0].shape) / 2 < INLIER_TOLERANCE
    if is_inlier.sum() < max(MIN_MATCH_COUNT, len(target) / 2):
        if is_inlier.sum() < 2 * MIN_MATCH_COUNT and _rows_correlate(np.array(greys, np.float32)):
            return Rectification()
        raise ValueError(
            f"the stereo pair cannot be rectified: only {is_inlier.sum()} of {len(target)} matched "
            "points fit a sideways camera motion; check that left and right show the same scene, "
            "from positions side by side"
        )
    parameters = _select_model(design[is_inlier], target[is_inlier], radius)
    if abs(parameters[5]) > MAX_TILT:
        raise ValueError(
            "the stereo pair cannot be rectified: its baseline is "
            f"{np.degrees(np.arctan(abs(parameters[5]))):.0f} degrees from horizontal; "
            "rotate both images"
        )
    return _build_homographies(parameters, centre, radius)


def rectify_pair(pair: Array, rectification: Rectification) -> None:
    """Resample a pair (2, y, x, channel) in place. Pixels beyond the frame repeat its edge."""
    for view, homography in zip(pair, rectification, strict=True):
        if homography is not None:
            coordinates = transform_pixels(np.linalg.inv(homography), view.shape[:2])
            view[:] = sample_image(view, *coordinates, sharp=True)


def transform_pixels(homography: Array, size: Shape) -> Array:
    """Apply `homography` to every pixel of an image of `size`, giving coordinates (2, y, x)."""
    y, x = np.ogrid[: size[0], : size[1]]
    points = [(row[0] * y + row[2] + row[1] * x).astype(np.float32) for row in homography]
    return np.stack(points[:2]) / points[2]


def _match_points(left: Array, right: Array) -> tuple[Array, Array]:
    """Return matched points (2, point, 2) as (y, x), and which fit one epipolar geometry."""
    tracker = PointTracker(left, 1000)
    points = np.array([tracker.points, tracker.track_points(right)])
    points = points[:, np.isfinite(points).all((0, 2))]
    is_inlier = np.zeros(points.shape[1], bool)
    if len(is_inlier) >= MIN_MATCH_COUNT:
        matrix, mask = cv2.findFundamentalMat(points[0], points[1], cv2.FM_RANSAC, INLIER_TOLERANCE)
        is_inlier = ~is_inlier if matrix is None else mask.ravel() > 0  # none fits a single plane
    return points[..., ::-1], is_inlier


def _build_system(left_points: Array, right_points: Array) -> tuple[Array, Array]:
    """Linearise the model in (c, a + tilt, b - 1, p, q, tilt), which are 0 if it is rectified."""
    left_y, left_x = left_points.T
    right_y, right_x = right_points.T
    columns = [np.ones_like(left_y), right_x, right_y, -right_x * left_y, -right_y * left_y]
    return np.stack([*columns, left_x - right_x], 1), left_y - right_y


def _select_model(design: Array, target: Array, radius: float) -> Array:
    """Fit the simplest model whose rows are close to those of the full one.

    Each term resamples a view, and is poorly determined by a flat scene or by few, noisy points.
    So a difference must also exceed the full fit's own uncertainty several times.
    """
    full_fit = design @ _fit_robustly(design, target)
    deviation = 1.5 * np.median(abs(full_fit - target)) * radius  # of the matches, in pixels
    models = [
        ([0], MIN_CORRECTION),
        ([0, 1, 2], MIN_CORRECTION / 3),
        ([0, 1, 2, 3, 4], MIN_CORRECTION / 3),
        ([0, 1, 2, 3, 4, 5], np.inf),
    ]
    for columns, max_error in models:
        parameters = np.zeros(design.shape[1])
        parameters[columns] = _fit_robustly(design[:, columns], target)
        error = np.quantile(abs(design @ parameters - full_fit), 0.9) * radius
        if error < max(max_error, 20 * deviation / np.sqrt(len(target))):
            break
    return parameters


def _fit_robustly(design: Array, target: Array) -> Array:
    """Solve by iteratively reweighted least squares with Cauchy weights."""
    weights = np.ones(len(target))
    for _ in range(6):
        parameters = np.linalg.lstsq(design * weights[:, None], target * weights, 1e-4)[0]
        errors = abs(design @ parameters - target)
        weights = 1 / np.hypot(1, errors / (3 * np.median(errors) + 1e-12))
    return parameters


def _build_homographies(parameters: Array, centre: Array, radius: float) -> Rectification:
    offset, roll, scale, p, q, tilt = parameters.tolist()
    if not parameters[1:].any():
        if abs(offset * radius) < 3 * MIN_CORRECTION:
            return Rectification()
        half_shift = np.zeros((3, 3))
        half_shift[0, 2] = offset * radius / 2
        return Rectification(np.eye(3) - half_shift, np.eye(3) + half_shift)
    a = roll - tilt
    b = 1 + scale
    norm = np.hypot(1, tilt)
    left = np.array([[1, -tilt, 0], [tilt, 1, 0], [0, 0, norm]])
    right = np.array([[b, a, offset], [-a, b, 0], [q * norm, p * norm, norm]])
    to_pixels = np.array([[radius, 0, centre[0]], [0, radius, centre[1]], [0, 0, 1]])
    left, right = to_pixels @ np.stack([left, right]) @ np.linalg.inv(to_pixels)
    return Rectification(left if tilt else None, right)


def _rows_correlate(pair: Array) -> bool:
    """Tell whether the views' detail matches at a horizontal shift, or both are constant."""
    detail = ndimage.gaussian_filter(pair, 2, axes=(1, 2))
    detail -= ndimage.gaussian_filter(pair, 6, axes=(1, 2))
    energy = np.sum(detail**2, (1, 2), float)
    if (energy <= 1e-12 * np.sum(pair**2, dtype=float)).all():
        return True
    left, right = fft.rfft(detail, 2 * pair.shape[2])
    correlation = fft.irfft((left * right.conj()).sum(0))
    return bool(correlation.max() > MIN_ROW_CORRELATION * np.sqrt(energy.prod()))
