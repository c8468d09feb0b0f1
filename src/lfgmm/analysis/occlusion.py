"""The sign of disparity, which parallax leaves ambiguous, from occlusions."""

import numpy as np

from lfgmm.core.types import Array
from lfgmm.stereo.matching import (
    SourceViews,
    estimate_detail_level,
    search_disparity,
    warp_backward,
)
from lfgmm.stereo.projection import compute_occlusion_mask
from lfgmm.stereo.view_selection import select_matching_views

MAX_SOURCE_COUNT = 8


def is_depth_reversed(
    grey: Array, view_offsets: Array, disparity_range: tuple[float, float]
) -> bool:
    """Tell whether, in views (view, y, x), the points of lower disparity are the nearer ones.

    The two hypotheses predict different occluded pixels in each view. Those of the true one have
    the higher matching error.
    """
    reference_index, *source_indices = select_matching_views(view_offsets, MAX_SOURCE_COUNT)
    if not source_indices:
        return False
    reference_view = grey[reference_index, ..., None]
    offsets = (view_offsets[source_indices] - view_offsets[reference_index]).astype(float)
    source_views = SourceViews(grey[source_indices, ..., None], offsets, np.zeros_like(offsets))
    disparity = search_disparity(reference_view, source_views, disparity_range)
    errors = np.array(
        [
            abs(warp_backward(image, disparity, offset, translation) - reference_view)[..., 0]
            for image, offset, translation in zip(*source_views, strict=True)
        ]
    )
    costs = errors / (errors + 10 * estimate_detail_level(reference_view))
    costs -= costs.mean(0)
    evidence = sum(
        cost[compute_occlusion_mask(-disparity, -offset)].sum()
        - cost[compute_occlusion_mask(disparity, offset)].sum()
        for cost, offset in zip(costs, offsets, strict=True)
    )
    return bool(evidence > 0)
