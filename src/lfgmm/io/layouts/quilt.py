"""Looking Glass quilts: one row of views, tiled from the bottom left."""

import math
from pathlib import Path

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array
from lfgmm.io.layouts.detection import parse_quilt_name
from lfgmm.io.layouts.mosaic import join_mosaic, split_mosaic

DEFAULT_TILES = (8, 6)  # columns and rows
QUILT_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")


def resolve_quilt_name(
    path: Path, tiles: tuple[int, int] | None, aspect: float | None, view_aspect: float
) -> tuple[Path, int, float | None]:
    """Return the quilt's path, its view count, and the aspect to crop to.

    The name states `tiles` (columns, rows) and `aspect`. If `path` does already, they must agree.
    """
    if path.suffix.lower() not in QUILT_SUFFIXES:
        raise ValueError(f"cannot write a quilt to '{path}'; use {' '.join(QUILT_SUFFIXES)}")
    settings = parse_quilt_name(path.name)
    if not (settings and settings.grid):
        columns, rows = tiles or DEFAULT_TILES
        ending = f"_qs{columns}x{rows}a{round(aspect or view_aspect, 4):g}"
        return path.with_stem(path.stem + ending), columns * rows, aspect
    named_aspect = settings.view_aspect_ratio or aspect
    if tiles not in (None, settings.grid[::-1]) or aspect not in (None, named_aspect):
        name = "tiles" if aspect in (None, named_aspect) else "aspect"
        raise ParameterError(f"the name '{path.name}' contradicts ", Parameter(name))
    return path, math.prod(settings.grid), named_aspect


def select_quilt_grid(name: str, view_count: int) -> tuple[int, int]:
    """Return the tile grid that `name` states, or else the one that is closest to a square."""
    if not (settings := parse_quilt_name(name)) or not settings.grid:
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
