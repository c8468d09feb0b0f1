"""Division of a light field into overlapping tiles."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from lfgmm.core.lightfield import ALL_VIEWS, read_region
from lfgmm.core.types import Array, Shape, Sliceable
from lfgmm.execution.resources import JOB_BYTES

type Box = tuple[slice, ...]

# The sizes were tuned on the eight benchmark scenes.
TILE_SIZE = 208  # pixels: enough patches to fit a mixture, and enough tiles for the cores
MIN_TILE_SIZE = 32  # pixels
MAX_WINDOW_SIZE = 9  # views: more would add occlusions and cost faster than they remove noise
MIN_WINDOW_SIZE = 5  # views
UNBALANCED_TILE_COUNTS = range(3, 16, 2)  # the last tile would leave one of two cores idle


@dataclass(frozen=True)
class Tile:
    """The box of a light field that one job reads (`outer`), and the one it writes (`inner`)."""

    outer: Box
    inner: Box

    @property
    def views(self) -> Box:
        """The window of views that is read."""
        return self.outer[:2]

    @property
    def crop_box(self) -> Box:
        """The inner box, relative to the outer one."""
        return tuple(
            slice(inner.start - outer.start, inner.stop - outer.start)
            for inner, outer in zip(self.inner, self.outer, strict=True)
        )

    def crop(self, result: Array) -> Array:
        """Remove the halo from a result that covers the outer box."""
        return result[self.crop_box]

    def upscale(self, factor: int) -> Tile:
        """Return the same tile of a light field whose views are `factor` times as large."""
        outer, inner = (
            (*box[:2], *(slice(axis.start * factor, axis.stop * factor) for axis in box[2:]))
            for box in (self.outer, self.inner)
        )
        return Tile(outer, inner)


class Selection:
    """The subset of a grid of views that a task computes, and its intersection with tiles."""

    def __init__(self, grid: Shape, views: tuple[slice, slice] = ALL_VIEWS) -> None:
        self._view_indices = [np.arange(n)[axis] for n, axis in zip(grid, views, strict=True)]
        self._full_grid = grid
        self.grid = len(self._view_indices[0]), len(self._view_indices[1])

    def overlaps(self, tile: Tile) -> bool:
        """Tell whether a tile contains any selected view."""
        return self.get_window_indices(tile).size > 0

    def centre_window(self, tile: Tile, margins: Sequence[int]) -> Tile:
        """Return a tile that reads the selected views of `tile`, and `margins` around them."""
        inner = []
        outer = []
        axes = zip(self._view_indices, self._get_output_indices(tile), self._full_grid, strict=True)
        for (view_indices, output_indices, length), margin in zip(axes, margins, strict=True):
            start = int(view_indices[output_indices].min())
            stop = int(view_indices[output_indices].max()) + 1
            inner.append(slice(start, stop))
            outer.append(slice(max(start - margin, 0), min(stop + margin, length)))
        return Tile((*outer, *tile.outer[2:]), (*inner, *tile.inner[2:]))

    def get_window_indices(self, tile: Tile) -> Array:
        """Return the selected views' flat indices in the tile's window, as (row, column)."""
        rows, columns = (
            view_indices[output_indices] - window.start
            for view_indices, output_indices, window in zip(
                self._view_indices, self._get_output_indices(tile), tile.views, strict=True
            )
        )
        return rows[:, None] * (tile.views[1].stop - tile.views[1].start) + columns

    def get_output_box(self, tile: Tile) -> Box:
        """Return the box of the output that the selected views of the tile's inner box fill."""
        views = (slice(int(i[0]), int(i[-1]) + 1) for i in self._get_output_indices(tile))
        return (*views, *tile.inner[2:])

    def _get_output_indices(self, tile: Tile) -> list[Array]:
        return [
            np.flatnonzero((window.start <= indices) & (indices < window.stop))
            for indices, window in zip(self._view_indices, tile.inner[:2], strict=True)
        ]


