"""The JSON metadata of a Lytro capture, in the schemas of both cameras."""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from lfgmm.core.types import Array

MAX_SENSOR_SIZE = 2**14  # pixels; the Illum has 7728
MAX_ANGLE = 0.1  # radians; cameras have under 0.01
PITCH_RANGE = (6, 32)  # pixels; the cameras have 10 and 14.3
BAYER_PATTERNS = {"r": "RGGB", "gr": "GRBG", "gb": "GBRG", "b": "BGGR"}  # by the first pixel
CAMERA_NAMES = {"F01": "F01 (first generation)", "B01": "Illum", "ILLUM": "Illum"}
# The label, the path, the unit's scale and the format of each setting that `info` shows.
SETTINGS = (
    ("focal length", "devices.lens.focalLength", 1000, "{:.1f} mm"),
    ("f-number", "devices.lens.fNumber", 1, "f/{:.1f}"),
    ("exposure", "devices.shutter.pixelExposureDuration", 1000, "{:.3g} ms"),
    ("ISO", "image.iso", 1, "{:g}"),
    ("ISO", "devices.sensor.iso", 1, "{:g}"),
    ("zoom step", "devices.lens.zoomStep", 1, "{:g}"),
    ("focus step", "devices.lens.focusStep", 1, "{:g}"),
)


@dataclass(frozen=True, eq=False)
class CaptureMetadata:
    """What decoding needs to know of a capture. Lengths are in pixels, and positions are (y, x).

    Attributes
    ----------
    bayer : str
        The colours of the first 2x2 pixels.
    black_levels, white_levels, white_balance : array, (3,)
        For red, green and blue.
    colour_matrix : array, (3, 3)
        From white-balanced camera colours to linear sRGB.
    exposure_bias : float
        In stops.
    pitch, origin, angle, aspect
        The nominal `Lattice` of the lenslets' images.
    zoom_step, focus_step : float
        The positions of the lens's motors.
    settings : dict
        The camera and its settings, as text.
    """

    size: tuple[int, int]
    bit_depth: int
    orientation: int
    bayer: str
    black_levels: Array
    white_levels: Array
    white_balance: Array
    colour_matrix: Array
    exposure_bias: float
    pitch: float
    origin: tuple[float, float]
    angle: float
    aspect: float
    zoom_step: float
    focus_step: float
    settings: dict[str, str]


def find_frames(table: Any) -> list[dict[str, Any]]:
    """Return the frames of a table of contents."""
    entries = _find_value(table, "frames", "picture.frameArray", "master.picture.frameArray")
    frames = [_find_value(entry, "frame") for entry in entries] if isinstance(entries, list) else []
    return [frame for frame in frames if isinstance(frame, dict)]


def parse_metadata(document: Any) -> CaptureMetadata:
    """Parse a frame's metadata, or a table of contents that embeds it, as a white image's does."""
    if frames := find_frames(document):
        document = frames[0].get("metadata")

    def get_number(path: str, low: float, high: float, default: float | None = None) -> float:
        return _get_number(document, path, low, high, default)

    def get_colours(path: str, low: float, high: float) -> Array:
        return np.array([get_number(f"{path}.{name}", low, high) for name in ("r", "gr", "b")])

    raw = "image.rawDetails" if _find_value(document, "image.rawDetails") else "image"
    size = [int(get_number(f"image.{name}", 64, MAX_SENSOR_SIZE)) for name in ("height", "width")]
    bit_depth = int(get_number(f"{raw}.pixelPacking.bitsPerPixel", 1, 32))
    packing = (bit_depth, _find_value(document, f"{raw}.pixelPacking.endianness"))
    bayer = BAYER_PATTERNS.get(str(_find_value(document, f"{raw}.mosaic.upperLeftPixel")))
    if packing not in ((12, "big"), (10, "little")) or bayer is None or size[0] % 2 or size[1] % 4:
        raise ValueError(
            f"its sensor format is not that of a Lytro camera: {size[0]}x{size[1]} pixels, "
            f"packing {packing!s:.40}, colour filter array {bayer}"
        )
    black_levels = get_colours(f"{raw}.pixelFormat.black", 0, 2 ** (bit_depth - 1))
    matrix = "image.color.ccm"
    if _find_value(document, matrix) is None:
        matrix += "RgbToSrgbArray"

    pixel_pitch = get_number("devices.sensor.pixelPitch", 1e-7, 1e-4)
    pitch = get_number("devices.mla.lensPitch", *np.multiply(PITCH_RANGE, pixel_pitch))
    scale_y, scale_x = (get_number(f"devices.mla.scaleFactor.{a}", 0.9, 1.1, 1) for a in "yx")
    offsets = [get_number(f"devices.mla.sensorOffset.{a}", -1e-3, 1e-3, 0) for a in "yxz"]
    # The lenslets' images are their projection from the main lens's exit pupil.
    pupil_distance = get_number("devices.lens.exitPupilOffset.z", -np.inf, np.inf, np.inf)
    magnification = 1 + offsets[2] / pupil_distance if abs(pupil_distance) > 0.01 else 1
    origin = (np.array(size) - 1) / 2 + np.array(offsets[:2]) / pixel_pitch
    return CaptureMetadata(
        size=(size[0], size[1]),
        bit_depth=bit_depth,
        orientation=int(get_number("image.orientation", 0, 8, 1)),
        bayer=bayer,
        black_levels=black_levels,
        white_levels=get_colours(f"{raw}.pixelFormat.white", black_levels.max() + 1, 2**bit_depth),
        white_balance=get_colours("image.color.whiteBalanceGain", 0.05, 20),
        colour_matrix=np.reshape([get_number(f"{matrix}.{i}", -20, 20) for i in range(9)], (3, 3)),
        exposure_bias=get_number("image.modulationExposureBias", -8, 8, 0),
        pitch=pitch / pixel_pitch * magnification * (scale_x * scale_y) ** 0.5,
        origin=(origin[0], origin[1]),
        angle=np.degrees(get_number("devices.mla.rotation", -MAX_ANGLE, MAX_ANGLE)),
        aspect=scale_y / scale_x,
        zoom_step=get_number("devices.lens.zoomStep", -1e6, 1e6, 0),
        focus_step=get_number("devices.lens.focusStep", -1e6, 1e6, 0),
        settings=_describe_settings(document),
    )


def _describe_settings(document: Any) -> dict[str, str]:
    model, time = (
        "".join(filter(str.isprintable, str(_find_value(document, path) or "unknown")))[:40]
        for path in ("camera.model", "devices.clock.zuluTime")
    )
    settings = {"model": f"Lytro {CAMERA_NAMES.get(model, model)}", "time": time}
    for label, path, scale, template in SETTINGS:
        with contextlib.suppress(ValueError):
            settings[label] = template.format(scale * _get_number(document, path, -1e6, 1e6, None))
    return settings


def _find_value(document: Any, *paths: str) -> Any:
    """Return the value at the first of the dotted `paths` that exists, or None."""
    for path in paths:
        value = document
        for key in path.split("."):
            if isinstance(value, list) and key.isdigit():
                value = value[int(key)] if int(key) < len(value) else None
            else:
                value = value.get(key) if isinstance(value, dict) else None
        if value is not None:
            return value
    return None


def _get_number(document: Any, path: str, low: float, high: float, default: float | None) -> float:
    value = _find_value(document, path)
    if value is None and default is not None:
        return default
    if not isinstance(value, int | float) or not (abs(value) < 1e30 and low <= value <= high):
        raise ValueError(
            f"{path} in its metadata must be a number from {low:g} to {high:g}, got {value!r:.40}"
        )
    return float(value)
