"""What the other views reveal about detail that is too fine for one view's pixels.

Such detail folds back into the image as aliasing. When a neighbour is aligned with a view, the base
band does not change, while band k of the aliasing rotates by the phase 2 pi k . shift. So
regressing the aligned neighbours on those phases separates the bands, for any grid.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from lfgmm.core.types import Array
from lfgmm.stereo.alignment import AlignedViews

# This constant and the scales of the features are those that stored upscalers were trained with.
RIDGE = 0.3


class _Regression(NamedTuple):
    coefficient: Array
    variance: Array
    centred_term: Array
    centred_reference_term: Array


def compute_aliasing_features(view: Array, aligned: AlignedViews) -> Array:
    """Summarise a grey view and its aligned neighbours as features (feature, y, x)."""
    weights = aligned.confidence**2
    differences = aligned.views - view
    if len(differences):
        gains = np.einsum("nyx,nyx->n", weights, differences * view)
        gains /= np.einsum("nyx,yx->n", weights, view**2) + 1e-12
        differences -= gains[:, None, None] * view
    total_weight = 1 + weights.sum(0)  # the view itself has weight 1, difference 0 and phase 0

    def compute_mean(values: Array, reference_value: Array | float) -> Array:
        return (np.einsum("nyx,nyx->yx", weights, values) + reference_value) / total_weight

    mean_difference = compute_mean(differences, 0)
    weighted = weights * (differences - mean_difference)

    def fit_term(term: Array, reference_term: Array | float) -> _Regression:
        mean = compute_mean(term, reference_term)
        centred = term - mean
        reference = reference_term - mean
        variance = np.einsum("nyx,nyx,nyx->yx", weights, centred, centred) + reference**2
        covariance = np.einsum("nyx,nyx->yx", weighted, centred) - mean_difference * reference
        return _Regression(covariance / (variance + RIDGE), variance, centred, reference)

    first_order = []
    second_order = []
    for phase in np.float32(2 * np.pi) * aligned.shifts:
        cosine = np.cos(phase)
        sine = np.sin(phase)
        first_order += [fit_term(cosine, 1.0), fit_term(sine, 0.0)]
        second_order += [fit_term(cosine**2 - sine**2, 1.0), fit_term(2 * cosine * sine, 0.0)]
    mixed = [
        fit_term(
            a.centred_term * b.centred_term, a.centred_reference_term * b.centred_reference_term
        )
        for a in first_order[:2]
        for b in first_order[2:]
    ]
    residual = np.einsum("nyx,nyx->yx", weighted, differences - mean_difference)
    return np.stack(
        [
            8 * (view - ndimage.uniform_filter(view, 5)),
            32 * mean_difference,
            *(32 * fit.coefficient for fit in first_order + second_order + mixed),
            32 * np.sqrt(residual / total_weight),
            np.sqrt(total_weight) / 4,
            *(np.sqrt(fit.variance / total_weight) for fit in first_order),
        ]
    )
