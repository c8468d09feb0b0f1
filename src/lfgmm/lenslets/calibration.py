"""Estimating the lattice of a frame or a flat field.

The boundary between two lenslets is darker than their centres or, in a rectified image without
shading, a step. The spectrum of that feature gives candidate lattices. One is accepted only if the
mean lenslet is centred and symmetric, and if enough of the frame agrees with its phase.
"""

import math
from dataclasses import replace

import numpy as np

from lfgmm.core.types import Array, Shape
from lfgmm.imaging.resampling import average_blocks
from lfgmm.io.layouts.lenslets import split_lenslets
from lfgmm.lenslets.harmonics import find_candidate_lattices, fit_lattice, measure_mean_lenslet
from lfgmm.lenslets.lattice import ROW_STEPS, Lattice

PITCH_TOLERANCE = 1.12  # the factor by which a nominal pitch may be wrong
MAX_REFINEMENT = 0.005  # of a pitch that a camera states; Lytro's are within 0.0005
MAX_CALIBRATION_SIZE = 4096  # pixels; only the centre of a larger frame is analysed
LOG_OFFSET = 0.03  # of the range; the logarithm weights dim regions equally, down to this level
JPEG_LUMA = (0.299, 0.587, 0.114)  # other weights mix in the interpolated chroma of JPEG blocks
CANDIDATE_COUNT = 4
TILING_PITCHES = range(3, 65)
MAX_DRIFT = 0.25  # pixels; a lattice this close to an integer one everywhere is that one
MAX_STEP_DRIFT = 1.5  # the same for steps, which occur only where the scene has texture
# A defocused point gives spots that drift by one pitch across its footprint. So a fit must cover
# nearly all of the frame, or have enough support: the number of lenslets that agree with it, times
# the square of their fraction. With a wrong pitch, simulated beads reached 0.81 and 320.
FULL_COVERAGE = 0.85
MIN_SUPPORT = 400
MIN_AGREEMENT = 0.2  # noise has 0.06
# The fundamentals' amplitude in the logarithm. Real frames have over 0.03; rounding after an
# enlargement leaves a faint pattern of the same regularity.
MIN_SHADING = 0.01
MIN_SYMMETRY = 0.78  # a real rectified frame had 0.80
MIN_SPARSE_SYMMETRY = 0.9  # wrong tilings of simulated beads had up to 0.89
MIN_SPARSE_PITCH = 6  # a smaller one has too few harmonics for that test
MIN_SIGNIFICANCE = 5  # the fundamentals' amplitude, in standard errors of white noise
MIN_MODULATION = 0.12  # that amplitude over the mean light above the background; real frame: 0.14
# 360 enlarged and compressed photos had at most 0.017, and 24 real lenslet images 0.016 to 4.
MIN_PARALLAX = 0.02
MAX_SHADING = 0.15  # of an image whose lattice comes from steps, in its standard deviations
PARALLAX_BLOCK_SIZE = 6  # lenslets
# Without a stated layout: a checkerboard is a lattice at 45 degrees, and a mosaic a coarse one.
MAX_UNSTATED_ANGLE = 10
MAX_UNSTATED_PITCH = 50


def estimate_lattice(
    image: Array, nominal_pitch: float | None = None, *, is_lenslet_image: bool = True
) -> Lattice | None:
    """Return the lattice of (y, x, channel), or None if the pixels do not determine one.

    `is_lenslet_image` is False if the image may equally be a photo or a mosaic.
    """
    grey, corner = _crop_grey(image)
    logarithm = _compute_logarithm(grey)
    if logarithm is None:
        return None
    # These have no fitted parameter, so that a few sources suffice to verify them.
    tilings = [
        Lattice(pitch, tuple((pitch - 1) / 2 - corner))
        for pitch in TILING_PITCHES
        if not any(length % pitch or length < 4 * pitch for length in image.shape[:2])
    ]
    if fit := _search_lattice(logarithm, is_shading=True):
        lattice = _select_lattice(logarithm, tilings, fit)
    else:  # the light of a few sources sums to a uniform pupil, but only on the linear scale
        lattice = _select_lattice(grey, [t for t in tilings if t.pitch >= MIN_SPARSE_PITCH], None)
    if lattice is None:
        smoothness = _compute_smoothness(logarithm)
        fit = _search_lattice(smoothness, is_shading=False)
        lattice = _select_lattice(smoothness, tilings, fit, min_modulation=0)
        if lattice is None or _measure_parallax(logarithm, lattice) < MIN_PARALLAX:
            return None
    is_upright = lattice.kind == "hexagonal" or abs(lattice.angle) < MAX_UNSTATED_ANGLE
    is_plausible = is_lenslet_image or (is_upright and lattice.pitch < MAX_UNSTATED_PITCH)
    pitch_error = abs(math.log(lattice.pitch / (nominal_pitch or lattice.pitch)))
    is_near = pitch_error <= math.log(PITCH_TOLERANCE)
    return _translate_lattice(lattice, corner) if is_plausible and is_near else None


