"""One pass of the adaptive mixture, as the prior step of an iterative solver."""

from dataclasses import dataclass

import numpy as np

from lfgmm.core.types import Array
from lfgmm.core.view_stack import ViewStack
from lfgmm.networks.refiner import Refiner
from lfgmm.priors import adaptive
from lfgmm.stereo.sweep import CostVolume


@dataclass(frozen=True)
class SinglePassDenoiser:
    """A `Denoiser` for views whose channels are decorrelated already, the strongest first.

    Successive iterations vary `grid_phase`, so that each removes the block artefacts that a large
    `stride` left in the one before.
    """

    cost_volume: CostVolume
    refiner: Refiner | None
    stride: int
    grid_phase: int

    def denoise(self, stack: ViewStack, sigma: float) -> Array:
        """Return `stack.pixels` (view, y, x, channel) less noise of standard deviation `sigma`."""
        noisy = np.divide(np.moveaxis(stack.pixels, -1, 0), np.float32(sigma), order="C")
        groups = adaptive.group_patches(
            noisy, self.cost_volume, stack.view_offsets, self.grid_phase, self.stride
        )
        estimate = adaptive.filter_patch_groups(noisy, None, groups)
        if self.refiner is not None:
            valid = slice(None) if stack.valid_view_mask.all() else stack.valid_view_mask
            estimate[:, valid] = self.refiner.refine(
                noisy[:, valid], estimate[:, valid], self.cost_volume, stack.view_offsets[valid]
            )
        estimate *= np.float32(sigma)
        return np.moveaxis(estimate, 0, -1)
