"""The grid of a sequence of views."""

import math

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.io.errors import GRID_PARAMETER


def is_square(count: int) -> bool:
    """Return whether `count` is the square of an integer."""
    return math.isqrt(count) ** 2 == count


def infer_grid(
    view_count: int, grid: tuple[int, int] | None, description: str = "views"
) -> tuple[int, int]:
    """Return `grid` if it has `view_count` views. Without it, return a square grid or a pair."""
    if grid and math.prod(grid) != view_count:
        raise ParameterError(
            Parameter("grid", grid), f" requires {math.prod(grid)} views, got {view_count}"
        )
    if not (grid or is_square(view_count) or view_count == 2):
        raise ParameterError(
            f"{view_count} {description} do not form a square; add any that are missing, or pass ",
            GRID_PARAMETER,
            "; for handheld photos, use from-burst",
        )
    row_count = math.isqrt(view_count)
    return grid or (row_count, view_count // row_count)
