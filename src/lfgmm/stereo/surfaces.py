"""A piecewise smooth disparity map that holds under noise, on blank and on glossy surfaces."""

import math

import numpy as np
from scipy import ndimage

from lfgmm.core.types import Array
from lfgmm.imaging.colour import to_grey
from lfgmm.imaging.filters import median_3x3
from lfgmm.stereo.edges import refine_disparity_edges
from lfgmm.stereo.labelling import solve_labelling
from lfgmm.stereo.likelihood import compute_likelihood_costs
from lfgmm.stereo.thin_plate import fit_thin_plate

MAX_PIXEL_COUNT = 640 * 640  # larger views are reduced, which bounds time and memory
MAX_CANDIDATE_COUNT = 48
SPACING_RANGE = (0.5, 1.5)  # pixels of the farthest view between candidates

# These values were tuned on four of the benchmark scenes, two of them with added noise.
SMALL_PENALTY = 0.9
LARGE_PENALTY = 3.5  # in a uniform region
EDGE_PENALTY = 0.15  # across an edge of the image
EDGE_CONTRAST = 1.2  # times the median gradient
GUIDE_SIGMA = 2.0  # pixels
EDGE_GUIDE_SIGMA = 0.7
CHROMA_WEIGHT = 0.25
ITERATION_COUNT = 25


def get_surface_factor(
    size: tuple[int, ...], view_offsets: Array, disparity_range: tuple[float, float]
) -> int:
    """Return the factor by which views of `size` must be reduced for `estimate_surfaces`."""
    parallax = float(np.ptp(disparity_range) * abs(view_offsets).max())
    factor = max(
        math.sqrt(math.prod(size) / MAX_PIXEL_COUNT),
        parallax / (SPACING_RANGE[1] * (MAX_CANDIDATE_COUNT - 1)),
    )
    return min(math.ceil(factor), *size)


def estimate_surfaces(
    images: Array, view_offsets: Array, translations: Array, disparity_range: tuple[float, float]
) -> Array:
    """Return the disparity (y, x) of ``images[0]``, without details of under about 6 pixels.

    `images` (view, y, x, channel) are in detail levels. `view_offsets` and `translations`
    (view, 2) are relative to view 0.
    """
    low, high = disparity_range
    baseline = float(abs(view_offsets).max())
    spacing = max(SPACING_RANGE[0], (high - low) * baseline / (MAX_CANDIDATE_COUNT - 1))
    step = spacing / baseline
    candidates = step * np.arange(math.floor(low / step) - 1, math.ceil(high / step) + 2)
    shifts = translations - candidates[:, None, None] * view_offsets
    costs = compute_likelihood_costs(images, view_offsets, shifts)
    costs += (1e-6 * abs(candidates) / step).astype(np.float32)  # ties go to zero disparity
    labels = solve_labelling(costs, SMALL_PENALTY, _compute_penalties(images[0]), ITERATION_COUNT)
    surface = fit_thin_plate(costs, ndimage.median_filter(labels, 3), spacing)
    height, width = images.shape[1:3]
    disparity = float(candidates[0]) + step * surface[:height, :width]
    guide = ndimage.gaussian_filter(images[0], EDGE_GUIDE_SIGMA, axes=(0, 1))
    return median_3x3(refine_disparity_edges(disparity, guide, 2 * step, radius=4))


def _compute_penalties(image: Array) -> Array:
    """Return the cost (2, y, x) of a discontinuity, which is low at the edges of `image`."""
    guide = ndimage.gaussian_filter(image, GUIDE_SIGMA, axes=(0, 1))[::2, ::2]
    grey = to_grey(guide)[..., None]
    guide = np.concatenate([grey, CHROMA_WEIGHT * (guide - grey)], 2)
    differences = [np.diff(guide, axis=axis, append=guide.take([-1], axis)) for axis in (0, 1)]
    gradients = np.linalg.norm(differences, axis=3)
    contrast = gradients / (EDGE_CONTRAST * np.median(gradients) + 1e-2)
    return (EDGE_PENALTY + (LARGE_PENALTY - EDGE_PENALTY) / (1 + contrast**4)).astype(np.float32)
