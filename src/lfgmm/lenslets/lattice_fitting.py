"""Fitting a lattice to the peaks of an image's spectrum.

Points are complex numbers x + iy in pixels, and frequencies are complex in cycles per pixel.
"""

import cmath
import math
from collections.abc import Iterator

import numpy as np
import scipy.fft
from scipy import ndimage

from lfgmm.core.types import Array
from lfgmm.lenslets.lattice import ROW_STEPS, Lattice

MIN_PITCH = 2.9  # pixels; above 2 * sqrt(2), the period of a colour filter array along a diagonal
MIN_PERIOD_COUNT = 2.5  # across the image; lower frequencies merge with the window's main lobe
MAX_SEARCH_SIZE = 2048  # pixels; peaks are detected on this grid and refined on the whole image
PEAK_COUNT = 200
# Relative to the median amplitude at that radius; noise exceeds it in 1 of 65,000 bins.
MIN_PROMINENCE = 4
PARTNER_TOLERANCE = 0.06  # relative; hexagonal frames resampled to whole pixels are off by 4%
REFINEMENT_COUNT = 6  # each divides the frequency interval by 4
MAX_BLOCK_COUNT = 8  # along each axis
MAX_PHASE_ERROR = math.pi / 4  # an eighth of a pitch; a block of noise passes once in 16
# The angles from one fundamental frequency to the others.
PARTNER_ANGLES = {"square": (90,), "hexagonal": (60, 120)}


def fit_lattice(image: Array, pitch_range: tuple[float, float]) -> Lattice | None:
    """Return the strongest lattice of a 2-D image in `pitch_range`, with origin at a maximum."""
    groups = [
        (amplitude, kind, fundamentals)
        for amplitude, kind, fundamentals in _group_peaks(*_find_peaks(image))
        if pitch_range[0] <= 1 / abs(fundamentals[0]) / ROW_STEPS[kind].imag <= pitch_range[1]
    ]
    if not groups:
        return None
    _, kind, fundamentals = max(groups, key=lambda group: group[0])
    windowed = _apply_window(image)
    peaks = [_refine_peak(windowed, frequency) for frequency in fundamentals]
    return _solve_lattice(kind, peaks, image.shape)


def measure_coverage(image: Array, lattice: Lattice) -> float:
    """Return the fraction of the image's blocks whose own phase agrees with the lattice's."""
    block_count = int(np.clip(min(image.shape) / lattice.pitch / 4, 1, MAX_BLOCK_COUNT))
    origin = complex(*lattice.origin[::-1])
    basis = lattice.map_to_pixels(np.array([1, ROW_STEPS[lattice.kind]])) - origin
    agreements = []
    for frequency in np.linalg.inv([basis.imag, basis.real]):
        kernels = []
        for length, component, start in zip(image.shape, frequency, lattice.origin, strict=True):
            positions = (np.arange(length) + 0.5) * block_count / length
            windows = np.sin(np.pi * positions) ** 2 * (
                positions.astype(int) == np.arange(block_count)[:, None]
            )
            waves = np.exp(-2j * np.pi * component * (np.arange(length) - start))
            kernels.append((windows * waves).astype(np.complex64))
        coefficients = kernels[0] @ (image - image.mean()) @ kernels[1].T
        agreements.append(abs(np.angle(coefficients)) < MAX_PHASE_ERROR)
    return float(np.all(agreements, 0).mean())


def _apply_window(image: Array) -> Array:
    """Subtract the mean and taper the outer eighth on each side."""
    ramps = (np.minimum(np.arange(n) + 0.5, n - 0.5 - np.arange(n)) * 8 / n for n in image.shape)
    window_y, window_x = (np.sin(np.pi / 2 * r.clip(0, 1), dtype=np.float32) ** 2 for r in ramps)
    return (image - image.mean()) * window_y[:, None] * window_x


