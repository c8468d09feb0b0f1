"""Samples of the noise: combinations of the aligned views in which the scene cancels.

A contrast is a unit vector of weights over the views. It leaves the variance and the spectrum of
the noise as they are, provided that it was chosen on other pixels. So each half of a block selects
the contrasts for the other half: those in which it has the least energy. They cancel sub-pixel
parallax, aliasing, gloss and differences of exposure.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from lfgmm.core.types import Array
from lfgmm.noise.blocks import BLOCK_SIZE

PATCH_SIZE = BLOCK_SIZE // 2
# Of the contrasts, in each of two sets. The rest holds the scene; 1 / 6 is noisier and no lower.
CONTRAST_FRACTION = 1 / 3


class Residuals(NamedTuple):
    """Patches of noise in two sets of contrasts: the quietest, and the next ones as a control.

    With fewer than three views, or in blocks that are not of full size, the two sets are equal.

    Attributes
    ----------
    observed : array, (patch, view, channel, y, x)
    values : array, (2, patch, contrast, channel, y, x)
    loadings : array, (2, patch, view)
        The fraction of each view's variance in that of `values`.
    """

    observed: Array
    values: Array
    loadings: Array

    @property
    def has_spectrum(self) -> bool:
        """Whether `values` are full patches with the spatial spectrum of the noise."""
        return self.observed.shape[1] > 1 and self.observed.shape[3:] == (PATCH_SIZE, PATCH_SIZE)


def compute_residuals(blocks: Array) -> Residuals:
    """Cancel the scene in the valid views' blocks (block, view, channel, y, x)."""
    block_count, view_count = blocks.shape[:2]
    if view_count == 1:
        values = np.stack([_compute_second_differences(blocks)] * 2)
        return Residuals(blocks, values, np.ones((2, block_count, 1)))
    basis = linalg.helmert(view_count).astype(np.float32)  # orthogonal to the mean of the views
    centred = blocks - blocks.mean(1, keepdims=True)
    if blocks.shape[3:] != (BLOCK_SIZE, BLOCK_SIZE):
        values = np.stack([np.einsum("kv,bvcyx->bkcyx", basis, centred)] * 2)
        return Residuals(blocks, values, np.full((2, block_count, view_count), 1 / view_count))

    halves = _split_diagonals(centred)
    patch_shape = halves.shape[4:]
    vectors = basis @ halves.reshape(block_count, 2, view_count, -1)
    covariances = np.matmul(vectors, vectors.mT, dtype=np.float64)
    axes = np.linalg.eigh(covariances)[1].mT[:, ::-1].astype(np.float32)  # from the other half
    count = max(int((view_count - 1) * CONTRAST_FRACTION), 1)
    contrasts = np.stack([axes[:, :, :count], axes[:, :, : 2 * count][:, :, -count:]])
    contrasts = np.ascontiguousarray(contrasts)  # so that BLAS multiplies them
    values = (contrasts @ vectors).reshape(2, block_count, 2, count, 2, *patch_shape)
    return Residuals(
        _split_diagonals(blocks).swapaxes(2, 3).reshape(-1, view_count, *patch_shape),
        values.swapaxes(3, 4).reshape(2, -1, count, *patch_shape),
        np.mean((contrasts @ basis) ** 2, 3).reshape(2, -1, view_count).repeat(2, 1),
    )


def _split_diagonals(blocks: Array) -> Array:
    """Return the quadrants of each block as (block, diagonal, view, quadrant, channel, y, x)."""
    quadrants = blocks.reshape(*blocks.shape[:3], 2, PATCH_SIZE, 2, PATCH_SIZE)
    return quadrants[:, :, :, [[0, 1], [0, 1]], :, [[0, 1], [1, 0]]].transpose(2, 0, 3, 1, 4, 5, 6)


def _compute_second_differences(blocks: Array) -> Array:
    """Return a residual for a single view: it has white noise's variance, but not its spectrum."""
    if max(blocks.shape[3:]) <= 2:
        return np.zeros_like(blocks)
    for axis in (3, 4):
        if blocks.shape[axis] > 2:
            padding = [(1, 1) if other == axis else (0, 0) for other in range(5)]
            blocks = np.pad(np.diff(blocks, 2, axis), padding, "edge") / np.float32(6**0.5)
    return blocks