def create_tile_reader(source: Sliceable) -> Callable[[Tile], Array]:
    """Create a `fetch` function that reads a tile's outer box as float32 with a channel axis."""
    return lambda tile: read_region(source, tile.outer)


def plan_tiles(
    shape: Shape,
    halo: int,
    *,
    window: Shape | None = None,
    tile_size: int = TILE_SIZE,
    align: int = 1,
    copies: float = 10,
) -> list[Tile]:
    """Divide a light field into tiles of nearly equal size.

    Parameters
    ----------
    shape : tuple
        The shape of the light field.
    halo : int
        The width in pixels of the border that is read around each tile.
    window : (rows, columns), optional
        The maximum number of views in a tile; by default up to 9x9, or 25 in one row or column.
    tile_size : int
        The preferred maximum height and width of a tile, without its halo.
    align : int
        Tiles and halos start at multiples of this.
    copies : float
        A job's peak memory, in float32 copies of its tile with one more channel. The tile size is
        reduced until that is below `JOB_BYTES`.
    """
    halo = math.ceil(halo / align) * align
    max_pixel_count = JOB_BYTES / (4 * copies * (math.prod(shape[4:]) + 1))

    def get_max_tile_size(window: Shape) -> int:
        view_count = math.prod(
            math.ceil(length / math.ceil(length / max_length))
            for length, max_length in zip(shape[:2], window, strict=True)
        )
        return int(math.sqrt(max_pixel_count / view_count)) - 2 * halo

    if window is None:  # fewer views are better than tiles that are mostly halo
        for size in range(MAX_WINDOW_SIZE, MIN_WINDOW_SIZE - 1, -1):
            window = tuple(max(size, MIN_WINDOW_SIZE**2 // length) for length in shape[1::-1])
            if get_max_tile_size(window) >= min(8 * halo, max(shape[2:4]) - 2 * halo):
                break
    assert window is not None
    # With fewer than 3x3 views, a tile needs more pixels for the same number of patches.
    preferred_size = round(tile_size * max(1, 3 / math.sqrt(math.prod(shape[:2]))))
    tile_size = min(max(preferred_size, 4 * halo), get_max_tile_size(window))
    tile_size = max(tile_size, 2 * halo, min(preferred_size, MIN_TILE_SIZE))
    sizes = [math.ceil(length / math.ceil(length / tile_size)) for length in shape[2:4]]
    tiles = create_tile_grid(shape, window, sizes, halo, align)
    axis = int(sizes[1] > sizes[0])
    if len(tiles) not in UNBALANCED_TILE_COUNTS or sizes[axis] <= tile_size / 2:
        return tiles
    length = shape[2 + axis]
    sizes[axis] = math.ceil(length / (math.ceil(length / sizes[axis]) + 1))
    return create_tile_grid(shape, window, sizes, halo, align)


def create_tile_grid(
    shape: Shape, window: Shape, sizes: Sequence[int], halo: int, align: int
) -> list[Tile]:
    """Create the tiles of exactly these maximum sizes; see `plan_tiles`."""
    axes = [_split_axis(length, size, 0, 1) for length, size in zip(shape[:2], window, strict=True)]
    axes += [
        _split_axis(length, size, halo, align)
        for length, size in zip(shape[2:4], sizes, strict=True)
    ]
    return [Tile(*zip(*intervals, strict=True)) for intervals in itertools.product(*axes)]


def _split_axis(length: int, max_size: int, halo: int, align: int) -> list[tuple[slice, slice]]:
    """Return the outer and the inner slice of each interval."""
    count = math.ceil(length / max_size)
    edges = sorted({length * i // count // align * align for i in range(count)} | {length})
    return [
        (slice(max(start - halo, 0), min(stop + halo, length)), slice(start, stop))
        for start, stop in itertools.pairwise(edges)
    ]