def _find_peaks(image: Array) -> tuple[Array, Array]:
    """Return the frequencies and amplitudes of the strongest prominent peaks, in both halves."""
    margins = [max(length - MAX_SEARCH_SIZE, 0) // 2 for length in image.shape]
    crop = image[tuple(slice(m, m + MAX_SEARCH_SIZE) for m in margins)]
    shape = [scipy.fft.next_fast_len(min(2 * n, MAX_SEARCH_SIZE), real=True) for n in crop.shape]
    amplitudes = abs(scipy.fft.rfft2(_apply_window(crop), shape))
    grid = np.float32(scipy.fft.rfftfreq(shape[1])) + 1j * np.float32(
        scipy.fft.fftfreq(shape[0])[:, None]
    )
    radii = abs(grid)
    is_peak = amplitudes == ndimage.maximum_filter(amplitudes, 5, mode=("wrap", "nearest"))
    is_peak &= (radii * min(crop.shape) >= MIN_PERIOD_COUNT) & (radii <= 1 / MIN_PITCH)
    indices = np.flatnonzero(is_peak)
    # Weighting by frequency offsets the 1/f spectrum of the scene.
    indices = indices[np.argsort(-(amplitudes * radii).ravel()[indices])[:PEAK_COUNT]]
    frequencies = grid.ravel()[indices].astype(complex)
    circles = abs(frequencies)[:, None] * np.exp(1j * np.linspace(-np.pi / 2, np.pi / 2, 61))
    rows = np.rint(circles.imag * shape[0]).astype(int)
    columns = np.rint(circles.real * shape[1]).astype(int)
    peak_amplitudes = amplitudes.ravel()[indices]
    is_prominent = peak_amplitudes > MIN_PROMINENCE * np.median(amplitudes[rows, columns], 1)
    frequencies = frequencies[is_prominent]
    return np.concatenate([frequencies, -frequencies]), np.tile(peak_amplitudes[is_prominent], 2)


def _group_peaks(
    frequencies: Array, amplitudes: Array
) -> Iterator[tuple[float, str, list[complex]]]:
    """Yield the weakest amplitude, the kind and the fundamentals of each symmetric set of peaks."""
    for kind, angles in PARTNER_ANGLES.items():
        is_used = np.zeros(len(frequencies), bool)
        for index in np.argsort(-amplitudes):
            # The first fundamental is the one across the rows, so the nearest to the y axis.
            if is_used[index] or abs(cmath.phase(frequencies[index] / 1j)) > math.radians(
                angles[0] / 2 + 1
            ):
                continue
            members = [index]
            for angle in angles:
                expected = frequencies[index] * cmath.exp(1j * math.radians(angle))
                is_near = abs(frequencies - expected) < PARTNER_TOLERANCE * abs(expected)
                if is_near.any():
                    members.append(np.argmax(amplitudes * is_near))
            if len(members) > len(angles):
                is_used[members] = True
                yield amplitudes[members].min(), kind, frequencies[members].tolist()


def _refine_peak(image: Array, frequency: complex) -> tuple[complex, float]:
    """Return the frequency of the nearest spectral peak, and its phase at the image's centre."""
    y, x = (np.arange(length) - (length - 1) / 2 for length in image.shape)
    steps = np.linspace(-1, 1, 9) / min(*image.shape, MAX_SEARCH_SIZE)
    for _ in range(REFINEMENT_COUNT):
        kernel_x = np.exp(-2j * np.pi * np.outer(x, frequency.real + steps)).astype(np.complex64)
        kernel_y = np.exp(-2j * np.pi * np.outer(frequency.imag + steps, y))
        spectrum = kernel_y @ (image @ kernel_x.view(np.float32)).view(np.complex64)
        row, column = np.unravel_index(abs(spectrum).argmax(), spectrum.shape)
        frequency += complex(steps[column], steps[row])
        steps /= 4
    return frequency, cmath.phase(spectrum[row, column])


def _solve_lattice(kind: str, peaks: list[tuple[complex, float]], size: tuple[int, ...]) -> Lattice:
    """Fit the lattice's parameters to its fundamental frequencies and their phases."""
    frequencies, phases = (np.array(values) for values in zip(*peaks, strict=True))
    directions = 1j * np.exp(1j * np.radians([0, *PARTNER_ANGLES[kind]]))
    # In the linear map from directions to frequencies, each row is a rotation over a pitch.
    design = np.stack([directions.real, directions.imag], 1) / ROW_STEPS[kind].imag
    row_x, row_y = (
        complex(*np.linalg.lstsq(design, part)[0]) for part in (frequencies.real, frequencies.imag)
    )
    pitch_x = 1 / abs(row_x)
    pitch_y = 1 / abs(row_y)
    angle = -cmath.phase(row_x * pitch_x - 1j * row_y * pitch_y)

    if kind == "hexagonal":  # the middle frequency is the sum of the others, and so is its phase
        phases[1] += 2 * np.pi * round((phases[0] + phases[2] - phases[1]) / (2 * np.pi))
    matrix = 2 * np.pi * np.stack([frequencies.imag, frequencies.real], 1)
    origin = np.linalg.lstsq(matrix, -phases)[0] + (np.array(size) - 1) / 2
    degrees = float(np.clip(math.degrees(angle), -45, 45))
    aspect = float(np.clip(pitch_y / pitch_x, 0.5, 2))
    return Lattice(math.sqrt(pitch_x * pitch_y), tuple(origin), degrees, kind, aspect)
