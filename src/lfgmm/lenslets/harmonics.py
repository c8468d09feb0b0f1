"""The harmonics of a lattice in an image: finding them, fitting the lattice to them, scoring them.

Points are complex numbers x + iy in pixels, and frequencies are complex in cycles per pixel.
"""

import cmath
import math
from collections.abc import Iterator

import numpy as np
import scipy.fft
from scipy import ndimage

from lfgmm.core.types import Array, Shape
from lfgmm.lenslets.lattice import ROW_STEPS, Lattice

MIN_PITCH = 2.9  # pixels; above 2 * sqrt(2), the period of a colour filter array along a diagonal
MIN_PERIOD_COUNT = 2.5  # across the image; lower frequencies merge with the window's main lobe
MAX_SEARCH_SIZE = 2048  # pixels; peaks are detected in a crop and refined on the whole image
PEAK_COUNT = 200
# Relative to the median amplitude at that radius; noise exceeds it in 1 of 65,000 bins.
MIN_PROMINENCE = 4
PARTNER_TOLERANCE = 0.06  # relative; hexagonal frames resampled to whole pixels are off by 4%
PARTNER_ERROR_SCALE = 0.01  # the relative error that halves a peak's score
# The angles from one fundamental frequency to the others.
PARTNER_ANGLES = {"square": (90,), "hexagonal": (60, 120)}
FIT_COUNT = 2  # the second gives little weight to blocks whose phase disagrees
REFINEMENT_COUNT = 7  # each divides the frequency interval by 4
MIN_BLOCK_SPACING = 1.5  # pitches; a block's window is twice as wide
MAX_BLOCK_COUNT = 64  # along each axis
MIN_AMPLITUDE = 1e-4  # a block below this is constant: masked, saturated or black
MAX_PHASE_ERROR = math.pi / 4  # an eighth of a pitch; a block of noise passes once in 16
MAX_ORDER = 2.1  # of the harmonics that describe the mean lenslet, in fundamental frequencies


def find_candidate_lattices(image: Array) -> list[Lattice]:
    """Return a rough lattice for each symmetric set of spectral peaks, the strongest first."""
    groups = sorted(_group_peaks(*_find_peaks(image)), key=lambda group: -group[0])
    return [
        _solve_lattice(kind, fundamentals, np.zeros(len(fundamentals)), image.shape)
        for _, kind, fundamentals in groups
    ]


def fit_lattice(image: Array, start: Lattice) -> tuple[Lattice, float, float]:
    """Fit the lattice near `start` to the local phases of a 2-D image, with origin at a maximum.

    Also return the fraction of the active blocks whose phase agrees with it, and the fraction of
    all blocks that are active, which means not constant.
    """
    windows = [_create_block_windows(length, start.pitch) for length in image.shape]
    centres = [window @ _get_positions(window) for window in windows]
    means = windows[0] @ image @ windows[1].T
    frequencies = _get_fundamentals(start)
    phases = np.zeros(len(frequencies))
    for fit_index in range(FIT_COUNT):
        coefficients = _demodulate_blocks(image, frequencies, windows, means)
        amplitudes = abs(coefficients)
        is_active = amplitudes.min(0) > MIN_AMPLITUDE
        if not is_active.any():
            return start, 0.0, 0.0
        # The limit keeps a few blocks of high contrast from outweighing the others.
        median_amplitude = np.median(amplitudes[:, is_active])
        phasors = is_active * coefficients / np.maximum(amplitudes, median_amplitude)
        errors = abs(np.angle(phasors * np.exp(-1j * phases)[:, None, None])).max(0)
        if fit_index:
            phasors /= 1 + (2 * errors / MAX_PHASE_ERROR) ** 2
        for index, block_phasors in enumerate(phasors):
            correction, phases[index] = _fit_plane_wave(block_phasors, centres, image.shape)
            frequencies[index] += correction
    agreement = float(np.mean(errors[is_active] < MAX_PHASE_ERROR))
    lattice = _solve_lattice(start.kind, frequencies, phases, image.shape)
    return lattice, agreement, float(is_active.mean())


