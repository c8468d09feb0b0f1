"""The fit of one Gaussian to a cluster of patches, and the filter that it defines.

The noise is white with variance 1. The constants were tuned on the eight benchmark scenes.
"""

from functools import cache

import numpy as np
from scipy import fft, linalg  # noqa: F401  (Numba calls SciPy's BLAS; load it before limiting it)

from lfgmm.core.jit import compile_kernel
from lfgmm.core.types import Array

PATCH_VARIANCE_WEIGHT = 0.6  # of a coefficient's own square, against its cluster's variance
PILOT_SAMPLE_COUNT = 64  # at least so many patches of the pilot determine the angular axes
MIN_ANGULAR_VARIANCE = 0.003  # of an angular component of the pilot
# The signal variance from which a coefficient gets full covariance, in the noisy patches and in
# the pilot. Weaker coefficients are filtered independently.
MIN_NOISY_VARIANCE = 0.3
MIN_PILOT_VARIANCE = 0.08
MIN_PILOT_ENERGY = 4  # summed over the patches, which binds only in a very small cluster
MIN_PILOT_EIGENVALUE = 0.0125


@compile_kernel()
def _eigh(matrix: Array) -> tuple[Array, Array]:
    # NumPy's computes in float64, at twice the cost, and SciPy's holds the GIL.
    return np.linalg.eigh(matrix)


def compute_principal_axes(samples: Array, min_variance: float = -np.inf) -> tuple[Array, Array]:
    """Return the second moments above `min_variance` of samples (count, dimension), and their axes.

    The moments are in ascending order, and the axes are columns.
    """
    count, dimension = samples.shape
    is_dual = count < dimension and min_variance > 0
    moments = samples @ samples.T if is_dual else samples.T @ samples
    variances, axes = _eigh(moments / np.float32(count))
    first_index = np.searchsorted(variances, min_variance, "right")
    variances = variances[first_index:]
    axes = axes[:, first_index:]
    if is_dual:
        axes = samples.T @ (axes / np.sqrt(variances * count))
    return variances, axes


def filter_cluster(noisy: Array, pilot: Array | None) -> Array:
    """Estimate patches (view, patch, pixel) under a Gaussian fitted to `pilot`, or to themselves.

    A few angular axes contain nearly all of a cluster's signal, and every pixel is a sample of
    them. Projecting on them first makes the Gaussian both cheaper and better conditioned.
    """
    view_count, patch_count, pixel_count = noisy.shape
    guide = noisy if pilot is None else pilot
    # Overlapping patches share pixels, so they count half in the Marchenko-Pastur noise edge.
    noise_edge = (1 + (2 * view_count / patch_count / pixel_count) ** 0.5) ** 2
    samples = noisy if pilot is None else pilot[:, :: max(patch_count // PILOT_SAMPLE_COUNT, 1)]
    _, angular_axes = compute_principal_axes(
        samples.reshape(view_count, -1).T, noise_edge if pilot is None else MIN_ANGULAR_VARIANCE
    )
    if not angular_axes.size:
        return np.zeros_like(noisy)
    angular_axes = np.ascontiguousarray(angular_axes)
    dct = _get_dct_matrix(round(pixel_count**0.5))

    def transform_patches(patches: Array) -> Array:
        """Return the coefficients as (angular axis times frequency, patch)."""
        components = angular_axes.T @ patches.reshape(view_count, -1)
        return (dct.T @ components.reshape(-1, patch_count, pixel_count).mT).reshape(
            -1, patch_count
        )

    coefficients = transform_patches(guide)
    mean = coefficients.mean(1, keepdims=True)
    coefficients -= mean
    if pilot is None:
        filtered = _shrink_singular_values(coefficients)
    else:
        filtered = _apply_wiener_filter(transform_patches(noisy) - mean, coefficients)
    filtered += mean
    components = filtered.reshape(-1, pixel_count, patch_count).mT @ dct.T
    return (angular_axes @ components.reshape(-1, patch_count * pixel_count)).reshape(noisy.shape)


def _shrink_singular_values(noisy: Array) -> Array:
    """Apply Gavish and Donoho's optimal shrinkage to the strong rows of (coefficient, patch)."""
    patch_count = noisy.shape[1]
    signal = (np.vecdot(noisy, noisy) / patch_count - 1 - 1.5 / patch_count**0.5).clip(0)
    filtered = noisy * (signal / (signal + 1))[:, None]
    strong_indices = np.flatnonzero(signal > MIN_NOISY_VARIANCE)
    if len(strong_indices):
        strong = noisy[strong_indices]
        ratio = len(strong) / patch_count
        variances, axes = compute_principal_axes(strong.T, (1 + ratio**0.5) ** 2)
        gains = np.sqrt(((variances - ratio - 1) ** 2 - 4 * ratio).clip(0)) / variances
        filtered[strong_indices] = (axes * gains) @ (axes.T @ strong)
    return filtered


def _apply_wiener_filter(noisy: Array, pilot: Array) -> Array:
    """Apply the LMMSE estimator to (coefficient, patch), with full covariance among strong rows."""
    signal = np.vecdot(pilot, pilot) / pilot.shape[1]
    filtered = noisy * (signal / (signal + 1))[:, None]
    min_variance = max(MIN_PILOT_VARIANCE, MIN_PILOT_ENERGY / pilot.shape[1])
    strong_indices = np.flatnonzero(signal > min_variance)
    if len(strong_indices):
        strong = pilot[strong_indices]
        variances, axes = compute_principal_axes(strong.T, MIN_PILOT_EIGENVALUE)
        variances = (1 - PATCH_VARIANCE_WEIGHT) * variances[:, None]
        variances = variances + PATCH_VARIANCE_WEIGHT * (axes.T @ strong) ** 2
        components = axes.T @ noisy[strong_indices] * (variances / (variances + 1))
        filtered[strong_indices] = axes @ components
    return filtered


@cache
def _get_dct_matrix(size: int) -> Array:
    """Return the orthonormal 2-D DCT as a (pixel, coefficient) matrix."""
    matrix = fft.dct(np.eye(size), norm="ortho")
    return np.kron(matrix, matrix).astype(np.float32)
