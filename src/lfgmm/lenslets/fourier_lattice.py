"""The lattice of a Fourier microscope's elemental images: a few shifted copies of one scene.

They have too few periods for a spectral peak, so the lattice comes from the autocorrelation.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import ndimage, optimize, signal

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.types import Array
from lfgmm.imaging.resampling import average_blocks
from lfgmm.lenslets.lattice import ROW_STEPS, Lattice

THUMBNAIL_SIZE = 400  # pixels, at most
# Of a band-pass filter, in pixels of the thumbnail. The first merges the copies of points at
# different depths, and the second removes the vignetting.
DETAIL_SIGMAS = (2, 8)
MIN_PITCH = 32  # pixels; smaller cells are the pupil images of a conventional microscope
MIN_CORRELATION = 0.1  # between adjacent elemental images, relative to the frame's with itself
PITCH_TOLERANCE = 0.1
CELL_SIZE = 24  # samples along a cell, in the search for the origin
LIGHT_THRESHOLD = 0.1  # of the mean cell's range; brighter samples show the specimen
CENTRING_WEIGHT = 0.1  # decides only among cuts that are about equally consistent
# The directions of a lenslet's neighbours, up to sign.
DIRECTIONS = {"square": np.array([1, 1j]), "hexagonal": np.exp(1j * np.pi / 3 * np.arange(3))}


def estimate_fourier_lattice(frame: Array, pitch: float | None = None) -> Lattice:
    """Measure the lattice of a frame (y, x), at which the specimen's main plane has no parallax.

    `pitch` is an optional starting value, within 10%.
    """
    factor = math.ceil(max(frame.shape) / THUMBNAIL_SIZE)
    thumbnail = average_blocks(frame.astype(np.float32, copy=False), factor).astype(float)
    lattice = _fit_period(thumbnail, pitch and pitch / factor) if thumbnail.size else None
    if lattice is None or lattice.pitch * factor < MIN_PITCH:
        constraint = f"of at least {MIN_PITCH} pixels" if pitch is None else f"near {pitch:g}"
        raise ParameterError(
            f"found no lattice of elemental images with a pitch {constraint} in the frame of "
            f"{frame.shape[0]}x{frame.shape[1]} pixels; pass ",
            Parameter("flat"),
            " or ",
            Parameter("lattice"),
            ", or ",
            Parameter("layout", "lenslet"),
            " for a conventional microscope",
        )
    origin = _locate_origin(thumbnail, lattice)
    y, x = (factor * (coordinate + 0.5) - 0.5 for coordinate in (origin.imag, origin.real))
    if abs(complex(y, x) - complex(*np.subtract(frame.shape, 1)) / 2) < factor:
        y, x = (np.subtract(frame.shape, 1) / 2).tolist()  # which the thumbnail's border displaced
    return replace(lattice, pitch=lattice.pitch * factor, origin=(y, x))


def list_lenslets(lattice: Lattice, size: tuple[int, ...]) -> Array:
    """Return the lenslets whose centres lie in an image, as x + iy in pitches along the rows."""
    corners = lattice.map_from_pixels(np.array([0, size[1]]) + 1j * np.array([[0], [size[0]]]))
    radius = math.ceil(1.2 * abs(corners).max())
    indices = np.arange(-radius, radius + 1)
    points = (indices + ROW_STEPS[lattice.kind] * indices[:, None]).ravel()
    pixels = lattice.map_to_pixels(points)
    is_inside = (abs(pixels.imag - size[0] / 2) < size[0] / 2) & (
        abs(pixels.real - size[1] / 2) < size[1] / 2
    )
    return points[is_inside]


def compute_cell_mask(offsets: Array, kind: str) -> Array:
    """Return which `offsets`, in pitches, are nearer to their lenslet than to its neighbours."""
    return abs(np.multiply.outer(offsets, DIRECTIONS[kind].conj()).real).max(-1) <= 0.5 + 1e-6


def _fit_period(thumbnail: Array, pitch: float | None) -> Lattice | None:
    """Return the lattice at which the weakest correlation between neighbours is the highest."""
    if np.ptp(thumbnail) == 0:
        return None
    fine, coarse = (ndimage.gaussian_filter(thumbnail, sigma) for sigma in DETAIL_SIGMAS)
    correlation = signal.correlate(fine - coarse, fine - coarse, method="fft")
    coefficients = ndimage.spline_filter(correlation / correlation.max())

    def correlate(vectors: Array, kind: str, order: int) -> Array:
        shifts = np.multiply.outer(DIRECTIONS[kind], vectors)
        points = [shifts.imag + len(thumbnail) - 1, shifts.real + thumbnail.shape[1] - 1]
        return ndimage.map_coordinates(coefficients, points, order=order, prefilter=False)

    radius = max(thumbnail.shape) * 2 // 3
    vectors = np.arange(-1, radius) + 1j * np.arange(-radius, radius)[:, None]
    is_allowed = (abs(np.angle(vectors, deg=True)) < 50) & (abs(vectors) > 3 * DETAIL_SIGMAS[0])
    if pitch is not None:
        is_allowed &= abs(abs(vectors) - pitch) <= PITCH_TOLERANCE * pitch
    candidates = []
    for kind in DIRECTIONS:
        scores = correlate(vectors, kind, 1).min(0)
        scores *= is_allowed & (scores == ndimage.maximum_filter(scores, 3))
        candidates.append((scores.max(), kind, vectors.flat[scores.argmax()]))
    score, kind, vector = max(candidates, key=lambda candidate: candidate[0])
    if score < MIN_CORRELATION:
        return None
    start = np.array([vector.real, vector.imag])
    fit = optimize.minimize(
        lambda xy: -correlate(np.array(complex(*xy)), kind, 3).sum(),
        start,
        method="Nelder-Mead",
        options={"initial_simplex": start + np.eye(3, 2) / 2},
    )
    period = 180 / len(DIRECTIONS[kind])
    angle = (math.degrees(math.atan2(*fit.x[::-1])) + period / 2) % period - period / 2
    return Lattice(math.hypot(*fit.x), (0, 0), angle, kind)


def _locate_origin(thumbnail: Array, lattice: Lattice) -> complex:
    """Return the centre, as x + iy, of a cell such that no cell cuts the specimen.

    The edges of the array decide: a wrong cut leaves only part of the specimen in the cells there.
    """
    smoothed = ndimage.gaussian_filter(thumbnail, lattice.pitch / CELL_SIZE)
    smoothed -= np.quantile(smoothed, 0.05)
    frame_centre = complex(*np.subtract(thumbnail.shape[::-1], 1)) / 2
    lattice = replace(lattice, origin=(frame_centre.imag, frame_centre.real))
    steps = (np.arange(CELL_SIZE) + 0.5) / CELL_SIZE - 0.5
    offsets = (steps + 1j * steps[:, None]).ravel()
    offsets = offsets[compute_cell_mask(offsets, lattice.kind)]
    lenslets = list_lenslets(lattice, thumbnail.shape)

    def sample_cells(shift: complex) -> Array:
        points = lattice.map_to_pixels(lenslets[:, None] + offsets + shift)
        cells = ndimage.map_coordinates(smoothed, [points.imag, points.real], order=1, cval=0)
        return np.maximum(cells, 0)

    def score_shift(shift: complex) -> float:
        cells = sample_cells(shift)
        # Cells that differ only by a gain have rank 1.
        energies = np.linalg.eigvalsh(cells @ cells.T)
        spread = np.average(abs(2 * offsets) ** 2, weights=cells.sum(0) + 1e-30)
        return energies[-1] / (energies.sum() + 1e-30) - CENTRING_WEIGHT * spread

    coarse_steps = np.arange(-CELL_SIZE // 2, CELL_SIZE // 2, 2) / CELL_SIZE
    shift = max((coarse_steps + 1j * coarse_steps[:, None]).ravel(), key=score_shift)
    cell = sample_cells(shift).sum(0)
    lit = shift + offsets[cell > cell.min() + LIGHT_THRESHOLD * np.ptp(cell)]
    # An array that is centred on the sensor gives the position of the optical axis.
    if len(lit) and not compute_cell_mask(1.1 * lit, lattice.kind).all():
        shift = complex(lit.real.min() + lit.real.max(), lit.imag.min() + lit.imag.max()) / 2
        return complex(lattice.map_to_pixels(np.array(shift)))
    return frame_centre
