"""Selection and registration of the frames of a burst, in constant memory."""

import numbers
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array, Shape
from lfgmm.execution.executor import TileExecutor
from lfgmm.stereo.burst_cameras import BurstCameras, fit_cameras
from lfgmm.stereo.burst_tracking import (
    MAX_ASPECT_RATIO,
    MIN_FRAME_SIZE,
    PointTracker,
    convert_to_grey,
    is_trackable,
)

MIN_FRAME_COUNT = 3
MAX_FRAME_COUNT = 16  # that are matched and rendered from
MAX_CANDIDATE_COUNT = 64  # that are tracked in order to select those
# These values were set on rendered bursts, and checked on three real ones.
SURVEY_PIXEL_COUNT = 960 * 540
SURVEY_POINT_COUNT = 400
MIN_RELATIVE_SHARPNESS = 0.6  # of a selected frame, relative to the upper quartile
MAX_PARALLAX = 0.08  # of the longer side; frames beyond it share too little with the reference
MIN_SOURCE_COUNT = 6  # that are selected although they are blurred or beyond `MAX_PARALLAX`
MIN_PARALLAX = 0.6  # pixels, as the standard deviation over the frames
MIN_PARALLAX_PER_ERROR = 7  # tracking errors alone give 1 to 7
MAX_TRIPOD_MOTION = 0.1  # pixels
MAX_RELATIVE_ERROR = 8  # of a frame's tracks, relative to the median frame's
CAPTURE_ADVICE = (
    "Film a static scene with near and far objects for a few seconds, and move the camera "
    "sideways and up and down by about 10 cm while it points at the subject"
)


class _Candidate(NamedTuple):
    sharpness: float
    frame_index: int
    grey: Array


def select_frames(
    frames: Iterable[Array], reference_index: int | None, tile_executor: TileExecutor
) -> list[int]:
    """Return the indices of sharp frames with well-spread positions, the reference frame first.

    Without `reference_index`, the reference is a sharp frame near the centre of the positions.
    """
    if reference_index is not None and not (
        isinstance(reference_index, numbers.Integral) and reference_index >= 0
    ):
        raise ParameterError(
            Parameter("reference"), f" must be a frame index of at least 0, got {reference_index!r}"
        )
    candidates = _collect_candidates(frames, reference_index)
    indices = [candidate.frame_index for candidate in candidates]
    sharpness = np.array([candidate.sharpness for candidate in candidates])
    if reference_index is None:
        distances = abs(np.linspace(-1, 1, len(candidates)))
        first = int(np.argmax(sharpness * (1 - distances**2 / 2)))
    else:
        first = indices.index(reference_index)
    order = np.r_[first, np.delete(np.arange(len(candidates)), first)]
    greys = [candidates[index].grey for index in order]
    registered, cameras = register_frames(greys, SURVEY_POINT_COUNT, tile_executor)
    order = order[registered]
    sharpness = sharpness[order] / np.quantile(sharpness[order], 0.75)
    positions = cameras.positions
    reference = 0
    if reference_index is None:
        distances = np.linalg.norm(positions - positions.mean(0), axis=1)
        reference = int(np.argmax(2 * sharpness - distances / distances.max()))
    selected = _select_spread_frames(positions - positions[reference], sharpness, reference)
    return [indices[index] for index in order[selected]]


