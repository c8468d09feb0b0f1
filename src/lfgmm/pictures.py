"""Static figures of light fields. Each is a PIL image: it displays in a notebook and has `save`."""

from lfgmm.visualization.figures import disparity_map, side_by_side, slices, view_grid

__all__ = ["disparity_map", "side_by_side", "slices", "view_grid"]
