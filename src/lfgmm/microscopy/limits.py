"""The limits on the size of a volume."""

import math

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.memory import get_memory
from lfgmm.core.types import Array, Shape

MAX_SLICE_COUNT = 1024
MAX_VOXEL_COUNT = 2**29
MAX_MEMORY_FRACTION = 0.8
BYTES_PER_VOXEL = 40  # the float32 volumes that an iteration holds at once, with their margins


def check_volume_size(shape: Shape, matrix_bytes: int, size_parameter: str) -> None:
    """Refuse a volume beyond the limits. `size_parameter` names the argument for its y and x."""
    voxel_count = math.prod(shape)
    required_bytes = matrix_bytes + BYTES_PER_VOXEL * voxel_count
    max_bytes = MAX_MEMORY_FRACTION * get_memory().total
    if shape[0] > MAX_SLICE_COUNT or voxel_count > MAX_VOXEL_COUNT or required_bytes > max_bytes:
        raise ParameterError(
            f"a volume of shape {shape} has {voxel_count:,} voxels and requires "
            f"{required_bytes / 1e9:,.1f} GB; the limits are {MAX_SLICE_COUNT:,} slices, "
            f"{MAX_VOXEL_COUNT:,} voxels and {max_bytes / 1e9:.1f} GB. Reduce the slices or ",
            Parameter(size_parameter),
        )


def check_depth_list(z: ArrayLike) -> Array:
    """Return `z` as a float array if it is strictly monotonic and not too long."""
    depths = np.asarray(z, float)
    if depths.ndim != 1 or not 1 <= depths.size <= MAX_SLICE_COUNT:
        raise ParameterError(
            Parameter("z"), f" must list 1 to {MAX_SLICE_COUNT} depths, got shape {depths.shape}"
        )
    steps = np.diff(depths) if np.isfinite(depths).all() else np.zeros(1)
    if not ((steps > 0).all() or (steps < 0).all()):
        raise ParameterError(
            Parameter("z"), f" must be finite and strictly monotonic, got {depths}"
        )
    return depths
