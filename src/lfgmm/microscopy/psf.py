"""The wave-optics point-spread function (PSF) of a conventional light-field microscope.

The model is that of Broxton et al. (2013): the Debye integral gives the field at the lenslet array,
which is multiplied by the array's transmittance and propagated to the sensor. Here the integral is
a sum of plane waves. The array and the Fresnel propagator are separable, so the field at the sensor
is ``A_y @ pupil @ A_x.T``, where each column of `A` is the 1-D response to one plane wave.

Lengths are in lenslet pitches and frequencies in cycles per lenslet, except for `z`.
"""

import math
from itertools import combinations_with_replacement, product

import numpy as np
import scipy.fft

from lfgmm.core.types import Array
from lfgmm.microscopy.optics import Optics

# Lenslets beyond the geometric radius; they hold all but 1 or 2% of the light.
DIFFRACTION_MARGIN = 2
PERIOD_MARGIN = 4  # lenslets between the periodic copies that a sampled pupil produces
MAX_DEFLECTION = 3  # lenslets; diffraction orders that travel further sideways are omitted


def compute_psf_radius(optics: Optics, z: float) -> int:
    """Return the radius of the PSF's support at depth `z`, in lenslets."""
    return round(optics.compute_defocus_radius(z)) + DIFFRACTION_MARGIN


def compute_psf(
    optics: Optics, z: float, view_count: int, supersample: int = 1, pitch: float | None = None
) -> Array:
    """Compute the light field of each voxel under one lenslet, at one depth.

    Parameters
    ----------
    optics : Optics
        The microscope.
    z : float
        Micrometres from the focal plane, positive towards the objective.
    view_count : int
        Views along each axis.
    supersample : int
        Voxels per lenslet along each axis.
    pitch : float, optional
        View steps per lenslet; by default `view_count`.

    Returns
    -------
    float32 array, (voxel row, voxel column, view row, view column, y, x)
        The source's lenslet is at the centre of (y, x). The mean over voxels sums to 1.
    """
    radius = compute_psf_radius(optics, z)
    lenslet_count = 2 * radius + 1
    period = lenslet_count + PERIOD_MARGIN
    max_index = math.ceil(optics.cutoff_frequency * period)
    frequencies = np.arange(-max_index, max_index + 1) / period
    pupil = _compute_pupil(optics, z, frequencies)

    # Pixels and voxels are integrated by the midpoint rule: 1.5 samples per spot of a lenslet,
    # and one source per wavelength / NA. Twice as many locate simulated beads no better.
    pitch = pitch or view_count
    samples_per_pixel = math.ceil(1.5 * optics.fresnel_number / pitch)
    sources_per_voxel = max(1, round(optics.cutoff_frequency / supersample))
    sensor_positions = _get_midpoints(view_count * samples_per_pixel) * view_count / pitch
    source_positions = _get_midpoints(supersample * sources_per_voxel)
    response = _compute_plane_wave_response(optics, frequencies, sensor_positions)
    response = response.reshape(view_count, samples_per_pixel, 1, -1).swapaxes(0, 1)

    # Sources in one octant of the lenslet give all the others by reflection and transposition.
    source_count = len(source_positions)
    propagators = []
    for position in source_positions[: (source_count + 1) // 2]:
        distances = np.arange(-radius, radius + 1) - position
        phases = np.exp(2j * np.pi * np.outer(distances, frequencies)).astype(np.complex64)
        propagators.append((response * phases).reshape(-1, len(frequencies)))
    partial_fields = [propagator @ pupil for propagator in propagators]

    axis_shape = (view_count, lenslet_count)
    psf = np.zeros((supersample, supersample, *axis_shape, *axis_shape), np.float32)
    for row, column in combinations_with_replacement(range(len(propagators)), 2):
        field = partial_fields[row] @ propagators[column].T
        intensity = np.square(field.real) + np.square(field.imag)
        intensity = intensity.reshape(samples_per_pixel, math.prod(axis_shape), -1).sum(0)
        intensity = intensity.reshape(*axis_shape, samples_per_pixel, *axis_shape).sum(2)
        for (y, x), image in _list_symmetric_images(intensity, row, column, source_count).items():
            psf[y // sources_per_voxel, x // sources_per_voxel] += image
    psf *= supersample**2 / psf.sum(dtype=np.float64)
    return np.ascontiguousarray(psf.swapaxes(3, 4))


def _get_midpoints(count: int) -> Array:
    """Return the centres of `count` equal intervals of [-0.5, 0.5]."""
    return (np.arange(count) + 0.5) / count - 0.5


def _compute_pupil(optics: Optics, z: float, frequencies: Array) -> Array:
    """Return the angular spectrum of a point at depth `z`, for an aplanatic objective."""
    radial_frequency = np.hypot(frequencies[:, None], frequencies)
    spacing = frequencies[1] - frequencies[0]
    coverage = np.clip((optics.cutoff_frequency - radial_frequency) / spacing + 0.5, 0, 1)
    max_sine = optics.numerical_aperture / optics.refractive_index
    sine = max_sine * np.minimum(radial_frequency / optics.cutoff_frequency, 1)
    cosine = np.sqrt(1 - sine**2)
    phase = 2 * np.pi * optics.refractive_index / optics.wavelength * z * cosine
    return (coverage / np.sqrt(cosine) * np.exp(-1j * phase)).astype(np.complex64)


def _compute_plane_wave_response(optics: Optics, frequencies: Array, positions: Array) -> Array:
    """Return the 1-D field (position, frequency) on the sensor behind the lenslet at the origin."""
    max_order = math.ceil(MAX_DEFLECTION * optics.fresnel_number)
    orders = np.arange(-max_order, max_order + 1)
    aperture = scipy.fft.fftfreq(32 * max_order)
    transmittance = np.exp(-1j * np.pi * optics.fresnel_number * aperture**2)
    coefficients = scipy.fft.fft(transmittance, norm="forward")[orders]
    propagator = np.exp(-1j * np.pi * (orders[:, None] + frequencies) ** 2 / optics.fresnel_number)
    envelope = (np.exp(2j * np.pi * np.outer(positions, orders)) * coefficients) @ propagator
    return (envelope * np.exp(2j * np.pi * np.outer(positions, frequencies))).astype(np.complex64)


def _list_symmetric_images(
    intensity: Array, row: int, column: int, source_count: int
) -> dict[tuple[int, int], Array]:
    """Map each source that is symmetric to (row, column) to its (view row, y, view column, x)."""
    images = {}
    for step_y, step_x in product((-1, 1), repeat=2):
        y = range(source_count)[::step_y][row]
        x = range(source_count)[::step_x][column]
        reflected = intensity[::step_y, ::step_y, ::step_x, ::step_x]
        images[x, y] = reflected.transpose(2, 3, 0, 1)
        images[y, x] = reflected
    return images