def refine_lattice(image: Array, nominal: Lattice) -> Lattice | None:
    """Fit the lattice of (y, x, channel) near `nominal`. Return None if the pixels disagree."""
    grey, corner = _crop_grey(image)
    logarithm = _compute_logarithm(grey)
    if logarithm is None:
        return None
    lattice, agreement, _ = fit_lattice(logarithm, nominal)
    if agreement < MIN_AGREEMENT or abs(lattice.pitch / nominal.pitch - 1) > MAX_REFINEMENT:
        return None
    # The origin stays on the same lenslet, because its row determines the pixel grid of the views.
    lattice = _translate_lattice(lattice, corner)
    point = lattice.map_from_pixels(np.array(complex(*nominal.origin[::-1])))
    row_step = ROW_STEPS[lattice.kind]
    row_start = row_step * np.rint(point.imag / row_step.imag)
    origin = lattice.map_to_pixels(row_start + np.rint((point - row_start).real))
    return replace(lattice, origin=(float(origin.imag), float(origin.real)))


def get_integer_corner(lattice: Lattice) -> tuple[int, ...] | None:
    """Return the first pixel of the first lenslet, if all lenslets consist of whole pixels."""
    pitch = lattice.pitch
    corner = np.subtract(lattice.origin, (pitch - 1) / 2) % pitch
    is_integer = not (pitch % 1 or (corner % 1).any()) and lattice == Lattice(pitch, lattice.origin)
    return tuple(map(int, corner)) if is_integer else None


def _crop_grey(image: Array) -> tuple[Array, Array]:
    """Return the brightness of the central crop, and the crop's corner."""
    corner = np.maximum(np.subtract(image.shape[:2], MAX_CALIBRATION_SIZE), 0) // 2
    crop = image[tuple(slice(start, start + MAX_CALIBRATION_SIZE) for start in corner)]
    weights = np.array(JPEG_LUMA if image.shape[2] == 3 else np.ones(image.shape[2]), np.float32)
    return np.einsum("yxc,c->yx", crop, weights, dtype=np.float32, casting="unsafe"), corner


