"""The public `restore`."""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

from lfgmm.core.arrays import as_ndarray
from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.lightfield import as_float, as_sliceable
from lfgmm.core.types import Array, Shape, Sliceable
from lfgmm.core.validation import check_count, check_in_range
from lfgmm.execution.executor import TileExecutor
from lfgmm.execution.output import prepare_output
from lfgmm.methods import get_method
from lfgmm.noise import Noise
from lfgmm.operators import Downsample, Identity, Mask, Operator, SelectViews
from lfgmm.operators.custom import as_operator
from lfgmm.restoration.inpainting import convert_view_selection
from lfgmm.restoration.problem import InverseProblem, IterationOptions, Prior

# These operators have direct solvers, which outperform the iteration.
DIRECT_TASKS: dict[type, str] = {Identity: "denoise", Downsample: "super_resolve"}
STRENGTH_RANGE = (0.01, 100)


def restore(
    observed: Any,
    operator: Any,
    sigma: float | Noise | None = None,
    *,
    initial: Any = None,
    iterations: int | None = None,
    strength: float = 1.0,
    callback: Callable[[Array], object] | None = None,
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
    initial : array, optional
        The estimate of x to start from. By default it is computed from y.
    iterations : int, optional
        The number of passes of the denoiser. By default, 4 to 18, depending on H and the noise.
    strength : float
        The factor on the noise level that the denoiser assumes. More gives a smoother result.
    callback : callable, optional
        Called as ``callback(estimate)`` after each iteration, with the whole light field. The
        problem is then solved in one piece. With any of these four arguments, `Identity` and
        `Downsample` are solved by the iteration too, not by `denoise` and `super_resolve`.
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
    options = _validate_options(iterations, strength, callback, operator.input_shape)
    if initial is not None:
        initial = _validate_initial(as_sliceable(initial), operator.input_shape)
    is_iterative = initial is not None or options != IterationOptions()
    if is_iterative and method == "subspace":
        raise ParameterError(
            Parameter("method", method),
            " does not iterate, so it takes no initial, iterations, strength or callback",
        )
    tile_executor = TileExecutor(workers, executor, progress)
    out = prepare_output(out, operator.input_shape, observed)
    if initial is not None:  # tiles read its halo too, so it must not share storage with `out`
        prepare_output(out, operator.input_shape, initial)
    if method != "subspace":
        observed, operator = _reduce_selection(observed, operator)
    task = "restore" if is_iterative else DIRECT_TASKS.get(type(operator), "restore")
    solve = get_method("inpaint" if isinstance(operator, Mask) else task, method, prior)
    solve(
        InverseProblem(
            observed, operator, sigma, prior, out, tile_executor, initial=initial, options=options
        )
    )
    return out


def _reduce_selection(observed: Sliceable, operator: Operator) -> tuple[Sliceable, Operator]:
    """If H only selects values, return the equivalent problem: H'y under a mask or the identity."""
    if isinstance(operator, SelectViews):
        return convert_view_selection(observed, operator)
    if operator.missing is None or isinstance(operator, Mask | Identity):
        return observed, operator
    shape = operator.input_shape
    equivalent = Mask(shape, operator.missing) if operator.missing.any() else Identity(shape)
    return operator.adjoint(as_float(observed)), equivalent


def _validate_options(
    iterations: int | None,
    strength: float,
    callback: Callable[[Array], object] | None,
    shape: Shape,
) -> IterationOptions:
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of the estimate, got {callback!r}")
    return IterationOptions(
        None if iterations is None else check_count(iterations, "iterations"),
        check_in_range(strength, STRENGTH_RANGE, "strength"),
        None if callback is None else lambda estimate: callback(estimate.reshape(shape)),
    )


def _validate_initial(initial: Sliceable, shape: Shape) -> Sliceable:
    if tuple(initial.shape) != shape:
        raise ParameterError(
            Parameter("initial"),
            f" must have the operator's input shape {shape}, got {initial.shape}",
        )
    return initial


def _validate_observation(observed: Sliceable, operator: Operator) -> Sliceable:
    if (1, *observed.shape) == operator.output_shape:
        return as_ndarray(observed)[None]
    if tuple(observed.shape) != operator.output_shape:
        raise ValueError(
            f"the observation has shape {observed.shape}, but {operator!r} produces "
            f"{operator.output_shape}; build the operator from the shape of the light field"
        )
    return observed
