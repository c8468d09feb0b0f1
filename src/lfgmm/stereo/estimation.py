"""The disparity of a light field's views."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from lfgmm.core.types import Array, Shape, Sliceable
from lfgmm.execution.executor import TileExecutor
from lfgmm.execution.resources import single_threaded_blas
from lfgmm.execution.tiling import Tile, plan_tiles
from lfgmm.imaging.colour import to_grey
from lfgmm.imaging.resampling import downsample_mean
from lfgmm.stereo.calibration import Calibration, calibrate_views, get_downsampling_factor
from lfgmm.stereo.edges import refine_disparity_edges
from lfgmm.stereo.fused_calibration import FusedCalibration, calibrate_fused
from lfgmm.stereo.fusion import DetailMatch, fuse_disparities, match_details, measure_snr
from lfgmm.stereo.intensity import IntensityScale, estimate_intensity_scale
from lfgmm.stereo.matching import DisparityEstimate, match_disparity
from lfgmm.stereo.pairs import cross_check
from lfgmm.stereo.surfaces import estimate_surfaces, get_surface_factor
from lfgmm.stereo.sweep import estimate_disparity_range
from lfgmm.stereo.view_selection import (
    select_nearest_views,
)

# These values were tuned on the eight benchmark scenes.
NEAREST_SOURCE_COUNT = 8  # for the maps that new views are rendered from
MIN_PAIR_DISCONTINUITY = 1.5  # pixels
TILE_SIZE = 320
TILE_MARGIN = 16  # pixels of halo beyond the parallax


def estimate_disparity(
    images: Sliceable,
    positions: Array,
    reference_index: int,
    tile_executor: TileExecutor,
    disparity_range: tuple[float, float] | None = None,
) -> tuple[DisparityEstimate, Calibration]:
    """Calibrate `images` (view, y, x, channel), and match the one at `reference_index`.

    A point of disparity d moves by ``-d * (position - reference position)`` pixels. `positions`
    (view, 2) are (dy, dx), in any unit, and need only be approximate. `images` are read one at a
    time, as ``images[view, rows, columns]``. Without `disparity_range`, it is searched for.
    """
    view_count, height, width, _ = images.shape
    indices = np.r_[reference_index, np.delete(np.arange(view_count), reference_index)]
    offsets = positions[indices] - positions[reference_index]
    readers: list[Callable[..., Array]] = [partial(_read_image, images, i) for i in indices]
    if disparity_range is None:
        factor = get_downsampling_factor((height, width))
        grey = np.stack([to_grey(downsample_mean(read(), factor)) for read in readers])
        low, high = estimate_disparity_range(grey, offsets)
        disparity_range = low * factor, high * factor
    match_views = _match_pair if view_count == 2 else _match_views
    estimate, calibration = match_views(readers, offsets, disparity_range, tile_executor)
    offsets, translations, gains, biases = (a[indices.argsort()] for a in calibration[:4])
    return estimate, Calibration(
        offsets + positions[reference_index], translations, gains, biases, calibration[4]
    )


def _read_image(images: Sliceable, index: int, box: tuple[slice, ...] = np.s_[:, :]) -> Array:
    return images[index, *box]


def estimate_source_disparities(
    images: Array,
    view_offsets: Array,
    rig: Calibration,
    tile_executor: TileExecutor,
    view_indices: Sequence[int],
) -> dict[int, Array]:
    """Return the disparity maps of `images` (view, y, x, channel) at `view_indices`.

    Each view is matched against its nearest views, which are those that new views blend it with.
    """
    is_pair = len(images) == 2 and len(view_indices) > 0
    job = partial(_match_nearest_views, images, view_offsets, rig)
    maps = dict(tile_executor.map_items(job, [0, 1] if is_pair else view_indices, "matching"))
    if not is_pair:
        return maps
    return {
        index: cross_check(
            maps[index], maps[1 - index], view_offsets[1 - index] - view_offsets[index]
        )
        for index in view_indices
    }


def _match_nearest_views(images: Array, view_offsets: Array, rig: Calibration, index: int) -> Array:
    nearest = select_nearest_views(view_offsets, view_offsets[index], NEAREST_SOURCE_COUNT + 1)
    source_views = rig.get_source_views(images, index, nearest[1:])
    return match_disparity(images[index], source_views, rig.disparity_range).disparity


def _match_pair(
    readers: list[Callable[..., Array]],
    view_offsets: Array,
    disparity_range: tuple[float, float],
    tile_executor: TileExecutor,
) -> tuple[DisparityEstimate, Calibration]:
    """Match two views, whose occlusions only a cross-check detects."""
    pair = np.stack([read() for read in readers])
    pair = estimate_intensity_scale(pair[0]).normalize(pair)
    pair -= np.quantile(pair[0], 0.005)  # the rig's gains scale about zero
    rig = calibrate_views(pair, view_offsets, disparity_range)
    disparity = estimate_source_disparities(pair, view_offsets, rig, tile_executor, [0])[0]
    disparity = refine_disparity_edges(disparity, pair[0], MIN_PAIR_DISCONTINUITY)
    snr = measure_snr(*rig.get_source_views(pair, 0, np.arange(2)), disparity)
    return fuse_disparities(
        DetailMatch(disparity, snr), disparity, float(abs(view_offsets).max())
    ), rig


def _match_views(
    readers: list[Callable[..., Array]],
    view_offsets: Array,
    disparity_range: tuple[float, float],
    tile_executor: TileExecutor,
) -> tuple[DisparityEstimate, Calibration]:
    """Run one job for the surfaces of the whole view, and one for the details of each tile."""
    reference_view = readers[0]()
    size = reference_view.shape[:2]
    with single_threaded_blas():
        calibration = calibrate_fused(
            (read() for read in readers), view_offsets, disparity_range, tile_executor
        )
    baseline = float(abs(view_offsets).max())
    halo = TILE_MARGIN + int(max(map(abs, calibration.disparity_range)) * baseline)
    tiles = plan_tiles(
        (1, len(readers), *reference_view.shape),
        halo,
        window=(1, len(readers)),
        tile_size=TILE_SIZE,
        copies=6,
    )
    factor = get_surface_factor(size, view_offsets, calibration.disparity_range)

    def read_images(tile: Tile | None) -> Array:
        if tile is None:
            return np.stack([downsample_mean(read(), factor) for read in readers])
        return np.stack([read(tile.outer[2:]) for read in readers])

    # Results are collected in order, so the long job precedes only as many as can be queued.
    jobs = [*tiles[:-3], None, *tiles[-3:]]
    run_job = partial(_run_job, calibration, estimate_intensity_scale(reference_view), factor)
    maps = np.empty((3, *size), np.float32)
    for tile, result in tile_executor.map_tiles(run_job, read_images, jobs, "matching"):
        if tile is None:
            maps[2] = _upsample_nearest(result, factor, size)
        else:
            maps[:2, *tile.inner[2:]] = result[:, *tile.crop_box[2:]]
    positions, translations, gains, biases, disparity_range = calibration
    return fuse_disparities(DetailMatch(*maps[:2]), maps[2], baseline), Calibration(
        positions, translations, 1 / gains[:, 0, 0], (-biases / gains)[:, 0, 0], disparity_range
    )


def _run_job(
    calibration: FusedCalibration,
    scale: IntensityScale,
    factor: int,
    images: Array,
    tile: Tile | None,
) -> Array:
    """Return the `DetailMatch` of a tile, or without one the surfaces of reduced `images`."""
    view_offsets, translations, gains, biases, (low, high) = calibration
    images = scale.normalize(gains * images + biases)
    if tile is not None:
        return np.array(match_details(images, view_offsets, translations, (low, high)))
    reduced_range = (low / factor, high / factor)
    return factor * estimate_surfaces(images, view_offsets, translations / factor, reduced_range)


def _upsample_nearest(values: Array, factor: int, size: Shape) -> Array:
    """Repeat `values`; interpolation would put disparities between the sides of an edge."""
    rows, columns = (
        np.minimum(np.arange(length) // factor, count - 1)
        for length, count in zip(size, values.shape, strict=True)
    )
    return values[rows][:, columns]
