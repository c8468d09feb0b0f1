"""The public `render_quilt`."""

from concurrent.futures import Executor

import numpy as np

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.lightfield import as_light_field, check_parallax
from lfgmm.core.types import Array, Sliceable
from lfgmm.core.validation import check_allocation_size, check_count, check_in_range
from lfgmm.execution.executor import TileExecutor
from lfgmm.rendering.camera import MAX_AMPLITUDE
from lfgmm.rendering.focus import check_focus
from lfgmm.rendering.quilts import get_crop_box, render_quilt_views
from lfgmm.rendering.reduction import reduce_light_field

ASPECT_RANGE = (0.1, 10)


def render_quilt(
    lf: Sliceable,
    view_count: int = 48,
    *,
    aspect: float | None = None,
    focus: float | tuple[int, int] | None = None,
    depth: float = 1.0,
    invert: bool = False,
    size: int = 640,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Array:
    """Render the row of views that a Looking Glass display shows, from left to right.

    `save` tiles them as a quilt if the file has a name like ``scene_qs8x6a0.75.png``: 8 columns
    and 6 rows of tiles, with an aspect ratio of 0.75.

    Parameters
    ----------
    lf : array, (row, column, y, x[, channel])
        At least two views, in any view order. Near and far are told apart by occlusions.
    view_count : int
        The number of tiles.
    aspect : float, optional
        The display's width over its height. The views are cropped to it, around their centre.
    focus : (y, x) or float, optional
        What lies in the plane of the screen: a pixel of the reference view, or a depth from 0 (the
        farthest) to 1 (the nearest). By default the main subject.
    depth : float
        The strength of the parallax, up to 8. At 1 the views span the grid's longer side.
    invert : bool
        Swap near and far, for a scene whose occlusions are misleading.
    size : int
        The maximum height and width of a tile.
    workers, executor, progress
        As for `denoise`.

    Returns
    -------
    float32 array, (1, view_count, y, x[, channel])

    Examples
    --------
    >>> import lfgmm
    >>> lf = lfgmm.scenes.render(size=(48, 48), rng=0).views
    >>> lfgmm.render_quilt(lf, 12, aspect=0.75).shape
    (1, 12, 48, 36, 3)
    """
    lf = as_light_field(lf)
    check_parallax(lf.shape[:2])
    if check_count(view_count, "view_count") < 2:
        raise ParameterError(Parameter("view_count"), f" must be at least 2, got {view_count}")
    aspect = None if aspect is None else check_in_range(aspect, ASPECT_RANGE, "aspect")
    focus = check_focus(focus, lf.shape[2:4])
    depth = check_in_range(depth, (0, MAX_AMPLITUDE), "depth")
    tile_executor = TileExecutor(workers, executor, progress)
    crop_size = [part.stop - part.start for part in get_crop_box(lf.shape[2:4], aspect)]
    scale = min(1, check_count(size, "size") / max(crop_size))
    tile_shape = (*np.ceil(scale * np.array(crop_size)).astype(int).tolist(), *lf.shape[4:])
    check_allocation_size((1, int(view_count), *tile_shape), "this quilt")

    reduced, focus = reduce_light_field(lf, focus, max(1, int(scale * max(lf.shape[2:4]) + 1e-6)))
    analysis = SceneAnalysis(reduced, tile_executor, invert)
    views = render_quilt_views(analysis, int(view_count), aspect, focus, depth)[None]
    return views if len(lf.shape) == 5 else views[..., 0]
