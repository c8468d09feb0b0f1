"""The scalar point-spread function of a Fourier light-field microscope.

Each lenslet forms an image through its own part of the pupil. Over that part, the phase of a
defocused point is mostly a tilt, which is the parallax; the rest is the blur.
"""

import math

import numpy as np

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array, Shape
from lfgmm.microscopy.aperture_operator import Apertures
from lfgmm.microscopy.optics import FourierOptics

DIFFRACTION_MARGIN = 5  # spot sizes around the geometric image; they hold 96% of the light
SAMPLES_PER_SPOT = 2  # for the integral over a pixel
MAX_SINE = 0.98  # bounds the rays of a lenslet that lies partly outside the pupil


def compute_slopes(optics: FourierOptics, positions: Array) -> Array:
    """Return the pixels (..., 2) by which a point moves per micrometre, behind each lenslet."""
    sines = positions * (optics.lenslet_aperture / optics.refractive_index)
    max_sine = optics.numerical_aperture / optics.refractive_index
    cosines = np.sqrt(1 - np.square(sines).sum(-1, keepdims=True).clip(0, max_sine**2))
    return sines / cosines / optics.voxel_width


def check_depth_range(optics: FourierOptics, z: Array, positions: Array, view_size: int) -> None:
    """Refuse depths at which a point on the axis has left the outermost views."""
    max_depth = view_size / 2 / abs(compute_slopes(optics, positions)).max()
    if abs(z).max() > max_depth:
        raise ParameterError(
            Parameter("z"),
            f" reaches {abs(z).max():g} micrometres; the limit for these optics is "
            f"{max_depth:.4g}, where a point moves by half of a view of {view_size} pixels",
        )


def compute_apertures(optics: FourierOptics, z: Array, positions: Array, size: Shape) -> Apertures:
    """Compute the kernel of each view of `size`, for lenslets at `positions` (row, column, 2).

    The lenslets are square on a square lattice, and otherwise round.
    """
    view_indices = np.array(list(np.ndindex(positions.shape[:2])))
    positions = positions.reshape(-1, 2)
    # Each window is centred on its spot in the middle of the range.
    centres = np.rint(compute_slopes(optics, positions) * (z[0] + z[-1]) / 2).astype(int)
    edges = compute_slopes(optics, positions + np.array([[[-0.5]], [[0.5]]]))
    extent = abs(np.multiply.outer(z[[0, -1]], edges) - centres).max()
    radius = math.ceil(extent + DIFFRACTION_MARGIN * optics.spot_size)
    kernel_size = 2 * radius + 1
    oversampling = math.ceil(SAMPLES_PER_SPOT / optics.spot_size)
    pixels = (np.arange(kernel_size * oversampling) + 0.5) / oversampling - kernel_size / 2
    # A sampled lenslet has a periodic image, whose period is this many spot sizes.
    sample_count = math.ceil(kernel_size / optics.spot_size) + 2 * DIFFRACTION_MARGIN
    offsets = (np.arange(sample_count) + 0.5) / sample_count - 0.5
    is_square = np.allclose(positions, np.rint(positions))
    aperture = is_square | (np.hypot(offsets[:, None], offsets) <= 0.5)
    wavenumber = 2 * np.pi * optics.refractive_index / optics.wavelength

    kernels = np.empty((kernel_size, kernel_size, len(z), len(positions)), np.float32)
    for index, (position, centre) in enumerate(zip(positions, centres, strict=True)):
        y, x = (position[:, None] + offsets) * (optics.lenslet_aperture / optics.refractive_index)
        cosines = np.sqrt(1 - np.minimum(y[:, None] ** 2 + x**2, MAX_SINE**2))
        pupils = (aperture * np.exp(1j * wavenumber * z[:, None, None] * cosines)).astype("c8")
        dft_y, dft_x = (
            np.exp(2j * np.pi / optics.spot_size * np.outer(pixels + shift, offsets)).astype("c8")
            for shift in centre
        )
        intensity = np.square(abs(dft_y @ pupils @ dft_x.T))
        intensity = intensity.reshape(-1, kernel_size, oversampling, kernel_size, oversampling)
        kernels[..., index] = intensity.sum((2, 4)).transpose(1, 2, 0)
    kernels /= len(positions) * kernels.sum((0, 1))
    return Apertures(kernels, np.array(size) // 2 + centres - radius, view_indices)
