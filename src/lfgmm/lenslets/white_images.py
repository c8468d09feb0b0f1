"""Choosing and checking the white image of a Lytro capture."""

import os
from pathlib import Path

import numpy as np
from scipy import ndimage

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.io.errors import resolve_existing_path
from lfgmm.io.formats.lytro import Capture, list_captures, open_capture
from lfgmm.io.formats.lytro_metadata import CaptureMetadata
from lfgmm.lenslets.sensor import LensletFrame, create_frame

MAX_ANGLE_DIFFERENCE = 0.005  # degrees; two files of one camera differed by 0.0006
MIN_LEVEL = 0.02  # of the sensor's range
MIN_UNIFORMITY = 0.1  # of 95% of the lit lenslets
MAX_ATTEMPT_COUNT = 8  # a camera's white images include a few dark frames


def read_white_image(source: object, metadata: CaptureMetadata) -> tuple[LensletFrame, Path]:
    """Read the file `source`, or the one in that directory that is nearest in zoom, then focus."""
    if not isinstance(source, str | os.PathLike):
        raise ParameterError(
            Parameter("flat"), " for a Lytro input must be a raw Lytro file or a directory of them"
        )
    path = resolve_existing_path(source)
    problems = {}
    captures = []
    for member in list_captures(path) if path.is_dir() else [path]:
        try:
            captures.append(_check_camera(open_capture(member), metadata))
        except ValueError as error:
            problems[member] = error
    captures.sort(
        key=lambda capture: (
            abs(capture.metadata.zoom_step - metadata.zoom_step),
            abs(capture.metadata.focus_step - metadata.focus_step),
        )
    )
    for capture in captures[:MAX_ATTEMPT_COUNT]:
        try:
            frame = create_frame(capture.read_counts(), capture.metadata)
            return _check_illumination(frame), capture.path
        except ValueError as error:
            problems[capture.path] = error
    if not problems:
        raise ParameterError(Parameter("flat"), f": '{path}' holds no raw Lytro file")
    member, problem = problems.popitem()
    scope = f"'{path}' holds no usable white image; for example, " if path.is_dir() else ""
    raise ParameterError(Parameter("flat"), f": {scope}cannot use '{member}': {problem}")


def _check_camera(white: Capture, expected: CaptureMetadata) -> Capture:
    actual = white.metadata
    if (actual.size, actual.bayer) != (expected.size, expected.bayer):
        raise ValueError(
            f"it is from another camera model, a {actual.settings['model']}, but the capture is "
            f"from a {expected.settings['model']}"
        )
    if abs(actual.angle - expected.angle) > MAX_ANGLE_DIFFERENCE:
        raise ValueError(
            f"it is from another camera, whose lenslets are at {actual.angle:.3f} degrees, not "
            f"{expected.angle:.3f}"
        )
    return white


def _check_illumination(frame: LensletFrame) -> LensletFrame:
    is_lit = ndimage.minimum_filter(frame.levels[..., 1], 7) > MIN_LEVEL
    if not is_lit.any():
        raise ValueError("it is a dark frame")
    if np.quantile(frame.uniformity[is_lit], 0.05) < MIN_UNIFORMITY:
        raise ValueError("it is saturated, or not evenly lit")
    return frame
