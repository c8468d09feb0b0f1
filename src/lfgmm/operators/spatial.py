"""Operators that act within each view."""

import math
from collections.abc import Callable, Iterator
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from scipy import fft, sparse

from lfgmm.core.arrays import as_ndarray
from lfgmm.core.types import Array, Shape
from lfgmm.core.validation import check_count, check_finite
from lfgmm.imaging.resampling import (
    apply_matrix_along_axis,
    build_resampling_matrix,
    evaluate_cubic_kernel,
    reflect_indices,
)
from lfgmm.operators.base import Operator

# Each kernel, and its radius, in output pixels.
NAMED_KERNELS: dict[str, tuple[Callable[[Array], Array], float]] = {
    "box": (np.ones_like, 0.5),
    "bicubic": (evaluate_cubic_kernel, 2.0),
    "gaussian": (lambda distance: np.exp(-2 * distance**2), 2.0),
}


class Mask(Operator):
    """Remove pixels: y is x, with zeros where pixels are missing.

    Parameters
    ----------
    shape : tuple
        The shape of the light field.
    missing : bool array
        True where a pixel is missing: (row, column, y, x); or (y, x) for the same pixels of every
        view; or (row, column) for whole views.
    """

    mixes_views = False
    reach = 0
    uniform = False

    def __init__(self, shape: Shape, missing: ArrayLike) -> None:
        super().__init__(shape)
        mask = as_ndarray(missing)
        full_shape = self.input_shape[:4]
        if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
            raise ValueError("the mask must hold True where a pixel is missing and False elsewhere")
        if mask.shape == full_shape[:2] != full_shape[2:]:
            mask = mask[..., None, None]
        elif mask.shape != full_shape and not mask.shape == full_shape[2:] != full_shape[:2]:
            raise ValueError(
                f"the mask has shape {mask.shape}; pass {full_shape} for single pixels, "
                f"{full_shape[2:]} for the same pixels of every view, "
                f"or {full_shape[:2]} for whole views"
            )
        if mask.all():
            raise ValueError("the mask marks every pixel as missing; True must mean missing")
        self.missing = np.broadcast_to(mask.astype(bool, copy=False), full_shape)

    def on_patch(self, box: tuple[slice, ...], channels: int) -> Self:
        """Return the operator with the mask cropped to `box`."""
        restricted = super().on_patch(box, channels)
        restricted.missing = self.missing[box]
        return restricted

    def _forward(self, lf: Array) -> Array:
        return np.where(self.missing if lf.ndim == 4 else self.missing[..., None], 0, lf)

    _adjoint = _forward  # type: ignore[assignment]


