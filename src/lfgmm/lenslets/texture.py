"""The Lambertian part of a light field: one image and its disparity, fitted to all raw samples.

A sample at offset u under the lenslet at x sees the texture at x + d u. The texture is bilinear on
a grid finer than the lenslets, and minimises the weighted squared error of the samples plus its
weighted squared second differences. Each of those is weighted by the inverse of its local energy,
so the texture is smooth along edges and in uniform regions. Points are x + iy in texels.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy import ndimage, sparse

from lfgmm.core.conjugate_gradients import solve_conjugate_gradients
from lfgmm.core.jit import compile_kernel
from lfgmm.core.types import Array
from lfgmm.imaging.colour import to_grey
from lfgmm.lenslets.samples import RaySamples
from lfgmm.lenslets.sampling import ROW_SPACING, resample_hexagonal_rows
from lfgmm.lenslets.sensor import get_disc_columns, get_disc_rows

OVERSAMPLING = 2  # texels per pixel of a view
MARGIN = 2  # pixels of a view around it; the first lenslet lies 0.6 before the first pixel
# Rows are luma and two chroma axes; the matrix is orthogonal.
OPPONENT_BASIS = np.float32([[1, 1, 1], [1, 0, -1], [1, -2, 1]] / np.sqrt([[3], [2], [6]]))
DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))
# These values were tuned on rendered scenes, and those for chroma on real specular edges too.
REWEIGHTING_COUNT = 2
ITERATION_COUNT = 16  # of conjugate gradients, after each reweighting
CHROMA_BLUR = 1.0  # pixels, for the initial estimate
ENERGY_BLUR = 1.5  # texels
# The prior's weight is a sum of three variances, divided by the energy of the second difference.
NOISE_WEIGHT = 0.3
MISFIT_WEIGHT = 2.0  # on the residuals' variance beyond the noise
ENERGY_WEIGHT = 0.015  # on the local energy, to which the error of the disparity is proportional
# The least energy, as fractions of the noise's variance and of the mean over the directions.
MIN_NOISE_FRACTION = 0.02
MIN_ENERGY_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class Texture:
    """An image (y, x, colour) of the scene from the centre of the aperture, with its geometry.

    `disparity` is (2, y, x) on the same grid, in texels per sensor pixel: the map, and its maximum
    over the neighbourhood from which an occluder can come.
    """

    image: Array
    disparity: Array

    def render_view(self, offset: complex) -> Array:
        """Return the view (y, x, colour) at `offset`, x + iy in sensor pixels along the lattice."""
        size = [length // OVERSAMPLING - 2 * MARGIN for length in self.image.shape[:2]]
        view = np.empty((*size, 3), np.float32)
        _render_view(self.image, self.disparity, offset, view)
        return view


def fit_texture(
    samples: RaySamples, central_view: Array, disparity: Array
) -> tuple[Texture, RaySamples]:
    """Return the texture and the residuals, from a rough view and its disparity."""
    search_size = 2 * int(np.ptp(disparity) * samples.frame.radius) + 3
    maps = [disparity, ndimage.maximum_filter(disparity, search_size)]
    disparity = OVERSAMPLING * np.stack([_enlarge(values, cv2.INTER_LINEAR) for values in maps])
    # The rough view's finest chroma is aliasing, which the prior would take for edges.
    blurred = cv2.GaussianBlur(central_view, (0, 0), CHROMA_BLUR)
    image = _enlarge(blurred + to_grey(central_view - blurred)[..., None], cv2.INTER_CUBIC)
    rays = _get_rays(samples)
    residuals = np.zeros_like(samples.values)
    variances = np.full(samples.frame.centres.shape, samples.sigma**2, np.float32)
    sums = np.zeros((*image.shape, 6), np.float32)
    _accumulate_normal_equations(disparity, *rays, sums)
    rhs, *bands = np.ascontiguousarray(sums.reshape(-1, 3, 6).T)
    width = image.shape[1]
    gram = _build_symmetric_matrix(
        dict(zip((0, 1, width - 1, width, width + 1), bands, strict=True))
    )
    for _ in range(REWEIGHTING_COUNT):
        variance = resample_hexagonal_rows(variances[..., None], samples.frame.row_shifts)
        variance = _enlarge(np.maximum(variance[..., 0], samples.sigma**2), cv2.INTER_LINEAR)
        image = _solve_normal_equations(gram, rhs, image, variance, samples.sigma**2)
        _compute_residuals(image, disparity, *rays, residuals, variances)
    return Texture(image, disparity), replace(samples, values=residuals)


def _solve_normal_equations(
    gram: sparse.dia_array, rhs: Array, image: Array, variance: Array, noise: float
) -> Array:
    """Improve `image`. `variance` (y, x) is that of the samples about it, and includes `noise`."""
    height, width, _ = image.shape
    solution = OPPONENT_BASIS @ image.reshape(-1, 3).T
    prior = _build_prior(solution.reshape(3, height, width), variance, noise)

    def apply_matrix(values: Array) -> Array:
        data_term = (gram @ (OPPONENT_BASIS.T @ values).ravel()).reshape(3, -1)
        return OPPONENT_BASIS @ data_term + (prior @ values.ravel()).reshape(3, -1)

    diagonal = (
        OPPONENT_BASIS**2 @ gram.diagonal().reshape(3, -1) + prior.diagonal().reshape(3, -1) + 1e-6
    )
    solution = solve_conjugate_gradients(
        apply_matrix, OPPONENT_BASIS @ rhs, solution, ITERATION_COUNT, diagonal
    )
    return (solution.T @ OPPONENT_BASIS).reshape(height, width, 3)


def _enlarge(image: Array, interpolation: int) -> Array:
    """Interpolate a view to the texture's grid."""
    size = [OVERSAMPLING * (length + 2 * MARGIN) for length in image.shape[1::-1]]
    matrix = OVERSAMPLING * np.array([[1.0, 0, MARGIN], [0, 1, MARGIN]])
    return cv2.warpAffine(image, matrix, size, flags=interpolation, borderMode=cv2.BORDER_REPLICATE)


