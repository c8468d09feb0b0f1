"""Light fields reduced to the size at which they are displayed."""

import math

import numpy as np

from lfgmm.core.lightfield import read_view
from lfgmm.core.types import Array, Shape, Sliceable
from lfgmm.imaging.resampling import resize_image
from lfgmm.rendering.focus import Focus

MAX_PIXEL_COUNT = 50_000_000  # of a reduced light field: 600 MB in colour


def reduce_image(image: Array, max_size: int) -> tuple[Array, float]:
    """Return `image` (y, x, ...) with at most `max_size` pixels on each axis, and the scale."""
    scale = min(1, max_size / max(image.shape[:2]))
    return resize_image(image, tuple(max(1, round(n * scale)) for n in image.shape[:2])), scale


def reduce_light_field(
    lf: Sliceable, focus: Focus | None, max_size: int
) -> tuple[Sliceable, Focus | None]:
    """Return `lf` with views of at most `max_size`, and `focus` in its pixels.

    If the result would exceed `MAX_PIXEL_COUNT`, it has only every n-th row and column of views.
    """
    height, width = lf.shape[2:4]
    scale = max_size / max(height, width)
    if scale >= 1:
        return lf, focus
    stride = math.ceil(math.sqrt(math.prod(lf.shape[:4]) * scale**2 / MAX_PIXEL_COUNT))
    rows, columns = (range(count // 2 % stride, count, stride) for count in lf.shape[:2])
    first_view, _ = reduce_image(read_view(lf, (rows[0], columns[0])), max_size)
    reduced = np.empty((len(rows), len(columns), *first_view.shape), np.float32)
    for row, column in np.ndindex(reduced.shape[:2]):
        reduced[row, column], _ = reduce_image(
            read_view(lf, (rows[row], columns[column])), max_size
        )
    return reduced, rescale_focus(focus, (height, width), reduced.shape[2:4])


def rescale_focus(focus: Focus | None, size: Shape, new_size: Shape) -> Focus | None:
    """Map a pixel of an image of `size` to one of `new_size`. Any other `focus` is unchanged."""
    if not isinstance(focus, tuple):
        return focus
    return focus[0] * new_size[0] // size[0], focus[1] * new_size[1] // size[1]
