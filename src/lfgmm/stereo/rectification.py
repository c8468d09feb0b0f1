"""Rectification of a handheld stereo pair: homographies that put matching points on one row.

With coordinates (y, x) relative to the image centre, a point of the right view is on the row of its
match in the left view when

    y_l - tilt * x_l = (a * x_r + b * y_r + c) / (1 + p * x_r + q * y_r).

(a, b) is roll and scale, c is pitch, (p, q) is keystone, and `tilt` is the slope of the baseline.
The left view is changed only for `tilt`, and for half of an offset c that comes alone.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from lfgmm.core.types import Array, Shape
from lfgmm.imaging.colour import to_grey
from lfgmm.imaging.interpolation import sample_image
from lfgmm.imaging.resampling import average_blocks
from lfgmm.stereo.features import match_corners, refine_matches

MAX_SEARCH_PIXEL_COUNT = 400 * 400  # of the pyramid level in which corners are matched
MIN_IMAGE_SIZE = 64  # pixels; smaller pairs have too few corners, and are taken as rectified
ROLL_ANGLES = np.radians([0, -10, 10, -20, 20]).tolist()
MIN_MATCH_COUNT = 20
MIN_INLIER_FRACTION = 0.5
MAX_TILT = np.tan(np.radians(25))
INLIER_TOLERANCE = 0.8  # pixels of the search level
HYPOTHESIS_COUNT = 400
# In pixels. The rig absorbs smaller errors without resampling the input views.
MIN_CORRECTION = 0.7
MIN_OFFSET = 2
# Without enough matches, a pair is taken as rectified if its rows correlate this well.
MIN_ROW_CORRELATION = 0.2


class Rectification(NamedTuple):
    """Homographies (3, 3) from pixels (y, x, 1) of each view to rectified ones; None for none."""

    left: Array | None = None
    right: Array | None = None


def estimate_rectification(pair: Array) -> Rectification:
    """Fit the rectification of a pair (2, y, x, channel), or raise if it has none."""
    size = pair.shape[1:3]
    if min(size) < MIN_IMAGE_SIZE:
        return Rectification()
    pyramid = [to_grey(pair)]
    while pyramid[-1][0].size > MAX_SEARCH_PIXEL_COUNT and min(pyramid[-1].shape[1:]) >= 128:
        pyramid.append(average_blocks(pyramid[-1], 2))
    pyramid[-1] = ndimage.gaussian_filter(pyramid[-1], 0.8, axes=(1, 2))
    left_points, right_points = _match_points(pyramid)
    radius = max(size) / 2
    centre = (np.array(size) - 1) / 2
    design, target = _build_system(
        (left_points - centre) / radius, (right_points - centre) / radius
    )
    tolerance = INLIER_TOLERANCE * 2 ** (len(pyramid) - 1) / radius
    is_inlier = _find_inliers(design, target, tolerance)
    if is_inlier.sum() < max(MIN_MATCH_COUNT, MIN_INLIER_FRACTION * len(target)):
        if is_inlier.sum() < 2 * MIN_MATCH_COUNT and _rows_correlate(pyramid[-1]):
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


def _match_points(pyramid: list[Array]) -> tuple[Array, Array]:
    """Match corners in the coarsest level, and refine them down to the finest."""
    left, right = pyramid[-1]
    left_points, right_points, rotation = match_corners(left, right, ROLL_ANGLES)
    if len(left_points) < MIN_MATCH_COUNT:
        return left_points, right_points
    for level, (left, right) in reversed(list(enumerate(pyramid))):
        right_points = refine_matches(left, right, left_points, right_points, rotation)
        if level:
            left_points = 2 * left_points + 0.5
            right_points = 2 * right_points + 0.5
    return left_points, right_points


def _build_system(left_points: Array, right_points: Array) -> tuple[Array, Array]:
    """Linearise the model in (c, a + tilt, b - 1, p, q, tilt), which are 0 if it is rectified."""
    left_y, left_x = left_points.T
    right_y, right_x = right_points.T
    columns = [np.ones_like(left_y), right_x, right_y, -right_x * left_y, -right_y * left_y]
    return np.stack([*columns, left_x - right_x], 1), left_y - right_y


def _find_inliers(design: Array, target: Array, tolerance: float) -> Array:
    """Run RANSAC with a fixed seed, and refit to its inliers."""
    if len(target) < MIN_MATCH_COUNT:
        return np.zeros(len(target), bool)
    subsets = np.random.default_rng(0).integers(len(target), size=(HYPOTHESIS_COUNT, 7))
    hypotheses = (np.linalg.pinv(design[subsets], 1e-4) @ target[subsets, None])[..., 0]
    errors = abs(hypotheses @ design.T - target).clip(max=tolerance)
    is_inlier = errors[(errors**2).sum(1).argmin()] < tolerance
    for _ in range(2):
        parameters = np.linalg.lstsq(design[is_inlier], target[is_inlier], 1e-4)[0]
        is_inlier = abs(design @ parameters - target) < tolerance
    return is_inlier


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
        if abs(offset * radius) < MIN_OFFSET:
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
