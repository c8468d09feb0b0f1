"""The depth probability map, and the marginalization of codes over it (Equations 5, 9 and 10)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.core.jit import compile_kernel
from lfgmm.core.types import Array
from lfgmm.dnb.layers import Layer
from lfgmm.imaging.resampling import evaluate_cubic_kernel

# Tuned on rendered and benchmark scenes. Shifts are in pixels of the outermost view.
LEVEL_SPACING = 0.2  # the shift between adjacent depth levels where the disparity is constant
POSITION_UNCERTAINTY = 4.5  # pixels; times the gradient of the shift, it widens the spacing
MAX_SHIFT_ERROR = 0.5  # between a level and the source's disparity, beyond which it is hidden
LEVEL_RADIUS = 3  # levels on each side, per unit of temperature; the others hold under 6%
PHASE_COUNT = 64  # sub-pixel positions in the table of interpolation weights
_CUBIC_TABLE = evaluate_cubic_kernel(
    np.arange(-1, 3) - np.arange(PHASE_COUNT)[:, None] / PHASE_COUNT
).astype(np.float32)


class MarginalCodes(NamedTuple):
    """Sums over the visible shifts of each patch of a new view, weighted by their probability.

    `codes` and `assignments` are (patch, atom), and `means` is (patch, channel). `visibility`
    (patch,) is the sum of those probabilities; the remainder belongs to hidden shifts.
    """

    codes: Array
    assignments: Array
    means: Array
    visibility: Array


def depth_probability(depth: ArrayLike, levels: ArrayLike, softness: float = 1.0) -> Array:
    """Distribute each pixel's depth over levels, by the derivative of the sigmoid.

    Parameters
    ----------
    depth : array
        Depth or disparity, of any shape.
    levels : sequence of float
        In the same unit.
    softness : float
        The scale of the sigmoid, in that unit.

    Returns
    -------
    float32 array, (level, ...)
        Probabilities that sum to 1 at each pixel.
    """
    if not softness > 0:
        raise ValueError(f"softness must be above zero, got {softness!r}")
    differences = np.subtract.outer(np.asarray(levels, np.float32), np.asarray(depth, np.float32))
    distances = abs(differences) / np.float32(softness)
    # Relative to the nearest level, so that a depth far from all of them does not underflow.
    derivatives = np.exp(distances.min(0) - distances) / (1 + np.exp(-distances)) ** 2
    return derivatives / derivatives.sum(0)


def compute_depth_levels(
    disparity: Array, gradient: Array, min_spacing: float, temperature: float
) -> tuple[Array, Array]:
    """Return the candidate disparities (level, patch) around `disparity`, and their probabilities.

    The levels are farther apart where the map has a large `gradient`, because an error in its
    position is then a large error in disparity.
    """
    spacing = np.hypot(np.float32(min_spacing), POSITION_UNCERTAINTY * gradient)
    radius = round(LEVEL_RADIUS * temperature)
    level_offsets = np.arange(-radius, radius + 1, dtype=np.float32)[:, None]
    probabilities = depth_probability([0], level_offsets[:, 0], temperature)
    return disparity + level_offsets * spacing, probabilities


def marginalize_shifts(
    layer: Layer, positions: Array, levels: Array, probabilities: Array, view_offset: Array
) -> MarginalCodes:
    """Apply Equations 9 and 10 to the patches at `positions` (2, patch) of the view at an offset.

    A shift is hidden if it leaves the image, or if the source has another disparity there. Codes
    between pixels are interpolated with Keys' kernel.
    """
    shape = layer.disparity.shape
    coordinates = (positions[:, None] + levels * view_offset[:, None, None]).astype(np.float32)
    nearest = np.rint(coordinates).astype(np.int32)
    clipped = nearest.clip(0, np.array(shape, np.int32)[:, None, None] - 1)
    tolerance = MAX_SHIFT_ERROR / float(abs(view_offset).max()) + (levels[-1] - levels[0]) / 2
    errors = abs(layer.disparity[*clipped] - levels) / tolerance
    weights = probabilities * (2 - errors).clip(0, 1) * (nearest == clipped).all(0)
    patch_count = positions.shape[1]
    result = MarginalCodes(
        np.zeros((patch_count, layer.codes.shape[1]), np.float32),
        np.zeros((patch_count, layer.codes.shape[1]), np.float32),
        np.zeros((patch_count, layer.means.shape[1]), np.float32),
        weights.sum(0),
    )
    source = layer.codes.indptr, layer.codes.indices, layer.codes.data, layer.means
    _mix_codes(coordinates, weights.astype(np.float32), _CUBIC_TABLE, shape, source, result[:3])
    return result


@compile_kernel(fastmath=True)
def _mix_codes(
    coordinates: Array,
    weights: Array,
    table: Array,
    shape: tuple[int, ...],
    source: tuple[Array, ...],
    result: tuple[Array, ...],
) -> None:
    row_starts, atom_indices, values, source_means = source
    codes, assignments, means = result
    height, width = shape
    # Adjacent levels share most of their taps, so the weights are first summed per source pixel.
    pixel_weights = np.zeros(height * width, np.float32)
    pixels = np.empty(16 * len(weights), np.uint32)
    for n in range(len(codes)):
        count = 0
        for level in range(len(weights)):
            if weights[level, n] == 0:
                continue
            top, y_phase = divmod(round(coordinates[0, level, n] * PHASE_COUNT), PHASE_COUNT)
            left, x_phase = divmod(round(coordinates[1, level, n] * PHASE_COUNT), PHASE_COUNT)
            for i in range(4):
                row = min(max(top + i - 1, 0), height - 1) * width
                row_weight = weights[level, n] * table[y_phase, i]
                for j in range(4):
                    pixel = np.uint32(row + min(max(left + j - 1, 0), width - 1))
                    pixels[count] = pixel
                    count += pixel_weights[pixel] == 0
                    pixel_weights[pixel] += row_weight * table[x_phase, j]
        for pixel in pixels[:count]:
            weight = pixel_weights[pixel]
            if weight == 0:
                continue
            pixel_weights[pixel] = 0
            for c in range(means.shape[1]):
                means[n, c] += weight * source_means[pixel, c]
            for entry in range(np.uint64(row_starts[pixel]), np.uint64(row_starts[pixel + 1])):
                atom = np.uint32(atom_indices[entry])
                codes[n, atom] += weight * values[entry]
                assignments[n, atom] += abs(weight)
