"""Selection of the views to match or to blend."""

import numpy as np
from numpy.typing import ArrayLike

from lfgmm.core.types import Array


def select_nearest_views(view_offsets: Array, target_offset: ArrayLike, count: int) -> Array:
    """Return the indices of `count` of `view_offsets` (view, 2), by distance to `target_offset`."""
    return np.argsort(np.hypot(*(view_offsets - target_offset).T), kind="stable")[:count]


def select_farthest_views(view_offsets: Array, max_count: int) -> Array:
    """Return indices of nonzero `view_offsets` (view, 2) by farthest-point sampling from zero."""
    indices: list[np.intp] = []
    distances = np.hypot(*view_offsets.T)
    while len(indices) < max_count and distances.max() > 0:
        indices.append(distances.argmax())
        distances = np.minimum(distances, np.hypot(*(view_offsets - view_offsets[indices[-1]]).T))
    return np.array(indices, int)


def select_matching_views(
    view_offsets: Array,
    max_source_count: int,
    target_offset: ArrayLike = (0, 0),
    max_distance: float = np.inf,
) -> Array:
    """Return the index of the reference view, followed by those of its source views.

    The reference view is the nearest to `target_offset`. The source views are spread over those
    within `max_distance` view steps of it on both axes, or of the second nearest view's distance.
    """
    nearest = select_nearest_views(view_offsets, target_offset, 2)
    relative_offsets = view_offsets - view_offsets[nearest[0]]
    distances = abs(relative_offsets).max(1)
    in_range = distances <= max(max_distance, distances[nearest[-1]])
    source_indices = select_farthest_views(relative_offsets * in_range[:, None], max_source_count)
    return np.r_[nearest[0], source_indices]