def measure_mean_lenslet(image: Array, lattice: Lattice) -> tuple[float, float]:
    """Describe the average of all lenslets of a 2-D image by its lowest harmonics.

    Return the mean amplitude of the fundamentals, which is positive if the centre is brighter than
    the boundary, and the fraction of the harmonics' energy that is radially symmetric.
    """
    first, *_, last = _get_fundamentals(lattice)
    orders = np.array([(m, n) for m in range(3) for n in range(-2, 3) if m or n > 0])
    regular_last = cmath.exp(1j * math.radians(PARTNER_ANGLES[lattice.kind][-1]))
    radii = abs(orders @ [1, regular_last]).round(3)
    frequencies = orders @ [first, last]
    is_used = (radii == 1) | ((radii < MAX_ORDER) & (abs(frequencies) < 0.45))
    frequencies, radii = frequencies[is_used], radii[is_used]
    waves_y, waves_x = (
        np.exp(-2j * np.pi * np.outer(parts, np.arange(length) - origin))
        for length, parts, origin in zip(
            image.shape, (frequencies.imag, frequencies.real), lattice.origin, strict=True
        )
    )
    rows = _multiply_complex(image - image.mean(), waves_x.T)
    coefficients = np.sum(waves_y.T * rows, 0) / image.size
    ring_means = np.array([coefficients.real[radii == radius].mean() for radius in radii])
    symmetry = np.sum(ring_means**2) / max(np.sum(abs(coefficients) ** 2), 1e-30)
    return float(ring_means[radii.argmin()]), float(symmetry)


def _get_fundamentals(lattice: Lattice) -> Array:
    """Return the frequency across the rows, and those at the `PARTNER_ANGLES` from it."""
    directions = 1j * np.exp(1j * np.radians([lattice.angle]) + 1j * _get_angles(lattice.kind))
    stretch = math.sqrt(lattice.aspect)
    frequencies = directions.real * stretch + 1j * directions.imag / stretch
    return frequencies / (lattice.pitch * ROW_STEPS[lattice.kind].imag)


def _get_angles(kind: str) -> Array:
    return np.radians([0, *PARTNER_ANGLES[kind]])


def _create_taper(length: int) -> Array:
    """Create a window that is 1 except in the outer eighth on each side."""
    ramp = np.minimum(np.arange(length) + 0.5, length - 0.5 - np.arange(length)) * 8 / length
    return np.sin(np.pi / 2 * ramp.clip(0, 1), dtype=np.float32) ** 2


def _multiply_complex(image: Array, matrix: Array) -> Array:
    """Return ``image @ matrix`` without converting the float32 `image` to complex."""
    return (image @ np.ascontiguousarray(matrix, np.complex64).view(np.float32)).view(np.complex64)


