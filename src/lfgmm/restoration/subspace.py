"""The algorithm of Mitra and Veeraraghavan: subspace projection for the disparity, then LMMSE."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from lfgmm.core.levels import Levels
from lfgmm.core.types import Array
from lfgmm.core.view_stack import ViewStack
from lfgmm.operators import Identity, Operator
from lfgmm.patches.regular import PatchAccumulator, corners
from lfgmm.priors.disparity import MAX_LATENT_SIZE, DisparityPrior
from lfgmm.priors.gaussian import LowRankGaussian

EIGENVECTOR_COUNT = 50  # as in the paper
PATCH_STRIDE = 4
MIN_SIGMA = 1e-3  # of the value range: a rank-deficient prior cannot explain noise-free data
MAX_OUTSIDE_WEIGHT = 0.1  # fraction of an observed pixel's weight that may lie outside the patch
BATCH_SIZE = 128  # patches, or columns of a matrix


@dataclass(frozen=True)
class SubspaceDenoiser:
    """The `Denoiser` of the per-disparity mixture, for data with the given `levels`."""

    prior: DisparityPrior
    levels: Levels

    def denoise(self, stack: ViewStack, sigma: float) -> Array:
        """Return `stack.pixels` (view, y, x, channel) less noise of standard deviation `sigma`."""
        lf = stack.unflatten(stack.pixels)
        denoised = restore_patches(
            lf, Identity(lf.shape), sigma, self.prior, self.levels, stack.view_offsets
        )
        return denoised.reshape(stack.pixels.shape)


def get_patch_geometry(prior: DisparityPrior, operator: Operator) -> tuple[int, int]:
    """Return the patch size and stride, both multiples of the operator's scale."""
    if operator.is_per_channel:
        raise ValueError(
            f"method='subspace' needs the same operator on all channels, which {operator!r} is "
            "not; use the default method"
        )
    size = prior.size // operator.scale * operator.scale
    if operator.reach is None or size <= operator.reach:
        raise ValueError(
            f"method='subspace' needs an operator that acts within patches of {prior.size} pixels, "
            f"which {operator!r} does not; use the default method"
        )
    return size, min(size, math.ceil(PATCH_STRIDE / operator.scale) * operator.scale)


def restore_patches(
    observed: Array,
    operator: Operator,
    sigma: float,
    prior: DisparityPrior,
    levels: Levels,
    view_offsets: Array,
) -> Array:
    """Estimate the light field (row, column, y, x, channel) that `operator` mapped to `observed`.

    The noise is white with standard deviation `sigma`. `view_offsets` (..., 2) lists the light
    field's views in row-major order. Each channel is estimated separately.
    """
    normalized, offset, scale = _normalize_observation(observed, operator, levels)
    sigma = max(sigma / scale, MIN_SIGMA)
    shape = operator.input_shape
    accumulator = PatchAccumulator(shape)
    for batch in _classify_patches(normalized, operator, prior, view_offsets):
        estimates = batch.component.estimate_patches(batch.patches, sigma)
        for corner, patch in zip(batch.corners, estimates, strict=True):
            accumulator.add_patch(patch.reshape(*shape[:2], *batch.patch_shape, -1), corner)
    return accumulator.compute_mean() * np.float32(scale) + np.float32(offset)


def estimate_patch_disparity(
    lf: Array, prior: DisparityPrior, levels: Levels, view_offsets: Array
) -> Array:
    """Return the mean disparity (y, x) of the patches that contain each pixel."""
    normalized = (lf - levels.black) / (levels.span or 1.0)
    accumulator = PatchAccumulator((1, 1, *lf.shape[2:4]))
    for batch in _classify_patches(normalized, Identity(lf.shape), prior, view_offsets):
        patch = np.full((1, 1, *batch.patch_shape), batch.component.disparity)
        for corner in batch.corners:
            accumulator.add_patch(patch, corner)
    return accumulator.compute_mean()[0, 0]


def _normalize_observation(
    observed: Array, operator: Operator, levels: Levels
) -> tuple[Array, float, float]:
    """Return the observation of (x - offset) / scale, which spans the prior's [0, 1], and both."""
    response = operator.forward(np.ones(operator.input_shape, np.float32))
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), operator.input_shape)
    # The gain on a constant, or on white noise if the operator removes constants.
    gain = max(float(abs(response).max()), float(operator.forward(signs).std()) / 2) or 1.0
    offset = levels.black / gain
    scale = (levels.span or 1.0) / gain
    return (observed - np.float32(offset) * response) / np.float32(scale), offset, scale


class _PatchBatch(NamedTuple):
    """Patches (patch, observed pixel, channel) of one component, less the observed prior mean."""

    component: _ObservedComponent
    patches: Array
    corners: list[tuple[int, int]]
    patch_shape: tuple[int, int]


def _classify_patches(
    observed: Array, operator: Operator, prior: DisparityPrior, view_offsets: Array
) -> Iterator[_PatchBatch]:
    """Assign each patch to the nearest subspace (Equation 6), on the mean of the channels."""
    shape = operator.input_shape
    size, stride = get_patch_geometry(prior, operator)
    height = min(size, shape[2])
    width = min(size, shape[3])
    mixture = _build_mixture(prior, tuple(view_offsets.ravel().tolist()), (height, width))
    all_corners = corners(shape, size, stride)
    batch_size = BATCH_SIZE if operator.uniform else 1
    for start in range(0, len(all_corners), batch_size):
        batch_corners = all_corners[start : start + batch_size]
        boxes = [
            np.s_[0 : shape[0], 0 : shape[1], y : y + height, x : x + width]
            for y, x in batch_corners
        ]
        if start == 0 or not operator.uniform:
            matrix = _PatchMatrix(operator, boxes[0])
            components = [_ObservedComponent(*component, matrix) for component in mixture]
        patches = np.stack([observed[operator.observed_box(box)] for box in boxes])
        patches = patches.reshape(len(boxes), -1, shape[4])[:, matrix.row_indices]
        patches = patches - prior.mean * matrix.row_sums
        grey = patches.mean(2)
        labels = np.argmin([component.compute_residuals(grey) for component in components], 0)
        for label in np.unique(labels):
            indices = np.flatnonzero(labels == label)
            selected_corners = [batch_corners[index] for index in indices]
            yield _PatchBatch(
                components[label], patches[indices], selected_corners, (height, width)
            )


