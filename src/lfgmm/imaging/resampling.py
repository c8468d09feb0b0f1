"""Resampling along one axis, as sparse matrices: the transpose is then the exact adjoint."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np
from scipy import sparse

from lfgmm.core.types import Array


def evaluate_cubic_kernel(distance: Array) -> Array:
    """Evaluate Keys' kernel, as in MATLAB's bicubic resizing."""
    t = abs(distance)
    return np.where(t <= 1, (1.5 * t - 2.5) * t**2 + 1, -0.5 * (t - 1) * (2 - t).clip(0) ** 2)


def reflect_indices(indices: Array, length: int) -> Array:
    """Reflect indices into range(length), with the border pixel repeated."""
    wrapped = indices % (2 * length)
    return np.minimum(wrapped, 2 * length - 1 - wrapped)


def build_resampling_matrix(
    centres: Array,
    length: int,
    kernel: Callable[[Array], Array] = evaluate_cubic_kernel,
    radius: float = 2,
) -> sparse.csr_array:
    """Build the matrix that averages an axis around each of `centres`, with mirrored edges."""
    taps = np.ceil(centres - radius).astype(int)[:, None] + np.arange(int(2 * radius) + 1)
    distances = taps - centres[:, None]
    weights = kernel(distances) * (distances <= radius)
    weights /= weights.sum(1, keepdims=True)
    rows = np.indices(taps.shape)[0]
    is_nonzero = weights != 0
    entries = weights[is_nonzero], (rows[is_nonzero], reflect_indices(taps[is_nonzero], length))
    return sparse.csr_array(entries, (len(centres), length))


def apply_matrix_along_axis(matrix: sparse.sparray, array: Array, axis: int) -> Array:
    """Multiply one axis of an array by a sparse matrix, keeping the dtype."""
    moved = np.moveaxis(array, axis, 0)
    product = matrix.astype(array.dtype, copy=False) @ moved.reshape(len(moved), -1)
    return np.moveaxis(product.reshape(-1, *moved.shape[1:]), 0, axis)


def upsample_bicubic(array: Array, factor: int, axes: tuple[int, int]) -> Array:
    """Upsample two axes by bicubic interpolation."""
    moved = np.moveaxis(array, axes, (0, 1))
    size = tuple(length * factor for length in moved.shape[:2])
    return np.moveaxis(resize_image(moved, size), (0, 1), axes)


def resize_image(image: Array, size: tuple[int, ...]) -> Array:
    """Resize the first two axes by antialiased bicubic interpolation."""
    for axis in (1, 0):
        if (new_length := size[axis]) != (old_length := image.shape[axis]):
            centres = (np.arange(new_length) + 0.5) * old_length / new_length - 0.5
            width = max(old_length / new_length, 1)
            kernel = partial(_evaluate_scaled_cubic_kernel, width)
            matrix = build_resampling_matrix(centres, old_length, kernel, 2 * width)
            image = apply_matrix_along_axis(matrix, image, axis)
    return image


def _evaluate_scaled_cubic_kernel(width: float, distance: Array) -> Array:
    return evaluate_cubic_kernel(distance / width)


def average_blocks(images: Array, factor: int) -> Array:
    """Average blocks of factor x factor pixels in the last two axes, without partial blocks."""
    height, width = (length // factor * factor for length in images.shape[-2:])
    # Sums of strided slices are several times faster than a reshape and `mean`.
    rows = reduce(np.add, (images[..., i:height:factor, :width] for i in range(factor)))
    blocks = reduce(np.add, (rows[..., i::factor] for i in range(factor)))
    return blocks / np.float32(factor**2)


def downsample_mean(images: Array, factor: int = 2) -> Array:
    """Average blocks of pixels in (..., y, x, channel)."""
    if factor == 1:
        return images
    return np.ascontiguousarray(
        np.moveaxis(average_blocks(np.moveaxis(images, -1, 0), factor), 0, -1)
    )
