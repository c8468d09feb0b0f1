"""Patches that are sheared across the views by their disparity, rounded to whole pixels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lfgmm.core.jit import compile_kernel
from lfgmm.core.types import Array, Shape
from lfgmm.patches.rows import add_weighted_row, copy_row
from lfgmm.stereo.sweep import CostVolume, compute_integer_shifts


@dataclass(frozen=True)
class PatchLayout:
    """The positions of patches in planes (view, y, x) from `pad_planes`.

    `starts` (view, patch) holds the flat index of each patch's first pixel in each view.
    """

    size: int
    starts: Array
    disparities: Array

    def __len__(self) -> int:
        return len(self.disparities)

    def __getitem__(self, indices: Array | slice) -> PatchLayout:
        starts = np.ascontiguousarray(self.starts[:, indices])
        return PatchLayout(self.size, starts, self.disparities[indices])

    def gather(self, planes: Array) -> Array:
        """Copy the patches out of padded planes, as (view, patch, pixel)."""
        patches = np.empty((*self.starts.shape, self.size**2), np.float32)
        _gather_patches(planes, self.starts, (0,) * self.size, patches)
        return patches

    def scatter(self, planes: Array, patches: Array, weights: Array, window: Array) -> None:
        """Add patches to padded planes, times `weights` (view, patch) and `window` (pixel)."""
        _scatter_patches(planes, self.starts, (0,) * self.size, patches, weights, window)


def pad_planes(planes: Array, size: int) -> Array:
    """Pad the last two axes by reflection, so that patches can extend past the border."""
    return np.pad(planes, [(0, 0)] * (planes.ndim - 2) + [(size, size)] * 2, "reflect")


def create_patch_layout(
    cost_volume: CostVolume, view_offsets: Array, shape: Shape, size: int, stride: int, phase: int
) -> PatchLayout:
    """Cover every pixel of views of the given (height, width) with sheared patches.

    A regular grid, offset by `phase`, covers the central view. Points that are occluded in that
    view or outside its frame get patches that are anchored in a view that contains them.
    """
    height, width = shape
    covered = np.zeros((len(view_offsets), height + 2 * size, width + 2 * size), np.float32)
    interior = covered[:, size:-size, size:-size]
    batches = []

    def add_patches(y: Array, x: Array, anchor_offset: Array) -> None:
        disparities = cost_volume.get_best_disparity(y, x, anchor_offset)
        shifts = (
            compute_integer_shifts(disparities, anchor_offset[None])
            - compute_integer_shifts(disparities, view_offsets)
        ).T
        tops = (y + shifts[0] + size - size // 2).clip(0, height + size)
        lefts = (x + shifts[1] + size - size // 2).clip(0, width + size)
        starts = np.ascontiguousarray(tops * (width + 2 * size) + lefts, np.uint32)
        _mark_patches(covered, starts, (0,) * size)
        batches.append((starts, disparities))

    y, x = np.mgrid[-(phase % stride) : height + 1 : stride, -(phase % stride) : width + 1 : stride]
    add_patches(y.ravel(), x.ravel(), np.zeros(2))
    cell_size = (size + 1) // 2
    for view in np.argsort(-abs(view_offsets).sum(1), kind="stable"):
        if not interior[view].all():
            y, x = np.nonzero(interior[view] == 0)
            y, x = np.divmod(np.unique(y // cell_size * width + x // cell_size), width)
            add_patches(
                y * cell_size + cell_size // 2, x * cell_size + cell_size // 2, view_offsets[view]
            )
    starts, disparities = (np.concatenate(arrays, -1) for arrays in zip(*batches, strict=True))
    return PatchLayout(size, starts, disparities)


# The patch size is the length of `size_tuple`, so it is a compile-time constant and loops unroll.
# Unsigned indices avoid Numba's check for negative ones.


@compile_kernel()
def _gather_patches(
    planes: Array, starts: Array, size_tuple: tuple[int, ...], patches: Array
) -> None:
    size = len(size_tuple)
    width = planes.shape[2]
    for view in range(len(planes)):
        source = planes[view].ravel()
        target = patches[view].ravel()
        for patch in range(starts.shape[1]):
            start = starts[view, patch]
            for y in range(size):
                copy_row(size_tuple, target, (patch * size + y) * size, source, start + y * width)


@compile_kernel(fastmath=True)
def _scatter_patches(
    planes: Array,
    starts: Array,
    size_tuple: tuple[int, ...],
    patches: Array,
    weights: Array,
    window: Array,
) -> None:
    size = len(size_tuple)
    width = planes.shape[2]
    for view in range(len(planes)):
        target = planes[view].ravel()
        source = patches[view].ravel()
        for patch in range(starts.shape[1]):
            start = starts[view, patch]
            weight = weights[view, patch]
            for y in range(size):
                row = (patch * size + y) * size
                add_weighted_row(
                    size_tuple, target, start + y * width, source, row, window, y * size, weight
                )


@compile_kernel()
def _mark_patches(planes: Array, starts: Array, size_tuple: tuple[int, ...]) -> None:
    size = len(size_tuple)
    width = planes.shape[2]
    for view in range(len(planes)):
        target = planes[view].ravel()
        for start in starts[view]:
            for y in range(size):
                for x in range(size):
                    target[np.uint64(start + y * width + x)] = 1