class Blur(Operator):
    """Convolve every view with a point-spread function. Edges are mirrored.

    Parameters
    ----------
    shape : tuple
        The shape of the light field.
    psf : array, (y, x)
        It is scaled to sum to 1. Its centre is the pixel ``(height // 2, width // 2)``.
    """

    mixes_views = False

    def __init__(self, shape: Shape, psf: ArrayLike) -> None:
        super().__init__(shape)
        kernel = check_finite(as_ndarray(psf).astype(np.float64), "the blur kernel")
        if kernel.ndim != 2 or not kernel.sum() > 0:
            raise ValueError(
                "a blur kernel must have two axes and a positive sum, "
                f"got shape {kernel.shape} and sum {kernel.sum():g}"
            )
        self.psf = kernel / kernel.sum()
        self.reach = max(kernel.shape) // 2

    def _forward(self, lf: Array) -> Array:
        rows, columns = self._get_padded_indices()
        height, width = self.psf.shape
        convolve = _create_convolution(self.psf, (len(rows), len(columns)), lf.dtype)
        result = np.empty_like(lf)
        for view, target in _iterate_views(lf, result):
            blurred = convolve(view.take(rows, -2).take(columns, -1))
            target[:] = blurred[..., height - 1 :, width - 1 :]
        return result

    def _adjoint(self, observed: Array) -> Array:
        indices = self._get_padded_indices()
        result = np.empty_like(observed)
        convolve = _create_convolution(
            self.psf[::-1, ::-1], tuple(map(len, indices)), observed.dtype
        )
        for view, target in _iterate_views(observed, result):
            backprojected = convolve(view)
            for source_indices, tap_count in zip(indices, self.psf.shape, strict=True):
                # The adjoint of mirror padding adds each padded line to its source line.
                lines = np.moveaxis(backprojected, -2, 0)
                first = (tap_count - 1) // 2
                last = first + len(source_indices) - tap_count + 1
                for line in (*range(first), *range(last, len(source_indices))):
                    lines[first + source_indices[line]] += lines[line]
                backprojected = backprojected[..., first:last, :].swapaxes(-1, -2)
            target[:] = backprojected
        return result

    def _get_padded_indices(self) -> list[Array]:
        pairs = zip(self.input_shape[2:4], self.psf.shape, strict=True)
        return [reflect_indices(np.arange(n + k - 1) - (k - 1) // 2, n) for n, k in pairs]


def _iterate_views(*light_fields: Array) -> Iterator[list[Array]]:
    """Yield each view as ([channel,] y, x): a single view fits the CPU cache."""
    for view in np.ndindex(light_fields[0].shape[:2]):
        yield [np.moveaxis(lf[view], (0, 1), (-2, -1)) for lf in light_fields]


def _create_convolution(kernel: Array, size: Shape, dtype: DTypeLike) -> Callable[[Array], Array]:
    """Return a circular convolution with a period of at least `size`, cropped to `size`."""
    fft_shape = [fft.next_fast_len(length, True) for length in size]
    response = fft.rfft2(kernel.astype(dtype), fft_shape)
    return lambda planes: fft.irfft2(
        fft.rfft2(planes, fft_shape) * response, fft_shape, overwrite_x=True
    )[..., : size[0], : size[1]]


class Downsample(Operator):
    """Blur every view and keep one pixel in `factor` along each axis. Edges are mirrored.

    Parameters
    ----------
    shape : tuple
        The shape of the high-resolution light field. Height and width are multiples of `factor`.
    factor : int
        The downsampling factor.
    blur : {"box", "bicubic", "gaussian"} or array (y, x)
        Averaging over each output pixel, as a sensor does; MATLAB's antialiased ``imresize``; a
        Gaussian whose deviation is half an output pixel; or the whole blur as a kernel in input
        pixels, after which pixel ``(factor - 1) // 2`` of each block is kept.
    """

    mixes_views = False

    def __init__(self, shape: Shape, factor: int, blur: ArrayLike = "box") -> None:
        super().__init__(shape)
        self.scale = check_count(factor, "factor")
        if self.input_shape[2] % self.scale or self.input_shape[3] % self.scale:
            raise ValueError(
                f"views of size {self.input_shape[2:4]} are not divisible by factor {self.scale}; "
                "crop them to a multiple of it"
            )
        if isinstance(blur, str):
            if blur not in NAMED_KERNELS:
                raise ValueError(
                    f"blur must be one of {', '.join(NAMED_KERNELS)} or a kernel, got {blur!r}"
                )
            self.blur: str | Array = blur
            self.reach = math.ceil((NAMED_KERNELS[blur][1] - 0.5) * self.scale)
        else:
            kernel = Blur(shape, blur)
            self.blur = kernel.psf
            self.reach = kernel.reach

    @property
    def output_shape(self) -> Shape:
        """The shape of the low-resolution light field."""
        rows, columns, height, width, *channels = self.input_shape
        return (rows, columns, height // self.scale, width // self.scale, *channels)

    def _forward(self, lf: Array) -> Array:
        vertical, horizontal = self._build_matrices()
        if not isinstance(self.blur, str):
            lf = Blur(lf.shape, self.blur).forward(lf)
        return apply_matrix_along_axis(horizontal, apply_matrix_along_axis(vertical, lf, 2), 3)

    def _adjoint(self, observed: Array) -> Array:
        vertical, horizontal = self._build_matrices()
        backprojected = apply_matrix_along_axis(
            vertical.T, apply_matrix_along_axis(horizontal.T, observed, 3), 2
        )
        return (
            backprojected
            if isinstance(self.blur, str)
            else Blur(backprojected.shape, self.blur).adjoint(backprojected)
        )

    def _build_matrices(self) -> list[sparse.csr_array]:
        scale = self.scale
        lengths = self.input_shape[2:4]
        if not isinstance(self.blur, str):
            return [sparse.eye_array(n, format="csr")[(scale - 1) // 2 :: scale] for n in lengths]
        kernel, radius = NAMED_KERNELS[self.blur]
        return [
            build_resampling_matrix(
                np.arange(0, n, scale) + (scale - 1) / 2,
                n,
                lambda t: kernel(t / scale),
                radius * scale,
            )
            for n in lengths
        ]
