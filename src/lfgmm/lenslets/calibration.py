"""Choosing and verifying the lattice of a frame or a flat field."""

import math
import warnings
from dataclasses import replace

import numpy as np
from scipy import ndimage

from lfgmm.core.types import Array, Shape
from lfgmm.lenslets.integer_lattice import create_integer_lattice, detect_integer_lattice
from lfgmm.lenslets.lattice import ROW_STEPS, Lattice
from lfgmm.lenslets.lattice_fitting import fit_lattice, measure_coverage
from lfgmm.lenslets.unsupported_frames import (
    MIN_FOURIER_PITCH,
    check_conventional_pitch,
    check_fourier_discs,
)

PITCH_TOLERANCE = 1.12  # the factor by which a nominal pitch may be wrong
SPOT_PERIOD_TOLERANCE = 1.4  # the factor by which defocused spots may differ from the pitch
MAX_CALIBRATION_SIZE = 4096  # pixels; only the centre of a larger frame is analysed
LOG_OFFSET = 0.03  # of the range; the logarithm weights dim regions equally, down to this level
MIN_COVERAGE = 0.5  # real frames of extended specimens have over 0.7, and sparse ones under 0.4
MIN_CONTRAST = 0.25  # lenslet centre minus corner, in standard deviations of the logarithmic image
MIN_RADIAL_FRACTION = 0.6  # of the variance of the mean lenslet, if nothing else implies lenslets
MAX_MISFIT = 0.3  # sparse frames with the true lattice had up to 0.24, and wrong minima more
MAX_DRIFT = 0.25  # pixels; a lattice this close to an integer one everywhere is that one
MAX_SPECIMEN_DRIFT = 0.25  # pitches: the bias that a specimen out of focus can cause
MAX_UNSTATED_ANGLE = 10  # degrees; a checkerboard is a lattice at 45
MAX_SPARSE_PITCH = 64
MAX_LIT_FRACTION = 0.3  # of the pixels of a sparse frame


