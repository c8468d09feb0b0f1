"""What the sensor model says about each observed value: its variance, clipping and defects."""

from dataclasses import dataclass, replace

import numpy as np

from lfgmm.core.types import Array
from lfgmm.core.view_stack import ViewStack
from lfgmm.imaging.colour import to_grey
from lfgmm.noise.defects import Defects, confirm_defects, find_defects
from lfgmm.noise.model import Noise
from lfgmm.noise.whitening import destabilize, stabilize
from lfgmm.stereo.sweep import CostVolume, sweep_planes


@dataclass(frozen=True)
class WeightedObservation:
    """Observed views (view, y, x, channel), and arrays of the same shape that describe them.

    Attributes
    ----------
    values : float32 array
        The observed values, with defects repaired.
    variances : float32 array
        Of the noise before clipping. They are finite, and 0 only if the model's sigma is.
    is_defect : bool array
    is_clipped_below, is_clipped_above : bool array
        Where the noisy value was at most, or at least, the one in `values`.
    """

    values: Array
    variances: Array
    is_defect: Array
    is_clipped_below: Array
    is_clipped_above: Array

    def compute_weights(self, model_variance: float = 0.0) -> Array:
        """Return 1 / (`variances` + `model_variance`), or 0 at defects."""
        return ~self.is_defect / (self.variances + np.float32(model_variance))


def weigh_observation(
    stack: ViewStack, noise: Noise, disparity_range: tuple[float, float] | None
) -> WeightedObservation:
    """Apply the sensor model to the views of one tile.

    Defects are found by comparing the views within `disparity_range`. Pass None to skip that, if
    values are missing or the views have no parallax geometry.
    """
    values = stack.pixels
    is_defect = np.zeros(values.shape, bool)
    if disparity_range is not None and noise.sigma > 0:
        stabilized = replace(stack, pixels=stabilize(values, noise, stack.window))
        defects, _ = locate_defects(stabilized, noise, disparity_range)
        is_defect[*defects.indices.T] = True
        if is_defect.any():
            repaired = destabilize(defects.repair(stabilized.pixels), noise, stack.window)
            values = np.where(is_defect, repaired, values)
    deviations = np.empty(values.shape, np.float32)
    for channel in range(values.shape[3]):
        deviations[..., channel] = noise.deviation(channel, values[..., channel])
    deviations *= noise.view_factors[stack.window].reshape(-1, 1, 1, 1)
    black, white = noise.limits.astype(np.float32)
    is_clipped = (values <= black) & ~is_defect, (values >= white) & ~is_defect
    return WeightedObservation(values, deviations**2, is_defect, *is_clipped)


def locate_defects(
    stabilized: ViewStack, noise: Noise, disparity_range: tuple[float, float]
) -> tuple[Defects, CostVolume]:
    """Return the defects in the result of `stabilize`, and the cost volume without them."""
    candidates = find_defects(stabilized.pixels, 1)
    valid = stabilized.valid_view_mask
    factors = noise.view_factors[stabilized.window].reshape(-1, 1, 1).astype(np.float32)
    grey = to_grey(candidates.repair(stabilized.pixels)) * factors
    cost_volume = sweep_planes(grey[valid], stabilized.view_offsets[valid], disparity_range)
    return confirm_defects(stabilized, candidates, cost_volume), cost_volume
