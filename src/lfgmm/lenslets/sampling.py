"""Interpolating views from a frame whose lattice is rotated, hexagonal or of fractional pitch."""

import math
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lfgmm.core.types import Array
from lfgmm.core.validation import check_allocation_size
from lfgmm.imaging.resampling import evaluate_cubic_kernel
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
    columns = np.arange(0.5, views.shape[3] - 1 + 1e-9, ROW_SPACING)
    result = np.empty((*views.shape[:3], len(columns), views.shape[4]), np.float32)
    for parity, shift in enumerate(row_shifts[:2]):
        matrix = evaluate_cubic_kernel(np.arange(views.shape[3])[:, None] - (columns - shift))
        matrix = (matrix / matrix.sum(0)).astype(np.float32)
        rows = np.tensordot(views[:, :, parity::2], matrix, (3, 0))
        result[:, :, parity::2] = rows.swapaxes(3, 4)
    result[abs(offsets) > HEXAGON_RADIUS] = 0
    return result


def _sample_lenslets(image: Array, lattice: Lattice, offsets: Array) -> tuple[Array, Array]:
    """Return the views of the largest complete block of lenslets, and each row's shift."""
    row_step = ROW_STEPS[lattice.kind]
    origin = lattice.map_to_pixels(np.array(0j))
    pixel_offsets = lattice.map_to_pixels(offsets) - origin
    margin_y = abs(pixel_offsets.imag).max() - 0.5
    margin_x = abs(pixel_offsets.real).max() - 0.5
    corners = lattice.map_from_pixels(
        np.array([margin_x, image.shape[1] - 1 - margin_x])
        + 1j * np.array([[margin_y], [image.shape[0] - 1 - margin_y]])
    )
    rows = _list_integers(
        corners[0].imag.max() / row_step.imag, corners[1].imag.min() / row_step.imag
    )
    columns = _list_integers(corners[:, 0].real.max(), corners[:, 1].real.min() - row_step.real)
    if not len(rows) or len(columns) <= 2 * row_step.real:
        raise ValueError(
            f"an image of {image.shape[0]}x{image.shape[1]} pixels contains no complete lenslet "
            f"of a {lattice}"
        )
    shape = (*offsets.shape, len(rows), len(columns), image.shape[2])
    check_allocation_size(shape, "the light field")
    row_shifts = rows * row_step.real % 1
    centres = lattice.map_to_pixels(columns + (row_shifts + 1j * rows * row_step.imag)[:, None])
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
