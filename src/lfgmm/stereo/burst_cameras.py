"""The cameras of a handheld burst, from point tracks: a plane-plus-parallax model.

A point at x = (x, y, 1) of the reference frame, with disparity d, is at ``H (x - d t)`` in another
frame, in homogeneous coordinates. The homography H covers rotation, zoom, stabilization and the
linear part of rolling shutter, and t = (x, y, z) is the camera's position. The model needs no
focal length, and is well conditioned for small motion, where bundle adjustment is not.
"""

from typing import NamedTuple

import numpy as np
from scipy import optimize

from lfgmm.core.types import Array, Shape

# These values were set on rendered bursts, and checked on three real ones.
ITERATION_COUNT = 20
MIN_TRACKING_ERROR = 0.02  # pixels
INLIER_THRESHOLD = 3.0  # of a track's error, in medians of all tracks' errors
RELATIVE_TOLERANCE = 0.15  # of a track's parallax, in addition: windows straddle outlines
RANGE_QUANTILES = (0.02, 0.98)
# The prior of the focal length, in units of the longer side: a phone's main camera.
FOCAL_LENGTH = 0.85
FOCAL_LENGTH_LOG_STD = 1.0
MAX_FOCAL_LENGTH_LOG_ERROR = 0.2  # above which the frames do not show a rotating camera
MIN_INFINITY_DISTANCE = 3.0  # from the median point, in standard errors, to decide the sign


class BurstCameras(NamedTuple):
    """The fitted model, in coordinates with the frame's centre at 0 and its longer side 1.

    Frame 0 is the reference frame.

    Attributes
    ----------
    homographies : array, (frame, 3, 3)
        They align the plane of the median disparity, which is parallel to the reference frame.
    positions : array, (frame, 3)
    points, disparities : array, (point, 2) and (point,)
        The tracks that fit the model. Their disparities span a range of 1, so that the length of
        a position is the parallax between the nearest and the farthest point.
    errors : array, (frame,)
        The median distance between the tracks and the model.
    is_sign_known : bool
        If False, negating `positions` and `disparities` fits equally well.
    """

    homographies: Array
    positions: Array
    points: Array
    disparities: Array
    errors: Array
    is_sign_known: bool

    def select_frames(self, indices: Array) -> "BurstCameras":
        """Return the cameras of the frames at `indices`."""
        return self._replace(
            homographies=self.homographies[indices],
            positions=self.positions[indices],
            errors=self.errors[indices],
        )


def compute_normalization(size: Shape) -> Array:
    """Return the homography from the pixels (x, y) of a frame to the model's coordinates."""
    height, width = size[:2]
    length = max(height, width)
    return np.array([[1, 0, (1 - width) / 2], [0, 1, (1 - height) / 2], [0, 0, length]]) / length


