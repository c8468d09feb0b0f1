"""The public `estimate_noise`."""

from concurrent.futures import Executor

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.lightfield import as_light_field
from lfgmm.core.types import Sliceable
from lfgmm.execution.executor import TileExecutor
from lfgmm.noise import Noise
from lfgmm.noise.estimation import resolve_noise


def estimate_noise(
    lf: Sliceable,
    *,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Noise:
    """Estimate the noise of a light field from the residuals between its aligned views.

    Parameters
    ----------
    lf : array, (row, column, y, x[, channel])
        The light field: any sliceable array.
    workers, executor, progress
        As for `denoise`.

    Returns
    -------
    Noise
        How the noise depends on brightness, channel and view, how it is correlated, and where it
        is clipped. ``float(noise)`` is its overall standard deviation. Pass it to `denoise` as
        `sigma`, also for other captures with the same camera settings.
    """
    lf = as_light_field(lf)
    return resolve_noise(lf, None, SceneAnalysis(lf), TileExecutor(workers, executor, progress))
