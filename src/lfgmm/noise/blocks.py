"""Blocks of pixels that are aligned across the views, from which the noise is estimated."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lfgmm.core.types import Array
from lfgmm.core.view_stack import ViewStack
from lfgmm.stereo.sweep import CostVolume, compute_integer_shifts

BLOCK_SIZE = 16  # pixels across a block, which is aligned at one disparity
MIN_BLOCK_COUNT = 5  # one feature in all of 2x2 blocks looks like stripes or a noisy view


class AlignedBlocks(NamedTuple):
    """`pixels` (block, view, channel, y, x) from one `ViewStack`, with its other attributes."""

    pixels: Array
    valid_view_mask: Array
    window: tuple[slice, ...]


def sample_blocks(stack: ViewStack, cost_volume: CostVolume, max_count: int) -> AlignedBlocks:
    """Take up to `max_count` blocks from a tile."""
    views = stack.pixels
    size = np.minimum(BLOCK_SIZE, views.shape[1:3])
    corners = _select_corners(stack, size, max_count)
    quadrant_centres = size * np.array([[1, 1], [1, 3], [3, 1], [3, 3]]) // 4
    centres = (corners + quadrant_centres[:, None]).mT
    costs = [cost_volume.get_costs(y, x, np.zeros(2)) for y, x in centres]
    disparities = cost_volume.candidates[np.sum(costs, 0).argmin(0)]
    corners = corners[:, None] - compute_integer_shifts(disparities, stack.view_offsets)
    # Translating a block equally in all views keeps it aligned at the border of the frame.
    max_corner = views.shape[1:3] - size
    underflow = corners.min(1, keepdims=True).clip(None, 0)
    overflow = (corners.max(1, keepdims=True) - max_corner).clip(0)
    tops, lefts = (corners - underflow - overflow).clip(0, max_corner).transpose(2, 0, 1)
    blocks = sliding_window_view(views, tuple(size), (1, 2))[np.arange(len(views)), tops, lefts]
    blocks = np.ascontiguousarray(blocks)  # its channels were innermost, which slows each reduction
    return AlignedBlocks(blocks, stack.valid_view_mask, stack.window)


def find_dense_blocks(pixels: Array) -> Array:
    """Mark the blocks (block, view, ...) in which most values differ from the previous view's.

    The others are saturated or have few photons, and show only the scene's correlations.
    """
    return np.mean(pixels != np.roll(pixels, 1, 1), tuple(range(1, pixels.ndim))) > 0.5


def _select_corners(stack: ViewStack, size: Array, max_count: int) -> Array:
    """Select block corners (block, 2) at random, but so that sparse objects are among them."""
    valid_indices = np.flatnonzero(stack.valid_view_mask)
    reference = stack.pixels[valid_indices[abs(stack.view_offsets[valid_indices]).sum(1).argmin()]]
    # Blocks overlap rather than leave a margin, which in a small view is much of the scene.
    starts = [
        np.linspace(0, length - step, -(-length // step)).astype(np.intp)
        for length, step in zip(reference.shape, size, strict=False)
    ]
    corners = np.stack(np.meshgrid(*starts, indexing="ij"), 2).reshape(-1, 2)
    blocks = sliding_window_view(reference, tuple(size), (0, 1))[*corners.T]
    blocks = blocks.reshape(len(corners), -1)
    priorities = np.random.default_rng(0).random(len(corners)) + (np.ptp(blocks, axis=1) == 0)
    priorities[np.argsort(-blocks.mean(1), kind="stable")[: max_count // 16]] = -1
    return corners[np.argsort(priorities, kind="stable")[:max_count]]
