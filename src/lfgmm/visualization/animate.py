"""The public `animate`."""

from collections.abc import Iterable
from concurrent.futures import Executor
from pathlib import Path

import numpy as np

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.lightfield import as_light_field, check_several_views
from lfgmm.core.types import Array, Sliceable
from lfgmm.core.validation import check_in_range
from lfgmm.execution.executor import TileExecutor
from lfgmm.io.atomic_write import check_output_path, track_files
from lfgmm.io.record import PathLike
from lfgmm.rendering.aperture import Aperture
from lfgmm.rendering.camera import MAX_AMPLITUDE, get_motion_range, render_camera_path
from lfgmm.rendering.focus import check_focus, find_focal_plane
from lfgmm.rendering.gamma import resolve_gamma
from lfgmm.rendering.reduction import reduce_light_field
from lfgmm.rendering.refocusing import render_focal_stack, select_smooth_planes
from lfgmm.visualization.display_range import estimate_display_range, to_rgb8
from lfgmm.visualization.encoding import (
    FRAME_RATE,
    MAX_FRAME_SIZE,
    check_animation_path,
    write_frames,
)

DEFAULT_DURATION = 2.0  # seconds
DURATION_RANGE = (0.2, 20)
MAX_PLANE_COUNT = 64  # of a focus sweep; a longer one repeats frames


