"""The linear map from a fluorescent volume to its light field."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.memory import get_memory
from lfgmm.core.types import Array, Shape
from lfgmm.core.validation import check_count
from lfgmm.execution.executor import TileExecutor
from lfgmm.microscopy.convolution import (
    SymmetricConvolution,
    Tiling,
    count_frequencies,
    plan_tiling,
    transform_kernel,
)
from lfgmm.microscopy.optics import Optics
from lfgmm.microscopy.psf import compute_psf_radius
from lfgmm.microscopy.psf_cache import load_psf, prune_cache

MAX_SLICE_COUNT = 1024
MAX_VOXEL_COUNT = 2**29
MAX_PSF_RADIUS = 48  # lenslets
MAX_MEMORY_FRACTION = 0.8
BYTES_PER_VOXEL = 40  # the float32 volumes that an iteration holds at once, with their margins
MIN_VIEW_COUNT = 3


class VolumeOperator:
    """The map H from a volume (z, y, x) to a light field (row, column, y, x).

    Shifting the volume by one lenslet shifts every view by one pixel. So H is a convolution from
    the voxels under a lenslet to the pixels behind it: one matrix per spatial frequency.

    Parameters
    ----------
    shape : tuple
        The shape of the light field.
    optics : Optics
        The microscope.
    z : sequence of float
        The depth of each slice, in micrometres from the focal plane, towards the objective.
    supersample : int
        Voxels per lenslet along y and x.
    pitch : float, optional
        View steps per lenslet. By default the views span exactly one lenslet.
    executor : TileExecutor, optional
        Runs the computation of the point-spread function and sets the number of threads.

    Attributes
    ----------
    input_shape, output_shape : tuple
        The shapes of the volume and of the light field.
    pupil_image : array, (row, column)
        The fraction of the light that reaches each view.
    """

    def __init__(
        self,
        shape: Shape,
        optics: Optics,
        z: ArrayLike,
        supersample: int = 1,
        *,
        pitch: float | None = None,
        executor: TileExecutor | None = None,
    ) -> None:
        executor = executor or TileExecutor()
        self.output_shape = tuple(shape)
        self.z = check_depths(optics, z)
        self.supersample = check_count(supersample, "supersample")
        view_count, _, height, width = check_light_field_shape(self.output_shape)
        pitch = view_count if pitch is None else pitch
        if not view_count - 1 < pitch < math.inf:
            raise ParameterError(Parameter("pitch", pitch), f" cannot hold {view_count} views")
        self.input_shape = (len(self.z), height * self.supersample, width * self.supersample)

        voxel_channels = (self.supersample, self.supersample, len(self.z))
        view_channels = (view_count, view_count, 1)
        matrix_size = math.prod(voxel_channels + view_channels)
        radius = compute_psf_radius(optics, float(abs(self.z).max()))
        tiling = plan_tiling((height, width), radius, matrix_size)
        self._check_size(4 * count_frequencies(tiling) * matrix_size)
        job = partial(_compute_transfer_block, optics, view_count, self.supersample, pitch, tiling)
        blocks = executor.map_items(job, self.z.tolist(), "point-spread function")
        self._convolution = SymmetricConvolution(
            (block for _, block in blocks), voxel_channels, view_channels, tiling, executor.workers
        )
        nearest_depth = min(self.z.tolist(), key=abs)
        psf = load_psf(optics, nearest_depth, view_count, self.supersample, pitch)
        self.pupil_image = psf.sum((4, 5)).mean((0, 1))
        prune_cache()

    def __repr__(self) -> str:
        return f"VolumeOperator({self.input_shape} -> {self.output_shape})"

    def forward(self, volume: ArrayLike) -> Array:
        """Return the float32 light field H x."""
        size = self.output_shape[2:]
        blocks = self._check_shape(volume, self.input_shape).reshape(
            -1, size[0], self.supersample, size[1], self.supersample
        )
        pixels = self._convolution.apply(blocks.transpose(1, 3, 2, 4, 0))
        return np.ascontiguousarray(pixels[..., 0].transpose(2, 3, 0, 1))

    def adjoint(self, lf: ArrayLike) -> Array:
        """Return the float32 volume H' y, so that <H x, y> equals <x, H' y>."""
        pixels = self._check_shape(lf, self.output_shape).transpose(2, 3, 0, 1)
        blocks = self._convolution.apply(pixels[..., None], adjoint=True)
        return np.ascontiguousarray(blocks.transpose(4, 0, 2, 1, 3)).reshape(self.input_shape)

    def _check_shape(self, values: ArrayLike, expected: Shape) -> Array:
        array = np.asarray(values, np.float32)
        if array.shape != expected:
            raise ValueError(f"{self!r} requires shape {expected}, got {array.shape}")
        return array

    def _check_size(self, matrix_bytes: int) -> None:
        voxel_count = math.prod(self.input_shape)
        required_bytes = matrix_bytes + BYTES_PER_VOXEL * voxel_count
        max_bytes = MAX_MEMORY_FRACTION * get_memory().total
        if voxel_count > MAX_VOXEL_COUNT or required_bytes > max_bytes:
            raise ParameterError(
                f"a volume of shape {self.input_shape} has {voxel_count:,} voxels and requires "
                f"{required_bytes / 1e9:,.1f} GB; the limits are {MAX_VOXEL_COUNT:,} voxels and "
                f"{max_bytes / 1e9:.1f} GB. Use fewer slices in ",
                Parameter("z"),
                " or a lower ",
                Parameter("supersample"),
            )


def check_light_field_shape(shape: Shape) -> Shape:
    """Return `shape` if it is that of a grey light field with a square grid of views."""
    if len(shape) != 4 or shape[0] != shape[1] or shape[0] < MIN_VIEW_COUNT or min(shape) < 1:
        raise ValueError(
            f"a microscope's light field has shape (n, n, y, x) with n >= {MIN_VIEW_COUNT}, got "
            f"{shape}; decode the raw frame with lfgmm.load, and pass one channel at a time"
        )
    return shape


def check_depths(optics: Optics, z: ArrayLike) -> Array:
    """Return `z` as a float array if it is strictly monotonic and within the limits."""
    depths = np.asarray(z, float)
    if depths.ndim != 1 or not 1 <= depths.size <= MAX_SLICE_COUNT:
        raise ParameterError(
            Parameter("z"), f" must list 1 to {MAX_SLICE_COUNT} depths, got shape {depths.shape}"
        )
    steps = np.diff(depths) if np.isfinite(depths).all() else np.zeros(1)
    if not ((steps > 0).all() or (steps < 0).all()):
        raise ParameterError(
            Parameter("z"), f" must be finite and strictly monotonic, got {depths}"
        )
    max_depth = MAX_PSF_RADIUS / optics.compute_defocus_radius(1)
    if abs(depths).max() > max_depth:
        raise ParameterError(
            Parameter("z"),
            f" reaches {abs(depths).max():g} micrometres; the limit for these optics is "
            f"{max_depth:.4g}, where a point is defocused to a radius of {MAX_PSF_RADIUS} lenslets",
        )
    return depths


def _compute_transfer_block(
    optics: Optics, view_count: int, supersample: int, pitch: float, tiling: Tiling, z: float
) -> Array:
    """Return the transfer matrices (ky, kx, voxel, view) of the slice at depth `z`."""
    psf = load_psf(optics, z, view_count, supersample, pitch)
    kernel = psf.reshape(supersample**2, view_count**2, *psf.shape[4:]).transpose(2, 3, 0, 1)
    return transform_kernel(kernel, tiling)
