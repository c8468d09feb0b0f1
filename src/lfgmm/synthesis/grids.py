"""New views at arbitrary positions of the grid."""

from collections.abc import Iterator

import numpy as np

from lfgmm.analysis.geometry import ParallaxGeometry
from lfgmm.core.errors import Parameter, ParameterError
from lfgmm.core.lightfield import check_parallax
from lfgmm.core.types import Array, Shape
from lfgmm.core.validation import check_allocation_size, check_grid
from lfgmm.execution.executor import TileExecutor
from lfgmm.stereo.calibration import calibrate_views
from lfgmm.synthesis.renderer import ViewRenderer, match_sources


def compute_grid_positions(shape: Shape, grid: int | tuple[int, int]) -> Array:
    """Return the positions (row, column, 2) of a new `grid` in that of a light field of `shape`."""
    grid = check_grid(grid)
    source_grid = shape[:2]
    check_parallax(source_grid)
    if grid[0] < source_grid[0] or grid[1] < source_grid[1]:
        raise ParameterError(
            Parameter("grid", grid),
            f" is smaller than the input's {source_grid[0]}x{source_grid[1]} views; "
            "request at least as many, or select views by slicing",
        )
    check_allocation_size((*grid, *shape[2:]), f"grid={grid}")
    spacings = [
        (old - 1) / (new - 1) if old > 1 else 0 for old, new in zip(source_grid, grid, strict=True)
    ]
    axes = [
        np.arange(count) * spacing if spacing else (np.arange(count) - count // 2) * max(spacings)
        for count, spacing in zip(grid, spacings, strict=True)
    ]
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1).round(9)


def render_views(
    lf: Array,
    denoised: Array,
    geometry: ParallaxGeometry,
    positions: Array,
    tile_executor: TileExecutor,
    observed_view_mask: Array | None = None,
) -> Iterator[Array]:
    """Yield the views at `positions` (view, 2) of the grid, from the valid observed views.

    Disparity is matched in `lf`, whose noise sets the scale of a mismatch, and pixels are sampled
    from `denoised`.
    """
    source_mask = np.ones(lf.shape[:2], bool) if observed_view_mask is None else observed_view_mask
    if (source_mask & geometry.valid_view_mask).any():
        source_mask = source_mask & geometry.valid_view_mask
    images = lf[source_mask]
    if len(images) == 1:  # one view has no parallax
        yield from (images[0].copy() for _ in positions)
        return
    view_offsets = geometry.order.to_view_offsets(np.argwhere(source_mask))
    target_offsets = geometry.order.to_view_offsets(positions)
    calibration = calibrate_views(images, view_offsets, geometry.disparity_range)
    maps = match_sources(images, view_offsets, calibration, tile_executor, target_offsets)
    renderer = ViewRenderer.create(denoised[source_mask], view_offsets, calibration, maps)
    for _, view in tile_executor.map_items(renderer.render, list(target_offsets), "rendering"):
        yield view
