"""Extraction, sparse coding and aggregation of the patches of one image."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from lfgmm.core.jit import compile_kernel
from lfgmm.core.types import Array
from lfgmm.dnb.gibbs import compute_penalties

ANNEALING_SCHEDULE = (16, 8, 4, 2, 1, 1)  # multiples of sigma, in the sweeps that code a patch


def extract_patches(images: Array, size: int, corners: Array) -> Array:
    """Return patches (patch, y, x, channel) of (..., y, x, channel) at `corners` (axis, patch)."""
    return np.moveaxis(sliding_window_view(images, (size, size), (-3, -2)), -3, -1)[*corners]


def subtract_means(patches: Array, known_mask: Array | None = None) -> tuple[Array, Array]:
    """Return each patch's mean colour (patch, channel), and the remainder as (patch, value).

    `known_mask` is (patch, y, x, 1). The remainder of an unknown pixel is 0.
    """
    weights = np.ones_like(patches[..., :1]) if known_mask is None else known_mask.astype("f4")
    flat_weights = weights.reshape(len(patches), 1, -1)
    sums = flat_weights @ patches.reshape(len(patches), -1, patches.shape[3])
    means = sums[:, 0] / flat_weights.sum(2).clip(1)
    centred = patches - means[:, None, None]
    return means, (centred if known_mask is None else centred * weights).reshape(len(patches), -1)


def infer_codes(
    patches: Array, atoms: Array, usage: Array, weight_std: float, sigma: float
) -> Array:
    """Return the codes (patch, atom) of fully observed `patches`, at a mode of their posterior.

    This is ``GibbsSampler.sample_codes(use_mode=True)`` over `ANNEALING_SCHEDULE`, computed on the
    Gram matrix, which is fast enough to code a patch at every pixel.
    """
    gram = atoms @ atoms.T
    sigmas = sigma * np.array(ANNEALING_SCHEDULE)[:, None]
    ridges = (sigmas / weight_std) ** 2
    precisions = gram.diagonal() + ridges
    thresholds = 2 * sigmas**2 * precisions * compute_penalties(gram.diagonal(), ridges, usage)
    codes = np.zeros((len(patches), len(atoms)), np.float32)
    _descend_coordinates(
        patches @ atoms.T, gram, thresholds.astype("f4"), (1 / precisions).astype("f4"), codes
    )
    return codes


@compile_kernel(fastmath=True)
def _descend_coordinates(
    correlations: Array, gram: Array, thresholds: Array, gains: Array, codes: Array
) -> None:
    """Update `codes`, and `correlations` of the residual with each atom, in place."""
    for n in range(len(codes)):
        row = correlations[n]
        for sweep in range(len(gains)):
            for k in range(len(gram)):
                correlation = row[k] + gram[k, k] * codes[n, k]
                weight = np.float32(0)
                if correlation * correlation > thresholds[sweep, k]:
                    weight = correlation * gains[sweep, k]
                change = weight - codes[n, k]
                if change != 0:
                    codes[n, k] = weight
                    for j in range(len(gram)):
                        row[j] -= change * gram[k, j]


@compile_kernel(fastmath=True)
def accumulate_patches(
    patches: Array, weights: Array, centres: Array, window: Array, guide: Array, totals: Array
) -> None:
    """Add weighted `patches` to `totals` (y, x, channel + 1), whose last channel sums the weights.

    Pixel ``size // 2`` of a patch lands on its position in `centres` (2, patch). A pixel's weight
    is its patch's in `weights`, times `window` / (1 + d²)², where d is its distance from that
    centre in `guide` (y, x, feature).
    `patches.regular.PatchAccumulator` has no per-pixel weights, and adds one patch per call.
    """
    size, channel_count = patches.shape[2:]
    height, width, feature_count = guide.shape
    for n in range(len(patches)):
        centre_y = centres[0, n]
        centre_x = centres[1, n]
        top = centre_y - size // 2
        left = centre_x - size // 2
        for y in range(max(top, 0), min(top + size, height)):
            for x in range(max(left, 0), min(left + size, width)):
                distance = np.float32(1)
                for f in range(feature_count):
                    difference = guide[y, x, f] - guide[centre_y, centre_x, f]
                    distance += difference * difference
                weight = weights[n] * window[y - top, x - left] / (distance * distance)
                for c in range(channel_count):
                    totals[y, x, c] += weight * patches[n, y - top, x - left, c]
                totals[y, x, channel_count] += weight
