"""The public `equalize_views`."""

from concurrent.futures import Executor

from lfgmm.analysis import SceneAnalysis
from lfgmm.analysis.equalization import equalize_in_place
from lfgmm.core.lightfield import as_light_field, read_region
from lfgmm.core.types import Array, Sliceable
from lfgmm.execution.executor import TileExecutor


def equalize_views(
    lf: Sliceable,
    *,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Array:
    """Give all views the brightness, contrast and colour of the reference view.

    Each channel of each view gets a gain and an offset, measured on the points that are visible
    in both that view and the reference view. Black views stay black; `inpaint` replaces them.

    Parameters
    ----------
    lf : array, (row, column, y, x[, channel])
        The light field.
    workers, executor, progress
        As for `denoise`.

    Returns
    -------
    float32 array of the same shape
    """
    lf = as_light_field(lf)
    tile_executor = TileExecutor(workers, executor, progress)
    result = read_region(lf).copy()
    equalize_in_place(SceneAnalysis(result, tile_executor))
    return result.reshape(lf.shape)
