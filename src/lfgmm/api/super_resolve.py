"""The public `super_resolve`."""

from concurrent.futures import Executor

from numpy.typing import ArrayLike

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.lightfield import as_light_field, select_views
from lfgmm.core.types import Array, Sliceable, ViewSelection
from lfgmm.core.validation import check_count
from lfgmm.execution.executor import TileExecutor
from lfgmm.execution.output import prepare_output
from lfgmm.execution.tiling import Selection
from lfgmm.methods import get_method
from lfgmm.networks.upscaler import Upscaler
from lfgmm.noise import Noise
from lfgmm.operators import Downsample
from lfgmm.restoration.problem import InverseProblem, Prior

MAX_FACTOR = 16
DEFAULT_BLUR = "box"  # the least blur that a sensor can have, so nothing is sharpened too much


def super_resolve(
    lf: Sliceable,
    factor: int = 2,
    *,
    blur: str | ArrayLike | None = None,
    sigma: float | Noise | None = None,
    views: ViewSelection = None,
    method: str = "adaptive",
    prior: Prior | None = None,
    device: str = "cpu",
    out: Sliceable | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Array:
    """Upsample views, with the detail that the other views reveal, and remove their noise.

    Parameters
    ----------
    lf : array, (row, column, y, x[, channel])
        As for `denoise`.
    factor : int
        Detail is recovered up to 4; from there to 16 the result is interpolated.
    blur : {"box", "bicubic", "gaussian"} or array (y, x), optional
        How the views were downsampled, as for `operators.Downsample`. The default assumes only what
        every sensor does, so an unknown blur stays, and no halos appear.
    sigma : float or Noise, optional
        As for `denoise`; 0 keeps the noise. By default it is estimated, and kept if it is
        below 0.4% of the range of values, where it is mostly aliasing.
    views : int, (int, int) or (slice, slice), optional
        Compute only these views, as `load` selects them. The others still contribute.
    method : {"adaptive", "subspace"}
        Alignment and two networks, or the per-disparity mixture of Mitra and Veeraraghavan.
    prior : Upscaler or DisparityPrior, optional
        For that method, instead of the pretrained one.
    device : str
        Where the network runs: ``"cpu"``, or with the extra ``gpu`` ``"cuda"`` or ``"cuda:N"``.
    out, workers, executor, progress
        As for `denoise`.

    Returns
    -------
    float32 array (row, column, y * factor, x * factor[, channel]), or `out`

    Examples
    --------
    >>> import lfgmm
    >>> lf = lfgmm.scenes.render(size=(32, 32), rng=0).views
    >>> lfgmm.super_resolve(lf, 3, views=1).shape
    (1, 1, 96, 96, 3)
    """
    lf = as_light_field(lf)
    factor = check_count(factor, "factor")
    if factor > MAX_FACTOR:
        raise ValueError(f"factor must be at most {MAX_FACTOR}, got {factor}")
    solve = get_method("super_resolve", method, prior)
    if device != "cpu":
        if method != "adaptive":
            raise ParameterError(
                Parameter("method", method),
                " has no network, so it requires ",
                Parameter("device", "cpu"),
            )
        prior = Upscaler.resolve_prior(prior, device)
    shape = (*lf.shape[:2], lf.shape[2] * factor, lf.shape[3] * factor, *lf.shape[4:])
    operator = Downsample(shape, factor, DEFAULT_BLUR if blur is None else blur)
    selection = Selection(lf.shape[:2], select_views(lf.shape[:2], views))
    tile_executor = TileExecutor(workers, executor, progress)
    out = prepare_output(out, (*selection.grid, *shape[2:]), lf)
    solve(InverseProblem(lf, operator, sigma, prior, out, tile_executor, selection))
    return out
