"""The public `interpolate_views`."""

from concurrent.futures import Executor

from lfgmm.core.lightfield import as_light_field, read_region
from lfgmm.core.types import Array, Sliceable
from lfgmm.execution.executor import TileExecutor
from lfgmm.methods import get_method
from lfgmm.noise import Noise
from lfgmm.priors.disparity import DisparityPrior
from lfgmm.rendering.view_synthesis import ViewSynthesisProblem
from lfgmm.synthesis.grids import compute_grid_positions


def interpolate_views(
    lf: Sliceable,
    grid: tuple[int, int],
    *,
    sigma: float | Noise | None = None,
    method: str = "adaptive",
    prior: DisparityPrior | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Array:
    """Synthesise a denser grid of views from a sparse one.

    Parameters
    ----------
    lf : array, (row, column, y, x[, channel])
        At least two views, in any view order. They span the new grid.
    grid : (int, int)
        Rows and columns of the result. A single input row or column becomes the central one,
        with the same spacing on both axes.
    sigma : float or Noise, optional
        As for `denoise`. New views are rendered from denoised ones; 0 keeps the noise.
    method : {"adaptive", "subspace"}
        Rendering from disparity, or the per-disparity mixture, which requires the input views to
        fall on the new grid.
    prior : DisparityPrior, optional
        For ``method="subspace"``.
    workers, executor, progress
        As for `denoise`.

    Returns
    -------
    float32 array, (*grid, y, x[, channel])
        In the view order of `lf`. Input views that fall on the new grid are unchanged.

    Examples
    --------
    >>> import lfgmm
    >>> truth = lfgmm.scenes.render(size=(64, 64), rng=0).views
    >>> lfgmm.interpolate_views(truth[::4, ::4], grid=(5, 5)).shape
    (5, 5, 64, 64, 3)
    """
    lf = as_light_field(lf)
    solve = get_method("interpolate_views", method, prior)
    positions = compute_grid_positions(lf.shape, grid)
    tile_executor = TileExecutor(workers, executor, progress)
    result = solve(ViewSynthesisProblem(read_region(lf), positions, sigma, prior, tile_executor))
    return result if len(lf.shape) == 5 else result[..., 0]
