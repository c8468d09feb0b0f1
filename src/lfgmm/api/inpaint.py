"""The public `inpaint`."""

from concurrent.futures import Executor
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.core.lightfield import as_light_field
from lfgmm.core.types import Array, Sliceable
from lfgmm.execution.executor import TileExecutor
from lfgmm.execution.output import prepare_output
from lfgmm.methods import get_method
from lfgmm.noise import Noise
from lfgmm.operators import Mask
from lfgmm.restoration.problem import InverseProblem, Prior


def inpaint(
    lf: Any,
    missing: ArrayLike | None = None,
    *,
    sigma: float | Noise | None = None,
    method: str = "adaptive",
    prior: Prior | None = None,
    out: Sliceable | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Array:
    """Fill in scattered pixels, holes and dead views.

    Parameters
    ----------
    lf : array, (row, column, y, x[, channel])
        As for `denoise`. Missing pixels may hold anything, also NaN. The masked elements of a
        masked array are missing too.
    missing : bool array, optional
        True where a pixel is missing: (row, column, y, x); or (y, x) for the same pixels of every
        view; or (row, column) for whole views. A further axis gives each channel its own mask, as
        in a Bayer mosaic. Required unless `lf` is a masked array.
    sigma : float or Noise, optional
        Also remove this noise. By default, known pixels are unchanged.
    method : {"adaptive", "subspace"}
        The adaptive mixture, or the subspace method, which is slow here because every patch has
        a different operator.
    prior : Refiner or DisparityPrior, optional
        As for `denoise`.
    out, workers, executor, progress
        As for `denoise`.

    Returns
    -------
    float32 array, or `out`

    Examples
    --------
    >>> import lfgmm, numpy as np
    >>> truth = lfgmm.scenes.render(size=(32, 32), rng=0).views
    >>> missing = np.random.default_rng(0).random(truth.shape[:4]) < 0.5
    >>> lfgmm.metrics.psnr(lfgmm.inpaint(truth * ~missing[..., None], missing), truth) > 30
    True
    """
    lf, mask = _combine_masks(lf, missing)
    solve = get_method("inpaint", method, prior)
    tile_executor = TileExecutor(workers, executor, progress)
    out = prepare_output(out, lf.shape, lf)
    solve(InverseProblem(lf, mask, sigma, prior, out, tile_executor))
    return out


def _combine_masks(lf: Any, missing: ArrayLike | None) -> tuple[Sliceable, Mask]:
    """Return the plain light field, and the union of `missing` and a masked array's own mask."""
    if not np.ma.isMaskedArray(lf):
        if missing is None:
            raise TypeError("inpaint requires the mask missing=, unless lf is a masked array")
        lf = as_light_field(lf)
        return lf, Mask(lf.shape, missing)
    pixels = as_light_field(lf.data)
    masked = np.ma.getmaskarray(lf).reshape(*lf.shape[:4], -1)
    if missing is not None:
        masked = masked | Mask(lf.shape, missing).missing.reshape(*lf.shape[:4], -1)
    return pixels, Mask(lf.shape, masked)
