"""The public `restore`."""

from concurrent.futures import Executor
from typing import Any

from lfgmm.core.arrays import as_ndarray
from lfgmm.core.lightfield import as_sliceable
from lfgmm.core.types import Array, Sliceable
from lfgmm.execution.executor import TileExecutor
from lfgmm.execution.output import prepare_output
from lfgmm.methods import get_method
from lfgmm.noise import Noise
from lfgmm.operators import Downsample, Identity, Mask, Operator, SelectViews
from lfgmm.operators.custom import as_operator
from lfgmm.restoration.inpainting import convert_view_selection
from lfgmm.restoration.problem import InverseProblem, Prior

# These operators have solvers of their own, which outperform the general one.
SPECIALISED_TASKS: dict[type, str] = {
    Identity: "denoise",
    Downsample: "super_resolve",
    Mask: "inpaint",
}


def restore(
    observed: Any,
    operator: Any,
    sigma: float | Noise | None = None,
    *,
    method: str = "adaptive",
    prior: Prior | None = None,
    out: Sliceable | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Array:
    """Estimate the light field x from any linear observation y = Hx + n.

    Parameters
    ----------
    observed : array
        y, of the operator's ``output_shape``; a leading axis of length 1 may be left out.
    operator : lfgmm.operators.Operator
        H. A local one is solved tile by tile.
    sigma : float or Noise, optional
        The standard deviation of n. By default it is estimated, except that the known pixels of
        a `Mask` or `SelectViews` are then kept as they are.
    method : {"adaptive", "subspace"}
        The adaptive mixture, or the subspace method, for operators that act patch by patch.
    prior : Refiner, Upscaler or DisparityPrior, optional
        Replaces the pretrained one. The default method takes an `Upscaler` for `Downsample`, and a
        `Refiner` for any other operator.
    out, workers, executor, progress
        As for `denoise`.

    Returns
    -------
    float32 array of the operator's ``input_shape``, or `out`

    Examples
    --------
    >>> import lfgmm, numpy as np
    >>> truth = lfgmm.scenes.render(size=(32, 32), rng=0).views
    >>> blur = lfgmm.operators.Blur(truth.shape, np.ones((3, 3)))
    >>> sharp = lfgmm.restore(blur.forward(truth), blur)
    >>> lfgmm.metrics.psnr(sharp, truth) > lfgmm.metrics.psnr(blur.forward(truth), truth) + 3
    True
    """
    operator = as_operator(operator)
    observed = _validate_observation(as_sliceable(observed), operator)
    tile_executor = TileExecutor(workers, executor, progress)
    out = prepare_output(out, operator.input_shape, observed)
    if isinstance(operator, SelectViews) and method == "adaptive":
        observed, operator = convert_view_selection(observed, operator)
    solve = get_method(SPECIALISED_TASKS.get(type(operator), "restore"), method, prior)
    solve(InverseProblem(observed, operator, sigma, prior, out, tile_executor))
    return out


def _validate_observation(observed: Sliceable, operator: Operator) -> Sliceable:
    if (1, *observed.shape) == operator.output_shape:
        return as_ndarray(observed)[None]
    if tuple(observed.shape) != operator.output_shape:
        raise ValueError(
            f"the observation has shape {observed.shape}, but {operator!r} produces "
            f"{operator.output_shape}; build the operator from the shape of the light field"
        )
    return observed
