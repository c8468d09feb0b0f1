"""Sub-label refinement by a thin plate, which continues slanted planes across blank regions."""

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import splu

from lfgmm.core.types import Array

# Disparity is in labels here. These values were tuned on four of the benchmark scenes.
MAX_SURFACE_STEP = 1  # between adjacent cells; the plate is cut at larger ones
BENDING_WEIGHT = 20.0
BLANK_BENDING_WEIGHT = 1200.0  # where the costs' curvature is below BLANK_CURVATURE
BLANK_CURVATURE = 0.02
TENSION_WEIGHT = 0.01
LABEL_WEIGHT = 1e-4  # keeps a surface without evidence at its label
CURVATURE_RANGE = (0.004, 0.3)
BOUNDARY_WEIGHT = 0.1  # of the costs beside a discontinuity
OCCLUDED_WEIGHT = 0.02  # of the costs where a nearer surface hides some views
OCCLUSION_RADIUS = 6  # cells
MAX_UPDATE = 3
ITERATION_COUNT = 3

# Cell offsets (dy, dx) and coefficients of each finite difference.
type Stencil = tuple[tuple[tuple[int, int], ...], tuple[float, ...]]
BENDING_STENCILS: tuple[Stencil, ...] = (
    (((0, 0), (0, 1), (0, 2)), (1, -2, 1)),
    (((0, 0), (1, 0), (2, 0)), (1, -2, 1)),
    (((0, 0), (0, 1), (1, 0), (1, 1)), (2**0.5, -(2**0.5), -(2**0.5), 2**0.5)),
)
TENSION_STENCILS: tuple[Stencil, ...] = ((((0, 0), (0, 1)), (1, -1)), (((0, 0), (1, 0)), (1, -1)))


def fit_thin_plate(costs: Array, labels: Array, spacing: float) -> Array:
    """Return fractional labels (2 * y, 2 * x) that are piecewise smooth and minimize `costs`.

    `costs` (y, x, label) and `labels` (y, x) sample every second pixel, and the plate's cells
    every fourth. Adjacent labels differ by `spacing` pixels in the farthest view.
    """
    height, width = labels.shape
    padded = np.pad(costs, [(0, height % 2), (0, width % 2), (0, 0)], "edge")
    cell_costs = padded[::2, ::2] + padded[1::2, ::2] + padded[::2, 1::2] + padded[1::2, 1::2]
    initial = labels[::2, ::2].astype(float)
    weights = _compute_data_weights(labels, spacing)
    below, centre, above = (_sample_costs(cell_costs, initial + step) for step in (-1.5, 0, 1.5))
    curvature = (below - 2 * centre + above) / 1.5**2
    # Noise makes single cells' curvature negative; their neighbourhood's mean is not.
    minimum, maximum = CURVATURE_RANGE
    local_curvature = ndimage.uniform_filter(curvature.clip(-maximum, maximum), 7).clip(minimum)
    hessian = weights * np.maximum(local_curvature, 0.8 * curvature)
    support = ndimage.uniform_filter(hessian.clip(0, maximum), 7)
    stiffness = BENDING_WEIGHT + BLANK_BENDING_WEIGHT / (1 + (support / BLANK_CURVATURE) ** 2)

    matrix = sparse.diags_array(hessian.ravel() + LABEL_WEIGHT)
    for offsets, coefficients in BENDING_STENCILS:
        matrix += _build_penalty(initial, offsets, coefficients, stiffness)
    for offsets, coefficients in TENSION_STENCILS:
        matrix += _build_penalty(
            initial, offsets, coefficients, np.full_like(initial, TENSION_WEIGHT)
        )
    factorization = splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    surface = initial
    for _ in range(ITERATION_COUNT):
        below, above = (_sample_costs(cell_costs, surface + step) for step in (-1, 1))
        rhs = hessian * surface - weights * (above - below) / 2 + LABEL_WEIGHT * initial
        surface = factorization.solve(rhs.ravel()).reshape(initial.shape)
        surface = surface.clip(initial - MAX_UPDATE, initial + MAX_UPDATE)
    return _upsample_surface(surface.astype(np.float32), labels)


def _sample_costs(costs: Array, labels: Array) -> Array:
    labels = labels.clip(0, costs.shape[2] - 1.001)
    lower = labels.astype(np.intp)
    below, above = (np.take_along_axis(costs, lower[..., None] + i, 2)[..., 0] for i in (0, 1))
    return below + (labels - lower) * (above - below)


def _compute_data_weights(labels: Array, spacing: float) -> Array:
    """Distrust cells whose costs an occlusion edge dominates: the edge belongs to the near side."""
    is_boundary = ndimage.morphological_gradient(labels, 5)[::2, ::2] > MAX_SURFACE_STEP
    cells = labels[::2, ::2]
    is_occluded = np.zeros(cells.shape, bool)
    for radius in range(1, OCCLUSION_RADIUS + 1):
        # The occluder's parallax must cover the distance, less the 6 pixels that the filters add.
        min_step = max(2.5 + 0.7 * radius, (4 * radius - 6) / spacing)
        is_occluded |= ndimage.maximum_filter(cells, 2 * radius + 1) - cells > min_step
    return np.select([is_occluded, is_boundary], [OCCLUDED_WEIGHT, BOUNDARY_WEIGHT], 1)


def _build_penalty(
    labels: Array,
    offsets: tuple[tuple[int, int], ...],
    coefficients: tuple[float, ...],
    weights: Array,
) -> sparse.csr_array:
    """Return DᵀWD for one finite difference D, wherever its cells lie on one surface."""
    indices = np.arange(labels.size).reshape(labels.shape)
    height, width = (labels.shape - np.max(offsets, 0)).clip(0)
    columns = np.stack([indices[y : y + height, x : x + width].ravel() for y, x in offsets], 1)
    columns = columns[np.ptp(labels.take(columns), axis=1) <= MAX_SURFACE_STEP]
    values = np.sqrt(weights.take(columns[:, :1])) * coefficients
    row_starts = np.arange(len(columns) + 1) * len(offsets)
    shape = (len(columns), labels.size)
    difference = sparse.csr_array((values.ravel(), columns.ravel(), row_starts), shape)
    return difference.T @ difference


def _upsample_surface(surface: Array, labels: Array) -> Array:
    """Interpolate bilinearly between those cells that are on the same surface as the pixel."""
    pixel_labels = labels.repeat(2, 0).repeat(2, 1).astype(np.float32)
    axes = []
    for length, cell_count in zip(pixel_labels.shape, surface.shape, strict=True):
        lower, fraction = np.divmod(np.arange(length, dtype=np.float32) / 4 - 0.25, 1)
        indices = (lower.astype(np.intp) + np.arange(2)[:, None]).clip(0, cell_count - 1)
        axes.append(list(zip(indices, (1.001 - fraction, 0.001 + fraction), strict=True)))
    total = 1e-9 * pixel_labels
    total_weight = np.full_like(total, 1e-9)
    for rows, row_weights in axes[0]:
        for columns, column_weights in axes[1]:
            cell_labels = labels[2 * rows][:, 2 * columns]
            is_same_surface = abs(cell_labels - pixel_labels) <= MAX_SURFACE_STEP
            weight = np.outer(row_weights, column_weights) * is_same_surface
            total += weight * surface[rows][:, columns]
            total_weight += weight
    return total / total_weight
