"""One depth for each person or animal, which the decoder's local features cannot ensure."""

import numpy as np
from scipy import ndimage

from lfgmm.core.types import Array
from lfgmm.imaging.resampling import resize_image
from lfgmm.imaging.smoothing import compute_neighbour_differences, solve_weighted_least_squares

# These values were set by inspecting photos of people that are not in the training data.
SUBJECT_SCORE = 0.6  # above which a pixel belongs to a subject
BACKGROUND_SCORE = 0.4  # below which it does not
RELIEF_FRACTION = 0.25  # of the decoder's variation within a subject, which is kept
MAX_CORRECTION = 0.4  # of log depth, so that a crowd keeps its order
EDGE_SCALE = 0.03  # of log depth: the difference between neighbours that halves their coupling
ITERATION_COUNT = 40


def unify_subject_depth(log_depth: Array, subject_scores: Array) -> Array:
    """Pull each connected subject towards its median depth.

    `subject_scores` are about 1 on a subject and 0 elsewhere, at a lower resolution. Where they
    are undecided, the correction spreads as far as the next discontinuity of `log_depth`.
    """
    scores = resize_image(subject_scores, log_depth.shape)
    labels, count = ndimage.label(scores > (SUBJECT_SCORE + BACKGROUND_SCORE) / 2)
    if not count:
        return log_depth
    medians = np.r_[0, ndimage.median(log_depth, labels, np.arange(1, count + 1))]
    is_subject = scores > SUBJECT_SCORE
    deviations = is_subject * (1 - RELIEF_FRACTION) * (medians[labels] - log_depth)
    target = deviations.clip(-MAX_CORRECTION, MAX_CORRECTION).astype(np.float32)
    data_weights = 0.5 * np.maximum(scores - SUBJECT_SCORE, BACKGROUND_SCORE - scores).clip(1e-3)
    smoothness_weights = [
        1 / (1 + (difference / np.float32(EDGE_SCALE)) ** 2) ** 2
        for difference in compute_neighbour_differences(log_depth[..., None])
    ]
    return log_depth + solve_weighted_least_squares(
        target, target, data_weights, smoothness_weights, ITERATION_COUNT
    )
