"""The first stage of the disparity estimator: a search over whole pixels of parallax."""

import math

import numpy as np

from lfgmm.core.types import Array
from lfgmm.stereo.costs import compute_costs
from lfgmm.stereo.labelling import select_labels
from lfgmm.stereo.views import Effort, MatchViews

MEASUREMENT = Effort(3, 3, 4, (64, 16, 4, 1), aligns_edges=True)
ALIGNMENT = Effort(2, 1, 2, (2,), aligns_edges=False)  # for a map that only has to align views


def search_disparity(
    views: MatchViews, disparity_range: tuple[float, float], effort: Effort
) -> Array:
    """Return the disparity (y, x) of the first view, to about half a pixel in the farthest one."""
    low, high = disparity_range
    candidates = np.arange(math.floor(low) - 1, math.ceil(high) + 2, dtype=np.float32)
    costs = compute_costs(views, candidates, effort)
    costs *= math.sqrt(len(views.images) / 25)  # the penalties are those for 5x5 views
    costs += 1e-5 * abs(candidates)[:, None]  # ties go to zero disparity
    return candidates[0] + select_labels(costs, views.images[0], effort.message_iteration_count)
