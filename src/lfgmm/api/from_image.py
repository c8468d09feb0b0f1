"""The public `from_image`."""

import math
from concurrent.futures import Executor
from typing import Literal, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array
from lfgmm.core.validation import check_allocation_size, check_grid
from lfgmm.execution.executor import TileExecutor
from lfgmm.io.photos import Photo, as_photo, read_embedded_inverse_depth
from lfgmm.methods import get_method
from lfgmm.networks.depth_models import ModelArgument, resolve_model
from lfgmm.networks.devices import check_device
from lfgmm.rendering.depth_maps import fill_disparity_holes, validate_map
from lfgmm.rendering.focus import Focus, check_focus
from lfgmm.rendering.single_image import SingleImageProblem


class _Options(TypedDict, total=False):
    depth: ArrayLike | None
    disparity: ArrayLike | None
    model: ModelArgument | None
    model_output: str | None
    device: str
    parallax: float
    focus: Focus | None
    psf: float
    method: str
    rng: int | np.random.Generator | None
    workers: int | None
    executor: Executor | None
    progress: bool | None


@overload
def from_image(
    photo: Photo,
    grid: tuple[int, int] = ...,
    *,
    return_disparity: Literal[False] = ...,
    **options: Unpack[_Options],
) -> Array: ...
@overload
def from_image(
    photo: Photo,
    grid: tuple[int, int] = ...,
    *,
    return_disparity: Literal[True],
    **options: Unpack[_Options],
) -> tuple[Array, Array]: ...
@overload
def from_image(
    photo: Photo,
    grid: tuple[int, int] = ...,
    *,
    return_disparity: bool,
    **options: Unpack[_Options],
) -> Array | tuple[Array, Array]: ...
def from_image(
    photo: Photo,
    grid: tuple[int, int] = (5, 5),
    *,
    depth: ArrayLike | None = None,
    disparity: ArrayLike | None = None,
    model: ModelArgument | None = None,
    model_output: str | None = None,
    device: str = "cpu",
    parallax: float = 1.0,
    focus: Focus | None = None,
    psf: float = 0.0,
    method: str = "adaptive",
    return_disparity: bool = False,
    rng: int | np.random.Generator | None = 0,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Array | tuple[Array, Array]:
    """Make a light field from one photo, which becomes its reference view.

    Parameters
    ----------
    photo : array (y, x[, channel]), path or PIL image
        A file's orientation is applied, and its alpha channel is dropped.
    grid : (int, int)
        Rows and columns of views.
    depth : array (y, x), optional
        Relative depth, greater for farther, of any size with the photo's aspect ratio. NaN,
        infinity and zero are holes. By default it is read from a phone's portrait file, or
        estimated.
    disparity : array (y, x), optional
        In place of `depth`: pixels of the photo per view step, used at that scale. NaN and
        infinity are holes.
    model, model_output, device : optional
        In place of either map; as for `dnb.estimate_depth`. With ``method="dnb"``, the default
        model is always the paper's CNN.
    parallax : float
        Multiplies the disparity. With 1 and a relative depth, the nearest and farthest points
        move apart by 2% of the photo's longer side in the outermost view.
    focus : float or (y, x), optional
        The plane of zero disparity: from 0, the farthest, to 1, the nearest; or a pixel. By default
        the centre of the photo, or the zero of a given disparity.
    psf : float
        Blur every view by a Gaussian of this many pixels.
    method : {"adaptive", "dnb"}
        Warping of the photo's pixels, or the DNB paper's pipeline on sparse codes.
    return_disparity : bool
        Also return each view's disparity.
    rng : int or Generator, optional
        The seed of the Gibbs sampler of ``method="dnb"``.
    workers, executor, progress
        As for `denoise`.

    Returns
    -------
    lf : float32 array, (*grid, y, x[, channel])
    disparity : float32 array, (*grid, y, x)
        With `return_disparity`.

    Examples
    --------
    >>> import lfgmm, skimage
    >>> lfgmm.from_image(skimage.data.chelsea(), grid=(1, 3)).shape
    (1, 3, 300, 451, 3)
    """
    synthesize = get_method("from_image", method)
    tile_executor = TileExecutor(workers, executor, progress)
    grid = check_grid(grid)
    image = as_photo(photo)
    if not 0 <= parallax < math.inf:
        raise ParameterError(
            Parameter("parallax"), f" must be a finite number of at least 0, got {parallax!r}"
        )
    if not 0 <= psf <= max(image.shape):
        raise ParameterError(
            Parameter("psf"), f" must be at least 0 and at most {max(image.shape)}, got {psf!r}"
        )
    focus = check_focus(focus, image.shape[:2])
    sources = {"depth": depth, "disparity": disparity, "model": model}
    names = [Parameter(name) for name, value in sources.items() if value is not None]
    if len(names) > 1:
        raise ParameterError("pass either ", names[0], " or ", names[1], ", not both")
    if device != "cpu" and (depth is not None or disparity is not None):
        raise ParameterError(
            Parameter("device"), " applies only to a depth model; omit it with ", names[0]
        )
    check_allocation_size((*grid, *image.shape), f"grid={grid}")
    depth_model = resolve_model(model, model_output)

    disparity_map = inverse_depth = None
    if disparity is not None:
        disparity_map = fill_disparity_holes(validate_map(disparity, image.shape, "disparity"))
    elif depth is not None:
        inverse_depth = fill_disparity_holes(1 / validate_map(depth, image.shape, "depth"))
    elif depth_model is None:
        inverse_depth = read_embedded_inverse_depth(photo)
    channels_last = np.atleast_3d(image)
    problem = SingleImageProblem(
        image=channels_last,
        levels=SceneAnalysis(channels_last[None, None]).levels,
        grid=grid,
        disparity=disparity_map,
        inverse_depth=inverse_depth,
        model=depth_model,
        device=check_device(device),
        parallax=parallax,
        focus=focus,
        psf=psf,
        return_disparity=return_disparity,
        rng=np.random.default_rng(rng),
    )
    lf, disparity_maps = synthesize(problem, tile_executor)
    lf = lf.reshape(*grid, *image.shape)
    return lf if disparity_maps is None else (lf, disparity_maps)
