"""Interpolating views from a frame whose lattice is rotated, hexagonal or of fractional pitch."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from lfgmm.core.types import Array, Shape
from lfgmm.core.validation import check_allocation_size
from lfgmm.imaging.resampling import (
    apply_matrix_along_axis,
    build_resampling_matrix,
    evaluate_cubic_kernel,
)
from lfgmm.lenslets.lattice import ROW_STEPS, Lattice

ROW_SPACING = ROW_STEPS["hexagonal"].imag
HEXAGON_RADIUS = 0.55  # pitches; between a hexagonal cell's inner (0.5) and outer (0.58) radius


def compute_sample_offsets(grid: tuple[int, int], step: float) -> Array:
    """Return each view's offset from the centre of a lenslet, as x + iy, for a view `step`."""
    y, x = (np.arange(count) - (count - 1) / 2 for count in grid)
    return step * (x + 1j * y[:, None])


def sample_views(image: Array, lattice: Lattice, offsets: Array) -> Array:
    """Sample (y, x, channel) at `offsets` (in pitches) from each lenslet, into views.

    The views of a hexagonal lattice are interpolated to square pixels of one row's height. Offsets
    that lie behind a neighbouring hexagonal lenslet give black views.
    """
    if lattice.kind == "square":
        return _sample_lenslets(image, lattice, offsets)[0]
    angle = (lattice.angle + 30) % 60 - 30
    if abs(angle) > 15:  # the lenslets form columns, not rows
        angle = math.copysign(30, angle) - angle
        transposed = replace(
            lattice, origin=lattice.origin[::-1], angle=angle, aspect=1 / lattice.aspect
        )
        views = sample_views(image.swapaxes(0, 1), transposed, 1j * offsets.T.conj())
        return views.transpose(1, 0, 3, 2, 4)
    views, row_shifts = _sample_lenslets(image, replace(lattice, angle=angle), offsets)
    result = resample_hexagonal_rows(views, row_shifts)
    result[abs(offsets) > HEXAGON_RADIUS] = 0
    return result


def locate_lenslets(lattice: Lattice, size: Shape, margin: complex) -> tuple[Array, Array]:
    """Return the centres (row, column) of the largest block of lenslets, and each row's shift.

    The centres are x + iy, and at least `margin` (x + iy) from the outermost pixels.
    """
    row_step = ROW_STEPS[lattice.kind]
    corners = lattice.map_from_pixels(
        np.array([margin.real, size[1] - 1 - margin.real])
        + 1j * np.array([[margin.imag], [size[0] - 1 - margin.imag]])
    )
    rows = _list_integers(
        corners[0].imag.max() / row_step.imag, corners[1].imag.min() / row_step.imag
    )
    columns = _list_integers(corners[:, 0].real.max(), corners[:, 1].real.min() - row_step.real)
    if not len(rows) or len(columns) <= 2 * row_step.real:
        raise ValueError(
            f"an image of {size[0]}x{size[1]} pixels contains no complete lenslet of a {lattice}"
        )
    row_shifts = rows * row_step.real % 1
    points = columns + (row_shifts + 1j * rows * row_step.imag)[:, None]
    return lattice.map_to_pixels(points), row_shifts


def list_square_columns(column_count: int) -> Array:
    """Return the positions, in pitches, of square pixels along the rows of a hexagonal lattice."""
    return np.arange(0.5, column_count - 1 + 1e-9, ROW_SPACING)


def resample_hexagonal_rows(images: Array, row_shifts: Array) -> Array:
    """Interpolate (..., lenslet row, lenslet column, channel) to square pixels."""
    column_count = images.shape[-2]
    columns = list_square_columns(column_count)
    result = np.empty((*images.shape[:-2], len(columns), images.shape[-1]), np.float32)
    for parity, shift in enumerate(row_shifts[:2]):
        matrix = _build_row_matrix(column_count, float(shift))
        rows = images[..., parity::2, :, :]
        result[..., parity::2, :, :] = apply_matrix_along_axis(matrix, rows, images.ndim - 2)
    return result


@lru_cache(maxsize=4)
def _build_row_matrix(column_count: int, shift: float) -> sparse.csr_array:
    columns = list_square_columns(column_count) - shift
    return build_resampling_matrix(columns, column_count).astype(np.float32)


def _sample_lenslets(image: Array, lattice: Lattice, offsets: Array) -> tuple[Array, Array]:
    """Return the views of the largest complete block of lenslets, and each row's shift."""
    pixel_offsets = lattice.map_to_pixels(offsets) - lattice.map_to_pixels(np.array(0j))
    margin = complex(abs(pixel_offsets.real).max() - 0.5, abs(pixel_offsets.imag).max() - 0.5)
    centres, row_shifts = locate_lenslets(lattice, image.shape, margin)
    shape = (*offsets.shape, *centres.shape, image.shape[2])
    check_allocation_size(shape, "the light field")
    views = np.empty(shape, np.float32)
    padded = np.pad(image, ((1, 2), (1, 2), (0, 0)), "edge").astype(np.float32, copy=False)
    for channel in range(image.shape[2]):
        windows = sliding_window_view(np.ascontiguousarray(padded[..., channel]), (4, 4))
        for index, offset in np.ndenumerate(pixel_offsets):
            views[*index, ..., channel] = _interpolate_windows(windows, centres + offset)
    return views, row_shifts


def _interpolate_windows(windows: Array, points: Array) -> Array:
    """Interpolate by Keys' kernel, given the 4x4 window that starts above and left of each pixel.

    `sample_image` gives the same result, but compiling it takes as long as a small reconstruction.
    """
    y = points.imag.clip(0, windows.shape[0] - 1)
    x = points.real.clip(0, windows.shape[1] - 1)
    taps = np.arange(-1, 3, dtype=np.float32)[:, None, None]
    weights_y, weights_x = (
        evaluate_cubic_kernel(np.float32(c - np.floor(c)) - taps) for c in (y, x)
    )
    neighbours = windows[y.astype(int), x.astype(int)]
    return np.einsum("yxij,iyx,jyx->yx", neighbours, weights_y, weights_x)


def _list_integers(low: float, high: float) -> Array:
    """Return the integers of [low, high], allowing for rounding error at both ends."""
    return np.arange(math.ceil(low - 1e-9), math.floor(high + 1e-9) + 1)
