"""Views side by side in one image."""

import numpy as np

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array
from lfgmm.core.validation import check_allocation_size
from lfgmm.imaging.resampling import resize_image
from lfgmm.io.errors import GRID_PARAMETER
from lfgmm.io.quantization import quantize

# Aspect ratios in file names have two decimals, and tile sizes are rounded to pixels.
ASPECT_TOLERANCE = 0.03


def split_mosaic(image: Array, grid: tuple[int, int], border: int | None) -> Array:
    """Cut (y, x, channel) into views. If `border` is None, lines between the views are detected."""
    slices = []
    for axis, view_count in enumerate(grid):
        lines = np.moveaxis(image, axis, 0)
        margin, gap = _detect_border(lines, view_count) if border is None else (0, border)
        if border and border < len(lines) and _is_uniform(lines[np.r_[:border, -border:0]]):
            margin = border
        size, remainder = divmod(len(lines) - 2 * margin - gap * (view_count - 1), view_count)
        # A side-by-side image that was resized, or has a dividing line, has spare columns.
        if (remainder and (min(grid) > 1 or gap)) or size < 1:
            raise ParameterError(
                f"an image of {image.shape[0]}x{image.shape[1]} pixels does not divide into "
                f"{grid[0]}x{grid[1]} views; pass another ",
                GRID_PARAMETER,
                ", or ",
                Parameter("border"),
                " in pixels",
            )
        spare_offsets = np.linspace(0, remainder, view_count).round().astype(int)
        starts = margin + np.arange(view_count) * (size + gap) + spare_offsets
        slices.append([slice(start, start + size) for start in starts])
    return np.array([[image[ys, xs] for xs in slices[1]] for ys in slices[0]])


def join_mosaic(views: Array) -> Array:
    """Tile views (row, column, y, x, channel) into one image."""
    row_count, column_count, height, width, channel_count = views.shape
    return views.swapaxes(1, 2).reshape(row_count * height, column_count * width, channel_count)


def stretch_views(views: Array, white_level: int, aspect_ratio: float) -> Array:
    """Upsample one axis of anamorphic views, so that width / height is `aspect_ratio`."""
    height, width = views.shape[2:4]
    if abs(width / height / aspect_ratio - 1) <= ASPECT_TOLERANCE:
        return views
    size = (max(height, round(width / aspect_ratio)), max(width, round(height * aspect_ratio)))
    shape = (*views.shape[:2], *size, views.shape[4])
    check_allocation_size(shape, "the light field")
    result = np.empty(shape, views.dtype)
    for index in np.ndindex(shape[:2]):
        view = resize_image(np.divide(views[index], white_level, dtype=np.float32), size)
        result[index] = quantize(view, views.dtype, white_level)
    return result


def _detect_border(lines: Array, view_count: int) -> tuple[int, int]:
    """Return the widths of the outer margin and of the gaps, if uniform lines form just those."""
    is_uniform = (lines == lines[:, :1]).all((1, 2))
    run_edges = np.flatnonzero(np.diff(is_uniform, prepend=False, append=False))
    starts, stops = run_edges.reshape(-1, 2).T
    has_gaps = view_count > 1 and len(starts) in (view_count - 1, view_count + 1)
    if has_gaps and _is_uniform(lines[is_uniform]):
        margin = int(stops[0]) if len(starts) > view_count and not starts[0] else 0
        gap = int((stops - starts)[len(starts) // 2])
        size = (len(lines) - 2 * margin - gap * (view_count - 1)) // view_count
        view_lines = margin + np.add.outer(np.arange(view_count) * (size + gap), np.arange(size))
        # A margin of half a gap is each view's own dark edge.
        if np.array_equal(view_lines.ravel(), np.flatnonzero(~is_uniform)) and 2 * margin != gap:
            return margin, gap
    return 0, 0


def _is_uniform(lines: Array) -> bool:
    return bool((lines == lines[:1, :1]).all())