def _compute_logarithm(grey: Array) -> Array | None:
    """Return the logarithm of the brightness above the black level, or None without contrast."""
    samples = grey.ravel()[:: max(grey.size // 2**18, 1) | 1]
    low, high = np.quantile(samples, [0.02, 0.9995])
    if low == 0 < high:  # a masked region must not hide the sensor's offset
        offset = np.quantile(samples[samples > 0], 0.02)
        low = offset if offset < high / 2 else low
    if min(grey.shape) < 8 or high <= low:
        return None
    values = grey.clip(np.float32(low), np.float32(high))
    values += np.float32(LOG_OFFSET * (high - low) - low)
    values /= np.float32(high - low)
    return np.log(values, out=values)


def _compute_smoothness(image: Array) -> Array:
    """Return minus the sum of each pixel's differences from its neighbours, as square roots."""
    smoothness = np.zeros_like(image)
    for values, result in ((image, smoothness), (image.T, smoothness.T)):
        steps = np.sqrt(abs(values[1:] - values[:-1]))
        result[1:] -= steps
        result[:-1] -= steps
    return smoothness


def _search_lattice(feature: Array, *, is_shading: bool) -> Lattice | None:
    """Return the first fit to the strongest spectral peaks that the frame supports."""
    for candidate in find_candidate_lattices(feature)[:CANDIDATE_COUNT]:
        lattice, agreement, active_fraction = fit_lattice(feature, candidate)
        coverage = agreement * active_fraction
        support = agreement**2 * coverage * feature.size / lattice.pitch**2
        is_extended = agreement >= MIN_AGREEMENT and support >= MIN_SUPPORT
        if is_extended or coverage >= FULL_COVERAGE or not is_shading:
            lattice = _snap_lattice(
                lattice, feature.shape, MAX_DRIFT if is_shading else MAX_STEP_DRIFT
            )
            amplitude, symmetry = measure_mean_lenslet(feature, lattice)
            if amplitude > is_shading * MIN_SHADING * active_fraction and symmetry > MIN_SYMMETRY:
                return lattice
    return None


def _select_lattice(
    feature: Array,
    tilings: list[Lattice],
    fit: Lattice | None,
    min_modulation: float = MIN_MODULATION,
) -> Lattice | None:
    """Return the tiling with the strongest symmetric mean lenslet, or else `fit`.

    A specimen out of focus biases the fit, so a tiling needs only half of its amplitude.
    """
    if fit:
        min_amplitude = measure_mean_lenslet(feature, fit)[0] / 2
    else:
        block_means = average_blocks(feature, max(min(feature.shape) // 12, 1))
        signal = block_means.mean() - np.quantile(block_means, 0.1)
        sigma = np.median(abs(feature[::3, ::3] - np.median(feature[::3, ::3]))) / 0.6745
        min_amplitude = max(min_modulation * signal, MIN_SIGNIFICANCE * sigma / feature.size**0.5)
    lattice = fit
    for tiling in tilings:
        amplitude, symmetry = measure_mean_lenslet(feature, tiling)
        if amplitude > min_amplitude and symmetry > (MIN_SYMMETRY if fit else MIN_SPARSE_SYMMETRY):
            lattice, min_amplitude = tiling, amplitude
    return lattice


def _translate_lattice(lattice: Lattice, offset: Array) -> Lattice:
    return replace(lattice, origin=tuple(np.add(lattice.origin, offset)))


def _snap_lattice(lattice: Lattice, size: Shape, max_drift: float) -> Lattice:
    """Return the integer lattice that `lattice` approximates, if any: it needs no interpolation."""
    pitch = round(lattice.pitch)
    corner = np.rint(np.subtract(lattice.origin, (pitch - 1) / 2))
    snapped = Lattice(pitch, tuple(corner + (pitch - 1) / 2))
    corners = np.array([0, size[1]]) + 1j * np.array([[0], [size[0]]])
    drift = abs(snapped.map_to_pixels(lattice.map_from_pixels(corners)) - corners).max()
    is_integer = lattice.kind == "square" and drift <= max_drift
    return Lattice(pitch, tuple(corner % pitch + (pitch - 1) / 2)) if is_integer else lattice


def _measure_parallax(image: Array, lattice: Lattice) -> float:
    """Return the evidence that the cells of an integer lattice are lenslets, not blocks of a photo.

    In a photo, also an enlarged or compressed one, two adjacent pixels differ less than two that
    are a cell apart. Across the boundary of two lenslets, parallax makes them differ more. The
    result is the relative excess, summed over the blocks of lenslets that have one.
    """
    corner = get_integer_corner(lattice)
    if corner is None:
        return 0.0
    views = split_lenslets(image[..., None], (int(lattice.pitch),) * 2, corner)[..., 0]
    if views.mean((2, 3)).std() > MAX_SHADING * image.std():  # spots, whose period is no pitch
        return 0.0
    differences = np.zeros((2, views.shape[2] - 1, views.shape[3] - 1))
    for first, last, following in (
        (views[:, 0], views[:, -1], np.s_[:, :-1, 1:]),
        (views[0], views[-1], np.s_[:, 1:, :-1]),
    ):
        differences[0] += abs(first[following] - last[:, :-1, :-1]).sum(0)
        for view in (first, last):
            differences[1] += abs(view[following] - view[:, :-1, :-1]).sum(0) / 2
    for axis in (1, 2):
        starts = np.arange(0, differences.shape[axis], PARALLAX_BLOCK_SIZE)
        differences = np.add.reduceat(differences, starts, axis)
    adjacent, distant = differences
    return float(np.maximum(adjacent - distant, 0).sum() / max(distant.sum(), 1e-30))