def estimate_lattice(
    image: Array, nominal_pitch: float | None = None, *, is_lenslet_image: bool = True
) -> Lattice | None:
    """Return the lattice of (y, x, channel), or None if there is none.

    `is_lenslet_image` is False if the image may equally be a photo or a mosaic.
    """
    margins = [max(length - MAX_CALIBRATION_SIZE, 0) // 2 for length in image.shape[:2]]
    crop = image[tuple(slice(margin, margin + MAX_CALIBRATION_SIZE) for margin in margins)]
    grey = np.einsum("yxc->yx", crop, dtype=np.float32, casting="unsafe")
    samples = grey.ravel()[:: max(grey.size // 2**18, 1) | 1]
    low, high = np.quantile(samples, [0.02, 0.9995])
    if min(grey.shape) < 8 or high <= low:
        return None
    feature = np.log(np.clip((grey - low) / (high - low), 0, 1, dtype=np.float32) + LOG_OFFSET)
    check_fourier_discs(feature)
    pitch_range = _get_range(nominal_pitch, PITCH_TOLERANCE)

    def move_to_image(lattice: Lattice) -> Lattice:
        return replace(lattice, origin=tuple(np.add(lattice.origin, margins)))

    peak_lattice = fit_lattice(feature, (0, math.inf))
    is_extended = peak_lattice and measure_coverage(feature, peak_lattice) >= MIN_COVERAGE
    if peak_lattice and is_extended:
        contrast, radial_fraction = _measure_mean_lenslet(feature, peak_lattice)
        is_unambiguous = (
            radial_fraction > MIN_RADIAL_FRACTION
            and peak_lattice.pitch < MIN_FOURIER_PITCH
            and (peak_lattice.kind == "hexagonal" or abs(peak_lattice.angle) < MAX_UNSTATED_ANGLE)
        )
        if contrast > MIN_CONTRAST and (is_lenslet_image or is_unambiguous):
            check_conventional_pitch(peak_lattice.pitch, image.shape)
            is_near = pitch_range[0] <= peak_lattice.pitch <= pitch_range[1]
            return _snap_lattice(move_to_image(peak_lattice), image.shape) if is_near else None
    lattice = detect_integer_lattice(image)
    if lattice and pitch_range[0] <= lattice.pitch <= pitch_range[1]:
        return lattice
    if peak_lattice and not is_extended and peak_lattice.pitch < MAX_SPARSE_PITCH:
        if nominal_pitch is None:
            pitch_range = _get_range(peak_lattice.pitch, SPOT_PERIOD_TOLERANCE)
        tilings = [
            create_integer_lattice(pitch, (-margins[0], -margins[1]))
            for pitch in range(math.ceil(max(pitch_range[0], 3)), math.floor(pitch_range[1]) + 1)
            if not any(length % pitch for length in image.shape[:2])
        ]
        lattice = _estimate_sparse_lattice(grey, pitch_range, tilings)
        return lattice and move_to_image(lattice)
    return None


def prefer_rectified_lattice(lattice: Lattice, image: Array) -> Lattice:
    """Return the integer lattice that tiles a specimen's `image`, if `lattice` is a biased copy."""
    tiling = create_integer_lattice(round(lattice.pitch))
    edge_drift = abs(math.radians(lattice.angle)) * max(image.shape[:2]) / 2
    is_rectified = (
        lattice != tiling
        and edge_drift < 1
        and not any(length % tiling.pitch for length in image.shape[:2])
        and _measure_drift(lattice, tiling, image.shape) < MAX_SPECIMEN_DRIFT * tiling.pitch
        and detect_integer_lattice(image) == tiling
    )
    return tiling if is_rectified else lattice


def _get_range(value: float | None, factor: float) -> tuple[float, float]:
    return (0, math.inf) if value is None else (value / factor, value * factor)


def _measure_mean_lenslet(feature: Array, lattice: Lattice) -> tuple[float, float]:
    """Return the mean lenslet's contrast, and the fraction of its variance that is radial."""
    y, x = np.random.default_rng(0).integers(feature.shape, size=(2**16, 2)).T
    points = lattice.map_from_pixels(x + 1j * y)
    row_step = ROW_STEPS[lattice.kind]
    rows = np.floor(points.imag / row_step.imag) + np.array([[0], [1]])
    offsets = points - rows * row_step
    offsets -= np.rint(offsets.real)
    offsets = np.where(abs(offsets[0]) < abs(offsets[1]), *offsets)
    values = (feature[y, x] - feature.mean()) / feature.std()

    def compute_explained_variance(labels: Array) -> float:
        counts = np.maximum(np.bincount(labels), 1)
        return float(np.sum(np.bincount(labels, values) ** 2 / counts))

    cells = (12 * (offsets.real + 1)).astype(int) * 24 + (12 * (offsets.imag + 1)).astype(int)
    radii = abs(offsets)
    inner_radius, outer_radius = np.quantile(radii, [0.3, 0.85])
    contrast = values[radii <= inner_radius].mean() - values[radii >= outer_radius].mean()
    radial_variance = compute_explained_variance((16 * radii).astype(int))
    return float(contrast), radial_variance / max(compute_explained_variance(cells), 1e-30)


def _snap_lattice(lattice: Lattice, size: Shape) -> Lattice:
    """Return the integer lattice that `lattice` approximates, if any: it needs no interpolation."""
    pitch = round(lattice.pitch)
    corner = np.rint(np.subtract(lattice.origin, (pitch - 1) / 2)) % pitch
    snapped = create_integer_lattice(pitch, tuple(corner))
    return snapped if _measure_drift(lattice, snapped, size) <= MAX_DRIFT else lattice


def _measure_drift(measured: Lattice, integer_lattice: Lattice, size: Shape) -> float:
    """Return the greatest distance in pixels between corresponding lenslets of two lattices."""
    if measured.kind != integer_lattice.kind:
        return math.inf
    shift = np.round(integer_lattice.map_from_pixels(np.array(complex(*measured.origin[::-1]))))
    corners = np.array([0, size[1]]) + 1j * np.array([[0], [size[0]]])
    drifts = integer_lattice.map_to_pixels(measured.map_from_pixels(corners) + shift) - corners
    return float(abs(drifts).max())


def _estimate_sparse_lattice(
    grey: Array, pitch_range: tuple[float, float], tilings: list[Lattice]
) -> Lattice | None:
    """Return the lattice of a frame that is mostly background; `tilings` are preferred."""
    smoothed = ndimage.gaussian_filter(grey, 0.8)
    background = np.median(smoothed)
    sigma = np.sqrt(2 * np.mean(np.square(np.minimum(smoothed - background, 0))))
    is_lit = smoothed > background + max(4 * sigma, 0.002 * (smoothed.max() - background))
    signal = is_lit * np.maximum(grey - background, 0)
    if not 4 * pitch_range[0] ** 2 < np.count_nonzero(signal) < MAX_LIT_FRACTION * signal.size:
        return None
    from lfgmm.lenslets.sparse_lattice import SparseFrame  # scipy.optimize is slow to import

    frame = SparseFrame(signal)
    for tiling in tilings:
        if frame.measure_misfit(tiling) < MAX_MISFIT:
            return tiling
    misfit, lattice = frame.search_lattices(pitch_range)[0]
    if misfit >= MAX_MISFIT:
        return None
    warnings.warn(
        f"the frame shows only a few sources, so its {lattice} may be wrong by a few percent; "
        "calibrate on a flat field for an accurate one",
        stacklevel=2,
    )
    return lattice