@lru_cache(maxsize=2)
def _build_mixture(
    prior: DisparityPrior, view_offsets: tuple[int, ...], patch_shape: tuple[int, int]
) -> list[tuple[int, LowRankGaussian, Array]]:
    """List (disparity, Gaussian, leading eigenvectors); the smallest disparity first wins ties."""
    mixture: list[tuple[int, LowRankGaussian, Array]] = []
    # On a large grid, the largest disparities exceed the lags that the prior stores.
    max_baseline = np.ptp(np.reshape(view_offsets, (-1, 2)), axis=0).max()
    for disparity in sorted(prior.disparities.tolist(), key=abs):
        if mixture and max(patch_shape) + abs(disparity) * max_baseline > MAX_LATENT_SIZE:
            break
        gaussian = prior.gaussian(disparity, np.reshape(view_offsets, (-1, 2)), patch_shape)
        mixture.append((disparity, gaussian, gaussian.compute_eigenvectors(EIGENVECTOR_COUNT)[1]))
    return mixture


class _PatchMatrix:
    """H on one patch, restricted to the observed pixels (`row_indices`) that it determines."""

    def __init__(self, operator: Operator, box: tuple[slice, ...]) -> None:
        self._operator = operator
        self._box = box
        local = operator.on_patch(box, 1)
        response = local.forward(np.ones(local.input_shape))
        is_used = local.forward(np.random.default_rng(0).random(local.input_shape)) != 0
        if operator.reach:
            inside = _compute_inside_response(operator, box)
            is_used &= abs(inside - response) <= MAX_OUTSIDE_WEIGHT * abs(response)
        self.row_indices = np.flatnonzero(is_used)
        self.row_sums = response.reshape(-1, 1)[self.row_indices].astype(np.float32)

    def __matmul__(self, columns: Array) -> Array:
        column_count = columns.shape[1]
        operator = self._operator.on_patch(self._box, column_count)
        product = operator.forward(columns.reshape(operator.input_shape))
        return product.reshape(-1, column_count)[self.row_indices]


def _compute_inside_response(operator: Operator, box: tuple[slice, ...]) -> Array:
    """Return the weight that each observed pixel of the patch `box` has inside the patch."""
    scale = operator.scale
    margin = math.ceil((operator.reach or 0) / scale) * scale
    outer, inner = [], []
    for interval, length in zip(box[2:], operator.input_shape[2:4], strict=True):
        size = interval.stop - interval.start
        if operator.uniform:  # one matrix serves all patches, so it must be that of the interior
            interval = slice(margin, margin + size)
            length = size + 2 * margin
        start = max(interval.start - margin, 0)
        outer.append(slice(start, min(interval.stop + margin, length)))
        inner.append(slice(interval.start - start, interval.stop - start))
    local = operator.on_patch((*box[:2], *outer), 1)
    indicator = np.zeros(local.input_shape)
    indicator[:, :, *inner] = 1
    return local.forward(indicator)[
        :, :, *(slice(i.start // scale, i.stop // scale) for i in inner)
    ]


class _ObservedComponent:
    """The Gaussian of one disparity, mapped through H."""

    def __init__(
        self, disparity: int, gaussian: LowRankGaussian, eigenvectors: Array, matrix: _PatchMatrix
    ) -> None:
        self.disparity = disparity
        self._gaussian = gaussian
        self._matrix = matrix
        self._gains: dict[float, Array] = {}
        observed = matrix @ eigenvectors
        values, vectors = linalg.eigh(observed.T @ observed)
        in_range = values > 1e-10 * values[-1]
        basis = observed @ (vectors[:, in_range] / np.sqrt(values[in_range]))
        self._basis = basis.astype(np.float32)

    def compute_residuals(self, patches: Array) -> Array:
        """Evaluate Equation 6 for patches (patch, observed pixel), less their squared norm."""
        return -np.square(patches @ self._basis, dtype=np.float64).sum(1)

    def estimate_patches(self, patches: Array, sigma: float) -> Array:
        """Evaluate Equation 7 for patches (patch, observed pixel, channel)."""
        if sigma not in self._gains:
            gain = self._gaussian.compute_lmmse_gain(self._observed_lift, sigma)
            self._gains[sigma] = gain.astype(np.float32, copy=False)
        latent = np.tensordot(self._gains[sigma], patches, (1, 1)) + np.float32(self._gaussian.mean)
        return latent.swapaxes(0, 1)[:, self._gaussian.lift.indices]

    @cached_property
    def _observed_lift(self) -> sparse.csr_array:
        lift = self._gaussian.lift.astype(np.float32).tocsc()
        blocks = []
        for start in range(0, lift.shape[1], BATCH_SIZE):  # in blocks, to bound the memory
            block = self._matrix @ lift[:, start : start + BATCH_SIZE].toarray()
            block[abs(block) < 1e-6 * abs(block).max(initial=0)] = 0  # rounding errors of an FFT
            blocks.append(sparse.csr_array(block, dtype=np.float64))
        return sparse.hstack(blocks, "csr")
