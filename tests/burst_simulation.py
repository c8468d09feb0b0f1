"""Handheld bursts of a rendered scene, whose cameras and disparity are known."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np
from support import convert_to_uint8, render_scene

SIZE = (96, 128)
MARGIN = 12
# The indices (row, column) in a 5x5 grid that the camera visits.
PATH = np.array([(2, 2), (1, 3), (0, 4), (2, 4), (4, 3), (4, 1), (3, 0), (1, 0), (0, 1), (3, 2)])
CROP = np.s_[MARGIN:-MARGIN, MARGIN:-MARGIN]


class SimulatedBurst(NamedTuple):
    frames: np.ndarray
    disparity: np.ndarray


def render_burst_scene(seed=11):
    return render_scene((5, 5), tuple(n + 2 * MARGIN for n in SIZE), (-1.5, 1.5), 3, seed)


def shake_frames(views, rng):
    """Roll, shift and expose all views but the first, and crop them."""
    frames = [views[0][CROP]]
    height, width = views[0].shape[:2]
    for view in views[1:]:
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), rng.normal(0, 1.5), 1)
        matrix[:, 2] += rng.normal(0, 2, 2)
        warped = cv2.warpAffine(
            view, matrix, (width, height), flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT
        )
        frames.append(warped[CROP] * rng.uniform(0.85, 1))
    return convert_to_uint8(np.array(frames))


@cache
def simulate_burst():
    views, disparity = render_burst_scene()
    frames = shake_frames(views[*PATH.T], np.random.default_rng(0))
    frames.flags.writeable = False
    return SimulatedBurst(frames, disparity[2, 2][CROP])


def write_video(path, frames):
    writer = cv2.VideoWriter(path, cv2.VideoWriter.fourcc(*"MJPG"), 30, frames.shape[2:0:-1])
    for frame in frames:
        writer.write(np.ascontiguousarray(frame[..., ::-1]))
    writer.release()


def fit_disparity(estimate, expected):
    """Return the scale and the median error after fitting the plane that a burst leaves open."""
    design = np.column_stack(
        [estimate.ravel(), np.ones(estimate.size), *np.indices(estimate.shape).reshape(2, -1)]
    )
    weights = np.ones(estimate.size)
    for _ in range(10):
        coefficients = np.linalg.lstsq(design * weights[:, None], expected.ravel() * weights)[0]
        errors = abs(design @ coefficients - expected.ravel())
        weights = (errors + 0.01) ** -0.5
    return coefficients[0], np.median(errors)