def fit_cameras(points: Array, tracks: Array, size: Shape) -> BurstCameras:
    """Fit the pixels `points` (point, 2) and their `tracks` (frame, point, 2), which may be NaN."""
    centre = (np.array(size[1::-1]) - 1) / 2
    length = max(size[:2])
    is_valid = np.isfinite(tracks[..., 0])
    # A point needs redundant matches, or else its disparity absorbs a mismatch.
    counts = is_valid.sum(0)
    is_used = counts >= min(max(3, len(tracks) // 3), np.median(counts[counts > 0]))
    rays = np.column_stack([(points[is_used] - centre) / length, np.ones(is_used.sum())])
    tracks = np.nan_to_num((tracks[:, is_used] - centre) / length)
    is_valid = is_valid[:, is_used]
    matrices, disparities, errors = _fit_projective_model(
        rays, tracks, is_valid, MIN_TRACKING_ERROR / length
    )
    track_errors = np.sqrt(np.nanmean(errors**2, 0))
    parallax = abs(disparities - np.median(disparities)) * np.sqrt(
        2 * np.mean(matrices[:, :2, 3] ** 2)
    )
    is_inlier = (
        track_errors <= INLIER_THRESHOLD * np.median(track_errors) + RELATIVE_TOLERANCE * parallax
    )
    rays = rays[is_inlier]
    plane, is_sign_known = _fit_plane_at_infinity(matrices, rays, disparities[is_inlier])
    disparities = disparities[is_inlier] - rays @ plane
    median = np.median(disparities)
    scale = (np.ptp(np.quantile(disparities, RANGE_QUANTILES)) or 1) * (np.sign(median) or 1)
    matrices = np.insert(matrices, 0, np.eye(3, 4), 0)
    homographies = matrices[..., :3] + matrices[..., 3:] * (plane + np.array([0, 0, median]))
    return BurstCameras(
        homographies,
        -scale * np.linalg.solve(homographies, matrices[..., 3:])[..., 0],
        rays[:, :2],
        (disparities - median) / scale,
        np.r_[0, np.ma.median(np.ma.masked_invalid(errors), 1).filled(np.inf)],
        is_sign_known,
    )


def _fit_projective_model(
    rays: Array, tracks: Array, is_valid: Array, min_error: float
) -> tuple[Array, Array, Array]:
    """Return camera matrices (frame, 3, 4), disparities, and errors (frame, point) or NaN."""
    weights = is_valid.astype(float)
    for _ in range(5):
        _, residuals = _fit_matrices(rays, tracks, weights)
        errors = np.linalg.norm(residuals, axis=2)
        scales = 2 * np.ma.median(np.ma.array(errors, mask=~is_valid), 1).filled(0) + min_error
        weights = is_valid / (1 + (errors / scales[:, None]) ** 2)
    parallax = (residuals * is_valid[..., None]).transpose(1, 0, 2).reshape(len(rays), -1)
    lengths = np.linalg.norm(parallax, axis=1, keepdims=True)
    # Tracks of equal length let the static majority outweigh a fast object, and tracks of bounded
    # length let a small foreground outweigh the noise of a planar background.
    fits = [
        _refine_model(rays, tracks, is_valid, min_error, parallax, parallax / (lengths + bound))
        for bound in (min_error, min_error + INLIER_THRESHOLD * np.median(lengths))
    ]
    scale = 2 * min(np.nanmedian(errors) for _, _, errors in fits) + min_error
    return min(fits, key=lambda fit: np.nansum(np.log1p((fit[2] / scale) ** 2)))


def _refine_model(
    rays: Array, tracks: Array, is_valid: Array, min_error: float, parallax: Array, votes: Array
) -> tuple[Array, Array, Array]:
    """Start from the `parallax` (point, 2 * frame) along the principal direction of `votes`.

    This alternates reweighted least squares for the cameras and for the disparities.
    """
    direction = np.linalg.eigh(votes.T @ votes)[1][:, -1]
    disparities = parallax @ direction / (is_valid.T.repeat(2, 1) @ direction**2 + 1e-3)
    residuals = (parallax - np.outer(disparities, direction)).reshape(len(rays), -1, 2)
    errors = np.linalg.norm(residuals, axis=2).T
    for _ in range(ITERATION_COUNT):
        weights = _compute_weights(errors, is_valid, min_error)
        # A plane in the disparities is a part of the homographies, and is removed for conditioning.
        point_weights = np.sqrt(weights.sum(0))[:, None]
        plane = np.linalg.lstsq(rays * point_weights, disparities * point_weights[:, 0])[0]
        disparities -= rays @ plane
        disparities /= abs(disparities).mean() or 1
        matrices, residuals = _fit_matrices(np.column_stack([rays, disparities]), tracks, weights)
        gradients = matrices[:, None, :2, 3] - tracks * matrices[:, None, 2:, 3]
        weighted = weights[..., None] * gradients
        steps = (weighted * residuals).sum((0, 2)) / ((weighted * gradients).sum((0, 2)) + 1e-30)
        disparities += steps
        errors = np.linalg.norm(residuals - steps[:, None] * gradients, axis=2)
    return matrices, disparities, np.where(is_valid, errors, np.nan)


def _compute_weights(errors: Array, is_valid: Array, min_error: float) -> Array:
    """Return Cauchy weights (frame, point), lowered for tracks that are imprecise or that move."""
    variance = np.median(errors[is_valid]) ** 2 + min_error**2
    track_variances = (is_valid * errors**2).sum(0) / is_valid.sum(0)
    return is_valid / (1 + errors**2 / (4 * variance)) / (1 + track_variances / (4 * variance))


def _fit_matrices(points: Array, tracks: Array, weights: Array) -> tuple[Array, Array]:
    """Fit projections (frame, 3, n) of homogeneous `points` (point, n), and return residuals."""
    size = points.shape[1]
    products = (points[:, :, None] * points[:, None]).reshape(len(points), -1)
    x, y = np.moveaxis(tracks, 2, 0)
    factors = weights * np.stack([np.ones_like(x), -x, -y, x**2 + y**2])
    plain, by_x, by_y, by_radius = (factors @ products).reshape(4, -1, size, size)
    zero = np.zeros_like(plain)
    normal = np.block([[plain, zero, by_x], [zero, plain, by_y], [by_x, by_y, by_radius]])
    fixed_index = 2 * size + 2  # this element is 1, which fixes each matrix's scale
    free = np.delete(normal, fixed_index, 1)
    lhs = np.delete(free, fixed_index, 2) + 1e-10 * np.eye(3 * size - 1)
    solution = np.linalg.solve(lhs, -free[..., fixed_index, None])[..., 0]
    matrices = np.insert(solution, fixed_index, 1, 1).reshape(-1, 3, size)
    projected = points @ matrices.mT
    return matrices, tracks * projected[..., 2:] - projected[..., :2]


def _fit_plane_at_infinity(matrices: Array, rays: Array, disparities: Array) -> tuple[Array, bool]:
    """Return the plane whose homographies are nearest to rotations, and whether it is reliable.

    Its slope makes planes of equal disparity parallel to the reference frame. Its offset decides
    near and far, because all points are in front of it; that takes a camera which rotates.
    """
    rows, columns = np.triu_indices(3)

    def compute_residuals(parameters: Array) -> Array:
        intrinsics = np.array([1, 1, 0]) * FOCAL_LENGTH * np.exp(parameters[3]) + [0, 0, 1]
        homographies = matrices[..., :3] + matrices[..., 3:] * parameters[:3]
        rotations = homographies * intrinsics / intrinsics[:, None]
        products = rotations @ rotations.mT
        products *= 3 / np.trace(products, axis1=1, axis2=2)[:, None, None]
        return (products - np.eye(3))[:, rows, columns].ravel()

    def add_prior(parameters: Array) -> Array:
        residuals = compute_residuals(parameters)
        return np.append(residuals, residuals.std() * parameters[3] / FOCAL_LENGTH_LOG_STD)

    fit = optimize.least_squares(add_prior, np.zeros(4), x_scale="jac", max_nfev=30)
    errors = np.sqrt(abs(np.diag(np.linalg.pinv(fit.jac.T @ fit.jac))) * np.mean(fit.fun**2))
    inverse_depths = disparities - rays @ fit.x[:3]
    far, median, near = np.quantile(inverse_depths, [0.1, 0.5, 0.9])
    is_one_sided = abs(median) > MIN_INFINITY_DISTANCE * errors[2] and far * near > 0
    return fit.x[:3], bool(is_one_sided and errors[3] < MAX_FOCAL_LENGTH_LOG_ERROR)
