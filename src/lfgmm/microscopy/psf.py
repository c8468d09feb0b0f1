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
SAMPLES_PER_SPOT = 1.5  # of a lenslet, in the midpoint rule that integrates a pixel
PUPIL_SAMPLE_COUNT = 129  # along a diameter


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

    # One source per wavelength / NA. Denser ones locate simulated beads in focus less well.
    sources_per_voxel = max(1, round(optics.cutoff_frequency / supersample))
    pitch = pitch or view_count
    source_positions = _get_midpoints(supersample * sources_per_voxel)
    response = _compute_plane_wave_response(optics, frequencies, view_count, pitch)
    response = response[:, :, None]
    samples_per_pixel = len(response)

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
    psf = np.ascontiguousarray(psf.swapaxes(3, 4))
    # The intensity has twice the field's bandwidth, so the sum over these sources is aliased. It
    # would give each depth its own pupil image, which draws light to or from the focal plane.
    sampled_image = psf.sum((4, 5), float).mean((0, 1))
    psf *= (compute_pupil_image(optics, view_count, pitch) / sampled_image)[:, :, None, None]
    return psf


def compute_pupil_image(
    optics: Optics, view_count: int, pitch: float, aperture_ratio: float = 1
) -> Array:
    """Return the fraction (row, column) of a uniform slice's light that reaches each view.

    Its plane waves are incoherent, so this holds at any depth. `aperture_ratio` scales the pupil.
    """
    radii = 2 * _get_midpoints(PUPIL_SAMPLE_COUNT)
    frequencies = optics.cutoff_frequency * radii
    response = _compute_plane_wave_response(optics, aperture_ratio * frequencies, view_count, pitch)
    intensity = np.square(abs(response)).sum(0)
    image = intensity @ np.square(abs(_compute_pupil(optics, 0, frequencies))) @ intensity.T
    return image / image.sum()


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


def _compute_plane_wave_response(
    optics: Optics, frequencies: Array, view_count: int, pitch: float
) -> Array:
    """Return the 1-D field (sample in a pixel, view, frequency) behind the central lenslet."""
    samples_per_pixel = math.ceil(SAMPLES_PER_SPOT * optics.fresnel_number / pitch)
    positions = _get_midpoints(view_count * samples_per_pixel) * view_count / pitch
    max_order = math.ceil(MAX_DEFLECTION * optics.fresnel_number)
    orders = np.arange(-max_order, max_order + 1)
    aperture = scipy.fft.fftfreq(32 * max_order)
    transmittance = np.exp(-1j * np.pi * optics.fresnel_number * aperture**2)
    coefficients = scipy.fft.fft(transmittance, norm="forward")[orders]
    propagator = np.exp(-1j * np.pi * (orders[:, None] + frequencies) ** 2 / optics.fresnel_number)
    envelope = (np.exp(2j * np.pi * np.outer(positions, orders)) * coefficients) @ propagator
    field = (envelope * np.exp(2j * np.pi * np.outer(positions, frequencies))).astype(np.complex64)
    return field.reshape(view_count, samples_per_pixel, -1).swapaxes(0, 1)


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
