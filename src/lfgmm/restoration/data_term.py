"""The data step of the general solver: regularised least squares, as directly as H allows.

For an estimate z with residual r = y - Hz, the minimiser of |y - Hx|² + μ |x - z|² is z + c, with

    c = (H'H + μI)⁻¹ H' r = H' (HH' + μI)⁻¹ r.

A `CorrectionSolver` maps (r, μ) to c. All arrays have a channel axis.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import fft, ndimage

from lfgmm.core.conjugate_gradients import solve_conjugate_gradients
from lfgmm.core.types import Array, Shape
from lfgmm.operators import Blur, Operator

type CorrectionSolver = Callable[[Array, float], Array]

IMAGE_AXES = (2, 3)
MAX_IMAGE_COUNT = 16  # coupled images: the preconditioner holds the square of this per pixel
MAX_ITERATION_COUNT = 16
TOLERANCE = 0.01  # of the initial residual; the next outer iteration corrects the remainder


def create_correction_solver(operator: Operator) -> CorrectionSolver:
    """Choose the fastest solver that applies to `operator`."""
    if type(operator) is Blur and _is_symmetric(operator.psf):
        eigenvalues = _compute_cosine_spectrum(operator.psf, operator.input_shape[2:4])
        return partial(_solve_symmetric_blur, eigenvalues[..., None].astype(np.float32))
    if operator.reach is not None and operator.uniform:
        image_count = math.prod(operator.output_shape[:2]) if operator.mixes_views else 1
        if operator.reach == 0 or image_count <= MAX_IMAGE_COUNT:
            return _ShiftInvariantSolver(operator)
    return partial(_solve_normal_equations, operator, _estimate_normal_diagonal(operator))


def _is_symmetric(kernels: Array) -> bool:
    """Tell whether kernels (..., y, x) are even about their centre pixel on both axes."""
    tolerance = 1e-6 * abs(kernels).max()
    return all(
        kernels.shape[axis] % 2 and abs(kernels - np.flip(kernels, axis)).max() <= tolerance
        for axis in (-2, -1)
    )


def _compute_cosine_spectrum(kernels: Array, size: Shape) -> Array:
    """Return the DCT-II eigenvalues (..., y, x) of symmetric, centred kernels (..., y, x)."""
    vertical, horizontal = (
        np.cos(np.outer(np.arange(length) * np.pi / length, np.arange(taps) - taps // 2))
        for length, taps in zip(size, kernels.shape[-2:], strict=True)
    )
    return vertical @ kernels @ horizontal.T


def _solve_symmetric_blur(eigenvalues: Array, residual: Array, weight: float) -> Array:
    """Solve exactly: the DCT diagonalises a symmetric convolution with mirrored borders."""
    response = eigenvalues / (eigenvalues**2 + np.float32(weight))
    correction = np.empty_like(residual)
    for view in np.ndindex(residual.shape[:2]):  # a single view fits the CPU cache
        spectrum = fft.dctn(residual[view], axes=(0, 1))
        correction[view] = fft.idctn(spectrum * response, axes=(0, 1), overwrite_x=True)
    return correction


def _compute_fourier_spectrum(kernels: Array, size: Shape) -> Array:
    """Return the `rfft2` eigenvalues of centred kernels (..., y, x), for images of `size`."""
    vertical, horizontal = (
        np.exp(-2j * np.pi * np.outer(frequencies, np.arange(taps) - taps // 2))
        for frequencies, taps in zip(
            (fft.fftfreq(size[0]), fft.rfftfreq(size[1])), kernels.shape[-2:], strict=True
        )
    )
    return vertical @ kernels @ horizontal.T


def _measure_gram_kernels(operator: Operator) -> Array:
    """Return HH' as convolution kernels between the n coupled output images, (n, n, y, x).

    They are impulse responses, so this covers every composition of shift-invariant operators.
    """
    radius = math.ceil(2 * (operator.reach or 0) / operator.scale)
    grid = operator.input_shape[:2] if operator.mixes_views else (1, 1)
    image_count = math.prod(operator.output_shape[:2]) if operator.mixes_views else 1
    size = (2 * radius + 1) * operator.scale
    probe = operator.on_patch(tuple(slice(0, n) for n in (*grid, size, size)), image_count)
    impulses = np.zeros(probe.output_shape)
    impulses[:, :, radius, radius] = np.eye(image_count).reshape(*impulses.shape[:2], -1)
    responses = probe.forward(probe.adjoint(impulses)).reshape(image_count, *impulses.shape[2:])
    return np.moveaxis(responses, -1, 1)


class _ShiftInvariantSolver:
    """Solves (HH' + μI) u = r with one n x n matrix per pixel, or else per frequency.

    The first is exact. The second is exact except at the borders, so it preconditions conjugate
    gradients: by the DCT for symmetric kernels, and by the zero-padded FFT for others.
    """

    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        kernels = _measure_gram_kernels(operator)
        size = operator.output_shape[2:4]
        self._fft_size = None
        if operator.reach == 0:
            spectrum = kernels
        elif _is_symmetric(kernels):
            spectrum = _compute_cosine_spectrum(kernels, size)
        else:
            self._fft_size = tuple(fft.next_fast_len(n + kernels.shape[-1], True) for n in size)
            spectrum = _compute_fourier_spectrum(kernels, self._fft_size)
        self._gram_spectrum = np.moveaxis(spectrum, (0, 1), (2, 3))

    def __call__(self, residual: Array, weight: float) -> Array:
        operator = self._operator
        inverse = np.linalg.inv(self._gram_spectrum + weight * np.eye(self._gram_spectrum.shape[3]))
        inverse = inverse.astype(np.float32 if self._fft_size is None else np.complex64)
        if operator.reach == 0:
            return operator.adjoint(_multiply_images(inverse, residual))
        dual = solve_conjugate_gradients(
            lambda images: operator.forward(operator.adjoint(images)) + weight * images,
            residual,
            np.zeros_like(residual),
            MAX_ITERATION_COUNT,
            precondition=partial(self._precondition, inverse),
            tolerance=TOLERANCE,
        )
        return operator.adjoint(dual)

    def _precondition(self, inverse: Array, images: Array) -> Array:
        if self._fft_size is None:
            spectrum = _multiply_images(inverse, fft.dctn(images, axes=IMAGE_AXES, norm="ortho"))
            return fft.idctn(spectrum, axes=IMAGE_AXES, norm="ortho", overwrite_x=True)
        spectrum = _multiply_images(inverse, fft.rfft2(images, self._fft_size, IMAGE_AXES))
        padded = fft.irfft2(spectrum, self._fft_size, IMAGE_AXES, overwrite_x=True)
        return padded[:, :, : images.shape[2], : images.shape[3]]


def _multiply_images(matrices: Array, images: Array) -> Array:
    """Multiply the n coupled images of (row, column, y, x, channel) by matrices (y, x, n, n)."""
    image_count = matrices.shape[-1]
    if image_count == 1:
        return images * matrices[..., 0]
    coupled = np.moveaxis(images.reshape(image_count, *images.shape[2:]), 0, 2)
    return np.moveaxis(matrices @ coupled, 2, 0).reshape(images.shape)


def _estimate_normal_diagonal(operator: Operator) -> Array:
    """Estimate the local mean of the diagonal of H'H, which is E[(H'w)²] for random signs w."""
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), operator.output_shape)
    diagonal = ndimage.uniform_filter(operator.adjoint(signs) ** 2, 15, axes=IMAGE_AXES)
    return diagonal.clip(1e-3 * diagonal.mean())


def _solve_normal_equations(
    operator: Operator, diagonal: Array, residual: Array, weight: float
) -> Array:
    """Solve (H'H + μI) c = H'r by conjugate gradients with a Jacobi preconditioner."""
    return solve_conjugate_gradients(
        lambda lf: operator.adjoint(operator.forward(lf)) + weight * lf,
        operator.adjoint(residual),
        np.zeros_like(diagonal),
        MAX_ITERATION_COUNT,
        diagonal + np.float32(weight),
        tolerance=TOLERANCE,
    )
