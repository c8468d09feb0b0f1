"""The parallax of a grid of views, which all tiles share."""

import math
from dataclasses import dataclass

from lfgmm.analysis.order import ViewOrder
from lfgmm.core.types import Array
from lfgmm.core.view_stack import ViewStack
from lfgmm.imaging.colour import to_grey
from lfgmm.stereo.sweep import CostVolume, sweep_planes

MAX_HALO = 64  # pixels


@dataclass(frozen=True)
class ParallaxGeometry:
    """The parallax of a light field.

    Attributes
    ----------
    order : ViewOrder
        How the stored grid relates to the reference order.
    valid_view_mask : bool array, (row, column)
        False for dead and low-contrast views.
    disparity_range : (float, float)
        The minimum and maximum disparity.
    """

    order: ViewOrder
    valid_view_mask: Array
    disparity_range: tuple[float, float]

    @property
    def halo(self) -> int:
        """Pixels around a tile that contain its patches in the views up to two steps away."""
        return min(6 + math.ceil(2 * max(map(abs, self.disparity_range))), MAX_HALO)

    def swap_near_and_far(self) -> "ParallaxGeometry":
        """Return the geometry of the grid rotated by 180°, which has the same parallax."""
        low, high = self.disparity_range
        order = self.order._replace(turned=not self.order.turned)
        return ParallaxGeometry(order, self.valid_view_mask, (-high, -low))

    def get_view_offsets(self, window: tuple[slice, ...]) -> Array:
        """Return the offsets (view, 2) of a window's views from its central view."""
        return self.order.get_view_offsets(self.valid_view_mask[window].shape).reshape(-1, 2)

    def get_valid_views(self, window: tuple[slice, ...]) -> Array:
        """Return a flat mask of a window's valid views, or of all its views if none is valid."""
        mask = self.valid_view_mask[window].ravel()
        return mask if mask.any() else ~mask

    def create_view_stack(self, pixels: Array, window: tuple[slice, ...]) -> ViewStack:
        """Wrap a tile (row, column, y, x, channel) that was read from a window of views."""
        return ViewStack(
            pixels.reshape(-1, *pixels.shape[2:]),
            self.get_view_offsets(window),
            self.get_valid_views(window),
            window,
            pixels.shape[:2],
        )

    def compute_cost_volume(self, pixels: Array, window: tuple[slice, ...]) -> CostVolume:
        """Sweep a tile (row, column, y, x, channel) that was read from a window of views."""
        mask = self.get_valid_views(window)
        grey = to_grey(pixels).reshape(-1, *pixels.shape[2:4])
        return sweep_planes(grey[mask], self.get_view_offsets(window)[mask], self.disparity_range)
