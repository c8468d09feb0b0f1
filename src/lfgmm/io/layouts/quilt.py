"""Looking Glass quilts: one row of views, tiled from the bottom left."""

import math
import re
from pathlib import Path
from typing import NamedTuple

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array
from lfgmm.io.layouts.mosaic import join_mosaic, split_mosaic

DEFAULT_TILES = (8, 6)  # columns and rows
QUILT_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
# As in "scene_qs5x9a1.5.png": the columns, the rows, and the aspect ratio of a view.
_SETTINGS = re.compile(
    r"_qs([1-9]\d{0,3})x([1-9]\d{0,3})(?:a(\d{0,2}\.\d+|\d{1,2}))?", re.IGNORECASE
)


class QuiltSettings(NamedTuple):
    """The (rows, columns) of a quilt's tiles, and the displayed width / height of a view."""

    grid: tuple[int, int]
    aspect_ratio: float | None


def parse_quilt_name(name: str) -> QuiltSettings | None:
    """Return the settings in a file name, if it has any."""
    match = _SETTINGS.search(name)
    return match and QuiltSettings((int(match[2]), int(match[1])), float(match[3] or 0) or None)


def resolve_quilt_name(
    path: Path, tiles: tuple[int, int] | None, aspect: float | None, view_aspect: float
) -> tuple[Path, int, float | None]:
    """Return the quilt's path, its view count, and the aspect to crop to.

    The name states `tiles` (columns, rows) and `aspect`. If `path` does already, they must agree.
    """
    if path.suffix.lower() not in QUILT_SUFFIXES:
        raise ValueError(f"cannot write a quilt to '{path}'; use {' '.join(QUILT_SUFFIXES)}")
    settings = parse_quilt_name(path.name)
    if settings is None:
        columns, rows = tiles or DEFAULT_TILES
        ending = f"_qs{columns}x{rows}a{round(aspect or view_aspect, 4):g}"
        return path.with_stem(path.stem + ending), columns * rows, aspect
    named_aspect = settings.aspect_ratio or aspect
    if tiles not in (None, settings.grid[::-1]) or aspect not in (None, named_aspect):
        raise ParameterError(
            f"the name '{path.name}' contradicts ", Parameter("tiles"), " or ", Parameter("aspect")
        )
    return path, math.prod(settings.grid), named_aspect


def select_quilt_grid(name: str, view_count: int) -> tuple[int, int]:
    """Return the tile grid that `name` states, or else the one that is closest to a square."""
    if not (settings := parse_quilt_name(name)):
        divisors = (n for n in range(1, math.isqrt(view_count) + 1) if not view_count % n)
        column_count = max(divisors)
        return view_count // column_count, column_count
    if math.prod(settings.grid) != view_count:
        raise ValueError(
            f"the name '{name}' states a quilt of {math.prod(settings.grid)} views, but a row has "
            f"{view_count}; change the name, or interpolate the views first"
        )
    return settings.grid


def split_quilt(image: Array, grid: tuple[int, int]) -> Array:
    """Cut a quilt into one row of views. Padding is at the top and the right."""
    height = image.shape[0] // grid[0] * grid[0]
    width = image.shape[1] // grid[1] * grid[1]
    views = split_mosaic(image[len(image) - height :, :width], grid, 0)[::-1]
    return views.reshape(1, -1, *views.shape[2:])


def join_quilt(views: Array, grid: tuple[int, int]) -> Array:
    """Tile one row of views (view, y, x, channel) into a quilt."""
    return join_mosaic(views.reshape(*grid, *views.shape[1:])[::-1])