def _find_peaks(image: Array) -> tuple[Array, Array]:
    """Return the frequencies and amplitudes of the strongest prominent peaks, in both halves."""
    margins = [max(length - MAX_SEARCH_SIZE, 0) // 2 for length in image.shape]
    crop = image[tuple(slice(m, m + MAX_SEARCH_SIZE) for m in margins)]
    shape = [scipy.fft.next_fast_len(min(2 * n, MAX_SEARCH_SIZE), real=True) for n in crop.shape]
    window_y, window_x = map(_create_taper, crop.shape)
    amplitudes = abs(scipy.fft.rfft2((crop - crop.mean()) * window_y[:, None] * window_x, shape))
    grid = np.float32(scipy.fft.rfftfreq(shape[1])) + 1j * np.float32(
        scipy.fft.fftfreq(shape[0])[:, None]
    )
    radii = abs(grid)
    is_peak = amplitudes == ndimage.maximum_filter(amplitudes, 5, mode=("wrap", "nearest"))
    is_peak &= (radii * min(crop.shape) >= MIN_PERIOD_COUNT) & (radii <= 1 / MIN_PITCH)
    is_peak[shape[0] // 2 :, 0] = False  # the mirror images of the other half of this column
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


def _group_peaks(frequencies: Array, amplitudes: Array) -> Iterator[tuple[float, str, Array]]:
    """Yield the score, the kind and the fundamentals of each symmetric set of peaks.

    The score is the weakest amplitude, reduced for a peak that is off its symmetric position.
    """
    for kind, angles in PARTNER_ANGLES.items():
        # The first fundamental is the one across the rows, so the nearest to the y axis.
        is_first = abs(np.angle(frequencies / 1j, deg=True)) <= angles[0] / 2 + 1
        for frequency, amplitude in zip(frequencies[is_first], amplitudes[is_first], strict=True):
            expected = frequency * np.exp(1j * np.radians(angles))[:, None]
            errors = abs(frequencies - expected) / abs(frequency)
            scores = (errors < PARTNER_TOLERANCE) * amplitudes / (1 + errors / PARTNER_ERROR_SCALE)
            if score := min(amplitude, scores.max(1).min()):
                yield score, kind, np.r_[frequency, frequencies[scores.argmax(1)]]


def _create_block_windows(length: int, pitch: float) -> Array:
    """Create Hann windows (block, pixel) that overlap by half, each with a sum of 1."""
    block_count = int(np.clip(length / pitch // MIN_BLOCK_SPACING - 1, 2, MAX_BLOCK_COUNT))
    positions = (np.arange(length) + 0.5) * (block_count + 1) / length
    distances = abs(positions - np.arange(1, block_count + 1)[:, None])
    windows = (distances < 1) * np.cos(np.pi / 2 * distances) ** 2
    return (windows / windows.sum(1, keepdims=True)).astype(np.float32)


def _get_positions(windows: Array) -> Array:
    return np.arange(windows.shape[1]) - (windows.shape[1] - 1) / 2


def _demodulate_blocks(
    image: Array, frequencies: Array, windows: list[Array], means: Array
) -> Array:
    """Return the coefficients (frequency, block row, block column), without the blocks' `means`.

    Phases refer to the image's centre.
    """
    kernels_y, kernels_x = (
        window * np.exp(-2j * np.pi * np.outer(parts, _get_positions(window)))[:, None]
        for window, parts in zip(windows, (frequencies.imag, frequencies.real), strict=True)
    )
    return np.array(
        [
            y @ _multiply_complex(image, x.T) - np.outer(y.sum(1), x.sum(1)) * means
            for y, x in zip(kernels_y, kernels_x, strict=True)
        ]
    )


def _fit_plane_wave(phasors: Array, centres: list[Array], size: Shape) -> tuple[complex, float]:
    """Return the frequency and phase of the strongest slow wave in `phasors` at `centres`."""
    steps_y, steps_x = (np.linspace(-1, 1, 9) / min(length, MAX_SEARCH_SIZE) for length in size)
    frequency = 0j
    for _ in range(REFINEMENT_COUNT):
        kernel_y = np.exp(-2j * np.pi * np.outer(frequency.imag + steps_y, centres[0]))
        kernel_x = np.exp(-2j * np.pi * np.outer(centres[1], frequency.real + steps_x))
        spectrum = kernel_y @ phasors @ kernel_x
        row, column = np.unravel_index(abs(spectrum).argmax(), spectrum.shape)
        frequency += complex(steps_x[column], steps_y[row])
        steps_y, steps_x = steps_y / 4, steps_x / 4
    return frequency, cmath.phase(spectrum[row, column])


def _solve_lattice(kind: str, frequencies: Array, phases: Array, size: Shape) -> Lattice:
    """Fit a lattice to its fundamental frequencies, and their phases at the image's centre."""
    directions = 1j * np.exp(1j * _get_angles(kind))
    # In the linear map from directions to frequencies, each row is a rotation over a pitch.
    design = np.stack([directions.real, directions.imag], 1) / ROW_STEPS[kind].imag
    row_x, row_y = (
        complex(*np.linalg.lstsq(design, part)[0]) for part in (frequencies.real, frequencies.imag)
    )
    pitch_x = 1 / abs(row_x)
    pitch_y = 1 / abs(row_y)
    angle = -cmath.phase(row_x * pitch_x - 1j * row_y * pitch_y)

    if kind == "hexagonal":  # the middle frequency is the sum of the others, and so is its phase
        turn_count = round((phases[0] + phases[2] - phases[1]) / (2 * np.pi))
        phases = phases + np.array([0, 2 * np.pi * turn_count, 0])
    matrix = 2 * np.pi * np.stack([frequencies.imag, frequencies.real], 1)
    origin = np.linalg.lstsq(matrix, -phases)[0] + (np.array(size) - 1) / 2
    degrees = float(np.clip(math.degrees(angle), -45, 45))
    aspect = float(np.clip(pitch_y / pitch_x, 0.5, 2))
    return Lattice(math.sqrt(pitch_x * pitch_y), tuple(origin), degrees, kind, aspect)
