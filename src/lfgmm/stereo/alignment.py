"""Sub-pixel alignment of neighbouring views with one view.

It is separate from `refinement`, because stored upscalers were trained on its exact
output. Its constants were tuned on the eight benchmark scenes.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from lfgmm.core.types import Array
from lfgmm.core.view_stack import ViewStack
from lfgmm.imaging.filters import compute_gradient
from lfgmm.imaging.interpolation import sample_image
from lfgmm.stereo.sweep import CostVolume

NEIGHBOUR_COUNT = 24
INITIAL_NEIGHBOUR_COUNT = 8  # the nearest, which tolerate the error of the integer sweep
MIN_MISMATCH = 0.002  # of the white level: smaller differences never count against a match


class AlignedViews(NamedTuple):
    """Neighbours warped to one view, each (neighbour, y, x).

    `shifts` has a first axis (dy, dx), and leads from a pixel to its position in the neighbour.
    `confidence` falls from 1 to 0 where the neighbour shows another surface. `indices`
    (neighbour,) are the views, and `directions` (2, neighbour) their shifts per unit of disparity.
    """

    views: Array
    shifts: Array
    confidence: Array
    indices: Array
    directions: Array


class Aligner:
    """Aligns `grey` (view, y, x), a mixture of the channels of `stack` with white near 1.

    The results cover `region` of the view that the others are aligned with.
    """

    def __init__(
        self,
        stack: ViewStack,
        grey: Array,
        cost_volume: CostVolume,
        region: tuple[slice, ...] = np.s_[:, :],
    ) -> None:
        self.grey = grey
        self.region = region
        self._stack = stack
        self._cost_volume = cost_volume
        # Aliasing does not move with the scene, so matching uses smoothed views. Without their
        # local mean, they also match when their brightness differs.
        smoothed = ndimage.gaussian_filter(grey, 0.7, axes=(1, 2), radius=2)
        self._detail = smoothed - ndimage.uniform_filter(smoothed, 9, axes=(1, 2))
        self._grey_and_detail = np.stack([grey, self._detail], -1)
        self._coordinates = np.indices(grey.shape[1:], np.float32)[:, None, *region]

    def align_neighbours(self, index: int) -> AlignedViews:
        """Refine the disparity and the camera positions by Gauss-Newton steps, and warp."""
        offsets = self._stack.view_offsets - self._stack.view_offsets[index]
        nearest = np.argsort((offsets**2).sum(1), kind="stable")[1:]
        nearest = nearest[self._stack.valid_view_mask[nearest]][:NEIGHBOUR_COUNT]
        reference = self._detail[index][self.region]
        directions = -offsets[nearest].T.astype(np.float32)
        translations = np.zeros_like(directions)
        disparity = self._cost_volume.get_disparity_map(self._stack.view_offsets[index])[
            self.region
        ]
        gradient = compute_gradient(reference)
        tolerance = ndimage.uniform_filter((gradient**2).sum(0), 3).clip(0) * 0.1 + MIN_MISMATCH**2

        def warp_views(images: Array, count: int) -> AlignedViews:
            shifts = (
                directions[:, :count, None, None] * disparity + translations[:, :count, None, None]
            )
            positions = self._coordinates + shifts
            warped = np.empty((*shifts.shape[1:], images.shape[3]), np.float32)
            for n, neighbour in enumerate(nearest[:count]):
                warped[n] = sample_image(images[neighbour], positions[0, n], positions[1, n])
            confidence = tolerance / (tolerance + (warped[..., -1] - reference) ** 2)
            for position, length in zip(positions, self.grey.shape[1:], strict=True):
                confidence *= abs(position - (length - 1) / 2) < length / 2
            return AlignedViews(warped[..., 0], shifts, confidence, nearest, directions)

        counts = (INITIAL_NEIGHBOUR_COUNT, NEIGHBOUR_COUNT, NEIGHBOUR_COUNT) if len(nearest) else ()
        for count in counts:
            warped, _, confidence, *_ = warp_views(self._detail[..., None], count)
            errors = reference - warped
            jacobian = np.tensordot(directions[:, :count], gradient, (0, 0))
            weighted = confidence * jacobian
            hessian = np.einsum("nyx,nyx->yx", weighted, jacobian) + MIN_MISMATCH**2 / 100
            rhs = np.einsum("nyx,nyx->yx", weighted, errors).clip(-hessian / 2, hessian / 2)
            sums = ndimage.gaussian_filter(
                [hessian * disparity + rhs, hessian], 1.5, axes=(1, 2), radius=3
            )
            refined = sums[0] / sums[1]
            if count > INITIAL_NEIGHBOUR_COUNT:
                errors -= jacobian * (refined - disparity)
                correction = estimate_camera_errors(gradient, refined, errors, confidence)
                translations += correction[:2]
                directions += correction[2:]
            disparity = refined
        return warp_views(self._grey_and_detail, NEIGHBOUR_COUNT)


def estimate_camera_errors(
    gradient: Array, disparity: Array, errors: Array, confidence: Array
) -> Array:
    """Fit each neighbour's remaining shift as a constant plus a multiple of the disparity.

    Gantries and camera arrays are off their grid by enough to matter. The result is (4, neighbour).
    """
    terms = np.concatenate([gradient, gradient * disparity]).reshape(4, -1)
    weights = confidence.reshape(len(confidence), -1)
    products = (terms[:, None] * terms).reshape(16, -1)
    normal = (weights @ products.T).reshape(-1, 4, 4).astype(np.float64)
    ridge = 0.02 * (normal[:, 0, 0] + normal[:, 1, 1]) + MIN_MISMATCH**2
    rhs = (weights * errors.reshape(weights.shape)) @ terms.T
    correction = np.linalg.solve(normal + ridge[:, None, None] * np.eye(4), rhs[..., None])[..., 0]
    return correction.T.clip(-0.5, 0.5).astype(np.float32)
