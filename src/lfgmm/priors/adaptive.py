"""The adaptive mixture: Gaussians that are fitted to the light field that they denoise.

Inside, views are planes (colour axis, view, y, x) with white noise of variance 1.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lfgmm.core.types import Array
from lfgmm.core.view_stack import ViewStack
from lfgmm.networks.refiner import Refiner
from lfgmm.patches.sheared import PatchLayout, create_patch_layout, pad_planes
from lfgmm.priors.clustering import cluster_patches
from lfgmm.priors.shrinkage import compute_principal_axes, filter_cluster
from lfgmm.stereo.sweep import CostVolume


class Strides(NamedTuple):
    """The patch strides of one pass: on the first colour axis, and on the other two of RGB."""

    main: int
    minor: int


RGB_CHANNEL_COUNT = 3
# These constants, and those of `_compute_aggregation_weights`, were tuned on the eight benchmark
# scenes.
PATCH_SIZE = 5
DENSE_STRIDES = (Strides(2, 2), Strides(2, 2))
SPARSE_STRIDES = (Strides(2, 4), Strides(2, 3))
MAX_DENSE_VIEW_COUNT = 36  # with more views, sparse patches save a third of the time for 0.05 dB
MIN_CLUSTER_CAPACITY = 160  # patches, for up to TYPICAL_VIEW_COUNT views
TYPICAL_VIEW_COUNT = 25
CLUSTER_CAPACITY_PER_VIEW = 13  # more views have more parameters, which need more patches


@dataclass(frozen=True)
class AdaptiveDenoiser:
    """The `Denoiser` of the adaptive mixture, for the tile that `cost_volume` was computed on.

    Attributes
    ----------
    cost_volume : CostVolume
        Gives the disparity by which each patch is sheared.
    refiner : Refiner, optional
        Corrects the mixture's result in the valid views.
    strides : sequence of Strides, optional
        One for each pass of the mixture. The default depends on the number of views.
    """

    cost_volume: CostVolume
    refiner: Refiner | None = None
    strides: Sequence[Strides] | None = None

    def denoise(self, stack: ViewStack, sigma: float) -> Array:
        """Return `stack.pixels` (view, y, x, channel) less noise of standard deviation `sigma`."""
        views = stack.pixels if sigma == 1 else stack.pixels / np.float32(sigma)
        basis = fit_colour_basis(views)
        noisy = basis.to_planes(views)
        default_strides = DENSE_STRIDES if len(views) <= MAX_DENSE_VIEW_COUNT else SPARSE_STRIDES
        strides = self.strides or default_strides
        estimate = apply_mixture(noisy, self.cost_volume, stack.view_offsets, strides)
        if self.refiner is not None:
            valid = slice(None) if stack.valid_view_mask.all() else stack.valid_view_mask
            estimate[:, valid] = self.refiner.refine(
                noisy[:, valid], estimate[:, valid], self.cost_volume, stack.view_offsets[valid]
            )
        denoised = basis.from_planes(estimate)
        return denoised if sigma == 1 else denoised * np.float32(sigma)


class ColourBasis(NamedTuple):
    """A mean colour (channel,) and orthonormal `axes` (channel, axis), the strongest first."""

    mean: Array
    axes: Array

    def to_planes(self, views: Array) -> Array:
        """Convert views (view, y, x, channel) to centred planes (colour axis, view, y, x)."""
        planes = self.axes.T @ views.reshape(-1, len(self.mean)).T
        planes -= (self.mean @ self.axes)[:, None]
        return planes.reshape(-1, *views.shape[:3])

    def from_planes(self, planes: Array) -> Array:
        """Invert `to_planes`."""
        flat = planes.reshape(len(planes), -1) + (self.mean @ self.axes)[:, None]
        return (flat.T @ self.axes.T).reshape(*planes.shape[1:], -1)


def fit_colour_basis(views: Array) -> ColourBasis:
    """Fit the basis that decorrelates horizontal differences of views (view, y, x, channel)."""
    _, _, width, channel_count = views.shape
    sample = views[:: len(views) // 6 + 1, ::2]
    lag = min(4, width - 1)
    differences = (sample[:, :, lag:] - sample[:, :, : width - lag]).reshape(-1, channel_count)
    mean = sample.reshape(-1, channel_count).mean(0, dtype=np.float64).astype(np.float32)
    _, axes = compute_principal_axes(differences)
    return ColourBasis(mean, np.ascontiguousarray(axes[:, ::-1]))


def apply_mixture(
    noisy: Array,
    cost_volume: CostVolume,
    view_offsets: Array,
    strides: Sequence[Strides],
) -> Array:
    """Cluster the patches, filter each with its cluster's Gaussian, and average the overlaps.

    The first pass fits the mixture to the noisy patches, and a later one to the result before it.
    """
    estimate = noisy
    for index, (main_stride, minor_stride) in enumerate(strides):
        # One clustering serves all colour axes if their strides are equal.
        parts = {slice(None): main_stride}
        if minor_stride != main_stride and len(noisy) == RGB_CHANNEL_COUNT:
            parts = {slice(1): main_stride, slice(1, None): minor_stride}
        results = []
        for axes, stride in parts.items():
            groups = group_patches(estimate, cost_volume, view_offsets, index, stride)
            pilot = estimate[axes] if index else None
            results.append(filter_patch_groups(noisy[axes], pilot, groups))
        estimate = np.concatenate(results)
    return estimate


def group_patches(
    guide: Array,
    cost_volume: CostVolume,
    view_offsets: Array,
    grid_phase: int,
    stride: int,
) -> list[PatchLayout]:
    """Cover the planes `guide` with sheared patches, and return the layout of each cluster."""
    layout = create_patch_layout(
        cost_volume, view_offsets, guide.shape[2:], PATCH_SIZE, stride, grid_phase
    )
    extra_view_count = max(len(view_offsets) - TYPICAL_VIEW_COUNT, 0)
    capacity = MIN_CLUSTER_CAPACITY + CLUSTER_CAPACITY_PER_VIEW * extra_view_count
    views = slice(None, None, math.ceil(len(view_offsets) / MAX_DENSE_VIEW_COUNT))
    planes = pad_planes(guide[:, views], PATCH_SIZE)
    clusters = cluster_patches(planes, replace(layout, starts=layout.starts[views]), capacity)
    return [layout[indices] for indices in clusters]


def filter_patch_groups(noisy: Array, pilot: Array | None, groups: list[PatchLayout]) -> Array:
    """Run one pass of `apply_mixture`, with clusters from `group_patches`, which may be reused."""
    size = PATCH_SIZE
    noisy = pad_planes(noisy, size)
    guide = noisy if pilot is None else pad_planes(pilot, size)
    window = np.outer(*[np.kaiser(size, 2)] * 2).astype(np.float32).ravel()
    weighted_sum = np.zeros_like(noisy)
    weight_sum = np.zeros_like(noisy[0])
    ones = np.ones((noisy.shape[1], max(map(len, groups)), size**2), np.float32)
    weights = []
    for axis, planes in enumerate(noisy):  # the outer loop, so that the planes stay in the cache
        for index, cluster in enumerate(groups):
            patches = cluster.gather(planes)
            filtered = filter_cluster(
                patches, None if pilot is None else cluster.gather(guide[axis])
            )
            if axis == 0:
                weights.append(_compute_aggregation_weights(patches - filtered))
                cluster.scatter(weight_sum, ones, weights[index], window)
            cluster.scatter(weighted_sum[axis], filtered, weights[index], window)
    interior = np.s_[..., size:-size, size:-size]
    return weighted_sum[interior] / weight_sum[interior]


def _compute_aggregation_weights(residual: Array) -> Array:
    """Return weights (view, patch) that fall where the residual's power exceeds the noise's."""
    power = np.einsum("vnp,vnp->vn", residual, residual) / residual.shape[2]
    patch_penalty = 0.2 + (power.mean(0) - 1).clip(0, 100)
    view_penalty = 1 + (power - 1.3).clip(0, 100)
    return 1 / (patch_penalty * view_penalty) ** 2
