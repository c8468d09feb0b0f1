"""Finding the square lattice of a frame in which only a few sources are visible.

A defocused point gives a regular pattern of spots whose period is *not* the lenslet pitch, so the
spectral peak is biased. But every view within the pupil receives the same total from each source:
on the true lattice, the sum of all lenslets' images is a uniform disc. The misfit to such a disc
is evaluated on the harmonics of that sum. Points and harmonics are complex numbers x + iy.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.fft
from scipy import ndimage, optimize, special

from lfgmm.core.types import Array
from lfgmm.lenslets.lattice import Lattice

MAX_ANGLE = 3.0  # degrees
MAX_SEARCH_SIZE = 768  # pixels around the brightest part of the frame; it bounds the search time
MAX_POINT_COUNT = 50_000  # lit pixels that the refinement uses
MAX_ORDER = 4
# One of each pair of opposite harmonics.
HARMONICS = np.array(
    [
        complex(x, y)
        for y in range(MAX_ORDER + 1)
        for x in range(-MAX_ORDER, MAX_ORDER + 1)
        if (y or x > 0) and math.hypot(x, y) <= MAX_ORDER
    ]
)
PUPIL_DIAMETERS = np.array([0.8, 0.85, 0.9, 0.95, 1.0])  # pitches; arrays are chosen to be filled
PUPIL_BLUR = 0.03  # pitches: the standard deviation of the blur of the pupil's edge
PHASE_COUNT = 12  # positions of the origin along each axis of a lenslet
CANDIDATE_COUNT = 6

_ARGUMENTS = np.pi * np.outer(PUPIL_DIAMETERS, abs(HARMONICS))
_TEMPLATES = 2 * special.j1(_ARGUMENTS) / _ARGUMENTS
_TEMPLATES *= np.exp(-2 * (np.pi * PUPIL_BLUR * abs(HARMONICS)) ** 2)
_TEMPLATE_ENERGIES = np.sum(_TEMPLATES**2, 1)


class Candidate(NamedTuple):
    """A lattice and its misfit, which is 0 for a uniform disc and 1 for no pattern at all."""

    misfit: float
    lattice: Lattice


class SparseFrame:
    """The part of a frame that holds most of its light. `signal` is zero on the background."""

    def __init__(self, signal: Array) -> None:
        starts = []
        for profile in (signal.sum(1, dtype=float), signal.sum(0, dtype=float)):
            window = np.ones(min(len(profile), MAX_SEARCH_SIZE))
            starts.append(int(np.convolve(profile, window, "valid").argmax()))
        self._crop = signal[tuple(slice(start, start + MAX_SEARCH_SIZE) for start in starts)]
        self._corner = complex(*starts[::-1])
        y, x = np.nonzero(signal)
        indices = np.random.default_rng(0).permutation(len(y))[:MAX_POINT_COUNT]
        self._points = x[indices] + 1j * y[indices]
        self._weights = signal[y[indices], x[indices]].astype(np.float32)
        self._weights /= self._weights.sum(dtype=float)

    def measure_misfit(self, lattice: Lattice) -> float:
        """Return the misfit of one lattice."""
        offsets = lattice.map_from_pixels(self._points)
        orders = np.arange(-MAX_ORDER, MAX_ORDER + 1, dtype=np.float32)
        angles_y = np.outer(orders[MAX_ORDER:], np.float32(2 * np.pi * (offsets.imag % 1)))
        angles_x = np.outer(orders, np.float32(2 * np.pi * (offsets.real % 1)))
        waves_y, waves_x = (np.cos(a) - 1j * np.sin(a) for a in (angles_y, angles_x))
        spectrum = (waves_y * self._weights) @ waves_x.T
        coefficients = spectrum[HARMONICS.imag.astype(int), HARMONICS.real.astype(int) + MAX_ORDER]
        return float(np.min(np.sum(abs(coefficients - _TEMPLATES) ** 2, 1) / _TEMPLATE_ENERGIES))

    def search_lattices(self, pitch_range: tuple[float, float]) -> list[Candidate]:
        """Return the lowest local minima of the misfit, the best first."""
        candidates = [self._refine_lattice(start) for start in self._search_grid(pitch_range)]
        return sorted(candidates, key=lambda candidate: candidate.misfit)

    def _search_grid(self, pitch_range: tuple[float, float]) -> list[Lattice]:
        """Evaluate the misfit on a grid of frequencies and origins."""
        size = scipy.fft.next_fast_len(3 * max(self._crop.shape))
        centre = np.rint(ndimage.center_of_mass(self._crop)).astype(int)
        padded = np.pad(self._crop, [(0, size - length) for length in self._crop.shape])
        spectrum = scipy.fft.fft2(np.roll(padded, -centre, (0, 1))) / self._crop.sum()

        bins_x = np.arange(math.floor(size / pitch_range[1]), math.ceil(size / pitch_range[0]) + 1)
        max_bin_y = math.ceil(bins_x[-1] * math.tan(math.radians(MAX_ANGLE)))
        bins = np.maximum(bins_x, 1) + 1j * np.arange(-max_bin_y, max_bin_y + 1)[:, None]
        indices = bins[..., None] * HARMONICS
        coefficients = spectrum[indices.imag.astype(int) % size, indices.real.astype(int) % size]
        phase_y, phase_x = np.indices((PHASE_COUNT,) * 2).reshape(2, -1) / PHASE_COUNT - 0.5
        offsets = phase_x + 1j * phase_y
        waves = np.exp(2j * np.pi * np.outer(HARMONICS.conj(), offsets).real)
        energies = np.sum(abs(coefficients) ** 2, 2, keepdims=True)
        misfits = np.full((*bins.shape, len(offsets)), np.inf)
        for template, energy in zip(_TEMPLATES, _TEMPLATE_ENERGIES, strict=True):
            products = (coefficients @ (template[:, None] * waves).astype(np.complex64)).real
            np.minimum(misfits, 1 + (energies - 2 * products) / energy, out=misfits)

        minima = misfits.min(2)
        minima[minima > ndimage.minimum_filter(minima, 3)] = np.inf
        lattices = []
        for index in np.argsort(minima, None)[:CANDIDATE_COUNT]:
            position = np.unravel_index(index, minima.shape)
            row_vector = size / bins[position].conj()
            origin = complex(*centre[::-1]) + offsets[misfits[position].argmin()] * row_vector
            origin += self._corner
            angle = float(np.clip(np.angle(row_vector, deg=True), -30, 30))
            lattices.append(Lattice(abs(row_vector), (origin.imag, origin.real), angle))
        return lattices

    def _refine_lattice(self, start: Lattice) -> Candidate:
        """Minimize the misfit. A unit of each parameter moves the points by about one pixel."""
        extent = max(self._points.std(), 4 * start.pitch)

        def create_lattice(parameters: Array) -> Lattice:
            scale, rotation, dy, dx = parameters.clip(-start.pitch / 2, start.pitch / 2)
            origin = (start.origin[0] + dy, start.origin[1] + dx)
            angle = start.angle + math.degrees(rotation / extent)
            return Lattice(start.pitch * (1 + scale / extent), origin, angle)

        result = optimize.minimize(
            lambda parameters: self.measure_misfit(create_lattice(parameters)),
            np.zeros(4),
            method="L-BFGS-B",
            options={"maxiter": 10, "eps": 1e-2, "ftol": 1e-4},
        )
        return Candidate(float(result.fun), create_lattice(result.x))