@track_files()
def animate(
    path: PathLike,
    lf: Sliceable,
    kind: str = "wiggle",
    *,
    focus: float | tuple[int, int] | None = None,
    amplitude: float = 1.0,
    duration: float = DEFAULT_DURATION,
    aperture: float | None = None,
    gamma: str | None = None,
    icc_profile: bytes | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> None:
    """Write a looping animation of 20 frames a second, at most 1024 pixels across.

    Parameters
    ----------
    path : path
        A name that ends in .gif, .webp or .mp4.
    lf : array, (row, column, y, x[, channel])
        The light field. Underexposed data is brightened.
    kind : {"wiggle", "focus"}
        Move the viewpoint on a circle (on a line, for a single row or column of views), or the
        focal plane from far to near and back.
    focus : (y, x) or float, optional
        What stays still, or where a focus sweep starts: a pixel of the reference view, or a depth
        from 0 (the farthest) to 1 (the nearest). By default the main subject.
    amplitude : float
        The range of the motion, up to 8. At 1 the viewpoint spans the grid, and the focal plane
        the scene.
    duration : float
        The seconds of one loop, from 0.2 to 20.
    aperture : float, optional
        As for `refocus`; by default 0 for ``"wiggle"`` and 1 for ``"focus"``.
    gamma : {"linear", "srgb"}, optional
        As for `refocus`; by default "srgb" for 8-bit colour, and otherwise "linear".
    icc_profile : bytes, optional
        The colour profile of `lf`. WebP stores it; for GIF and MP4 the frames become sRGB.
    overwrite : bool
        Replace an existing file.
    workers, executor, progress
        As for `denoise`.
    """
    check_several_views(lf, "animate")
    lf = as_light_field(lf)
    if kind not in ("wiggle", "focus"):
        raise ValueError(f"kind must be 'wiggle' or 'focus', got {kind!r}")
    focus = check_focus(focus, lf.shape[2:4])
    amplitude = check_in_range(amplitude, (0, MAX_AMPLITUDE), "amplitude")
    frame_count = round(FRAME_RATE * check_in_range(duration, DURATION_RANGE, "duration"))
    aperture = float(kind == "focus") if aperture is None else aperture
    Aperture(lf.shape[:2], aperture, "disc")
    if kind == "focus" and not aperture:
        raise ParameterError("a focus sweep requires an ", Parameter("aperture"), " above 0")
    gamma = resolve_gamma(gamma, lf)
    tile_executor = TileExecutor(workers, executor, progress)
    target = _check_target(path, overwrite)

    lf, focus = reduce_light_field(lf, focus, MAX_FRAME_SIZE)
    analysis = SceneAnalysis(lf, tile_executor)
    render = _render_camera_loop if kind == "wiggle" else _render_focus_loop
    lens = Aperture(lf.shape[:2], aperture, "disc")
    frames = render(
        analysis, find_focal_plane(analysis, focus), amplitude, frame_count, lens, gamma
    )
    write_frames(target, frames, overwrite, icc_profile)


@track_files()
def save_animation(
    path: PathLike, lf: Sliceable, *, overwrite: bool = False, icc_profile: bytes | None = None
) -> None:
    """Write the animation that `lfgmm.save` makes of a light field.

    If the plane of zero disparity is within the scene, as after a synthesis with `focus=`, it stays
    still. Otherwise the main subject does.
    """
    target = _check_target(path, overwrite)
    lf, _ = reduce_light_field(as_light_field(lf), None, MAX_FRAME_SIZE)
    analysis = SceneAnalysis(lf, TileExecutor())
    far, near = analysis.depth_range
    margin = 0.15 * (near - far)  # for a focus at either end of the range
    plane = 0.0 if far - margin <= 0 <= near + margin else find_focal_plane(analysis, None)
    frame_count = round(FRAME_RATE * DEFAULT_DURATION)
    pinhole = Aperture(lf.shape[:2], 0, "disc")
    frames = _render_camera_loop(analysis, plane, 1, frame_count, pinhole, "linear")
    write_frames(target, frames, overwrite, icc_profile)


def _check_target(path: PathLike, overwrite: bool) -> Path:
    target = Path(path).expanduser()
    check_animation_path(target)
    check_output_path(target, overwrite)
    return target


def _render_camera_loop(
    analysis: SceneAnalysis,
    plane: float,
    amplitude: float,
    frame_count: int,
    aperture: Aperture,
    gamma: str,
) -> list[Array]:
    centre, half_extent = get_motion_range(analysis)
    angles = 2 * np.pi * np.arange(frame_count) / frame_count
    path = centre + amplitude * half_extent * np.stack([np.sin(angles), np.cos(angles)], 1)
    # On a line each viewpoint occurs twice, and is rendered once.
    _, first, inverse = np.unique(path.round(6) + 0.0, True, True, axis=0)
    order = np.argsort(first)
    images = render_camera_path(analysis, path[first[order]], plane, aperture, gamma)
    frames = dict(zip(order.tolist(), _convert_frames(analysis, images), strict=True))
    return [frames[index] for index in inverse.tolist()]


def _render_focus_loop(
    analysis: SceneAnalysis,
    plane: float,
    amplitude: float,
    frame_count: int,
    aperture: Aperture,
    gamma: str,
) -> list[Array]:
    """Move the focal plane sinusoidally through the scene, starting nearest to `plane`."""
    plane_count = min(frame_count // 2 + 1, MAX_PLANE_COUNT)
    far, near = plane + amplitude * (np.array(analysis.depth_range) - plane)
    planes = far + (near - far) * (1 - np.cos(np.linspace(0, np.pi, plane_count))) / 2
    # One method for all planes, because a change between frames would be visible.
    smooth = aperture.size > 1 or bool(select_smooth_planes(analysis, planes, aperture, None).any())
    frames = _convert_frames(
        analysis, render_focal_stack(analysis, planes, aperture, smooth, gamma)
    )
    start = abs(planes - plane).argmin() / (plane_count - 1)
    phases = (start + 2 * np.arange(frame_count) / frame_count) % 2
    indices = np.rint((1 - abs(phases - 1)) * (plane_count - 1)).astype(int)
    return [frames[index] for index in indices]


def _convert_frames(analysis: SceneAnalysis, images: Iterable[Array]) -> list[Array]:
    display_range = estimate_display_range(analysis.lf)
    return [to_rgb8(image, display_range) for image in images]
