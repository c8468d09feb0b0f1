"""The public `from_burst`."""

from concurrent.futures import Executor

from lfgmm.core.types import Array
from lfgmm.core.validation import check_allocation_size, check_count, check_grid
from lfgmm.execution.executor import TileExecutor
from lfgmm.rendering.burst_input import BurstSource, FrameReader
from lfgmm.rendering.bursts import analyze_burst, render_grid
from lfgmm.rendering.focus import Focus, check_focus
from lfgmm.rendering.reduction import rescale_focus


def from_burst(
    frames: BurstSource,
    grid: tuple[int, int] = (5, 5),
    *,
    reference: int | None = None,
    focus: Focus | None = None,
    max_size: int | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Array:
    """Make a light field from a handheld video or a set of photos of a static scene.

    Up to 16 sharp, well-spread frames are registered, and each view is rendered from the nearest.

    Parameters
    ----------
    frames : path, array (frame, y, x[, channel]) or list of photos
        A video or a directory is read one frame at a time, so it may have any length.
    grid : (int, int)
        Rows and columns of views. The grid covers the camera's path, up to a parallax of 2% of the
        frames' longer side in the outermost view.
    reference : int, optional
        The index of the frame that becomes the reference view. By default a sharp frame near the
        centre of the path.
    focus : float or (y, x), optional
        The plane of zero disparity: from 0, the farthest, to 1, the nearest; or a pixel of the
        reference frame. By default the main subject.
    max_size : int, optional
        Reduce the views to at most this many pixels along their longer side.
    workers, executor, progress
        As for `denoise`.

    Returns
    -------
    float32 array, (*grid, y, x[, channel])
        Greyscale frames give no channel axis.

    Raises
    ------
    ValueError
        If there are fewer than three frames, or they are unrelated or have no parallax.
    """
    tile_executor = TileExecutor(workers, executor, progress)
    grid = check_grid(grid)
    reader = FrameReader(frames, None if max_size is None else check_count(max_size, "max_size"))
    shape, reduced_shape = reader.read_shapes()
    focus = rescale_focus(check_focus(focus, shape[:2]), shape, reduced_shape)
    check_allocation_size((*grid, *reduced_shape), f"grid={grid}")
    burst = analyze_burst(reader, reference, tile_executor)
    lf = render_grid(burst, grid, focus, tile_executor)
    return lf[..., 0] if shape[2] == 1 else lf