def _get_rays(samples: RaySamples) -> tuple[Array, Array, Array, float, complex, Array, Array]:
    """Return the arguments that describe the samples to the kernels."""
    frame = samples.frame
    rows, columns = np.indices(frame.centres.shape)
    positions = (columns + frame.row_shifts[:, None] - 0.5) / ROW_SPACING + 1j * rows
    positions = OVERSAMPLING * (positions + MARGIN * (1 + 1j))
    rotation = complex(np.exp(-1j * np.radians(frame.lattice.angle)))
    return (
        frame.colours,
        frame.centres,
        positions,
        frame.radius,
        rotation,
        samples.values,
        samples.weights,
    )


def _build_symmetric_matrix(bands: dict[int, Array]) -> sparse.dia_array:
    """Build a matrix from its upper diagonals, whose element i is in row i."""
    size = bands[0].size
    offsets = [*bands, *(-offset for offset in bands if offset)]
    data = np.zeros((len(offsets), size), np.float32)
    for values, offset in zip(data, offsets, strict=True):
        start = max(offset, 0)
        values[start:] = bands[abs(offset)].ravel()[: size - start]
    return sparse.dia_array((data, offsets), (size, size))


def _build_prior(planes: Array, variance: Array, noise: float) -> sparse.dia_array:
    """Build the prior's precision matrix from an estimate (opponent colour, y, x)."""
    _, height, width = planes.shape
    values = planes.ravel()
    steps = [dy * width + dx for dy, dx in DIRECTIONS]
    energies = np.zeros((len(steps), 3, height, width), np.float32)
    for energy, step in zip(energies, steps, strict=True):
        differences = values[: -2 * step] - 2 * values[step:-step] + values[2 * step :]
        energy.ravel()[step:-step] = differences**2
        energy[:, [0, -1]] = energy[:, :, [0, -1]] = 0
        energy[1] = (energy[1] + energy[2]) / 2
        energy[0], energy[1:] = (cv2.GaussianBlur(e, (0, 0), ENERGY_BLUR) for e in energy[:2])
    mean_energy = energies.mean(0)
    error_variance = NOISE_WEIGHT * noise + MISFIT_WEIGHT * (variance - noise)
    error_variance += ENERGY_WEIGHT * mean_energy.sum(0)
    min_energy = MIN_NOISE_FRACTION * noise + MIN_ENERGY_FRACTION * mean_energy
    bands = {0: np.zeros_like(values)}
    for energy, step in zip(energies, steps, strict=True):
        weights = error_variance / (energy + min_energy)
        weights[:, [0, -1]] = weights[:, :, [0, -1]] = 0
        weights = weights.ravel()
        following = np.roll(weights, -step)
        bands[0] += 4 * weights + following + np.roll(weights, step)
        bands[step] = -2 * (weights + following)
        bands[2 * step] = following
    return _build_symmetric_matrix(bands)


