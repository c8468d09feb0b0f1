"""The disparity of one of a list of views with positions, at any image size."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from lfgmm.core.types import Array, Shape, Sliceable
from lfgmm.execution.executor import TileExecutor
from lfgmm.execution.tiling import Tile, plan_tiles
from lfgmm.imaging.colour import to_grey
from lfgmm.imaging.resampling import downsample_mean
from lfgmm.stereo.calibration import (
    THUMBNAIL_SIZE,
    Calibration,
    calibrate_views,
    get_downsampling_factor,
)
from lfgmm.stereo.matching import ALIGNMENT, MEASUREMENT, search_disparity
from lfgmm.stereo.pairs import cross_check
from lfgmm.stereo.refinement import refine_disparity
from lfgmm.stereo.sweep import estimate_disparity_range
from lfgmm.stereo.view_selection import select_nearest_views
from lfgmm.stereo.views import DisparityEstimate, Effort

MAX_COST_COUNT = 2**24  # elements of a cost volume, which takes about 25 bytes for each
SERIAL = TileExecutor(1, progress=False)


def estimate_disparity(
    images: Sliceable,
    positions: Array,
    reference_index: int,
    tile_executor: TileExecutor,
    disparity_range: tuple[float, float] | None = None,
) -> tuple[DisparityEstimate, Calibration]:
    """Calibrate `images` (view, y, x, channel), and match the one at `reference_index`.

    A point of disparity d moves by ``-d * (position - reference position)`` pixels. `positions`
    (view, 2) are (dy, dx), in any unit, and need only be approximate. `images` have white near 1,
    and are read as ``images[view, rows, columns]``. Without `disparity_range`, it is searched for.
    """
    view_count, height, width, _ = images.shape
    if disparity_range is None:
        factor = get_downsampling_factor((height, width))
        greys = [to_grey(downsample_mean(images[i], factor)) for i in range(view_count)]
        low, high = estimate_disparity_range(
            np.array(greys), positions - positions[reference_index]
        )
        disparity_range = low * factor, high * factor
    views = (images[index] for index in range(view_count))
    calibration = calibrate_views(views, positions, disparity_range, 2 * THUMBNAIL_SIZE)
    return match_view(images, calibration, reference_index, tile_executor), calibration


def match_view(
    images: Sliceable,
    calibration: Calibration,
    reference_index: int,
    tile_executor: TileExecutor = SERIAL,
    effort: Effort = MEASUREMENT,
) -> DisparityEstimate:
    """Match one of `images` against all others, as `estimate_disparity` does after calibration."""
    indices = np.roll(np.arange(images.shape[0]), -reference_index)
    estimate = _match_first_view(images, calibration, effort, tile_executor, indices)
    if len(indices) > 2:
        return estimate
    other = _match_first_view(images, calibration, ALIGNMENT, tile_executor, indices[::-1])
    offset = np.diff(calibration.positions[indices], axis=0)[0]
    disparity = cross_check(estimate.disparity, other.disparity, offset)
    change = (disparity - estimate.disparity) * calibration.get_baseline(indices)
    return DisparityEstimate(disparity, estimate.confidence / (1 + change**2))


def match_reference_view(
    images: Array, positions: Array, disparity_range: tuple[float, float]
) -> DisparityEstimate:
    """Match ``images[0]`` quickly, with ideal cameras. A single image has zero disparity."""
    if len(images) == 1:
        return DisparityEstimate(*np.zeros((2, *images.shape[1:3]), np.float32))
    calibration = Calibration.create_nominal(positions, images.shape[3], disparity_range)
    return match_view(images, calibration, 0, effort=ALIGNMENT)


def estimate_source_disparities(
    images: Array,
    view_offsets: Array,
    calibration: Calibration,
    tile_executor: TileExecutor,
    view_indices: Sequence[int],
) -> dict[int, Array]:
    """Return maps for rendering new views from `images` (view, y, x, channel) at `view_indices`.

    Each view is matched against its eight nearest views, which new views blend it with.
    """
    is_pair = len(images) == 2 and len(view_indices) > 0
    view_lists = [
        select_nearest_views(view_offsets, view_offsets[index], 9)
        for index in ([0, 1] if is_pair else view_indices)
    ]
    job = partial(_match_first_view, images, calibration, ALIGNMENT, SERIAL)
    results = tile_executor.map_items(job, view_lists, "matching")
    maps = {int(indices[0]): estimate.disparity for indices, estimate in results}
    if not is_pair:
        return maps
    return {
        index: cross_check(
            maps[index], maps[1 - index], view_offsets[1 - index] - view_offsets[index]
        )
        for index in view_indices
    }


def _match_first_view(
    images: Sliceable,
    calibration: Calibration,
    effort: Effort,
    tile_executor: TileExecutor,
    indices: Array,
) -> DisparityEstimate:
    """Search at the largest size whose cost volume fits, and refine in tiles at each larger one."""
    _, height, width, channel_count = images.shape
    baseline = calibration.get_baseline(indices)
    parallax = baseline * np.array(calibration.disparity_range)
    factors = [1]
    while min(height, width) >= 2 * factors[-1]:
        depth = max(np.ptp(parallax) / factors[-1] + 4, len(indices))
        if height * width / factors[-1] ** 2 * depth <= MAX_COST_COUNT:
            break
        factors.append(2 * factors[-1])
    initial = None
    for factor in reversed(factors):
        shape = (1, len(indices), height // factor, width // factor, channel_count)
        if initial is None:
            box = tuple(slice(0, length) for length in shape[:4])
            tiles = [Tile(box, box)]
        else:
            initial = 2 * _double_size(initial, shape[2:4])
            halo = 32 + int(abs(parallax).max() / factor)
            tiles = plan_tiles(shape, halo, window=shape[:2], tile_size=512, copies=4)
            effort = effort._replace(refinement_iteration_count=2)
        maps = np.empty((2, *shape[2:4]), np.float32)
        read = partial(_read_tile, images, indices, factor, initial)
        job = partial(_match_tile, calibration, indices, factor, effort)
        for tile, estimate in tile_executor.map_tiles(job, read, tiles, "matching"):
            maps[:, *tile.inner[2:]] = np.array(estimate)[:, *tile.crop_box[2:]]
        initial = maps[0]
    return DisparityEstimate(maps[0] / baseline, maps[1])


def _read_tile(
    images: Sliceable, indices: Array, factor: int, initial: Array | None, tile: Tile
) -> tuple[Array, Array | None]:
    box = [slice(part.start * factor, part.stop * factor) for part in tile.outer[2:]]
    pixels = np.stack([downsample_mean(images[index, *box], factor) for index in indices])
    return pixels, None if initial is None else initial[tile.outer[2:]]


def _match_tile(
    calibration: Calibration,
    indices: Array,
    factor: int,
    effort: Effort,
    data: tuple[Array, Array | None],
    _: Tile,
) -> DisparityEstimate:
    images, disparity = data
    views = calibration.prepare_views(images, indices, factor)
    if disparity is None:
        scale = calibration.get_baseline(indices) / factor
        low, high = calibration.disparity_range
        disparity = search_disparity(views, (low * scale, high * scale), effort)
    return refine_disparity(views, np.ascontiguousarray(disparity), effort)


def _double_size(values: Array, size: Shape) -> Array:
    """Repeat `values`; interpolation would put disparities between the sides of an edge."""
    padding = [(0, length % 2) for length in size]
    return np.pad(values.repeat(2, 0).repeat(2, 1), padding, "edge")
