"""The views of one tile, with their geometry."""

from dataclasses import dataclass

from lfgmm.core.types import Array


@dataclass(frozen=True)
class ViewStack:
    """A window of views, flattened in row-major order.

    Attributes
    ----------
    pixels : float32 array, (view, y, x, channel)
    view_offsets : int array, (view, 2)
        The direction (dy, dx) of each view's parallax, relative to the window's central view.
    valid_view_mask : bool array, (view,)
        The views that carry information about the scene; at least one does.
    window : (slice, slice)
        The rows and columns of the light field that the views were read from.
    grid : (int, int)
        The numbers of rows and columns in the window.
    """

    pixels: Array
    view_offsets: Array
    valid_view_mask: Array
    window: tuple[slice, ...]
    grid: tuple[int, int]

    def unflatten(self, views: Array) -> Array:
        """Reshape an array (view, ...) to (row, column, ...)."""
        return views.reshape(*self.grid, *views.shape[1:])
