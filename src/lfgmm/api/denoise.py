"""The public `denoise`."""

from concurrent.futures import Executor

from lfgmm.core.lightfield import as_light_field
from lfgmm.core.types import Array, Sliceable
from lfgmm.execution.executor import TileExecutor
from lfgmm.execution.output import prepare_output
from lfgmm.methods import get_method
from lfgmm.noise import Noise
from lfgmm.operators import Identity
from lfgmm.restoration.problem import InverseProblem, Prior


def denoise(
    lf: Sliceable,
    sigma: float | Noise | None = None,
    *,
    method: str = "adaptive",
    prior: Prior | None = None,
    out: Sliceable | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Array:
    """Remove noise from a light field.

    Parameters
    ----------
    lf : array, (row, column, y, x[, channel])
        uint8, uint16 or floats, in any view order. An HDF5 dataset, a memory map or any other
        sliceable array is read tile by tile.
    sigma : float or Noise, optional
        The standard deviation of white noise on the scale of the result (``25 / 255``, not 25, for
        uint8), or what `estimate_noise` returned. By default the noise is estimated.
    method : {"adaptive", "subspace"}
        A mixture fitted to this light field, or the per-disparity mixture of Mitra and
        Veeraraghavan, which assumes white noise.
    prior : Refiner or DisparityPrior, optional
        For that method, instead of the pretrained one; see `lfgmm.priors`.
    out : sliceable array of floats, optional
        Where to write the result.
    workers : int, optional
        The number of tiles processed concurrently; by default one for each core, as far as memory
        allows. The result is the same.
    executor : concurrent.futures.Executor, optional
        Runs the tiles instead of the default thread pool.
    progress : bool, optional
        Show a progress bar; by default after two seconds, in a terminal or a notebook.

    Returns
    -------
    float32 array, or `out`
        With the shape and view order of `lf`. Floats keep their scale; integers go to [0, 1].

    Examples
    --------
    >>> import lfgmm, numpy as np
    >>> truth = lfgmm.scenes.render(size=(48, 48), rng=0).views
    >>> noisy = truth + np.random.default_rng(0).normal(0, 0.1, truth.shape)
    >>> lfgmm.metrics.psnr(lfgmm.denoise(noisy), truth) > 30
    True
    """
    lf = as_light_field(lf)
    solve = get_method("denoise", method, prior)
    tile_executor = TileExecutor(workers, executor, progress)
    out = prepare_output(out, lf.shape, lf)
    solve(InverseProblem(lf, Identity(lf.shape), sigma, prior, out, tile_executor))
    return out
