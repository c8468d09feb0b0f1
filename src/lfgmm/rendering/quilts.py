"""The views of a Looking Glass quilt: one row of cameras, sheared to converge on the screen."""

import numpy as np

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.types import Array, Shape
from lfgmm.rendering.aperture import Aperture
from lfgmm.rendering.camera import get_motion_range, render_camera_path
from lfgmm.rendering.focus import Focus, find_focal_plane


def get_crop_box(size: Shape, aspect: float | None) -> tuple[slice, ...]:
    """Return the largest central box of an image whose width over height is `aspect`."""
    height, width = size
    crop_size = size
    if aspect is not None:
        crop_size = (
            max(1, min(height, round(width / aspect))),
            max(1, min(width, round(height * aspect))),
        )
    pairs = zip(size, crop_size, strict=True)
    return tuple(slice((full - part) // 2, (full + part) // 2) for full, part in pairs)


def render_quilt_views(
    analysis: SceneAnalysis,
    view_count: int,
    aspect: float | None,
    focus: Focus | None,
    depth: float,
) -> Array:
    """Return views (view, y, x, channel), from the leftmost camera to the rightmost."""
    shape = analysis.lf.shape
    centre, half_extent = get_motion_range(analysis)
    half_baseline = np.array([0, depth * half_extent.max()])
    view_offsets = np.linspace(centre - half_baseline, centre + half_baseline, view_count)
    plane = find_focal_plane(analysis, focus)
    pinhole = Aperture(shape[:2], 0, "disc")
    box = get_crop_box(shape[2:4], aspect)
    views = render_camera_path(analysis, view_offsets, plane, pinhole, "linear")
    return np.stack([view[box].copy() for view in views])