@compile_kernel(fastmath=True)
def _get_cell(point: complex, height: int, width: int) -> tuple[int, int, float, float]:
    """Return the first texel of the bilinear cell around `point`, and the position within it."""
    y = min(max(point.imag, 0.0), height - 1.001)
    x = min(max(point.real, 0.0), width - 1.001)
    return int(y), int(x), y - int(y), x - int(x)


@compile_kernel(fastmath=True)
def _trace_ray(disparity: Array, position: complex, offset: complex) -> complex:
    """Return the point of the texture that a ray sees.

    Two fixed-point steps from the nearest possible surface reach the occluder if it covers the
    ray. A ray that the centre of the aperture does not see gets the background beside it.
    """
    _, height, width = disparity.shape
    estimate = disparity[1, int(position.imag), int(position.real)]
    for _ in range(2):
        i, j, _, _ = _get_cell(position + estimate * offset + (0.5 + 0.5j), height, width)
        estimate = disparity[0, i, j]
    return position + estimate * offset


@compile_kernel(fastmath=True)
def _interpolate_texture(image: Array, point: complex, colour: int) -> float:
    i, j, dy, dx = _get_cell(point, image.shape[0], image.shape[1])
    top = image[i, j, colour] + dx * (image[i, j + 1, colour] - image[i, j, colour])
    bottom = image[i + 1, j, colour] + dx * (image[i + 1, j + 1, colour] - image[i + 1, j, colour])
    return top + dy * (bottom - top)


@compile_kernel(fastmath=True, error_model="numpy")
def _accumulate_normal_equations(
    disparity: Array,
    colours: Array,
    centres: Array,
    positions: Array,
    radius: float,
    rotation: complex,
    values: Array,
    weights: Array,
    sums: Array,
) -> None:
    """Add to `sums` (y, x, colour, 6) the right-hand side and five diagonals of the Gram matrix."""
    for row in range(centres.shape[0]):
        for column in range(centres.shape[1]):
            centre = centres[row, column]
            for y in get_disc_rows(centre, radius):
                for x in get_disc_columns(centre, radius, y):
                    offset = (complex(x, y) - centre) * rotation
                    point = _trace_ray(disparity, positions[row, column], offset)
                    i, j, dy, dx = _get_cell(point, sums.shape[0], sums.shape[1])
                    weight = weights[y, x]
                    if abs(point.imag - i - dy) + abs(point.real - j - dx) > 0.01:
                        continue  # outside the texture
                    colour = colours[y & 1, x & 1]
                    taps = ((1 - dy) * (1 - dx), (1 - dy) * dx, dy * (1 - dx), dy * dx)
                    for a in range(2):
                        for b in range(2):
                            tap = taps[2 * a + b]
                            sums[i + a, j + b, colour, 0] += weight * tap * values[y, x]
                            sums[i + a, j + b, colour, 1] += weight * tap * tap
                        sums[i + a, j, colour, 2] += weight * taps[2 * a] * taps[2 * a + 1]
                        sums[i, j + a, colour, 4] += weight * taps[a] * taps[2 + a]
                    sums[i, j + 1, colour, 3] += weight * taps[1] * taps[2]
                    sums[i, j, colour, 5] += weight * taps[0] * taps[3]


@compile_kernel(fastmath=True, error_model="numpy")
def _compute_residuals(
    image: Array,
    disparity: Array,
    colours: Array,
    centres: Array,
    positions: Array,
    radius: float,
    rotation: complex,
    values: Array,
    weights: Array,
    residuals: Array,
    variances: Array,
) -> None:
    """Fill `residuals`, and their weighted mean square under each lenslet, `variances`."""
    for row in range(centres.shape[0]):
        for column in range(centres.shape[1]):
            centre = centres[row, column]
            total = 0.0
            for y in get_disc_rows(centre, radius):
                for x in get_disc_columns(centre, radius, y):
                    offset = (complex(x, y) - centre) * rotation
                    point = _trace_ray(disparity, positions[row, column], offset)
                    prediction = _interpolate_texture(image, point, colours[y & 1, x & 1])
                    residuals[y, x] = values[y, x] - prediction
                    total += weights[y, x] * (values[y, x] - prediction) ** 2
            variances[row, column] = total / (np.pi * radius**2)


@compile_kernel(fastmath=True)
def _render_view(image: Array, disparity: Array, offset: complex, view: Array) -> None:
    for y in range(view.shape[0]):
        for x in range(view.shape[1]):
            point = _trace_ray(disparity, OVERSAMPLING * complex(x + MARGIN, y + MARGIN), offset)
            for colour in range(3):
                view[y, x, colour] = _interpolate_texture(image, point, colour)
