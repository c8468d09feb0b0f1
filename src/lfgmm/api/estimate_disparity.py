"""The public `estimate_disparity`."""

from concurrent.futures import Executor
from typing import Any

from lfgmm.analysis.statistics import LightFieldStatistics
from lfgmm.core.lightfield import as_light_field, check_parallax
from lfgmm.core.types import Sliceable
from lfgmm.execution.executor import TileExecutor
from lfgmm.methods import get_method
from lfgmm.priors.disparity import DisparityPrior
from lfgmm.restoration.disparity import DisparityProblem
from lfgmm.stereo.pipeline import select_source_window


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
) -> Any:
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
    statistics = LightFieldStatistics(lf)
    geometry = statistics.resolve_geometry(invert)
    return solve(
        DisparityProblem(lf, statistics, geometry, all_views, confidence, prior, tile_executor)
    )
