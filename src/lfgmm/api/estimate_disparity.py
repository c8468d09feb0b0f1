"""The public `estimate_disparity`."""

from concurrent.futures import Executor
from typing import Literal, overload

from lfgmm.analysis import SceneAnalysis
from lfgmm.analysis.disparity import select_source_window
from lfgmm.core.lightfield import as_light_field, check_parallax
from lfgmm.core.types import Array, Sliceable
from lfgmm.execution.executor import TileExecutor
from lfgmm.methods import get_method
from lfgmm.priors.disparity import DisparityPrior
from lfgmm.restoration.disparity import DisparityProblem


@overload
def estimate_disparity(
    lf: Sliceable,
    *,
    all_views: bool = ...,
    confidence: Literal[False] = ...,
    invert: bool = ...,
    method: str = ...,
    prior: DisparityPrior | None = ...,
    workers: int | None = ...,
    executor: Executor | None = ...,
    progress: bool | None = ...,
) -> Array: ...
@overload
def estimate_disparity(
    lf: Sliceable,
    *,
    all_views: bool = ...,
    confidence: Literal[True],
    invert: bool = ...,
    method: str = ...,
    prior: DisparityPrior | None = ...,
    workers: int | None = ...,
    executor: Executor | None = ...,
    progress: bool | None = ...,
) -> tuple[Array, Array]: ...
@overload
def estimate_disparity(
    lf: Sliceable,
    *,
    all_views: bool = ...,
    confidence: bool,
    invert: bool = ...,
    method: str = ...,
    prior: DisparityPrior | None = ...,
    workers: int | None = ...,
    executor: Executor | None = ...,
    progress: bool | None = ...,
) -> Array | tuple[Array, Array]: ...
def estimate_disparity(
    lf: Sliceable,
    *,
    all_views: bool = False,
    confidence: bool = False,
    invert: bool = False,
    method: str = "adaptive",
    prior: DisparityPrior | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Array | tuple[Array, Array]:
    """Measure the disparity of every pixel, to a small fraction of a pixel.

    Parameters
    ----------
    lf : array, (row, column, y, x[, channel])
        As for `denoise`, with at least two views.
    all_views : bool
        Return a map for every view, not only for the reference view.
    confidence : bool
        Also return a confidence from 0 to 1, which ranks the errors.
    invert : bool
        Swap near and far, as in `orient`.
    method : {"adaptive", "subspace"}
        The default, or the subspace method: the mean of the integer disparities of the patches
        that contain a pixel. It gives neither other views nor a confidence.
    prior : DisparityPrior, optional
        For the subspace method.
    workers, executor, progress
        As for `denoise`.

    Returns
    -------
    disparity : float32 array, (y, x) or (row, column, y, x)
        In pixels per view step; nearer is greater.
    confidence : float32 array, (y, x)
        Of the reference view, if it was asked for.

    Examples
    --------
    >>> import lfgmm, numpy as np
    >>> scene = lfgmm.scenes.render(size=(64, 64), rng=0)
    >>> error = lfgmm.estimate_disparity(scene.views) - scene.disparity[2, 2]
    >>> bool(np.median(abs(error)) < 0.05)
    True
    """
    solve = get_method("estimate_disparity", method, prior)
    tile_executor = TileExecutor(workers, executor, progress)
    lf = as_light_field(lf)
    check_parallax(lf.shape[:2])
    if not all_views:
        lf = select_source_window(lf)
    analysis = SceneAnalysis(lf, tile_executor, invert)
    return solve(DisparityProblem(analysis, all_views, confidence, prior))
