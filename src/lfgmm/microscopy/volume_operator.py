"""The linear map from a fluorescent volume to its light field."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.core.errors import Parameter, ParameterError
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
from lfgmm.microscopy.limits import check_depth_list, check_volume_size
from lfgmm.microscopy.optics import Optics
from lfgmm.microscopy.psf import compute_psf_radius, compute_pupil_image
from lfgmm.microscopy.psf_cache import load_psf, prune_cache

MAX_PSF_RADIUS = 48  # lenslets
MIN_VIEW_COUNT = 3
MAX_VIEW_COUNT = 99  # along each axis; real microscopes have 10 to 30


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
        pitch = check_pitch(pitch, view_count)
        self.input_shape = (len(self.z), height * self.supersample, width * self.supersample)

        voxel_channels = (self.supersample, self.supersample, len(self.z))
        view_channels = (view_count, view_count, 1)
        matrix_size = math.prod(voxel_channels + view_channels)
        radius = compute_psf_radius(optics, float(abs(self.z).max()))
        tiling = plan_tiling((height, width), radius, matrix_size)
        check_volume_size(
            self.input_shape, 4 * count_frequencies(tiling) * matrix_size, "supersample"
        )
        job = partial(_compute_transfer_block, optics, view_count, self.supersample, pitch, tiling)
        blocks = executor.map_items(job, self.z.tolist(), "point-spread function")
        self._convolution = SymmetricConvolution(
            (block for _, block in blocks), voxel_channels, view_channels, tiling, executor.workers
        )
        self.pupil_image = compute_pupil_image(optics, view_count, pitch)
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


def check_light_field_shape(shape: Shape) -> Shape:
    """Return `shape` if it is that of a grey light field with a square grid of views."""
    if len(shape) != 4 or shape[0] != shape[1] or shape[0] < MIN_VIEW_COUNT or min(shape) < 1:
        raise ValueError(
            f"a microscope's light field has shape (n, n, y, x) with n >= {MIN_VIEW_COUNT}, got "
            f"{shape}; decode the raw frame with lfgmm.load, and pass one channel at a time"
        )
    if shape[0] > MAX_VIEW_COUNT:
        raise ParameterError(
            f"the light field has {shape[0]}x{shape[1]} views, and the limit is {MAX_VIEW_COUNT} "
            "along each axis; for a Fourier microscope, pass ",
            Parameter("psf"),
            " or optics with ",
            Parameter("fourier_focal_length"),
        )
    return shape


def check_pitch(pitch: float | None, view_count: int) -> float:
    """Return the view steps per lenslet, which are `view_count` by default."""
    if pitch is not None and not view_count - 1 < pitch < math.inf:
        raise ParameterError(Parameter("pitch", pitch), f" cannot hold {view_count} views")
    return pitch or view_count


def compute_max_depth(optics: Optics) -> float:
    """Return the largest distance from the focal plane that is modelled, in micrometres."""
    return MAX_PSF_RADIUS / optics.compute_defocus_radius(1)


def check_depths(optics: Optics, z: ArrayLike) -> Array:
    """Return `z` as a float array if it is strictly monotonic and within the limits."""
    depths = check_depth_list(z)
    max_depth = compute_max_depth(optics)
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
