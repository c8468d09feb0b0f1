"""Operators that sample each view."""

import math
from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from lfgmm.core.arrays import as_ndarray
from lfgmm.core.types import Array, Shape
from lfgmm.core.validation import check_count
from lfgmm.imaging.resampling import (
    apply_matrix_along_axis,
    build_resampling_matrix,
    evaluate_cubic_kernel,
)
from lfgmm.operators.base import Operator
from lfgmm.operators.blur import Blur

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
        view; or (row, column) for whole views. A further axis gives each channel its own mask.
    """

    mixes_views = False
    reach = 0
    uniform = False
    missing: Array

    def __init__(self, shape: Shape, missing: ArrayLike) -> None:
        super().__init__(shape)
        mask = as_ndarray(missing)
        full_shape = self.input_shape[:4]
        if mask.dtype != bool and not np.isin(mask, (0, 1)).all():
            raise ValueError("the mask must hold True where a pixel is missing and False elsewhere")
        has_channel_axis = mask.ndim % 2 and mask.shape[-1:] in ((1,), self.input_shape[4:])
        planes = mask if has_channel_axis else mask[..., None]
        if planes.shape[:-1] == full_shape[:2] != full_shape[2:]:
            planes = planes[:, :, None, None]
        elif planes.shape[:-1] != full_shape and not (
            planes.shape[:-1] == full_shape[2:] != full_shape[:2]
        ):
            raise ValueError(
                f"the mask has shape {mask.shape}; pass {full_shape} for single pixels, "
                f"{full_shape[2:]} for the same pixels of every view, "
                f"or {full_shape[:2]} for whole views, each with or without a channel axis"
            )
        if mask.all():
            raise ValueError("the mask marks every pixel as missing; True must mean missing")
        planes = planes.astype(bool, copy=False)
        self.is_per_channel = planes.shape[-1] > 1 and bool((planes != planes[..., :1]).any())
        if self.is_per_channel:
            self.missing = np.broadcast_to(planes, self.input_shape)
        else:
            self.missing = np.broadcast_to(planes[..., 0], full_shape)

    def on_patch(self, box: tuple[slice, ...], channels: int) -> Self:
        """Return the operator with the mask cropped to `box`."""
        restricted = super().on_patch(box, channels)
        restricted.missing = self.missing[box]
        return restricted

    def _forward(self, lf: Array) -> Array:
        missing = self.missing if lf.ndim == self.missing.ndim else self.missing[..., None]
        return np.where(missing, 0, lf)

    _adjoint = _forward  # type: ignore[assignment]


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
    is_filter = True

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
            if kernel.psf.ndim != 2:
                raise ValueError(
                    f"the kernel blur= must have two axes, got shape {kernel.psf.shape}; "
                    "for several kernels, compose Downsample with Blur"
                )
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
