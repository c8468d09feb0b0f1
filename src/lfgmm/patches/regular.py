"""Patches on a regular grid, at the same position in every view."""

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.core.lightfield import as_float, as_light_field, check_shape
from lfgmm.core.types import Array, Shape
from lfgmm.core.validation import check_count


def corners(shape: Shape, size: int = 16, stride: int = 4) -> list[tuple[int, int]]:
    """List the top-left pixels of the patches that `extract` returns, row by row.

    Parameters
    ----------
    shape : tuple
        The shape of the light field.
    size, stride : int
        As for `extract`.

    Returns
    -------
    list of (y, x)
    """
    size = check_count(size, "size")
    stride = check_count(stride, "stride")
    if stride > size:
        raise ValueError(f"stride {stride} leaves gaps between patches of size {size}; lower it")
    max_starts = [max(length - size, 0) for length in shape[2:4]]
    ys, xs = ([*range(0, max_start, stride), max_start] for max_start in max_starts)
    return [(y, x) for y in ys for x in xs]


def extract(lf: ArrayLike, size: int = 16, stride: int = 4) -> Array:
    """Extract overlapping patches from a light field.

    Parameters
    ----------
    lf : array, (row, column, y, x[, channel])
        The light field.
    size : int
        The height and width of a patch, limited to those of the views.
    stride : int
        Pixels between patches. The last patch of each row and column is aligned with the edge.

    Returns
    -------
    float32 array, (patch, row, column, size, size[, channel])
    """
    lf = as_float(as_light_field(lf))
    return np.stack(
        [lf[:, :, y : y + size, x : x + size] for y, x in corners(lf.shape, size, stride)]
    )


def aggregate(patches: ArrayLike, shape: Shape, stride: int = 4) -> Array:
    """Assemble patches, averaging their overlaps: the inverse of `extract`.

    Parameters
    ----------
    patches : array, (patch, row, column, size, size[, channel])
        Patches in the order of `extract`.
    shape : tuple
        The shape of the light field.
    stride : int
        The stride that they were extracted with.

    Returns
    -------
    float32 array of that shape
    """
    patches = as_float(patches)
    shape = check_shape(shape)
    size = max((*patches.shape[3:5], stride))
    patch_corners = corners(shape, size, stride)
    expected = (
        len(patch_corners),
        *shape[:2],
        min(size, shape[2]),
        min(size, shape[3]),
        *shape[4:],
    )
    if patches.shape != expected:
        raise ValueError(
            f"a light field of shape {shape} at stride {stride} has patches of shape {expected}, "
            f"got {patches.shape}; pass the shape and stride that they were extracted with"
        )
    accumulator = PatchAccumulator(shape)
    for patch, corner in zip(patches, patch_corners, strict=True):
        accumulator.add_patch(patch, corner)
    return accumulator.compute_mean()


class PatchAccumulator:
    """A running mean of overlapping patches, for callers that cannot hold them all at once."""

    def __init__(self, shape: Shape) -> None:
        self._sum = np.zeros(shape, np.float32)
        self._count = np.zeros(shape[2:4] + (1,) * len(shape[4:]), np.float32)

    def add_patch(self, patch: Array, corner: tuple[int, int]) -> None:
        """Add a patch (row, column, y, x[, channel]) whose top-left pixel is `corner`."""
        ys, xs = (
            slice(start, start + length)
            for start, length in zip(corner, patch.shape[2:4], strict=True)
        )
        self._sum[:, :, ys, xs] += patch
        self._count[ys, xs] += 1

    def compute_mean(self) -> Array:
        """Return the mean of the patches added so far."""
        return self._sum / self._count
