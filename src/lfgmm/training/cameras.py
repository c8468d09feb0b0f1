"""Random cameras, which turn a clean light field into the smaller one that a user's file holds.

The probabilities and ranges are chosen by eye to span gantries, phones and lenslet cameras.
"""

from typing import NamedTuple

import cv2
import numpy as np

from lfgmm.core.types import Array
from lfgmm.imaging.resampling import apply_matrix_along_axis, build_resampling_matrix
from lfgmm.operators import Downsample

SAMPLING_PROBABILITIES = {"bicubic": 0.37, "box": 0.35, "lens": 0.1, "hexagonal": 0.18}
# The distances between lenslet rows, and between the lenslets of a row, in pixels of a decoded
# view. Decoders keep both counts, or resample one axis so that their pixels are square.
HEXAGONAL_SPACINGS = [(1.0, 1.0), (1.0, 2 / 3**0.5), (3**0.5 / 2, 1.0)]
NOISE_PROBABILITY = 0.3
SIGMA_RANGE = (1 / 255, 12 / 255)
# Of an 8-bit file. Bicubic reduction happens in software, after the camera's own processing.
DEMOSAICING_PROBABILITY = 0.08
JPEG_PROBABILITY = 0.08
JPEG_QUALITY_RANGE = (75, 98)
QUANTIZATION_PROBABILITY = 0.2


class Capture(NamedTuple):
    """Recorded `views`, the `blur` that a user would state, and the level of their white noise."""

    views: Array
    blur: str | Array
    sigma: float


def capture_views(lf: Array, factor: int, rng: np.random.Generator) -> Capture:
    """Record a light field (row, column, y, x, channel) in [0, 1] with `factor` times its pixel."""
    kind = str(rng.choice(list(SAMPLING_PROBABILITIES), p=list(SAMPLING_PROBABILITIES.values())))
    blur: str | Array = _sample_lens_blur(factor, rng) if kind == "lens" else kind
    if kind == "hexagonal":
        blur = "box"
        spacings = HEXAGONAL_SPACINGS[rng.integers(len(HEXAGONAL_SPACINGS))]
        axes = (3, 2) if rng.random() < 0.15 else (2, 3)  # a portrait orientation
        views = sample_hexagonally(lf, factor, spacings, int(rng.integers(2)), axes)
    else:
        views = Downsample(lf.shape, factor, blur).forward(lf)
    sigma = 0.0
    if rng.random() < NOISE_PROBABILITY:
        sigma = float(np.exp(rng.uniform(*np.log(SIGMA_RANGE))))
        views = views + np.float32(sigma) * rng.standard_normal(views.shape, np.float32)
    is_rgb_camera = kind != "bicubic" and lf.shape[4] == 3
    is_demosaiced = is_rgb_camera and rng.random() < DEMOSAICING_PROBABILITY
    is_compressed = is_rgb_camera and rng.random() < JPEG_PROBABILITY
    if is_demosaiced or is_compressed or rng.random() < QUANTIZATION_PROBABILITY:
        images = np.rint(255 * views.clip(0, 1)).astype(np.uint8, order="C")
        quality = int(rng.integers(*JPEG_QUALITY_RANGE))
        for index in np.ndindex(lf.shape[:2]):
            if is_demosaiced:
                images[index] = remosaic_image(images[index])
            if is_compressed:
                images[index] = recompress_image(images[index], quality)
        views = images / np.float32(255)
    return Capture(views, blur, sigma)


def sample_hexagonally(
    lf: Array, factor: int, spacings: tuple[float, float], parity: int, axes: tuple[int, int]
) -> Array:
    """Average over lenslets, whose rows of one `parity` are displaced, and interpolate linearly.

    Lenslet rows follow each other along ``axes[0]``, and run along ``axes[1]``.
    """
    lf = np.moveaxis(lf, axes, (0, 1))
    sample_rows, interpolate_rows = _build_lenslet_matrices(len(lf), factor, spacings[0], 0)
    rows = apply_matrix_along_axis(sample_rows, lf, 0)
    decoded = np.empty((len(rows), lf.shape[1] // factor, *lf.shape[2:]), lf.dtype)
    for first_row, shift in ((1 - parity, 0.5), (parity, 0.0)):  # the lenslets start at row -1
        sample, interpolate = _build_lenslet_matrices(lf.shape[1], factor, spacings[1], shift)
        decoded[first_row::2] = apply_matrix_along_axis(interpolate @ sample, rows[first_row::2], 1)
    return np.moveaxis(apply_matrix_along_axis(interpolate_rows, decoded, 0), (0, 1), axes)


def _build_lenslet_matrices(
    length: int, factor: int, spacing: float, shift: float
) -> tuple[Array, Array]:
    """Return the matrices from `length` fine pixels to lenslets, and from those to the view."""
    pitch = spacing * factor
    centres = (np.arange(-1, length / pitch + 1) + 0.5 + shift) * pitch - 0.5
    radius = (pitch + 1) / 2
    sample = build_resampling_matrix(
        centres, length, lambda distance: (radius - abs(distance)).clip(0, 1), radius
    )
    positions = ((np.arange(length // factor) + 0.5) * factor - 0.5 - centres[0]) / pitch
    interpolate = build_resampling_matrix(
        positions, len(centres), lambda distance: (1 - abs(distance)).clip(0), 1
    )
    return sample, interpolate


def remosaic_image(image: Array) -> Array:
    """Keep the values of a uint8 RGB image that an RGGB sensor records, and demosaic them."""
    y, x = np.indices(image.shape[:2])
    return cv2.demosaicing(image[y, x, y % 2 + x % 2], cv2.COLOR_BayerRGGB2RGB_EA)


def recompress_image(image: Array, quality: int) -> Array:
    """Encode a uint8 RGB image as JPEG, and decode it."""
    data = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR_RGB))


def _sample_lens_blur(factor: int, rng: np.random.Generator) -> Array:
    distances = np.arange(-2 * factor, 2 * factor + 1) / factor
    taps = np.convolve(np.exp(-0.5 * (distances / rng.uniform(0.1, 0.6)) ** 2), np.ones(factor))
    return np.outer(taps, taps)
