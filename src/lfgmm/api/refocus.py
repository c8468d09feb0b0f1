"""The public `refocus` and `all_in_focus`."""

from concurrent.futures import Executor

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.arrays import as_ndarray
from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.lightfield import as_light_field, check_several_views
from lfgmm.core.types import Array, Sliceable
from lfgmm.core.validation import check_allocation_size, check_count, check_pixel
from lfgmm.execution.executor import TileExecutor
from lfgmm.rendering.aperture import Aperture
from lfgmm.rendering.focus import find_focal_plane
from lfgmm.rendering.gamma import check_gamma
from lfgmm.rendering.photography import render_all_in_focus, upscale_focal_stack
from lfgmm.rendering.refocusing import render_focal_stack

MAX_SCALE = 16  # as for `super_resolve`


def refocus(
    lf: Sliceable,
    disparity: ArrayLike | None = None,
    *,
    at: tuple[int, int] | None = None,
    aperture: float = 1.0,
    shape: str | ArrayLike = "square",
    gamma: str = "linear",
    scale: int = 1,
    smooth: bool | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Array:
    """Render a photograph that is focused on one plane, or a stack of them.

    Parameters
    ----------
    lf : array, (row, column, y, x[, channel])
        As for `denoise`. Invalid (black or low-contrast) views are excluded.
    disparity : float or sequence of float, optional
        The focal plane, in pixels per view step, as `estimate_disparity` returns it; by default
        that of the main subject. Each plane of a sequence equals that plane alone, and
        without new views (`smooth`) costs far less.
    at : (y, x), optional
        Focus on this pixel of the reference view instead.
    aperture : float
        The width of the aperture, from 0 (the reference view alone) through 1 (the width of the
        grid) to 32. Above 1, the shallower depth of field is rendered from the disparity.
    shape : {"square", "disc", "gaussian"} or array (row, column)
        The shape of the aperture, or a weight for each view.
    gamma : {"linear", "srgb"}
        The encoding of `lf` and of the result. sRGB values are averaged in linear light, so that
        highlights become bright discs.
    scale : int
        The enlargement; regions in focus get the detail of `super_resolve`.
    smooth : bool, optional
        Fill the aperture with new views, which takes seconds. By default this is done when the
        views are so far apart that a blur would consist of visible copies.
    workers, executor, progress
        As for `denoise`.

    Returns
    -------
    float32 array, ([plane,] y * scale, x * scale[, channel])

    Examples
    --------
    >>> import lfgmm
    >>> lf = lfgmm.scenes.render(size=(48, 48), rng=0).views
    >>> lfgmm.refocus(lf, [-0.5, 0, 0.5], shape="disc").shape
    (3, 48, 48, 3)
    """
    check_several_views(lf, "refocus")
    lf = as_light_field(lf)
    lens = Aperture(lf.shape[:2], aperture, shape)
    check_gamma(gamma)
    scale = _check_scale(scale)
    if aperture > 1 and smooth is not None and not smooth:
        raise ParameterError(
            Parameter("aperture"), " above 1 requires new views; omit ", Parameter("smooth", False)
        )
    if at is not None and disparity is not None:
        raise ParameterError(
            "pass either ", Parameter("disparity"), " or ", Parameter("at"), ", not both"
        )
    analysis = SceneAnalysis(lf, TileExecutor(workers, executor, progress))
    if disparity is None:
        pixel = None if at is None else check_pixel(at, lf.shape[2:4], "at")
        disparity = find_focal_plane(analysis, pixel)
    planes = as_ndarray(disparity).astype(float)
    if planes.ndim > 1 or not planes.size or not np.isfinite(planes).all():
        raise ParameterError(
            Parameter("disparity"),
            f" must be a number or a list of numbers, got {disparity!r:.60}; "
            "for an image that is sharp everywhere, see lfgmm.all_in_focus",
        )
    check_allocation_size((planes.size * scale**2, *lf.shape[2:]), "this focal stack")
    images = render_focal_stack(analysis, planes.ravel(), lens, smooth, gamma)
    if scale > 1:
        images = upscale_focal_stack(images, analysis, planes.ravel(), lens, scale)
    images = images if len(lf.shape) == 5 else images[..., 0]
    return images if planes.ndim else images[0]


def all_in_focus(
    lf: Sliceable,
    *,
    scale: int = 1,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Array:
    """Render a photograph that is sharp everywhere, with the low noise of a wide aperture.

    Parameters
    ----------
    lf : array, (row, column, y, x[, channel])
        As for `denoise`.
    scale : int
        The enlargement, with the detail of `super_resolve`.
    workers, executor, progress
        As for `denoise`.

    Returns
    -------
    float32 array, (y * scale, x * scale[, channel])
        The scene from the position of the reference view.
    """
    tile_executor = TileExecutor(workers, executor, progress)
    return render_all_in_focus(as_light_field(lf), _check_scale(scale), tile_executor)


def _check_scale(scale: int) -> int:
    if check_count(scale, "scale") > MAX_SCALE:
        raise ParameterError(Parameter("scale"), f" must be at most {MAX_SCALE}, got {scale}")
    return int(scale)
