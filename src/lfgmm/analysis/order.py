"""Detection of a mirrored or transposed view axis from the pixels."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from lfgmm.core.lightfield import compute_view_offsets
from lfgmm.core.types import Array, Shape
from lfgmm.imaging.resampling import average_blocks

# The fraction of the variance between views by which another order must beat the stored one.
# Tuned on the eight benchmark scenes.
MIN_IMPROVEMENT = 0.01
MIN_PYRAMID_SIZE = 12  # pixels


class ViewOrder(NamedTuple):
    """The operations that give the reference order: transpose, reverse the rows, rotate by 180°."""

    transposed: bool = False
    mirrored: bool = False
    turned: bool = False

    def apply(self, views: Array) -> Array:
        """Rearrange (row, column, ...) into the reference order, without copying."""
        views = views.swapaxes(0, 1) if self.transposed else views
        views = views[::-1] if self.mirrored else views
        return views[::-1, ::-1] if self.turned else views

    def to_view_offsets(self, grid_offsets: Array) -> Array:
        """Convert offsets (..., 2) in the stored grid to directions of parallax (dy, dx)."""
        signs = np.array([-1 if self.mirrored else 1, 1]) * (-1 if self.turned else 1)
        return (grid_offsets[..., ::-1] if self.transposed else grid_offsets) * signs

    def get_view_offsets(self, grid: Shape) -> Array:
        """Return the direction of parallax of each stored view, as (row, column, 2)."""
        return self.to_view_offsets(compute_view_offsets(grid))


ORDERS = [
    ViewOrder(transposed, mirrored) for transposed in (False, True) for mirrored in (False, True)
]


def find_order(grey: Array, valid_view_mask: Array) -> ViewOrder:
    """Select the order in which one disparity per pixel best explains adjacent views' differences.

    A small shift changes a view by its gradient times the disparity, so each order is a local
    least-squares fit. That resolves a small fraction of a pixel, and a pyramid extends it to many.
    Without significant evidence, the stored order is kept.

    Parameters
    ----------
    grey : array, (row, column, y, x)
        Views of equal contrast.
    valid_view_mask : bool array, (row, column)
        The views to use.
    """
    pair_masks = [
        valid_view_mask[1:] & valid_view_mask[:-1],
        valid_view_mask[:, 1:] & valid_view_mask[:, :-1],
    ]
    scores = np.zeros(len(ORDERS))
    while min(grey.shape[2:]) >= 4 and any(mask.any() for mask in pair_masks):
        scores += _compute_explained_fractions(grey, pair_masks)
        if min(grey.shape[2:]) < 2 * MIN_PYRAMID_SIZE:
            break
        grey = average_blocks(grey, 2)
    scores[0] += MIN_IMPROVEMENT
    return ORDERS[int(scores.argmax())]


def _compute_explained_fractions(grey: Array, pair_masks: list[Array]) -> Array:
    """Return, for each order, the fraction of the variance between views that parallax explains."""
    grey = ndimage.gaussian_filter(grey, 0.8, axes=(2, 3), radius=2)
    correlations = []  # indexed [view axis][image axis], like `energies`
    energies = []
    total_energy = 1e-30
    adjacent_views = (grey[:-1], grey[1:]), (grey[:, :-1], grey[:, 1:])
    for (first, second), mask in zip(adjacent_views, pair_masks, strict=True):
        # The noise in the sum is independent of that in the difference.
        pair_sum = first[mask] + second[mask]
        difference = (second[mask] - first[mask])[:, 1:-1, 1:-1]
        gradients = (
            pair_sum[:, 2:, 1:-1] - pair_sum[:, :-2, 1:-1],
            pair_sum[:, 1:-1, 2:] - pair_sum[:, 1:-1, :-2],
        )
        correlations.append([_correlate_locally(gradient, difference) for gradient in gradients])
        energies.append([_correlate_locally(gradient, gradient) for gradient in gradients])
        total_energy += float(np.vdot(difference, difference))
    fractions = []
    for order in ORDERS:
        vertical, horizontal = (1, 0) if order.transposed else (0, 1)
        sign = -1 if order.mirrored else 1
        correlation = correlations[vertical][0] * sign + correlations[horizontal][1]
        energy = (energies[vertical][0] + energies[horizontal][1]).clip(0)
        explained = correlation**2 / (energy + 1e-4 * energy.mean() + 1e-30)
        fractions.append(explained.sum() / total_energy)
    return np.array(fractions)


def _correlate_locally(first: Array, second: Array) -> Array:
    return ndimage.uniform_filter(np.einsum("vyx,vyx->yx", first, second), 7)
