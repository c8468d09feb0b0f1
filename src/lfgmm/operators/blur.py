"""Convolution of each view with a point-spread function."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from lfgmm.core.arrays import as_ndarray
from lfgmm.core.types import Array, Shape
from lfgmm.core.validation import check_finite
from lfgmm.imaging.resampling import reflect_indices
from lfgmm.operators.base import Operator


class Blur(Operator):
    """Convolve every view with a point-spread function. Edges are mirrored.

    Parameters
    ----------
    shape : tuple
        The shape of the light field.
    psf : array, ([row, column,] y, x[, channel])
        One kernel, or one for each view, each channel or both. Each is scaled to sum to 1. Its
        centre is the pixel ``(height // 2, width // 2)``.
    """

    mixes_views = False
    is_filter = True
    reach: int

    def __init__(self, shape: Shape, psf: ArrayLike) -> None:
        super().__init__(shape)
        kernels = check_finite(as_ndarray(psf).astype(np.float64), "the blur kernel")
        grid = self.input_shape[:2]
        channels = self.input_shape[4:]
        self.is_per_channel = kernels.ndim in (3, 5)
        if (
            not 2 <= kernels.ndim <= 5
            or (kernels.ndim > 3 and kernels.shape[:2] != grid)
            or (self.is_per_channel and kernels.shape[-1:] != channels)
        ):
            raise ValueError(
                f"the blur kernel has shape {kernels.shape}; for a light field of shape "
                f"{self.input_shape}, pass two axes (y, x), optionally after its two view axes "
                "and before its channel axis"
            )
        sums = kernels.sum((2, 3) if kernels.ndim > 3 else (0, 1), keepdims=True)
        if not (sums > 0).all():
            raise ValueError(f"a blur kernel must have a positive sum, got {sums.min():g}")
        self.psf = kernels / sums
        kernels = self._get_kernels()
        self.reach = max(kernels.shape[2:4]) // 2
        self.has_exact_inverse = all(
            kernels.shape[axis] % 2 and np.allclose(kernels, np.flip(kernels, axis))
            for axis in (2, 3)
        )

    def on_patch(self, box: tuple[slice, ...], channels: int) -> Self:
        """Return the operator with the kernels of the views in `box`."""
        restricted = super().on_patch(box, channels)
        if self.psf.ndim > 3:
            restricted.psf = self.psf[box[:2]]
        return restricted

    def solve_normal_equations(self, rhs: Array, damping: float) -> Array:
        """Solve by the DCT, which diagonalises a kernel that is symmetric on both axes."""
        if not self.has_exact_inverse:
            return super().solve_normal_equations(rhs, damping)
        solution = np.empty_like(rhs)
        vertical, horizontal = (
            np.cos(np.outer(np.arange(length) * np.pi / length, np.arange(taps) - taps // 2))
            for length, taps in zip(rhs.shape[2:4], self._get_kernels().shape[2:4], strict=True)
        )
        response = None
        for kernel, source, target in self._iterate_planes(rhs, solution):
            if response is None or self.psf.ndim > 2:
                eigenvalues = vertical @ kernel @ horizontal.T
                response = (1 / (eigenvalues**2 + damping)).astype(rhs.dtype)
            target[:] = fft.idctn(fft.dctn(source) * response, overwrite_x=True)
        return solution

    def _forward(self, lf: Array) -> Array:
        import cv2  # slow to import

        result = np.empty_like(lf)
        for kernel, source, target in self._iterate_planes(lf, result):
            anchor = [(tap_count - 1) // 2 for tap_count in kernel.shape[::-1]]
            target[:] = cv2.filter2D(
                source, -1, kernel[::-1, ::-1], anchor=anchor, borderType=cv2.BORDER_REFLECT
            )
        return result

    def _adjoint(self, observed: Array) -> Array:
        import cv2

        result = np.empty_like(observed)
        size = observed.shape[2:4]
        kernel_size = self._get_kernels().shape[2:4]
        padded = np.zeros(np.add(size, kernel_size) - 1, observed.dtype)
        anchor = [tap_count - 1 for tap_count in kernel_size[::-1]]
        folds = [_list_mirrored_lines(*sizes) for sizes in zip(size, kernel_size, strict=True)]
        for kernel, source, target in self._iterate_planes(observed, result):
            padded[: size[0], : size[1]] = source
            lines = cv2.filter2D(padded, -1, kernel, anchor=anchor, borderType=cv2.BORDER_CONSTANT)
            for interior, pairs in folds:
                for padding_index, source_index in pairs:  # the adjoint of mirror padding
                    lines[source_index] += lines[padding_index]
                lines = lines[interior].T
            target[:] = lines
        return result

    def _get_kernels(self) -> Array:
        """Return `psf` with all five axes."""
        kernels = self.psf if self.is_per_channel else self.psf[..., None]
        return kernels if kernels.ndim == 5 else kernels[None, None]

    def _iterate_planes(self, source: Array, target: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Yield the kernel and the two planes (y, x) of each view and channel."""
        if source.ndim == 4:
            source, target = source[..., None], target[..., None]
        kernels = self._get_kernels()
        rows, columns, _, _, channel_count = source.shape
        kernels = np.broadcast_to(kernels, (rows, columns, *kernels.shape[2:4], channel_count))
        for row, column, channel in np.ndindex(rows, columns, channel_count):
            index = np.s_[row, column, :, :, channel]
            yield kernels[index], source[index], target[index]


def _list_mirrored_lines(length: int, tap_count: int) -> tuple[slice, list[tuple[int, int]]]:
    """Return a padded axis' interior, and the index of each padding line and of its source."""
    first = (tap_count - 1) // 2
    padding = np.r_[:first, first + length : length + tap_count - 1]
    sources = first + reflect_indices(padding - first, length)
    return slice(first, first + length), list(zip(padding.tolist(), sources.tolist(), strict=True))
