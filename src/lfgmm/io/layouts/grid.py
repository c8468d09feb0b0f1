"""The grid of a sequence of views."""

import math

from lfgmm.core.errors import ParameterError
from lfgmm.io.errors import GRID_PARAMETER
from lfgmm.io.record import check_view_count


def is_square(count: int) -> bool:
    """Return whether `count` is the square of an integer."""
    return math.isqrt(count) ** 2 == count


def infer_grid(
    view_count: int, grid: tuple[int, int] | None, description: str = "views"
) -> tuple[int, int]:
    """Return `grid` if it is given, or else a square grid or a stereo pair."""
    if grid:
        return check_view_count(view_count, grid)
    if not view_count or not (is_square(view_count) or view_count == 2):
        raise ParameterError(
            f"{view_count} {description} do not form a square; add any that are missing, or pass ",
            GRID_PARAMETER,
            "; for handheld photos, use from-burst",
        )
    row_count = math.isqrt(view_count)
    return row_count, view_count // row_count
