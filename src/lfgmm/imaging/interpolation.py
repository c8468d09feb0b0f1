"""Interpolation of images at arbitrary coordinates."""

import numpy as np

from lfgmm.core.jit import compile_kernel
from lfgmm.core.types import Array, Shape

PHASE_COUNT = 256  # subpixel positions in the table of the sinc kernel


def get_pixel_coordinates(size: Shape) -> tuple[Array, Array]:
    """Return the y and the x of every pixel, as a column and a row that broadcast."""
    return np.arange(size[0], dtype=np.float32)[:, None], np.arange(size[1], dtype=np.float32)


def sample_image(image: Array, y: Array, x: Array, *, sharp: bool = False) -> Array:
    """Interpolate a (y, x, channel) image at the coordinates `y` and `x`, with Keys' cubic kernel.

    `sharp` selects a windowed sinc of six taps instead, at about twice the cost. Coordinates
    outside the image are clamped to its border.
    """
    result = np.empty((*y.shape, image.shape[2]), np.float32)
    image, y, x = (np.ascontiguousarray(a, np.float32) for a in (image, y, x))
    # The length of a tuple is part of its type, so Numba unrolls the loops over channels.
    channel_tuple = (0,) * image.shape[2]
    if sharp:
        padded = np.pad(image, ((2, 3), (2, 3), (0, 0)), "edge")
        _sample_sinc(padded, y.ravel(), x.ravel(), channel_tuple, SINC_TABLE, result.ravel())
    else:
        _sample_cubic(image, y.ravel(), x.ravel(), channel_tuple, result.ravel())
    return result


def _build_sinc_table() -> Array:
    distances = np.arange(-2, 4) - np.linspace(0, 1, PHASE_COUNT + 1)[:, None]
    weights = np.sinc(distances) * np.sinc(distances / 4)
    # A constant and a ramp must pass unchanged, or smooth shading would ripple.
    weights /= weights.sum(1, keepdims=True)
    weights[:, 2:4] += (weights * distances).sum(1, keepdims=True) * [1, -1]
    return weights.astype(np.float32)


SINC_TABLE = _build_sinc_table()


@compile_kernel(fastmath=True)
def _sample_sinc(
    padded: Array, y: Array, x: Array, channel_tuple: tuple[int, ...], table: Array, result: Array
) -> None:
    height, width, _ = padded.shape
    channel_count = len(channel_tuple)
    flat = padded.ravel()
    partial_sum = np.empty(6 * channel_count, np.float32)
    for n in range(len(y)):
        top, phase_y = divmod(int(min(max(y[n], 0), height - 6) * PHASE_COUNT + 0.5), PHASE_COUNT)
        left, phase_x = divmod(int(min(max(x[n], 0), width - 6) * PHASE_COUNT + 0.5), PHASE_COUNT)
        start = np.uint64((top * width + left) * channel_count)
        for k in range(6 * channel_count):
            total = np.float32(0)
            for i in range(6):
                total += table[phase_y, i] * flat[start + np.uint64(i * width * channel_count + k)]
            partial_sum[k] = total
        for c in range(channel_count):
            total = np.float32(0)
            for j in range(6):
                total += table[phase_x, j] * partial_sum[j * channel_count + c]
            result[n * channel_count + c] = total


@compile_kernel(inline="always", fastmath=True)
def _get_cubic_taps(
    coordinate: np.float32, length: int
) -> tuple[tuple[int, ...], tuple[np.float32, ...]]:
    """Return four indices and their weights.

    These are the values of `resampling.evaluate_cubic_kernel`, factored for scalar float32 code.
    """
    half = np.float32(0.5)
    one = np.float32(1)
    coordinate = min(max(coordinate, np.float32(0)), np.float32(length - 1))
    i = int(coordinate)
    t = coordinate - np.float32(i)
    s = one - t
    first = -half * t * s * s
    last = -half * t * t * s
    indices = max(i - 1, 0), i, min(i + 1, length - 1), min(i + 2, length - 1)
    return indices, (first, s - first - first + last, t - last - last + first, last)


@compile_kernel(fastmath=True)
def _sample_cubic(
    image: Array, y: Array, x: Array, channel_tuple: tuple[int, ...], result: Array
) -> None:
    height, width, _ = image.shape
    channel_count = len(channel_tuple)
    flat = image.ravel()
    for n in range(len(y)):
        rows, row_weights = _get_cubic_taps(y[n], height)
        columns, column_weights = _get_cubic_taps(x[n], width)
        for c in range(channel_count):
            total = np.float32(0)
            for i in range(4):
                partial_sum = np.float32(0)
                for j in range(4):
                    offset = np.uint64((rows[i] * width + columns[j]) * channel_count + c)
                    partial_sum += column_weights[j] * flat[offset]
                total += row_weights[i] * partial_sum
            result[n * channel_count + c] = total
