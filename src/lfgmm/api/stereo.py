"""The public `from_stereo` and `stereo_disparity`."""

from concurrent.futures import Executor

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.core.lightfield import as_image
from lfgmm.core.types import Array
from lfgmm.execution.executor import TileExecutor
from lfgmm.methods import get_method
from lfgmm.noise import Noise
from lfgmm.priors.disparity import DisparityPrior
from lfgmm.rendering.focus import check_focus
from lfgmm.rendering.stereo_pairs import estimate_pair_disparity
from lfgmm.rendering.view_synthesis import ViewSynthesisProblem
from lfgmm.synthesis.grids import compute_grid_positions


def stereo_disparity(
    left: ArrayLike,
    right: ArrayLike,
    *,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Array:
    """Match a stereo pair.

    Parameters
    ----------
    left, right : array, (y, x[, channel])
        As for `from_stereo`.
    workers, executor, progress
        As for `denoise`.

    Returns
    -------
    float32 array, (y, x)
        For each pixel of `left`, how many pixels further left it is in `right`, once the pair is
        rectified. Nearer is greater. Points that are occluded in `right` have the disparity of the
        background.
    """
    tile_executor = TileExecutor(workers, executor, progress)
    return estimate_pair_disparity(_stack_pair(left, right), tile_executor)


def from_stereo(
    left: ArrayLike,
    right: ArrayLike,
    grid: tuple[int, int] = (5, 5),
    *,
    focus: float | tuple[int, int] | None = None,
    sigma: float | Noise | None = None,
    method: str = "adaptive",
    prior: DisparityPrior | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Array:
    """Synthesise a light field from a stereo pair.

    Parameters
    ----------
    left, right : array, (y, x[, channel])
        The ends of the central row. A handheld pair is rectified first: `right` is corrected for
        roll, scale and keystone, and both views for a tilted baseline or a plain vertical offset.
        If their exposures differ by over 3%, `right` takes that of `left`.
    grid : (int, int)
        Rows and columns of the result; views are equally spaced on both axes.
    focus : (y, x) or float, optional
        What has the same position in all views as in `left`: a pixel of `left`, or a depth from 0
        (the farthest) to 1 (the nearest). By default the disparities are those of the pair.
    sigma, method, prior, workers, executor, progress
        As for `interpolate_views`. ``method="subspace"`` covers 5 pixels per view step.

    Returns
    -------
    float32 array, (*grid, y, x[, channel])

    Raises
    ------
    ValueError
        If the pair cannot be rectified.

    Examples
    --------
    >>> import lfgmm
    >>> truth = lfgmm.scenes.render(size=(64, 64), rng=0).views
    >>> lfgmm.from_stereo(truth[2, 0], truth[2, 4], grid=(3, 5)).shape
    (3, 5, 64, 64, 3)
    """
    views = _stack_pair(left, right)[None]
    solve = get_method("from_stereo", method, prior)
    positions = compute_grid_positions(views.shape, grid)
    tile_executor = TileExecutor(workers, executor, progress)
    focus = check_focus(focus, views.shape[2:4])
    result = solve(ViewSynthesisProblem(views, positions, sigma, prior, tile_executor, focus))
    return result if np.ndim(left) == 3 else result[..., 0]


def _stack_pair(left: ArrayLike, right: ArrayLike) -> Array:
    left_view = as_image(left, "left")
    right_view = as_image(right, "right")
    if left_view.shape != right_view.shape:
        raise ValueError(
            f"left and right differ in size: shapes {np.shape(left)} and {np.shape(right)}; "
            "crop or resize one of them"
        )
    return np.stack([left_view, right_view])
