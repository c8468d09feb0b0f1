"""Refinement of disparity maps by colourization: propagation among pixels of similar colour."""

import numpy as np

from lfgmm.core.types import Array
from lfgmm.dnb.dictionary import Dictionary
from lfgmm.dnb.layers import compute_ramp_gradient
from lfgmm.imaging.smoothing import compute_neighbour_differences, solve_weighted_least_squares

# These were tuned on the benchmark scenes.
COLOUR_SCALE = 0.05  # of the dictionary's weights: the difference that halves the smoothness weight
MAX_DATA_WEIGHT = 30.0
MIN_DATA_WEIGHT = 1e-4
HIDDEN_CONFIDENCE = 0.02  # in the background's disparity, which projection puts into a disocclusion
RAMP_GRADIENT = 0.015  # pixels of shift per pixel, from which a disparity is less reliable
VIEW_ITERATION_COUNT = 12
REFERENCE_ITERATION_COUNT = 40


def refine_view_disparity(
    disparity: Array, visibility_mask: Array, image: Array, dictionary: Dictionary
) -> Array:
    """Propagate the disparity of a new view from its visible pixels into its disocclusions."""
    confidence = np.where(visibility_mask, 1, HIDDEN_CONFIDENCE)
    return _colourize(disparity, confidence, image, dictionary, VIEW_ITERATION_COUNT)


def refine_reference_disparity(
    disparity: Array, max_view_offset: float, image: Array, dictionary: Dictionary
) -> Array:
    """Propagate the disparity from flat regions into ramps, which may be blurred edges."""
    gradient = compute_ramp_gradient(disparity) * max_view_offset
    confidence = 1 / (1 + (gradient / RAMP_GRADIENT) ** 2) ** 2
    return _colourize(disparity, confidence, image, dictionary, REFERENCE_ITERATION_COUNT)


def _colourize(
    disparity: Array, confidence: Array, image: Array, dictionary: Dictionary, iteration_count: int
) -> Array:
    smoothness_weights = [
        1 / (1 + (difference / np.float32(COLOUR_SCALE * dictionary.spread)) ** 2)
        for difference in compute_neighbour_differences(image)
    ]
    data_weights = (MAX_DATA_WEIGHT * confidence + MIN_DATA_WEIGHT).astype(np.float32)
    return solve_weighted_least_squares(
        disparity, disparity, data_weights, smoothness_weights, iteration_count
    )
