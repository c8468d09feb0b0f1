"""Samples of the noise: the residual of each view after regression on the other views."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lfgmm.core.types import Array
from lfgmm.core.view_stack import ViewStack
from lfgmm.stereo.sweep import CostVolume, compute_integer_shifts

BLOCK_SIZE = 16  # pixels across a block, which is assumed to have one disparity
MIN_REGRESSION_SIZE = 64  # pixels in a block


class ResidualBlocks(NamedTuple):
    """Aligned blocks (block, view, channel, y, x) and their residuals, from one `ViewStack`."""

    observed: Array
    residuals: Array
    valid_view_mask: Array
    window: tuple[slice, ...]
    grid: tuple[int, int]

    @property
    def has_spectrum(self) -> bool:
        """Whether the residuals are full blocks with the spatial spectrum of the noise."""
        is_full_size = self.residuals.shape[3:] == (BLOCK_SIZE, BLOCK_SIZE)
        return bool(is_full_size and self.valid_view_mask.sum() > 1)


def sample_residuals(stack: ViewStack, cost_volume: CostVolume, max_count: int) -> ResidualBlocks:
    """Take up to `max_count` blocks from a tile.

    Each view's block is regressed on the 3x3 shifts of the mean of all aligned views. That
    explains sub-pixel parallax, gain and blur, so that texture does not remain in the residual.
    """
    views = stack.pixels
    size = np.minimum(BLOCK_SIZE, views.shape[1:3])
    corners = _select_corners(stack, size, max_count)
    y, x = (corners + size // 2).T
    disparities = cost_volume.get_best_disparity(y, x, np.zeros(2))
    corners = corners[:, None] - compute_integer_shifts(disparities, stack.view_offsets)
    # Translating a block equally in all views keeps it aligned at the border of the frame.
    max_corner = views.shape[1:3] - size
    underflow = corners.min(1, keepdims=True).clip(None, 0)
    overflow = (corners.max(1, keepdims=True) - max_corner).clip(0)
    tops, lefts = (corners - underflow - overflow).clip(0, max_corner).transpose(2, 0, 1)
    blocks = sliding_window_view(views, tuple(size), (1, 2))[np.arange(len(views)), tops, lefts]
    blocks = np.ascontiguousarray(blocks)  # its channels were innermost, which slows each reduction
    if stack.valid_view_mask.sum() == 1:
        residuals = _compute_second_differences(blocks)
    else:
        residuals = _regress_on_mean(blocks, stack.valid_view_mask)
    return ResidualBlocks(blocks, residuals, stack.valid_view_mask, stack.window, stack.grid)


def _select_corners(stack: ViewStack, size: Array, max_count: int) -> Array:
    """Select block corners (block, 2) at random, but so that sparse objects are among them."""
    valid_indices = np.flatnonzero(stack.valid_view_mask)
    reference = stack.pixels[valid_indices[abs(stack.view_offsets[valid_indices]).sum(1).argmin()]]
    blocks = sliding_window_view(reference, tuple(size), (0, 1))[:: size[0], :: size[1]]
    corners = np.indices(blocks.shape[:2]).reshape(2, -1).T * size
    blocks = blocks.reshape(len(corners), -1)
    priorities = np.random.default_rng(0).random(len(corners)) + (np.ptp(blocks, axis=1) == 0)
    priorities[np.argsort(-blocks.mean(1), kind="stable")[: max_count // 16]] = -1
    return corners[np.argsort(priorities, kind="stable")[:max_count]]


def _regress_on_mean(blocks: Array, valid_view_mask: Array) -> Array:
    """Return the residuals, scaled to the variance of the noise."""
    block_count, view_count, channel_count, height, width = blocks.shape
    pixel_count = height * width
    mean = blocks[:, valid_view_mask].mean(1)
    targets = blocks.reshape(block_count, view_count, channel_count, -1).transpose(0, 2, 1, 3)
    variance_fraction = 1 - 1 / valid_view_mask.sum()  # the mean contains each view's own noise
    if pixel_count < MIN_REGRESSION_SIZE:
        residuals = targets - mean.reshape(block_count, channel_count, 1, -1)
    else:
        padded = np.pad(mean, ((0, 0), (0, 0), (1, 1), (1, 1)), "edge")
        regressors = sliding_window_view(padded, (height, width), (2, 3))
        regressors = regressors.reshape(block_count, channel_count, 9, -1)
        regressors = regressors - regressors.mean(-1, keepdims=True)
        basis = np.linalg.qr(regressors.swapaxes(-1, -2))[0]
        residuals = targets - targets.mean(-1, keepdims=True)
        residuals -= residuals @ basis @ basis.swapaxes(-1, -2)
        variance_fraction *= 1 - 10 / pixel_count
    residuals = residuals.transpose(0, 2, 1, 3).reshape(blocks.shape)
    return residuals / np.float32(variance_fraction**0.5)


def _compute_second_differences(blocks: Array) -> Array:
    """Return a residual for a single view: it has white noise's variance, but not its spectrum."""
    if max(blocks.shape[3:]) <= 2:
        return np.zeros_like(blocks)
    for axis in (3, 4):
        if blocks.shape[axis] > 2:
            padding = [(1, 1) if other == axis else (0, 0) for other in range(5)]
            blocks = np.pad(np.diff(blocks, 2, axis), padding, "edge") / np.float32(6**0.5)
    return blocks


def compute_cell_means(blocks: Array) -> Array:
    """Reduce (block, view, channel, y, x) to (cell, view, channel); a small block is one cell."""
    if blocks.shape[3:] != (BLOCK_SIZE, BLOCK_SIZE):
        return blocks.mean((3, 4), dtype=np.float64)
    halves = np.repeat(np.eye(2, dtype=np.float32), BLOCK_SIZE // 2, 0) * 2 / BLOCK_SIZE
    means = blocks.reshape(-1, BLOCK_SIZE**2) @ np.kron(halves, halves)
    means = np.moveaxis(means.reshape(*blocks.shape[:3], 4), 3, 1)
    return means.reshape(-1, *blocks.shape[1:3]).astype(np.float64)
