"""A light field from a handheld burst: registration, matching and rendering on a regular grid."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lfgmm.analysis import SceneAnalysis
from lfgmm.core.lightfield import as_float, compute_view_offsets
from lfgmm.core.types import Array, Shape
from lfgmm.execution.executor import TileExecutor
from lfgmm.imaging.colour import to_grey
from lfgmm.imaging.filling import fill_smoothly
from lfgmm.imaging.resampling import downsample_mean
from lfgmm.rendering.burst_input import FrameReader
from lfgmm.rendering.burst_rectification import rectify_frame
from lfgmm.rendering.defocus import average_along_disparity
from lfgmm.rendering.depth_maps import resize_nearest
from lfgmm.rendering.focus import Focus, interpolate_disparity, locate_subject
from lfgmm.rendering.parallax import DEFAULT_PARALLAX_FRACTION, upsample_edge_aware
from lfgmm.rendering.reduction import rescale_focus
from lfgmm.stereo.burst_cameras import RANGE_QUANTILES, BurstCameras
from lfgmm.stereo.burst_selection import register_frames, select_frames
from lfgmm.stereo.burst_tracking import convert_to_grey, reduce_frame
from lfgmm.stereo.calibration import Calibration
from lfgmm.stereo.depth_order import score_depth_order
from lfgmm.stereo.estimation import match_view
from lfgmm.stereo.projection import project_disparity
from lfgmm.stereo.view_selection import select_nearest_views
from lfgmm.stereo.views import DisparityEstimate, warp_backward
from lfgmm.synthesis.renderer import ViewRenderer

# These values were set on rendered bursts, and checked on three real ones.
TRACKING_PIXEL_COUNT = 1280 * 720
POINT_COUNT = 1500
COARSE_PIXEL_COUNT = 320 * 240  # of the first match, which the second one is rectified with
MATCHING_PIXEL_COUNT = 960 * 540
MATCHING_GRID_RADIUS = 4  # view steps; the matcher's constants are for a 9x9 grid
KNOWN_SIGN_SCORE = 10  # in standard errors of `score_depth_order`
SPARSE_MAP_SIZE = 96  # pixels along the longer side
RANGE_MARGIN = 0.5  # of the tracks' disparity range, at each end, for objects without tracks
MIN_DENOISE_SIGMA = 0.02  # of the range of values; less noise is kept
GRID_RADIUS = 1.2  # in standard deviations of the camera positions


@dataclass(frozen=True)
class Burst:
    """The selected frames, with the reference first, and that frame's disparity.

    The map (y, x) has any size, and is in the units of `cameras`.
    """

    frames: list[Array]
    cameras: BurstCameras
    disparity: Array

    def get_positions(self, size: Shape) -> Array:
        """Return the positions (view, 2) as (dy, dx) in pixels of views of `size`."""
        return self.cameras.positions[:, 1::-1] * max(size)

    def move_zero_plane(self, plane: float) -> Burst:
        """Return the same burst, with the points of disparity `plane` at disparity 0."""
        shears = np.eye(3) - plane * self.cameras.positions[..., None] * [0, 0, 1]
        cameras = self.cameras._replace(
            homographies=self.cameras.homographies @ shears,
            positions=np.linalg.solve(shears, self.cameras.positions[..., None])[..., 0],
            disparities=self.cameras.disparities - plane,
        )
        return Burst(self.frames, cameras, self.disparity - np.float32(plane))

    def rectify_views(self, max_pixel_count: int, tile_executor: TileExecutor) -> Array:
        """Return the frames as views (view, y, x, channel) of a planar array."""
        reference_frame = as_float(reduce_frame(self.frames[0], max_pixel_count))
        views = np.empty((len(self.frames), *reference_frame.shape), np.float32)
        views[0] = reference_frame
        job = partial(_rectify_view, self.cameras, self.disparity, reference_frame, max_pixel_count)
        indices = range(1, len(views))
        for index, view in tile_executor.map_tiles(
            job, self.frames.__getitem__, indices, "rectifying"
        ):
            views[index] = view
        return views


def _rectify_view(
    cameras: BurstCameras,
    disparity: Array,
    reference_frame: Array,
    max_pixel_count: int,
    frame: Array,
    index: int,
) -> Array:
    return rectify_frame(
        reduce_frame(frame, max_pixel_count),
        reference_frame,
        cameras.homographies[index],
        cameras.positions[index],
        disparity,
    )


def analyze_burst(
    reader: FrameReader, reference_index: int | None, tile_executor: TileExecutor
) -> Burst:
    """Select and register the frames, and match the reference frame."""
    indices = select_frames(reader.read_frames(), reference_index, tile_executor)
    frames_by_index = dict(zip(sorted(indices), reader.read_frames(sorted(indices)), strict=True))
    greys = [convert_to_grey(frames_by_index[index], TRACKING_PIXEL_COUNT) for index in indices]
    registered, cameras = register_frames(greys, POINT_COUNT, tile_executor)
    frames = [frames_by_index[indices[index]] for index in registered]
    burst = Burst(frames, cameras, _interpolate_tracks(cameras, frames[0].shape))
    views = _normalize_views(burst.rectify_views(COARSE_PIXEL_COUNT, tile_executor))
    burst = _resolve_sign(_match_reference(burst, views, tile_executor), views)
    views = _normalize_views(burst.rectify_views(MATCHING_PIXEL_COUNT, tile_executor))
    return _match_reference(burst, views, tile_executor)


def _normalize_views(views: Array) -> Array:
    return SceneAnalysis(views[None, :1]).normalization.apply(views)


def _interpolate_tracks(cameras: BurstCameras, size: Shape) -> Array:
    """Return a small, smooth disparity map through the tracked points."""
    shape = np.rint(np.array(size[:2]) * SPARSE_MAP_SIZE / max(size[:2])).astype(int)
    pixels = (cameras.points[:, ::-1] * SPARSE_MAP_SIZE + shape / 2).astype(int).clip(0, shape - 1)
    values = np.full(shape, np.nan, np.float32)
    values[*pixels.T] = cameras.disparities
    return fill_smoothly(values[..., None], np.isfinite(values))[..., 0]


def _match_reference(burst: Burst, views: Array, tile_executor: TileExecutor) -> Burst:
    """Replace the disparity by that of `views`, which were rectified with it."""
    positions = burst.get_positions(views.shape[1:3])
    step = float(abs(positions).max()) / MATCHING_GRID_RADIUS
    low, high = np.quantile(burst.cameras.disparities, RANGE_QUANTILES).tolist()
    disparity_range = (low - RANGE_MARGIN) * step, (high + RANGE_MARGIN) * step
    calibration = Calibration.create_nominal(positions / step, views.shape[3], disparity_range)
    estimate = match_view(views, calibration, 0, tile_executor)
    return replace(burst, disparity=estimate.disparity / np.float32(step))


def _resolve_sign(burst: Burst, views: Array) -> Burst:
    """Swap near and far if the occlusions in `views` outweigh the evidence of the cameras."""
    cameras = burst.cameras
    score = score_depth_order(views, burst.get_positions(views.shape[1:3]), burst.disparity)
    if score + KNOWN_SIGN_SCORE * cameras.is_sign_known >= 0:
        return burst
    cameras = cameras._replace(positions=-cameras.positions, disparities=-cameras.disparities)
    return Burst(burst.frames, cameras, -burst.disparity)


def render_grid(
    burst: Burst, grid: tuple[int, int], focus: Focus | None, tile_executor: TileExecutor
) -> Array:
    """Return a light field (*grid, y, x, channel) whose reference view is the reference frame."""
    burst = burst.move_zero_plane(_find_focus_disparity(burst, focus))
    views = burst.rectify_views(burst.frames[0].size, tile_executor)
    size = views.shape[1:3]
    positions = burst.get_positions(size)
    deviation = np.sqrt(np.linalg.eigvalsh(np.cov(positions.T, ddof=0))[-1])
    max_view_offset = max(max(grid) // 2, 1)
    step = min(GRID_RADIUS * deviation, DEFAULT_PARALLAX_FRACTION * max(size)) / max_view_offset
    positions /= step
    disparity = burst.disparity * np.float32(step)
    if disparity.shape != size:
        disparity = upsample_edge_aware(disparity, views[0], max_view_offset)
    lf = np.empty((*grid, *views.shape[1:]), np.float32)
    view_offsets = compute_view_offsets(grid).astype(float)
    # All maps are projections of one, so the geometry does not change from view to view.
    maps = {i: project_disparity(disparity, p).disparity for i, p in enumerate(positions)}
    if _is_noisy(views, positions, disparity):
        job = partial(_denoise_view, views, positions, maps)
        results = tile_executor.map_items(job, range(len(views)), "denoising")
        views = np.stack([view for _, view in results])
    lf[grid[0] // 2, grid[1] // 2] = views[0]
    calibration = Calibration.create_nominal(positions, views.shape[3], (0, 0))
    renderer = ViewRenderer.create(views, positions, calibration, maps)
    del views, maps
    indices = [index for index in np.ndindex(grid) if view_offsets[index].any()]
    targets = [view_offsets[index] for index in indices]
    rendered_views = tile_executor.map_items(renderer.render, targets, "rendering")
    for index, (_, view) in zip(indices, rendered_views, strict=True):
        lf[index] = view
    return lf


def _is_noisy(views: Array, positions: Array, disparity: Array) -> bool:
    """Compare the reference view with its nearest view, in the blocks where they agree best."""
    index = select_nearest_views(positions[1:], positions[0], 1)[0] + 1
    difference = warp_backward(views[index], disparity, positions[index], np.zeros(2)) - views[0]
    variances = to_grey(downsample_mean(np.diff(difference, axis=1) ** 2 / 4, 8))
    sigma = np.sqrt(np.quantile(variances, 0.3))
    return bool(sigma > MIN_DENOISE_SIGMA * SceneAnalysis(views[None, :1]).span)


def _denoise_view(views: Array, positions: Array, maps: dict[int, Array], index: int) -> Array:
    """Average the frames now: rendered views share their noise, so no later task can detect it."""
    nearest = select_nearest_views(positions - positions[index], np.zeros(2), len(views))
    nearest = np.r_[index, nearest[nearest != index]]
    offsets = positions[nearest] - positions[index]
    return average_along_disparity((views[n] for n in nearest), offsets, maps[index])


def _find_focus_disparity(burst: Burst, focus: Focus | None) -> float:
    image = as_float(reduce_frame(burst.frames[0], COARSE_PIXEL_COUNT))
    disparity = resize_nearest(burst.disparity, image.shape[:2])
    focus = rescale_focus(focus, burst.frames[0].shape, image.shape)
    if isinstance(focus, tuple):
        return float(disparity[focus])
    estimate = DisparityEstimate(disparity, np.ones_like(disparity))
    if focus is None:
        return locate_subject(estimate, image)[1]
    return interpolate_disparity(estimate, focus)
