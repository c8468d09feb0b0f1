"""The adaptive mixture as the prior step of an iterative solver."""

from lfgmm.core.types import Array
from lfgmm.networks.refiner import Refiner
from lfgmm.patches.sheared import PatchLayout
from lfgmm.priors import adaptive
from lfgmm.stereo.sweep import CostVolume

# The patch stride, by the number of iterations that follow. A pass at stride 4 costs a third of
# one at stride 2, and later passes remove its block artefacts. Tuned on the eight benchmark scenes.
FINAL_STRIDES = (2, 3)
COARSE_STRIDE = 4
CLUSTER_LIFETIME = 2  # coarse passes that share one clustering


class IterativeDenoiser:
    """Denoises successive iterates of one tile, reusing its geometry and its clusters.

    Iterates are planes (colour axis, view, y, x) with noise of variance 1.
    """

    def __init__(self, cost_volume: CostVolume, view_offsets: Array) -> None:
        self._view_offsets = view_offsets
        self._grid_phase = 0
        self.set_cost_volume(cost_volume)

    def set_cost_volume(self, cost_volume: CostVolume) -> None:
        """Replace the geometry, which invalidates the clusters."""
        self._cost_volume = cost_volume
        self._groups: list[PatchLayout] = []
        self._remaining_uses = 0

    def apply_mixture(self, noisy: Array, remaining_count: int) -> Array:
        """Run one pass, whose patches are the denser the smaller `remaining_count` is.

        `remaining_count` is the number of iterations that follow this one.
        """
        is_final = remaining_count < len(FINAL_STRIDES)
        if is_final or not self._remaining_uses:
            self._groups = adaptive.group_patches(
                noisy,
                self._cost_volume,
                self._view_offsets,
                self._grid_phase,
                FINAL_STRIDES[remaining_count] if is_final else COARSE_STRIDE,
            )
            self._grid_phase += 1
            self._remaining_uses = CLUSTER_LIFETIME
        self._remaining_uses -= 1
        return adaptive.filter_patch_groups(noisy, None, self._groups)

    def apply_refiner(
        self, refiner: Refiner, noisy: Array, estimate: Array, valid_view_mask: Array
    ) -> None:
        """Correct the valid views of `estimate` in place."""
        valid = slice(None) if valid_view_mask.all() else valid_view_mask
        estimate[:, valid] = refiner.refine(
            noisy[:, valid], estimate[:, valid], self._cost_volume, self._view_offsets[valid]
        )
