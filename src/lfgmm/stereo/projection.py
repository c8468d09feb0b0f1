"""Forward warping of a disparity map to another view, with a z-buffer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lfgmm.core.jit import compile_kernel
from lfgmm.core.types import Array
from lfgmm.imaging.filters import max_3x3
from lfgmm.stereo.view_selection import select_nearest_views

# In pixels of parallax; tuned on the eight benchmark scenes.
OCCLUSION_TOLERANCE = 0.7  # by which an occluder must be in front
MAX_CRACK_DISCONTINUITY = 1.5  # below which both sides of a hole are one stretched surface
MAX_MIRROR_DISCONTINUITY = 2  # below which a mirrored pixel belongs to the same background


class Projection(NamedTuple):
    """For each pixel of a target view: its `coordinates` (2, y, x) in the source, and disparity.

    Where `visibility_mask` is False, the coordinates are those of the mirrored background.
    """

    coordinates: Array
    disparity: Array
    visibility_mask: Array


def project_disparity(disparity: Array, view_offset: Array) -> Projection:
    """Warp `disparity` (y, x) to the view at `view_offset` (dy, dx) and fill its holes."""
    z_buffer = _compute_z_buffer(disparity, view_offset)
    if not view_offset.any():  # NaN leaves holes, and there is no epipolar line to search along
        z_buffer[np.isinf(z_buffer)] = 0
    projection = Projection(
        np.empty((2, *z_buffer.shape), np.float32),
        np.empty_like(z_buffer),
        np.empty(z_buffer.shape, bool),
    )
    _trace_pixels(z_buffer, view_offset.astype(np.float32), *projection)
    return projection


def sample_other_view(other_map: Array, disparity: Array, view_offset: Array) -> Array:
    """Sample a map (y, x) of the view at `view_offset` at each pixel's nearest correspondence.

    The result is +inf where the correspondence is outside the frame.
    """
    result = np.empty(disparity.shape, np.float32)
    disparity = np.ascontiguousarray(disparity, np.float32)
    _gather_pixels(other_map, disparity, view_offset.astype(np.float32), result)
    return result


def compute_occlusion_mask(disparity: Array, view_offset: Array) -> Array:
    """Mark the pixels that are occluded or outside the frame in the view at `view_offset`."""
    z_buffer = _compute_z_buffer(disparity, view_offset)
    occluder = sample_other_view(z_buffer, disparity, view_offset)
    return occluder - disparity > OCCLUSION_TOLERANCE / (float(abs(view_offset).max()) or 1)


def dilate_foreground(disparity: Array, min_discontinuity: float) -> Array:
    """Dilate the foreground by one pixel at discontinuities above `min_discontinuity`."""
    dilated = max_3x3(disparity)
    return np.where(dilated - disparity > min_discontinuity, dilated, disparity)


def merge_disparity(maps: Sequence[Array], view_offsets: Array, target_offset: Array) -> Array:
    """Return the disparity at `target_offset`, per pixel from the nearest map that shows it."""
    merged, *projections = (
        project_disparity(maps[index], target_offset - view_offsets[index])
        for index in select_nearest_views(view_offsets, target_offset, 4)
    )
    for projection in projections:
        fills_hole = projection.visibility_mask & ~merged.visibility_mask
        merged.disparity[fills_hole] = projection.disparity[fills_hole]
        merged.visibility_mask[fills_hole] = True
    return merged.disparity


def _compute_z_buffer(disparity: Array, view_offset: Array) -> Array:
    """Return the maximum disparity that maps to each pixel at `view_offset`; -inf in holes."""
    z_buffer = np.full(disparity.shape, -np.inf, np.float32)
    disparity = np.ascontiguousarray(disparity, np.float32)
    _splat_pixels(disparity, view_offset.astype(np.float32), z_buffer)
    return z_buffer


@compile_kernel()
def _splat_pixels(disparity: Array, view_offset: Array, z_buffer: Array) -> None:
    height, width = disparity.shape
    dy, dx = view_offset
    for y in range(height):
        for x in range(width):
            value = disparity[y, x]
            row = y - value * dy + 0.5
            column = x - value * dx + 0.5
            if 0 <= row < height and 0 <= column < width:
                z_buffer[int(row), int(column)] = max(z_buffer[int(row), int(column)], value)


@compile_kernel(inline="always")
def _sample_nearest(values: Array, y: float, x: float) -> float:
    """Return the value of the pixel nearest to (y, x), or +inf outside the frame."""
    if 0 <= y + 0.5 < values.shape[0] and 0 <= x + 0.5 < values.shape[1]:
        return values[int(y + 0.5), int(x + 0.5)]
    return np.inf


@compile_kernel()
def _gather_pixels(other_map: Array, disparity: Array, view_offset: Array, result: Array) -> None:
    dy, dx = view_offset
    for y in range(len(result)):
        for x in range(result.shape[1]):
            value = disparity[y, x]
            result[y, x] = _sample_nearest(other_map, y - value * dy, x - value * dx)


@compile_kernel()
def _trace_pixels(
    z_buffer: Array,
    view_offset: Array,
    coordinates: Array,
    disparity: Array,
    visibility_mask: Array,
) -> None:
    """Fill the three outputs; a hole is searched in both directions along the epipolar line."""
    height, width = z_buffer.shape
    dy, dx = view_offset
    baseline = max(abs(dy), abs(dx)) or 1.0
    unit_y, unit_x = dy / baseline, dx / baseline
    for y in range(height):
        for x in range(width):
            value = z_buffer[y, x]
            shift = 0
            is_visible = True
            if value == -np.inf:
                ahead = behind = 1
                while _sample_nearest(z_buffer, y + ahead * unit_y, x + ahead * unit_x) == -np.inf:
                    ahead += 1
                while (
                    _sample_nearest(z_buffer, y - behind * unit_y, x - behind * unit_x) == -np.inf
                ):
                    behind += 1
                value_ahead = _sample_nearest(z_buffer, y + ahead * unit_y, x + ahead * unit_x)
                value_behind = _sample_nearest(z_buffer, y - behind * unit_y, x - behind * unit_x)
                value = min(value_ahead, value_behind)
                if value == np.inf:  # no source pixel maps to this line
                    value = 0.0
                    is_visible = False
                elif abs(value_ahead - value_behind) * baseline < MAX_CRACK_DISCONTINUITY:
                    value = (value_ahead * behind + value_behind * ahead) / (ahead + behind)
                else:
                    is_visible = False
                    shift = ahead if value_ahead < value_behind else -behind
                    mirror = 2 * shift - np.sign(shift)
                    mirrored = _sample_nearest(z_buffer, y + mirror * unit_y, x + mirror * unit_x)
                    if abs(mirrored - value) * baseline < MAX_MIRROR_DISCONTINUITY:
                        shift = mirror
            coordinates[0, y, x] = y + shift * unit_y + value * dy
            coordinates[1, y, x] = x + shift * unit_x + value * dx
            disparity[y, x] = value
            visibility_mask[y, x] = is_visible
