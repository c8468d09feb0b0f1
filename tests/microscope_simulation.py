"""A direct simulation of a light-field microscope that shares no code with lfgmm.microscopy.

It evaluates the Debye integral with Bessel functions, multiplies the field by the transmittance of
the whole array, and propagates it by the non-paraxial angular-spectrum method.
"""

import numpy as np
import scipy.fft
from scipy.special import j0


def render_point(optics, position, lenslet_count, pitch, oversampling=5):
    """Return the frame of a unit point source at (z, y, x), in micrometres from the centre."""
    z, y, x = position
    sample_count = lenslet_count * pitch * oversampling
    spacing = optics.lenslet_pitch / (pitch * oversampling)
    coordinates = (np.arange(sample_count) - (sample_count - 1) / 2) * spacing

    wavenumber = 2 * np.pi * optics.refractive_index / optics.wavelength
    half_angle = np.arcsin(optics.numerical_aperture / optics.refractive_index)
    nodes, weights = np.polynomial.legendre.leggauss(16 * lenslet_count)
    theta = (nodes + 1) / 2 * half_angle
    integrand = weights * np.sqrt(np.cos(theta)) * np.sin(theta)
    integrand = integrand * np.exp(-1j * wavenumber * z * np.cos(theta))
    specimen_coordinates = coordinates / optics.magnification
    distance = np.hypot(specimen_coordinates[:, None] - y, specimen_coordinates - x)
    radii = np.linspace(0, distance.max(), 2 * sample_count)
    profile = j0(wavenumber * np.outer(radii, np.sin(theta))) @ integrand
    field = np.interp(distance, radii, profile)

    local = coordinates[: pitch * oversampling] - coordinates[: pitch * oversampling].mean()
    lens = np.exp(-1j * np.pi * local**2 / (optics.wavelength * optics.lenslet_focal_length))
    lenses = np.tile(lens, lenslet_count)
    frequencies = scipy.fft.fftfreq(sample_count, spacing)
    axial = np.sqrt(optics.wavelength**-2 - frequencies[:, None] ** 2 - frequencies**2)
    propagator = np.exp(2j * np.pi * optics.lenslet_focal_length * axial)
    sensor = scipy.fft.ifft2(scipy.fft.fft2(field * np.outer(lenses, lenses)) * propagator)
    frame = np.abs(sensor).reshape(lenslet_count * pitch, oversampling, -1, oversampling) ** 2
    return frame.sum((1, 3)) / frame.sum()


def split_frame(frame, pitch):
    """Rearrange a frame with an integer pitch as (view row, view column, y, x)."""
    return frame.reshape(len(frame) // pitch, pitch, -1, pitch).transpose(1, 3, 0, 2)


def list_apertures(kind="square", radius=1):
    """Return the centres of a square or hexagonal array, as x + iy in pitches."""
    indices = np.arange(-2 * radius, 2 * radius + 1)
    if kind == "square":
        indices = indices[abs(indices) <= radius]
        return (indices + 1j * indices[:, None]).ravel()
    points = (indices + np.exp(1j * np.pi / 3) * indices[:, None]).ravel()
    return points[abs(points) < radius + 0.01]


def render_spots(size, centres, sigma=1.0):
    """Return Gaussian spots of unit sum at `centres`, as x + iy from the pixel at size // 2."""
    y, x = (np.arange(length) - length // 2 for length in size)
    rows = np.exp(-0.5 * ((y - centres.imag[:, None]) / sigma) ** 2)
    columns = np.exp(-0.5 * ((x - centres.real[:, None]) / sigma) ** 2)
    return rows.T @ columns / (2 * np.pi * sigma**2)
