"""Sparse point tracks from one frame of a handheld burst to the others, with OpenCV.

Points are (x, y) here, as in OpenCV.
"""

import math

import cv2
import numpy as np

from lfgmm.core.types import Array, Shape

# These values were set on rendered bursts, and checked on three real ones.
THUMBNAIL_PIXEL_COUNT = 512 * 288  # for the coarse alignment
MIN_HOMOGRAPHY_INLIER_COUNT = 15
MAX_RELATIVE_ALIGNED_ERROR = 0.9  # of the flow with that homography, relative to that without
WINDOW_RADIUS_RANGE = (4, 7)  # pixels; between these, 1/40 of the shorter side
HIGH_PASS_SIGMA = 4.0  # pixels; the filter removes differences in exposure and vignetting
MIN_CORRELATION = 0.7  # between the two windows of a valid match
MIN_MATCH_COUNT = 24  # of a frame that shows the scene of the reference frame
MIN_MATCH_FRACTION = 0.1  # of the points, for the same test
MIN_FRAME_SIZE = 64  # pixels along the shorter side
MAX_ASPECT_RATIO = 8


def is_trackable(size: Shape) -> bool:
    """Return whether frames of `size` (height, width) are large enough for `PointTracker`."""
    return min(size) >= max(MIN_FRAME_SIZE, max(size) / MAX_ASPECT_RATIO)


def convert_to_grey(frame: Array, max_pixel_count: int) -> Array:
    """Return a frame (y, x, channel) as uint8 of normalized contrast and limited size."""
    pixels = reduce_frame(frame[..., :3], max_pixel_count)
    grey = pixels @ np.ones(pixels.shape[2], np.float32)
    black, white = np.quantile(grey[::8, ::8], [0.005, 0.995]).tolist()
    return cv2.convertScaleAbs((grey - black).clip(0), alpha=255 / (white - black or 1))


def reduce_frame(frame: Array, max_pixel_count: float) -> Array:
    """Reduce a frame (y, x, channel) to at most about `max_pixel_count` pixels."""
    height, width = frame.shape[:2]
    scale = math.sqrt(max_pixel_count / (height * width))
    if scale >= 1:
        return frame
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    return np.atleast_3d(cv2.resize(frame, size, interpolation=cv2.INTER_AREA))


def compute_scaling(source_size: Shape, target_size: Shape) -> Array:
    """Return the homography from the pixels of an image to those of its resized copy."""
    scale_y, scale_x = np.divide(target_size[:2], source_size[:2])
    return np.array([[scale_x, 0, (scale_x - 1) / 2], [0, scale_y, (scale_y - 1) / 2], [0, 0, 1]])


def transform_points(homography: Array, points: Array) -> Array:
    """Apply a homography (3, 3) to points (..., 2)."""
    projected = points @ homography[:2, :2].T + homography[:2, 2]
    return projected / (points @ homography[2, :2] + homography[2, 2])[..., None]