def register_frames(
    greys: Sequence[Array], max_point_count: int, tile_executor: TileExecutor
) -> tuple[Array, BurstCameras]:
    """Return the indices of frame 0 and of the frames that match it, and their cameras."""
    tracker = PointTracker(greys[0], max_point_count)
    results = tile_executor.map_items(tracker.track_points, greys[1:], "tracking")
    tracks = np.array([frame_tracks for _, frame_tracks in results])
    indices = np.flatnonzero(np.isfinite(tracks).any((1, 2)))
    if len(indices) + 1 < MIN_FRAME_COUNT:
        raise ValueError(
            f"{len(indices)} of {len(tracks)} frames match the reference frame, so the images are "
            f"unrelated, too far apart or without texture. {CAPTURE_ADVICE}"
        )
    tracks = tracks[indices]
    cameras = fit_cameras(tracker.points, tracks, greys[0].shape)
    length = max(greys[0].shape)
    error = np.median(cameras.errors[1:])
    # The reference frame's noise biases all tracks alike, which is fitted as a common position.
    parallax = np.sqrt(cameras.positions[1:, :2].var(0).sum())
    # On a tripod, an object that moves would otherwise be fitted as parallax.
    motion = np.nanmedian(np.linalg.norm(tracks - tracker.points, axis=2), 1).max() / length
    is_tripod = motion < max(MAX_TRIPOD_MOTION / length, 3 * error)
    if is_tripod or parallax < max(MIN_PARALLAX / length, MIN_PARALLAX_PER_ERROR * error):
        cause = "did not move" if is_tripod else "only rotated, or the scene is flat or distant"
        raise ValueError(f"the frames have no parallax: the camera {cause}. {CAPTURE_ADVICE}")
    is_consistent = cameras.errors <= MAX_RELATIVE_ERROR * error
    return np.r_[0, indices + 1][is_consistent], cameras.select_frames(is_consistent)


def _collect_candidates(frames: Iterable[Array], reference_index: int | None) -> list[_Candidate]:
    """Keep the sharpest frame of each interval, whose length doubles when there are too many."""
    candidates: list[_Candidate] = []
    interval = 1
    shape = None
    frame_count = 0
    for index, frame in enumerate(frames):
        shape = shape or frame.shape
        _check_frame(frame, index, shape)
        grey = convert_to_grey(frame, SURVEY_PIXEL_COUNT)
        candidates.append(_Candidate(_measure_sharpness(grey), index, grey))
        frame_count = index + 1
        if frame_count > interval * MAX_CANDIDATE_COUNT:
            interval *= 2
        candidates.sort(key=lambda item: (item.frame_index == reference_index, item.sharpness))
        candidates = list({item.frame_index // interval: item for item in candidates}.values())
    if frame_count < MIN_FRAME_COUNT:
        raise ValueError(
            f"a burst needs at least {MIN_FRAME_COUNT} frames, got {frame_count}; for two, use "
            f"from_stereo, and for one, from_image. {CAPTURE_ADVICE}"
        )
    if reference_index is not None and reference_index >= frame_count:
        raise ParameterError(
            Parameter("reference"),
            f" must be a frame index from 0 to {frame_count - 1}, got {reference_index}",
        )
    return sorted(candidates, key=lambda item: item.frame_index)


def _check_frame(frame: Array, index: int, first_shape: Shape) -> None:
    if frame.shape != first_shape:
        raise ValueError(
            f"frame {index} has shape {frame.shape} and frame 0 has {first_shape}, so the images "
            f"are not one burst. {CAPTURE_ADVICE}"
        )
    if not is_trackable(frame.shape[:2]):
        raise ValueError(
            f"frames must have at least {MIN_FRAME_SIZE} pixels on each axis and an aspect ratio "
            f"of at most {MAX_ASPECT_RATIO}, got {frame.shape[0]}x{frame.shape[1]}"
        )


def _measure_sharpness(grey: Array) -> float:
    """Return the geometric mean of the second derivative's norm along each axis."""
    norms = [cv2.norm(cv2.Sobel(grey, cv2.CV_16S, *order)) for order in ((2, 0), (0, 2))]
    return float(np.sqrt(np.prod(norms)))


def _select_spread_frames(positions: Array, sharpness: Array, reference: int) -> list[int]:
    """Sample the farthest `positions` (frame, 3), discounted for blur and for forward motion."""
    distances = np.hypot(*positions[:, :2].T)
    is_sharp = sharpness >= MIN_RELATIVE_SHARPNESS
    is_eligible = is_sharp & (distances <= MAX_PARALLAX)
    is_eligible[np.lexsort([distances, ~is_sharp])[: MIN_SOURCE_COUNT + 1]] = True
    quality = sharpness.clip(max=1) ** 2 / (1 + abs(positions[:, 2]) / distances.max())
    selected = [reference]
    is_eligible[reference] = False
    while len(selected) < MAX_FRAME_COUNT and is_eligible.any():
        selected.append(int(np.where(is_eligible, quality * distances, -1).argmax()))
        is_eligible[selected[-1]] = False
        distances = np.minimum(distances, np.hypot(*(positions - positions[selected[-1]]).T[:2]))
    return selected