class PointTracker:
    """Finds the corners of a reference frame, uint8 (y, x), in other frames of the same size.

    Keypoints give a homography, which covers rotation of any size. Optical flow between the
    aligned thumbnails gives the parallax, and Lucas-Kanade refines each point. A corner's
    isotropy is the ratio of its structure tensor's eigenvalues; points on edges slide along them.
    """

    def __init__(self, reference: Array, max_point_count: int, min_isotropy: float = 0.02) -> None:
        self._detail = _filter_high_pass(reference)
        self._radius = margin = int(np.clip(min(reference.shape) / 40, *WINDOW_RADIUS_RANGE))
        self._thumbnail = convert_to_grey(reference[..., None], THUMBNAIL_PIXEL_COUNT)
        self._keypoints, self._descriptors = _detect_keypoints(self._thumbnail)
        self._to_thumbnail = compute_scaling(reference.shape, self._thumbnail.shape)
        # This spacing spreads the points over weak textures too.
        spacing = max(0.6 * math.sqrt(reference.size / max_point_count), 3)
        mask = np.zeros_like(reference)
        mask[margin:-margin, margin:-margin] = 1
        eigenvalues = cv2.cornerEigenValsAndVecs(self._detail, 2 * margin + 1, 3)
        mask[eigenvalues[..., 1] < min_isotropy * eigenvalues[..., 0]] = 0
        corners = cv2.goodFeaturesToTrack(
            reference, max_point_count, 1e-4, spacing, mask=mask, blockSize=7
        )
        self.points = np.empty((0, 2), np.float32) if corners is None else corners.reshape(-1, 2)

    def track_points(self, frame: Array) -> Array:
        """Return `points` in `frame`, with NaN for those not found; all NaN for another scene."""
        if len(self.points) < MIN_MATCH_COUNT:
            return np.full(self.points.shape, np.nan)
        thumbnail = convert_to_grey(frame[..., None], THUMBNAIL_PIXEL_COUNT)
        coarse_homography = self._estimate_homography(thumbnail)
        flow, error = self._compute_flow(_warp_image(thumbnail, coarse_homography))
        # In a repetitive texture, keypoints match a wrong period as well as the right one.
        unaligned_flow, unaligned_error = self._compute_flow(thumbnail)
        if unaligned_error * MAX_RELATIVE_ALIGNED_ERROR <= error:
            coarse_homography = np.eye(3)
            flow = unaligned_flow
        coarse_points = transform_points(self._to_thumbnail, self.points).astype(np.float32)
        coarse_points += cv2.remap(flow, coarse_points[None], None, cv2.INTER_LINEAR)[0]
        from_thumbnail = np.linalg.inv(self._to_thumbnail)
        homography = from_thumbnail @ coarse_homography @ self._to_thumbnail
        initial_points = transform_points(from_thumbnail, coarse_points).astype(np.float32)
        return self._refine_points(frame, homography, initial_points)

    def track_small_motion(self, frame: Array) -> Array:
        """Like `track_points` for a few pixels of motion, where repetitive texture is no risk."""
        if len(self.points) < MIN_MATCH_COUNT:
            return np.full(self.points.shape, np.nan)
        return self._refine_points(frame, np.eye(3), self.points.copy())

    def _refine_points(self, frame: Array, homography: Array, initial_points: Array) -> Array:
        """Match in the frame that `homography` aligns, where `initial_points` are estimates."""
        detail = _filter_high_pass(_warp_image(frame, homography))
        matches, status, _ = cv2.calcOpticalFlowPyrLK(
            self._detail,
            detail,
            self.points,
            initial_points,
            winSize=(2 * self._radius + 1,) * 2,
            maxLevel=0,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        windows = _sample_windows(self._detail, self.points, self._radius) * _sample_windows(
            detail, matches, self._radius
        )
        matches = transform_points(homography, matches)
        is_inside = ((matches >= 0) & (matches <= np.subtract(frame.shape[::-1], 1))).all(1)
        is_valid = is_inside & (status.ravel() > 0) & (windows.sum(1) > MIN_CORRELATION)
        is_valid &= is_valid.sum() >= max(MIN_MATCH_COUNT, MIN_MATCH_FRACTION * len(matches))
        return np.where(is_valid[:, None], matches, np.nan)

    def _compute_flow(self, thumbnail: Array) -> tuple[Array, float]:
        """Return the flow (y, x, 2) from the reference thumbnail, and its photometric error."""
        matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        matcher.setFinestScale(int(4 * thumbnail.size > THUMBNAIL_PIXEL_COUNT))
        flow = matcher.calc(self._thumbnail, thumbnail, None)  # type: ignore[call-overload]
        flags = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
        warped = cv2.remap(thumbnail, flow, None, flags, borderMode=cv2.BORDER_REPLICATE)
        return flow, cv2.norm(warped, self._thumbnail, cv2.NORM_L1)

    def _estimate_homography(self, thumbnail: Array) -> Array:
        """Return the map from the reference thumbnail to another; the identity if none is found."""
        keypoints, descriptors = _detect_keypoints(thumbnail)
        if min(len(keypoints), len(self._keypoints)) < MIN_HOMOGRAPHY_INLIER_COUNT:
            return np.eye(3)
        matches = cv2.BFMatcher(cv2.NORM_HAMMING, True).match(self._descriptors, descriptors)
        if len(matches) < MIN_HOMOGRAPHY_INLIER_COUNT:
            return np.eye(3)
        source = self._keypoints[[match.queryIdx for match in matches]]
        target = keypoints[[match.trainIdx for match in matches]]
        # The wide threshold includes parallax, so that the fit is not that of one slanted plane.
        threshold = 0.02 * max(thumbnail.shape)
        homography, inliers = cv2.findHomography(source, target, cv2.RANSAC, threshold)
        if homography is None or inliers.sum() < MIN_HOMOGRAPHY_INLIER_COUNT:
            return np.eye(3)
        return homography if 0.25 < np.linalg.det(homography) < 4 else np.eye(3)


def _detect_keypoints(image: Array) -> tuple[Array, Array]:
    detector = cv2.ORB.create(600, nlevels=3, edgeThreshold=16, fastThreshold=5)
    keypoints, descriptors = detector.detectAndCompute(image, None)
    return np.array([keypoint.pt for keypoint in keypoints], np.float32), descriptors


def _warp_image(image: Array, homography: Array) -> Array:
    """Sample `image` at the pixels to which `homography` maps those of the result."""
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(
        image, homography, image.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
    )


def _filter_high_pass(image: Array) -> Array:
    return cv2.addWeighted(image, 2, cv2.GaussianBlur(image, (0, 0), HIGH_PASS_SIGMA), -2, 128)


def _sample_windows(image: Array, points: Array, radius: int) -> Array:
    """Return the windows (point, pixel) around `points`, with mean 0 and norm 1."""
    offsets = np.indices((2 * radius + 1,) * 2, np.float32).reshape(2, -1).T - radius
    smoothed = cv2.GaussianBlur(image.astype(np.float32), (0, 0), 0.8)  # against noise
    windows = cv2.remap(smoothed, points[:, None] + offsets, None, cv2.INTER_LINEAR)
    windows -= windows.mean(1, keepdims=True)
    return windows / (np.linalg.norm(windows, axis=1, keepdims=True) + 1e-6)
